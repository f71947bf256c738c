/* Fixture for the cluster tests: finds rooms on relays, and joins through a chosen relay. */
#ifndef TESTS_CLUSTER_FIXTURE_H
#define TESTS_CLUSTER_FIXTURE_H

#include "tests/sim/match_fixture.h"
#include "tests/sim/store.h"

#include <string.h>

enum { RELAYS = 3, JOIN_MS = 1000, ADOPTION_MS = 5000, NO_RELAY = -1 };

static inline const char *get_relay_url(int index) {
    static const char *const urls[SIM_MAX_RELAYS] = {"10.0.0.1", "10.0.0.2", "10.0.0.3",
                                                     "10.0.0.4"};
    return urls[index];
}

static inline baton_options get_options_via(int relay_index, const char *room) {
    baton_options options = sim_get_default_options();
    options.url = get_relay_url(relay_index);
    options.room = room;
    return options;
}

static inline uint32_t count_rooms(const sim_world *world, int relay_index) {
    const bt_relay *core = world->relays[relay_index].core;
    return core ? bt_relay_get_stats(core)->rooms : 0;
}

/* A bit mask over the running relays that hold a room with `code`. */
static inline unsigned get_owner_mask(const sim_world *world, const char *code) {
    unsigned mask = 0;
    for (int i = 0; i < world->relay_count; i++) {
        const bt_relay *core = world->relays[i].core;
        bt_room_info room;
        for (uint32_t cursor = 0; core && bt_relay_next_room(core, &cursor, &room);)
            mask |= (unsigned)(strcmp(room.code, code) == 0) << i;
    }
    return mask;
}

/* NO_RELAY unless exactly one relay holds the room. */
static inline int find_owner(const sim_world *world, const char *code) {
    const unsigned mask = get_owner_mask(world, code);
    for (int i = 0; i < world->relay_count; i++)
        if (mask == 1U << i) return i;
    return NO_RELAY;
}

static inline uint64_t count_cluster_events(const sim_cluster *cluster, bt_cluster_event event) {
    uint64_t count = 0;
    for (int i = 0; i < cluster->world->relay_count; i++)
        if (cluster->links[i].layer) count += sim_cluster_get_stats(cluster, i)->events[event];
    return count;
}

/* The machine is lost, with the relay's local records. */
static inline void destroy_relay(sim_relay *relay) {
    sim_kill_relay(relay);
    sim_discard_records(relay);
}

static inline bool is_receiving_states(const checked_member *checked) {
    return checker_is_in_room(checked) && !sim_get_status(checked->member).interrupted &&
           checked->seen_at + BT_MS(100) > checked->checker->world->now;
}

#endif
