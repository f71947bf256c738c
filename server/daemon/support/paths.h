/* Default file paths for a systemd service, for root, and for other users. */
#ifndef BT_PATHS_H
#define BT_PATHS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define BT_SYSTEM_CONFIG_FILE "/etc/baton/batond.ini"
#define BT_SYSTEM_RUNTIME_DIRECTORY "/run/baton"
#define BT_CONTROL_SOCKET_NAME "control"

/* Each returns false if no base directory is set in the environment, or the path exceeds PATH_MAX.
 */
bool bt_paths_get_key_file(char path[PATH_MAX]);
bool bt_paths_get_control_socket(char path[PATH_MAX]);
/* Returns false unless RUNTIME_DIRECTORY is set. */
bool bt_paths_get_service_socket(char path[PATH_MAX]);
bool bt_paths_get_ban_file(const char *key_file, char path[PATH_MAX]);
/* Concurrent relays must differ in `port` or `key_file` to get separate directories. */
bool bt_paths_get_record_directory(const char *key_file, uint16_t port, char path[PATH_MAX]);

#endif
