/* A relay with no socket or thread, which runs inside the calls of its clients. */
#ifndef BT_MEMORY_RELAY_H
#define BT_MEMORY_RELAY_H

#include "common/os/memory_link.h"
#include "server/core/relay.h"

/* Both fields of the result are NULL if out of memory. */
bt_memory_handle bt_memory_relay_start(const bt_relay_settings *settings, uint64_t seed);
/* Ends every room. The relay is freed once its last endpoint has closed. */
void bt_memory_relay_stop(bt_memory_relay *relay);
void bt_memory_relay_advance_time(bt_memory_relay *relay, bt_time duration_us);

#endif
