/* Loads the effective settings: the INI file, the environment, secrets and the default paths. */
#ifndef BT_CONFIG_H
#define BT_CONFIG_H

#include "server/daemon/config/settings.h"

/* Returns `requested_file` if not NULL, else BT_SYSTEM_CONFIG_FILE if it exists, else NULL. */
const char *bt_config_select_file(const char *requested_file);
/* Variables of the environment override `file`. A NULL `file` loads the defaults. On success
 * `password` holds the password from any source, `key_file` is not empty, and relative paths are
 * resolved against the directory of `file`. */
bool bt_config_load(const char *file, bt_settings *settings, bt_error *error);

#endif
