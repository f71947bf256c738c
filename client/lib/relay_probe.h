/* Ranks several relays by round-trip time, without blocking. */
#ifndef BT_RELAY_PROBE_H
#define BT_RELAY_PROBE_H

#include "baton.h"
#include "client/core/room/relay_list.h"

typedef struct bt_relay_probe bt_relay_probe;

/* Uses the transport and family of `options`. Returns NULL if allocation fails. */
bt_relay_probe *bt_relay_probe_start(const bt_relay_list *relays, const baton_options *options,
                                     bool is_host);
/* NULL until done. If *result is BATON_OK, the list has the relays that responded, nearest first,
 * and then those that still might. */
const bt_relay_list *bt_relay_probe_poll(bt_relay_probe *probe, baton_result *result);
/* Never blocks. Accepts NULL. */
void bt_relay_probe_free(bt_relay_probe *probe);

#endif
