/* Samples every room's load and its members' links once a second, for the metrics. */
#include "server/daemon/admin/room_sampler.h"

#include "common/os/system.h"

#define PASS_INTERVAL_S 1.0
#define BATCH_INTERVAL_S 0.001

enum { BATCH_ROOMS = 32 }; /* bounds the delay that sampling adds to a packet */

static void sample_members(bt_room_sampler *sampler, const char *code) {
    bt_member_info members[BT_MAX_MEMBERS];
    size_t count;
    bt_relay_list_members(sampler->relay, code, members, &count);
    for (size_t i = 0; i < count; i++) {
        if (!members[i].round_trip_us || members[i].interrupted) continue;
        bt_histogram_add_sample(&sampler->round_trip, members[i].round_trip_us);
        bt_histogram_add_sample(&sampler->loss, (uint64_t)(members[i].loss * BT_HISTOGRAM_SCALE));
    }
}

/* Returns false if the batch ended the pass. */
static bool sample_batch(bt_room_sampler *sampler) {
    const bt_time now = bt_os_get_time();
    for (size_t i = 0; i < BATCH_ROOMS; i++) {
        bt_room_info room;
        if (!bt_relay_next_room(sampler->relay, &sampler->cursor, &room)) return false;
        bt_game_table_add_room(&sampler->games, &room, now);
        sample_members(sampler, room.code);
    }
    return true;
}

static void set_timer(bt_room_sampler *sampler, ev_tstamp delay_s) {
    ev_timer_set(&sampler->timer, delay_s, 0);
    ev_timer_start(sampler->loop, &sampler->timer);
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop, (void)events;
    bt_room_sampler *sampler = watcher->data;
    const bool is_idle = sampler->cursor == 0 && bt_relay_get_stats(sampler->relay)->rooms == 0;
    if (sample_batch(sampler)) {
        set_timer(sampler, BATCH_INTERVAL_S);
        return;
    }
    bt_game_table_end_pass(&sampler->games);
    sampler->cursor = 0;
    if (!is_idle) set_timer(sampler, PASS_INTERVAL_S);
}

void bt_room_sampler_init(bt_room_sampler *sampler, struct ev_loop *loop, bt_relay *relay) {
    *sampler =
        (bt_room_sampler){loop, relay,
                          .round_trip.bounds = {1000, 5000, 10000, 20000, 30000, 50000, 75000,
                                                100000, 150000, 200000, 300000, 500000, 1000000},
                          .loss.bounds = {0, 2500, 5000, 10000, 20000, 30000, 50000, 75000, 100000,
                                          150000, 200000, 300000, 500000}};
    ev_init(&sampler->timer, on_timer);
    sampler->timer.data = sampler;
}

void bt_room_sampler_start(bt_room_sampler *sampler) {
    if (!ev_is_active(&sampler->timer)) set_timer(sampler, BATCH_INTERVAL_S);
}
