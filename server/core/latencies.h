/* Sends every member each slot's round trip to the master, for a scoreboard. */
#ifndef BT_LATENCIES_H
#define BT_LATENCIES_H

#include "server/core/room.h"

/* Adds the frame if it is due and `builder` has a packet to piggyback on. */
void bt_latencies_add_frame(bt_member *member, bt_packet_builder *builder);

#endif
