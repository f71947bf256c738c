/* Sends every member each slot's round trip to the master, for a scoreboard. */
#include "server/core/latencies.h"

#define REPORT_INTERVAL_US BT_MS(1000)

/* A measured round trip is at least 1 ms, because 0 means unknown. */
static uint16_t get_round_trip_ms(const bt_member *member, const bt_member *master) {
    if (!member || !master || member == master || !member->session || !master->session ||
        !member->session->netchan.has_rtt_sample || !master->session->netchan.has_rtt_sample)
        return 0;
    const bt_time round_trip_us =
        member->session->netchan.round_trip_us + master->session->netchan.round_trip_us;
    return (uint16_t)bt_max_u64((round_trip_us + BT_MS(1) / 2) / BT_MS(1), 1);
}

void bt_latencies_add_frame(bt_member *member, bt_packet_builder *builder) {
    const bt_room *room = member->room;
    bt_latencies_state *state = &member->latencies;
    if (!builder->has_frames ||
        (builder->now < state->next_report_time && state->roster_version == room->roster_version))
        return;
    bt_frame frame = {.type = BT_FRAME_LATENCIES};
    for (size_t slot = 0; slot < BT_SLOTS; slot++)
        frame.latencies.round_trips_ms[slot] =
            get_round_trip_ms(room->members[slot], bt_room_get_master(room));
    if (bt_packet_builder_try_add(builder, &frame))
        *state = (bt_latencies_state){builder->now + REPORT_INTERVAL_US, room->roster_version};
}
