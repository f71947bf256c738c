/* Forwards peer packets within the room's rate limits. */
#include "server/core/forwarding.h"

/* A sender is under its fair share if it has used less than this much of its session's burst. The
 * second half of the room's burst is reserved for such senders, so a flood blocks only its source.
 */
#define FAIR_SHARE_US BT_MS(2)

#define UNRELIABLE_PING_INTERVAL_US BT_MS(30)
#define UNRELIABLE_PRIORITY_BURST_US BT_MS(100)
enum { PACKET_OVERHEAD_BYTES = 60 }; /* approximate, with IP and UDP headers */

static bool admit_unreliable(bt_member *recipient, size_t size, bool has_priority, bt_time now) {
    bt_member_forwarding_state *state = &recipient->forwarding;
    if (recipient->session && now >= state->next_ping_time &&
        bt_unreliable_limiter_needs_sample(&state->limiter, now)) {
        state->next_ping_time = now + UNRELIABLE_PING_INTERVAL_US;
        bt_netchan_request_ping(&recipient->session->netchan);
    }
    return bt_unreliable_limiter_admit(&state->limiter, size, has_priority, now);
}

/* A flood overdraws the bucket, so that none of it has priority. */
static bool consume_priority(bt_member *sender, size_t size, bt_time now) {
    bt_token_bucket *bucket = &sender->forwarding.unreliable_send_rate;
    bt_token_bucket_try_consume(bucket, size, BT_UNRELIABLE_MIN_BYTES_PER_S,
                                2 * UNRELIABLE_PRIORITY_BURST_US, now);
    return bt_token_bucket_has_tokens(bucket, UNRELIABLE_PRIORITY_BURST_US, now);
}

void bt_forwarding_handle_pong(bt_member *member, const bt_ping_frame *pong, bt_time now) {
    const bt_time round_trip_us = bt_netchan_get_pong_round_trip(pong, now);
    if (round_trip_us != BT_NEVER)
        bt_unreliable_limiter_add_sample(&member->forwarding.limiter, round_trip_us, now);
}

static bool consume_room_rate(const bt_member *sender, size_t recipient_count, size_t size,
                              bt_time now) {
    bt_forwarding_state *state = &sender->room->forwarding;
    bt_relay_context *context = sender->room->env.context;
    const bt_relay_limits *limits = &context->settings.limits;
    const bool is_under_fair_share =
        bt_token_bucket_has_tokens(&sender->session->packet_rate, FAIR_SHARE_US, now) &&
        bt_token_bucket_has_tokens(&sender->session->byte_rate, FAIR_SHARE_US, now);
    const bt_time burst_us = is_under_fair_share ? BT_SECOND_US : BT_SECOND_US / 2;
    if (!bt_token_bucket_try_consume(&state->packet_rate, recipient_count,
                                     limits->room_packets_per_s, burst_us, now))
        context->stats.drops[BT_DROP_ROOM_PACKET_RATE]++;
    else if (!bt_token_bucket_try_consume(&state->byte_rate, (uint64_t)recipient_count * size,
                                          limits->room_bytes_per_s, burst_us, now))
        context->stats.drops[BT_DROP_ROOM_BYTE_RATE]++;
    else return true;
    return false;
}

bool bt_forwarding_queue_frame(bt_forwarding_queue *queue, bt_member *sender, const bt_frame *frame,
                               bt_time now) {
    bt_room *room = sender->room;
    if (frame->type == BT_FRAME_PEER_PACKET && sender->index >= BT_FIRST_SPECTATOR_INDEX)
        return false;

    bt_frame *queued = &queue->frames[queue->count];
    *queued = (bt_frame){frame->type,
                         .peer_packet = {.member_index = sender->index,
                                         .incarnation = bt_member_get_entry(sender)->incarnation,
                                         .data = frame->peer_packet.data}};
    const bool is_unreliable = frame->peer_packet.is_unreliable;
    const size_t cost = frame->peer_packet.data.size + PACKET_OVERHEAD_BYTES;
    const bool has_priority = is_unreliable && consume_priority(sender, cost, now);
    size_t recipient_count = 0;
    for (size_t i = 0; i < room->index_count; i++) {
        /* An incarnation newer than the newest that the sender knows cannot be its addressee. */
        if (!bt_bitset_test(frame->peer_packet.to.bits, i) || !room->members[i] ||
            i == sender->index ||
            room->roster.members[i].incarnation > frame->peer_packet.incarnation)
            continue;
        if (is_unreliable && !admit_unreliable(room->members[i], cost, has_priority, now)) continue;
        bt_bitset_assign(queued->peer_packet.to.bits, i, true);
        bt_room_mark_member_dirty(room, i);
        recipient_count++;
    }
    if (recipient_count > 0 &&
        consume_room_rate(sender, recipient_count, frame->peer_packet.data.size, now))
        queue->count++;
    return true;
}

void bt_forwarding_add_frames(const bt_forwarding_queue *queue, const bt_member *recipient,
                              bt_packet_builder *builder) {
    for (size_t i = 0; i < queue->count; i++) {
        if (!bt_bitset_test(queue->frames[i].peer_packet.to.bits, recipient->index)) continue;
        bt_frame frame = queue->frames[i];
        frame.peer_packet.to = (bt_member_mask){{0}};
        bt_packet_builder_add_peer_frame(builder, &frame);
    }
}

void bt_forwarding_clear_queue(bt_forwarding_queue *queue) {
    queue->count = 0;
}
