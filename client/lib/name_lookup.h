/* Resolves a relay's host name without blocking. */
#ifndef BT_NAME_LOOKUP_H
#define BT_NAME_LOOKUP_H

#include "baton.h"
#include "client/core/room/client_io.h"
#include "common/wire/invite.h"

typedef struct bt_name_lookup bt_name_lookup;

typedef struct bt_name_lookup_result {
    baton_result result; /* BATON_UNKNOWN_ADDRESS if no address was found */
    bool is_timed_out;
    size_t address_count;
    bt_address addresses[BT_MAX_ADDRESSES]; /* IPv6 and IPv4 alternately */
} bt_name_lookup_result;

/* Returns NULL if allocation fails. A numeric address needs no thread, and completes at once. */
bt_name_lookup *bt_name_lookup_start(const bt_invite *target, baton_family family);
/* Returns false while the lookup is pending and not `is_timed_out`. Otherwise it fills `result`,
 * frees the lookup and sets *lookup to NULL. */
bool bt_name_lookup_poll(bt_name_lookup **lookup, bool is_timed_out, bt_name_lookup_result *result);
/* Never blocks. Accepts NULL. */
void bt_name_lookup_free(bt_name_lookup *lookup);

#endif
