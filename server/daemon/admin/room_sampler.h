/* Samples every room's load and its members' links once a second, for the metrics. */
#ifndef BT_ROOM_SAMPLER_H
#define BT_ROOM_SAMPLER_H

#include "server/daemon/admin/game_table.h"
#include "server/daemon/admin/histogram.h"

#include <ev.h>

typedef struct bt_room_sampler {
    struct ev_loop *loop;
    bt_relay *relay;
    ev_timer timer; /* runs only while there are rooms */
    uint32_t cursor;
    bt_histogram round_trip, loss;
    bt_game_table games;
} bt_room_sampler;

void bt_room_sampler_init(bt_room_sampler *sampler, struct ev_loop *loop, bt_relay *relay);
/* Call when the relay may have gained its first room. Does not call the relay. */
void bt_room_sampler_start(bt_room_sampler *sampler);

#endif
