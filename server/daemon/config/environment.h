/* Overrides settings with the environment variables BATON_<SECTION>_<KEY>. */
#ifndef BT_ENVIRONMENT_H
#define BT_ENVIRONMENT_H

#include "server/daemon/config/settings.h"

/* `variables` has the format of `environ`. Applies every valid variable, even after an invalid one,
 * and reports the first error, which never contains a password. */
bool bt_environment_apply(char *const *variables, bt_settings *settings, bt_error *error);

#endif
