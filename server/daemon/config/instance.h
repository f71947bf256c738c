/* Derives the settings of a machine's further relays from those of its first. */
#ifndef BT_INSTANCE_H
#define BT_INSTANCE_H

#include "server/daemon/config/settings.h"

#define BT_INSTANCE_VARIABLE "BATON_INSTANCE"

/* `index_text` is the value of BT_INSTANCE_VARIABLE. NULL and "0" leave `settings` unchanged. */
bool bt_instance_apply(const char *index_text, bt_settings *settings, bt_error *error);

#endif
