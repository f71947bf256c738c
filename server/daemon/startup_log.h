/* Logs the relay's addresses, access policy and setting changes, at startup and on reload. */
#ifndef BT_STARTUP_LOG_H
#define BT_STARTUP_LOG_H

#include "server/daemon/admin/daemon_status.h"
#include "server/daemon/key.h"

/* Formats the URL for hosts: public_address if set, else a listening address, with the fingerprint.
 */
void bt_startup_log_format_pinned_address(bt_io *io, const bt_settings *settings, const bt_key *key,
                                          char text[BT_INVITE_TEXT_BYTES]);
void bt_startup_log_write_sockets(bt_log *log, const bt_io *io, const bt_settings *settings);
void bt_startup_log_write_access(bt_log *log, const bt_daemon_status *status);
/* Warns if a file that holds the key or password is world-readable. `config_file` may be NULL. */
void bt_startup_log_warn_world_readable(bt_log *log, const char *config_file,
                                        const bt_settings *settings);
void bt_startup_log_write_overrides(bt_log *log, const bt_settings *settings);
void bt_startup_log_write_diff(bt_log *log, const bt_settings_diff *diff);

#endif
