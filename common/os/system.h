/* The monotonic clock and the random source. */
#ifndef BT_OS_SYSTEM_H
#define BT_OS_SYSTEM_H

#include "common/wire/protocol.h"

/* Initializes libsodium and Winsock. Call it before anything else in common/os. Idempotent. */
bool bt_os_init(void);
bt_time bt_os_get_time(void);
bt_random bt_os_get_random_source(void);

#endif
