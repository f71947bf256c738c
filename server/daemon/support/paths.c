/* Default file paths for a systemd service, for root, and for other users. */
#include "server/daemon/support/paths.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SYSTEM_STATE_DIRECTORY "/var/lib/baton"

static bool join_path(const char *directory, const char *relative_path, char path[PATH_MAX]) {
    return directory && directory[0] == '/' &&
           snprintf(path, PATH_MAX, "%s/%s", directory, relative_path) < PATH_MAX;
}

#define JOIN_USER_STATE_PATH(name, path)                                                           \
    (join_path(getenv("XDG_STATE_HOME"), "baton/" name, path) ||                                   \
     join_path(getenv("HOME"), ".local/state/baton/" name, path))

bool bt_paths_get_key_file(char path[PATH_MAX]) {
    if (join_path(getenv("STATE_DIRECTORY"), "key", path)) return true;
    if (geteuid() == 0) return join_path(SYSTEM_STATE_DIRECTORY, "key", path);
    return JOIN_USER_STATE_PATH("key", path);
}

bool bt_paths_get_service_socket(char path[PATH_MAX]) {
    return join_path(getenv("RUNTIME_DIRECTORY"), BT_CONTROL_SOCKET_NAME, path);
}

bool bt_paths_get_control_socket(char path[PATH_MAX]) {
    if (bt_paths_get_service_socket(path)) return true;
    if (geteuid() == 0) return join_path(BT_SYSTEM_RUNTIME_DIRECTORY, BT_CONTROL_SOCKET_NAME, path);
    return join_path(getenv("XDG_RUNTIME_DIR"), "baton/" BT_CONTROL_SOCKET_NAME, path) ||
           JOIN_USER_STATE_PATH(BT_CONTROL_SOCKET_NAME, path);
}

bool bt_paths_get_ban_file(const char *key_file, char path[PATH_MAX]) {
    return join_path(getenv("STATE_DIRECTORY"), "bans", path) ||
           snprintf(path, PATH_MAX, "%s.bans", key_file) < PATH_MAX;
}

bool bt_paths_get_record_directory(const char *key_file, uint16_t port, char path[PATH_MAX]) {
    char name[sizeof "rooms-65535"];
    snprintf(name, sizeof name, "rooms-%u", port);
    return join_path(getenv("RUNTIME_DIRECTORY"), name, path) ||
           snprintf(path, PATH_MAX, "%s.%s", key_file, name) < PATH_MAX;
}
