/* Parses batond.ini with inih. */
#ifndef BT_INI_H
#define BT_INI_H

#include "server/daemon/config/settings.h"

#define BT_BYTE_ORDER_MARK "\ufeff"

/* Applies `text` over the defaults, and reports the first error as "NAME:LINE: cause". Opens no
 * file. `error` never contains a password. */
bool bt_ini_parse(const char *name, bt_span text, bt_settings *settings, bt_error *error);

#endif
