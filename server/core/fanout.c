/* Sends control messages to all members, input reports to the master, and states to the others. */
#include "server/core/fanout.h"

#include "server/core/catch_up.h"
#include "server/core/latencies.h"
#include "server/core/lockstep.h"
#include "server/core/metadata_sender.h"
#include "server/core/record.h"

#define MASTER_ACK_INTERVAL_US BT_MS(45)
#define INPUT_ACK_PIGGYBACK_US BT_MS(55) /* an input ack waits this long for a state packet */
#define MASTER_IDLE_MAX_US BT_MS(300) /* a master idle for longer gets no retransmitted reports */

/* Enough for a checkpoint and every property map, after a stream that is almost at its limit. */
enum { METADATA_UNACKED_MAX_BYTES = 4 * BT_STREAM_UNACKED_MAX_BYTES };

static void set_public_address(const bt_session *session, bt_join_accept *accept) {
    const bt_relay_settings *settings = &session->context->settings;
    const bt_relay_io *io = &session->context->io;
    bt_address lan_address;
    memcpy(accept->public_host, settings->public_host, sizeof accept->public_host);
    accept->public_port = settings->public_port;
    if (accept->public_host[0] || session->path.remote.is_browser || !io->get_invite_address ||
        !io->get_invite_address(io->context, &session->path.local, &lan_address))
        return;
    bt_address_format_ip(&lan_address, accept->public_host);
    accept->lan_port = lan_address.port;
    memcpy(accept->destination_ip, session->path.local.ip, sizeof accept->destination_ip);
}

/* Restarts the state frames from the state at the member's cursor. */
static void restart_state_sender(const bt_member *member) {
    bt_replication_state *replication = &member->session->replication;
    bt_state_sender_start(&replication->state_sender, replication->cursor.state.generation,
                          replication->cursor.state.tick,
                          member->room->settings.sync_window > 0 && member->index < BT_SLOTS);
}

/* The cursor of a member that joined in `round` while the relay had no state. A player in lockstep
 * starts at a tick instead, since the round's first state need not precede that one directly. */
static bt_catch_up_cursor make_initial_cursor(const bt_member *member, uint32_t round) {
    return (bt_catch_up_cursor){
        .round = bt_lockstep_reads_every_tick(member) ? member->room->roster.round : round - 1};
}

void bt_fanout_reset_member(bt_member *member) {
    const bt_room *room = member->room;
    member->acked = room->history.generation ? (bt_catch_up_cursor){.round = room->history.round}
                                             : make_initial_cursor(member, room->roster.round);
}

static void start_replication(bt_member *member, const bt_join_request *request) {
    bt_roster known;
    const bool has_roster = bt_join_request_get_known_roster(request, &known);
    const bool is_restored = member->acked.round == 0;
    if (is_restored && has_roster) member->acked = make_initial_cursor(member, known.round);
    else if (is_restored) bt_fanout_reset_member(member);
    if (request->mode == BT_JOIN_RESUME && request->generation != 0)
        member->acked = (bt_catch_up_cursor){{request->generation, request->received_tick},
                                             .round = request->round};
    member->acked.roster_revision = has_roster ? known.revision : 0;
    member->session->replication.cursor = member->acked;
    restart_state_sender(member);
}

bool bt_fanout_queue_join_accept(bt_member *member, const bt_join_request *request) {
    const bt_room *room = member->room;
    bt_session *session = member->session;
    start_replication(member, request);

    bt_control message = {
        BT_CONTROL_JOIN_ACCEPT,
        .join_accept = {
            .room_id = room->id,
            .player_id = bt_member_get_entry(member)->player_id,
            .member_index = member->index,
            .settings = room->settings,
            .layout = {room->layout, request->layout_hash.size ? 0 : room->layout_size}}};
    memcpy(message.join_accept.code, room->code, sizeof room->code);
    set_public_address(session, &message.join_accept);
    return bt_netchan_send_control(&session->netchan, &message);
}

static void advance_cursors(bt_session *session, const bt_ack_frame *ack) {
    bt_catch_up_cursor *cursor = &session->replication.cursor, *acked = &session->member->acked;
    const bt_state_id state = {cursor->state.generation, ack->received_tick};
    const bool has_state = ack->generation != 0 || ack->received_tick != 0;
    if (!has_state || ack->generation != (uint8_t)state.generation ||
        !bt_state_id_is_after(state, acked->state))
        return;
    acked->state = state;
    acked->round = cursor->round;
    if (acked->roster_revision == 0) acked->roster_revision = 1; /* a state follows a roster */
    if (bt_state_id_is_after(state, cursor->state)) cursor->state = state;
}

void bt_fanout_handle_ack(bt_session *session, const bt_ack_frame *ack, bt_time now) {
    advance_cursors(session, ack);
    bt_state_sender_acknowledge(&session->replication.state_sender, ack->generation,
                                ack->received_tick, &ack->states, session->netchan.round_trip_us,
                                now);
    session->replication.response_due |= ack->requests_response;
}

void bt_fanout_queue_command_result(bt_session *session, baton_result result) {
    if (result != BATON_OK && bt_session_has_stream_capacity(session))
        bt_netchan_send_control(&session->netchan,
                                &(bt_control){BT_CONTROL_REFUSED, .refused = result});
    session->replication.cursor.roster_version =
        0; /* a roster update carries last_command_number */
}

void bt_fanout_demote_member(bt_member *member) {
    const bt_history *history = &member->room->history;
    bt_session *session = member->session;
    if (session) session->replication.token_incarnation = 0;
    if (!bt_room_has_epoch_state(member->room)) return;
    bt_lockstep_consume_all(member);
    member->acked.state = bt_history_get_newest_id(history);
    member->acked.round = history->round;
    if (!session) return;
    session->replication.cursor.state = member->acked.state;
    session->replication.cursor.round = member->acked.round;
    restart_state_sender(member);
}

/* ---- Control stream. A function that returns false is retried at a later flush. ---- */

void bt_fanout_queue_cluster_control(const bt_member *member) {
    const bt_ownership_state *ownership = &member->room->ownership;
    bt_session *session = member->session;
    const bt_relay_context *context = session->context;
    bt_replication_state *replication = &session->replication;
    if (!ownership->owned) return;
    if (replication->fallbacks_version != context->fallbacks_version &&
        bt_netchan_send_control(&session->netchan, &(bt_control){BT_CONTROL_FALLBACKS,
                                                                 .fallbacks = context->fallbacks}))
        replication->fallbacks_version = context->fallbacks_version;
    if (replication->checkpoint_version != ownership->version &&
        bt_netchan_send_control(
            &session->netchan,
            &(bt_control){BT_CONTROL_CHECKPOINT, .checkpoint = ownership->checkpoint}))
        replication->checkpoint_version = ownership->version;
}

static bool queue_control(bt_session *session, const bt_control *message) {
    return session->netchan.stream.out.size < session->replication.max_unacked_bytes &&
           bt_netchan_send_control(&session->netchan, message);
}

static void queue_catch_up(const bt_member *member, bt_catch_up_target target, bt_time now) {
    bt_replication_state *replication = &member->session->replication;
    bt_catch_up_cursor cursor = replication->cursor;
    bt_control message;
    while (bt_catch_up_next(member, target, &cursor, &message, now) &&
           queue_control(member->session, &message)) {
        replication->cursor = cursor;
        if (message.type != BT_CONTROL_KEYFRAME) continue;
        restart_state_sender(member);
        bt_lockstep_reset_timeout(member->session->member, now); /* it has acknowledged the last */
    }
}

/* Returns the member with a token and the lowest incarnation above `after_incarnation`, or NULL. */
static const bt_member *find_next_token_owner(const bt_room *room, uint32_t after_incarnation) {
    const bt_member *next = NULL;
    for (size_t i = 0; i < room->index_count; i++) {
        const uint32_t incarnation = room->roster.members[i].incarnation;
        if (room->members[i] && room->members[i]->token_size && incarnation > after_incarnation &&
            (!next || incarnation < bt_member_get_entry(next)->incarnation))
            next = room->members[i];
    }
    return next;
}

static bool queue_tokens(const bt_member *master) {
    bt_session *session = master->session;
    for (const bt_member *owner;
         (owner = find_next_token_owner(master->room, session->replication.token_incarnation));) {
        const bt_roster_entry *entry = bt_member_get_entry(owner);
        const bt_token token = {owner->index,
                                entry->player_id,
                                {owner->token, owner->token_size},
                                owner->is_token_inherited};
        if (!queue_control(session, &(bt_control){BT_CONTROL_TOKEN, .token = token})) return false;
        session->replication.token_incarnation = entry->incarnation;
    }
    return true;
}

static bool queue_virtual_input(const bt_member *master) {
    const bt_room *room = master->room;
    bt_replication_state *replication = &master->session->replication;
    if (!room->virtual_input || bt_room_has_epoch_state(room) ||
        replication->virtual_input_epoch == room->roster.epoch)
        return true;
    const bt_span input = {room->virtual_input, room->virtual_input_size};
    if (!queue_control(master->session,
                       &(bt_control){BT_CONTROL_VIRTUAL_INPUT, .virtual_input = input}))
        return false;
    replication->virtual_input_epoch = room->roster.epoch;
    return true;
}

/* The roster tells a member that it is master, so everything that it inherits must precede it. */
static void queue_master_control(const bt_member *master, bt_time now) {
    const bt_room *room = master->room;
    if (master->session->replication.cursor.roster_version != room->roster_version &&
        !room->recovery.is_active && queue_tokens(master) && queue_virtual_input(master))
        queue_catch_up(master, BT_CATCH_UP_NEWEST, now);
}

/* The checkpoint and the metadata precede the roster. They do not count against its limit, or a
 * property that changes in every round trip would withhold all rosters and keyframes. */
static void queue_member_control(const bt_member *member, bt_time now) {
    bt_session *session = member->session;
    const size_t old_size = session->netchan.stream.out.size;
    bt_fanout_queue_cluster_control(member);
    if (!bt_metadata_sender_queue(member, METADATA_UNACKED_MAX_BYTES)) return;
    session->replication.max_unacked_bytes =
        BT_STREAM_UNACKED_MAX_BYTES + (session->netchan.stream.out.size - old_size);
    if (bt_catch_up_is_too_far_behind(member) || bt_catch_up_is_ahead(member)) return;
    if (bt_member_is_master(member)) queue_master_control(member, now);
    else queue_catch_up(member, BT_CATCH_UP_GENERATION, now);
}

/* ---- Frames ---- */

/* Returns BT_IDLE_UNKNOWN while the slot's input report is missing or withheld. A fresh idle time
 * without that report would restore released keys. */
static uint8_t encode_idle_time(const bt_member *member, bt_time now) {
    if (!member || !member->liveness.last_poll_time ||
        bt_input_cache_is_withheld(&member->room->input_cache, member->index, now))
        return BT_IDLE_UNKNOWN;
    const bt_time units = (now - member->liveness.last_poll_time) / BT_MS(BT_IDLE_UNIT_MS);
    return (uint8_t)bt_min_u64(units, BT_IDLE_MAX);
}

static bt_time get_input_deadline(const bt_room *room, bt_time now) {
    const bt_member *master = bt_room_get_master(room);
    const bool is_reachable =
        master && master->session && now < master->liveness.last_receive_time + MASTER_IDLE_MAX_US;
    return is_reachable ? bt_input_cache_get_deadline(&room->input_cache) : BT_NEVER;
}

/* It has no timer: any packet of the room triggers it. */
static bool is_stall_report_due(const bt_room *room, bt_time now) {
    return bt_stall_detector_get_deadline(&room->stall_detector) <= now;
}

/* Normal-priority reports and the master ack are sent in response to the master's own packet, which
 * arrives every tick. */
static bool is_master_ack_due(const bt_member *master, bool is_sender, uint32_t consumed_tick,
                              bt_time now) {
    const bt_room *room = master->room;
    const bt_replication_state *replication = &master->session->replication;
    const uint8_t window = room->settings.sync_window;
    if (replication->response_due || get_input_deadline(room, now) <= now ||
        is_stall_report_due(room, now))
        return true;
    if (window > 0 && consumed_tick != replication->master_ack_consumed_tick &&
        room->history.newest - replication->master_ack_consumed_tick >= window / 2U)
        return true;
    return is_sender &&
           (window > 0 || now >= replication->master_ack_time + MASTER_ACK_INTERVAL_US ||
            bt_input_cache_has_sendable_report(&room->input_cache, now));
}

static void add_master_frames(const bt_member *master, bool is_sender, bt_packet_builder *builder) {
    bt_room *room = master->room;
    const bt_history *history = &room->history;
    bt_frame frame = {BT_FRAME_MASTER_ACK,
                      .master_ack = {.generation = (uint8_t)history->generation,
                                     .received_tick = history->newest}};
    const uint32_t consumed_tick =
        bt_lockstep_get_consumed_tick(room, &frame.master_ack.slowest_slots);
    if (!is_master_ack_due(master, is_sender, consumed_tick, builder->now)) return;

    frame.master_ack.states = (bt_state_report){
        history->older_ticks, bt_stall_detector_pop_report(&room->stall_detector, builder->now)};
    frame.master_ack.unconsumed_ticks =
        (uint8_t)bt_min_u64(history->newest - consumed_tick, UINT8_MAX);
    for (size_t slot = 0; slot < BT_SLOTS; slot++)
        frame.master_ack.idle_times[slot] = encode_idle_time(room->members[slot], builder->now);
    bt_packet_builder_add(builder, &frame);
    master->session->replication.master_ack_time = builder->now;
    master->session->replication.master_ack_consumed_tick = consumed_tick;

    frame.type = BT_FRAME_INPUT_REPORT;
    for (size_t slot = 0; slot < room->input_cache.slot_count; slot++) {
        if (!bt_input_cache_build_report(&room->input_cache, slot, &frame.input_report,
                                         builder->now))
            continue;
        frame.input_report.incarnation = room->roster.members[slot].incarnation;
        bt_packet_builder_add(builder, &frame);
    }
}

static void add_non_master_frames(const bt_member *member, bt_delta_cache *deltas,
                                  bt_packet_builder *builder) {
    bt_room *room = member->room;
    bt_session *session = member->session;
    bt_frame frame;
    frame.type = BT_FRAME_STATE;
    const bool is_reliable =
        bt_context_get_transport(session->context, &session->path)->is_reliable;
    while (!member->lockstep.exempt &&
           bt_netchan_get_state_deadline(&session->netchan) <= builder->now &&
           bt_state_sender_next_frame(&session->replication.state_sender, &room->history, deltas,
                                      &frame.state, is_reliable, session->netchan.round_trip_us,
                                      builder->now)) {
        /* The member may become master, or supply this state after a relay restart. */
        const uint32_t last_known_id =
            bt_history_get_last_known_player_id(&room->history, frame.state.tick);
        if (last_known_id != bt_history_get_last_known_player_id(
                                 &room->history, session->replication.cursor.state.tick))
            frame.state.last_known_player_id = last_known_id;
        if (room->settings.predicted && member->index < BT_SLOTS) {
            frame.state.last_input_ticks[0] =
                bt_history_get_last_input_ticks(&room->history, frame.state.tick)[member->index];
            frame.state.last_input_tick_count = 1;
        }
        uint8_t private_data[BT_PRIVATE_DATA_MAX_BYTES];
        const bt_private_reader reader = bt_member_get_private_reader(member);
        bt_state_sender_add_private_data(&room->history, &reader, &frame.state, private_data);
        bt_packet_builder_add_state(builder, &frame);
    }

    frame.type = BT_FRAME_INPUT_ACK;
    const bool can_send_ack =
        builder->has_frames || builder->now >= session->netchan.sent_at + INPUT_ACK_PIGGYBACK_US;
    if (can_send_ack && member->index < BT_SLOTS &&
        bt_input_cache_pop_input_ack(&room->input_cache, member->index, &frame.input_ack))
        bt_packet_builder_add(builder, &frame);
}

static void flush_member(const bt_member *member, bool is_sender, bt_fanout_scratch *scratch,
                         bt_time now) {
    const bt_member *master = bt_room_get_master(member->room);
    bt_session *session = member->session;
    /* An interrupted member gets nothing until it sends, so that no stale packets queue up. */
    if (!session || now >= member->liveness.last_receive_time + BT_INTERRUPTION_TIMEOUT_US) return;

    if (bt_session_has_stream_capacity(session)) queue_member_control(member, now);
    bt_packet_builder builder;
    bt_session_begin_packets(session, &builder, now);
    if (bt_netchan_is_pong_due(&session->netchan) && master && master->session)
        builder.master_delay_us = (uint32_t)(master->session->netchan.round_trip_us / 2);
    /* A successor needs the input reports before the roster that makes it master. A state frame
     * needs the keyframe that is its baseline. */
    if (member == master) add_master_frames(member, is_sender, &builder);
    bt_packet_builder_add_stream(&builder);
    if (member != master) add_non_master_frames(member, &scratch->deltas, &builder);
    bt_latencies_add_frame(member->room->members[member->index], &builder);
    bt_forwarding_add_frames(&scratch->peer_packets, member, &builder);

    if (session->replication.response_due && !builder.has_frames)
        bt_packet_builder_add(&builder,
                              &(bt_frame){BT_FRAME_PING, .ping = {.timestamp_us = (uint32_t)now}});
    session->replication.response_due = false;
    bt_packet_builder_end(&builder);
}

/* Stores and prefetches the dirty members other than `sender`. Returns their count. */
static size_t collect_dirty_members(const bt_room *room, const bt_member *sender,
                                    const bt_member *members[BT_MAX_MEMBERS]) {
    size_t count = 0;
    for (size_t i = 0; i < room->index_count; i++) {
        const bt_member *member = room->members[i];
        if (!bt_bitset_test(room->dirty_members.bits, i) || !member || member == sender) continue;
        bt_member_prefetch(member);
        members[count++] = member;
    }
    return count;
}

void bt_fanout_flush_room(bt_room *room, const bt_member *sender, bt_fanout_scratch *scratch,
                          bt_time now) {
    if (bt_room_schedule_record(room, now)) bt_record_store(room, scratch->record, now);
    if (room->state == BT_ROOM_ENDED) {
        bt_room_free(room);
        bt_delta_cache_clear(&scratch->deltas);
        return;
    }
    if (get_input_deadline(room, now) <= now || is_stall_report_due(room, now))
        bt_room_mark_member_dirty(room, room->roster.master_index);

    const bt_member *members[BT_MAX_MEMBERS];
    const size_t member_count = collect_dirty_members(room, sender, members);
    for (size_t i = 0; i < member_count; i++)
        if (members[i]->session) bt_session_prefetch(members[i]->session);
    for (size_t i = 0; i < member_count; i++) flush_member(members[i], false, scratch, now);
    /* The sender is last: its data is more latency-sensitive than the response to it. */
    if (sender) flush_member(sender, true, scratch, now);
    bt_delta_cache_clear(&scratch->deltas);
    bt_room_finish_flush(room, get_input_deadline(room, now));
}
