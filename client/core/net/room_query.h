/* Fetches one page of a relay's room list. The caller drives it like a bt_client. */
#ifndef BT_ROOM_QUERY_H
#define BT_ROOM_QUERY_H

#include "baton.h"
#include "client/core/room/client_io.h"
#include "common/wire/invite.h"
#include "common/wire/listing.h"

typedef struct bt_room_query bt_room_query;

typedef struct bt_room_query_result {
    baton_result result; /* the other fields are set only for BATON_OK */
    bt_listing listing;
    uint8_t fingerprint[BT_FINGERPRINT_BYTES];
    bt_time round_trip_us;
} bt_room_query_result;

/* Fails if options->game or options->filter exceeds a limit. */
baton_result bt_room_query_make_request(const baton_search_options *options,
                                        bt_list_request *request);
/* Returns NULL if allocation fails. */
bt_room_query *bt_room_query_new(const bt_invite *target, const bt_list_request *request,
                                 baton_transport transport_mode, bt_time deadline,
                                 const bt_client_io *io);
void bt_room_query_free(bt_room_query *query);
void bt_room_query_connect(bt_room_query *query, const bt_address *addresses, size_t address_count,
                           bt_time now);
void bt_room_query_receive(bt_room_query *query, const bt_path *path, uint8_t *packet, size_t size,
                           bt_time now);
void bt_room_query_transmit(bt_room_query *query, bt_time now);
bt_time bt_room_query_get_deadline(const bt_room_query *query);
/* NULL until the query has finished. */
const bt_room_query_result *bt_room_query_get_result(const bt_room_query *query);

#endif
