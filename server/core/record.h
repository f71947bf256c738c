/* Room records: what a new relay process needs to restore a room. A record holds no game state,
 * input or session key. */
#ifndef BT_RECORD_H
#define BT_RECORD_H

#include "server/core/room.h"

/* Returns the record's size. */
size_t bt_record_write(const bt_room *room, uint8_t buffer[BT_RECORD_MAX_BYTES], bt_time now);
/* Notifies the cluster, and passes the room's record to the store_record hook, or an empty one if
 * the room has ended. `buffer` is scratch space, and is wiped afterwards. */
void bt_record_store(bt_room *room, uint8_t buffer[BT_RECORD_MAX_BYTES], bt_time now);
/* Sets *restored on BATON_OK. For the other results see bt_relay_restore. */
baton_result bt_record_restore(const bt_room_env *env, bt_span record, uint64_t downtime_ms,
                               bt_time now, bt_room **restored);

#endif
