/* The daemon's lifecycle: startup, reload and shutdown. */
#ifndef BT_DAEMON_H
#define BT_DAEMON_H

/* Returns the exit status: EX_CONFIG if startup failed. `config_file` is the argument of --config,
 * or NULL. */
int bt_daemon_run(const char *config_file);

#endif
