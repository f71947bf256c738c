/* Routes each frame and control message to its module, if the sender's role permits it. */
#include "server/core/dispatch.h"

#include "server/core/admission.h"
#include "server/core/catch_up.h"
#include "server/core/commands.h"
#include "server/core/liveness.h"
#include "server/core/lockstep.h"
#include "server/core/migration.h"
#include "server/core/pending_close.h"
#include "server/core/recovery.h"
#include "server/core/room_list.h"

typedef struct received_packet {
    const bt_room_env *env;
    bt_session *session;
    const bt_path *path;
    bt_forwarding_queue *peer_packets;
    bt_delta_cache *deltas;
    bt_room *room; /* to flush afterwards, even if the sender has left it by then */
    bt_time now;
    bool is_newest;
} received_packet;

/* ---- States from the master ---- */

/* A master that was demoted and promoted again may still send states of its earlier epoch. */
static bool is_in_current_epoch(const bt_room *room, uint32_t generation) {
    return generation >= room->migration.epoch_generation && generation <= room->roster.generation;
}

/* Each state may cost a full copy for every member, so large ones have a lower rate limit. */
static void charge_state(const bt_member *member, bt_time now) {
    const bool is_large =
        bt_room_settings_get_state_bytes(&member->room->settings) > BT_STATE_MAX_BYTES;
    bt_session_charge_work(member->session, is_large ? BT_LARGE_STATES_PER_S : BT_STATES_PER_S,
                           now);
}

/* False if `member` may not send `keyframe`. */
static bool handle_keyframe(const bt_member *member, bt_keyframe keyframe, bt_time now) {
    bt_room *room = member->room;
    const bt_state_id previous = bt_history_get_newest_id(&room->history);
    if (bt_member_is_master(member) && is_in_current_epoch(room, keyframe.generation))
        keyframe.round = room->roster.round - (room->roster.generation - keyframe.generation);
    else if (!bt_recovery_accepts_keyframe(member, &keyframe)) return bt_member_is_master(member);
    /* In a recovery, a player may supply no private block but its own. */
    if (!bt_member_is_master(member))
        keyframe.state = bt_catch_up_filter_state(member, keyframe.state);
    if (!bt_room_add_keyframe(room, &keyframe, now)) return true;
    bt_catch_up_release_rounds(room); /* at once if the master is alone */
    charge_state(member, now);
    if (previous.generation == 0 || keyframe.tick != previous.tick + 1)
        bt_lockstep_skip_to_tick(room, keyframe.tick, now);
    return true;
}

static void handle_state(const bt_member *master, const bt_state_frame *state,
                         bt_delta_cache *deltas, bt_time now) {
    bt_room *room = master->room;
    if (!bt_room_has_epoch_state(room)) return;
    if (!bt_room_add_state_frame(room, state, now)) {
        /* A delta may turn out to be invalid only after it has been decoded. */
        bt_session_charge_work(master->session, BT_REJECTED_STATES_PER_S, now);
        return;
    }
    bt_delta_cache_add_received(deltas, &room->history, state);
    charge_state(master, now);
}

/* ---- Control messages ---- */

/* Overwrites `message` with the response. */
static void handle_list_request(const received_packet *packet, bt_control *message) {
    const bt_list_request request = message->list_request;
    const bt_cluster_hooks *cluster = &packet->env->context->cluster;
    if (cluster->context) {
        cluster->list_rooms(cluster->context, packet->session, &request, packet->now);
        return;
    }
    message->type = BT_CONTROL_LISTING;
    bt_room_list_get_page(packet->env, &request, &message->listing);
    bt_netchan_send_control(&packet->session->netchan, message);
    bt_session_close(packet->session, NULL, packet->now);
}

static void handle_control(received_packet *packet, bt_control *message) {
    bt_session *session = packet->session;
    bt_member *member = session->member;
    const bool is_new = session->state == BT_SESSION_HANDSHAKE_COMPLETE;
    const bool is_master = member && bt_member_is_master(member);
    if (member && message->type == BT_CONTROL_COMMAND)
        bt_commands_handle_command(member, &message->command, packet->now);
    else if (member && message->type == BT_CONTROL_KEYFRAME) {
        if (!handle_keyframe(member, message->keyframe, packet->now))
            session->context->stats.drops[BT_DROP_FORBIDDEN]++;
    } else if (is_master && message->type == BT_CONTROL_JOINS_SEEN)
        bt_room_set_joins_seen(member->room, message->joins_seen);
    else if (is_master && message->type == BT_CONTROL_VIRTUAL_INPUT)
        bt_room_set_virtual_input(member->room, message->virtual_input);
    else if (is_new && message->type == BT_CONTROL_JOIN_REQUEST)
        packet->room =
            bt_admission_handle_request(packet->env, session, &message->join_request, packet->now);
    else if (is_new && message->type == BT_CONTROL_LIST_REQUEST)
        handle_list_request(packet, message);
    else if (message->type != BT_CONTROL_UNKNOWN)
        session->context->stats.drops[BT_DROP_FORBIDDEN]++;
}

static bool is_awaiting_state(const bt_member *member, const bt_command *command) {
    return bt_member_is_master(member) &&
           bt_state_id_is_after(command->state, bt_history_get_newest_id(&member->room->history));
}

/* A master's command waits in the stream for the state that preceded it. That state arrives in a
 * state frame, or in a keyframe after `offset`, which this applies early. Every stream frame
 * retries the command, so each later message is scanned only once. */
static bool must_defer_command(const received_packet *packet, const bt_command *command,
                               size_t offset) {
    bt_session *session = packet->session;
    bt_control message;
    bt_span bytes;
    if (session->scanned_stream_bytes < offset) session->scanned_stream_bytes = offset;
    while (session->member && is_awaiting_state(session->member, command)) {
        if (!bt_control_stream_peek(&session->netchan.stream, &session->scanned_stream_bytes,
                                    &bytes))
            return true;
        if (bt_control_read(bytes, &message) && message.type == BT_CONTROL_KEYFRAME)
            handle_keyframe(session->member, message.keyframe, packet->now);
    }
    return false;
}

static void handle_control_stream(received_packet *packet) {
    bt_session *session = packet->session;
    bt_control message;
    bt_span bytes;
    size_t offset = 0;
    for (size_t next = 0; bt_control_stream_peek(&session->netchan.stream, &next, &bytes);
         offset = next) {
        if (session->state == BT_SESSION_CLOSING) continue;
        const bool is_valid = bt_control_read(bytes, &message);
        if (is_valid && message.type == BT_CONTROL_COMMAND &&
            must_defer_command(packet, &message.command, next))
            break;
        if (is_valid) handle_control(packet, &message);
        else if (session->member)
            bt_migration_remove_member(packet->room, session->member->index, BATON_PROTOCOL_ERROR,
                                       "", packet->now);
        else bt_session_close(session, &(bt_closed){.reason = BATON_PROTOCOL_ERROR}, packet->now);
    }
    bt_control_stream_consume(&session->netchan.stream, offset);
    session->scanned_stream_bytes -= (size_t)bt_min_u64(session->scanned_stream_bytes, offset);
}

/* ---- Frames ---- */

/* False if `member` may not send `frame`. */
static bool handle_member_frame(const received_packet *packet, bt_member *member,
                                const bt_frame *frame) {
    bt_room *room = member->room;
    const bt_time now = packet->now;
    const bool is_master = bt_member_is_master(member);
    switch (frame->type) {
    case BT_FRAME_ACK:
        if (packet->is_newest && frame->ack.is_interrupted)
            bt_liveness_record_downlink_failure(member, now);
        else if (packet->is_newest) bt_liveness_record_contact(member, now);
        bt_liveness_record_poll(member, frame->ack.idle_ms, now);
        bt_fanout_handle_ack(packet->session, &frame->ack, now);
        bt_lockstep_handle_ack(member, &frame->ack, now);
        return true;
    case BT_FRAME_STATE:
        if (is_master) handle_state(member, &frame->state, packet->deltas, now);
        return is_master;
    case BT_FRAME_INPUT_REPORT:
        if (is_master || member->index >= BT_SLOTS) return false;
        bt_input_cache_store_report(&room->input_cache, member->index, &frame->input_report,
                                    bt_room_settings_get_tick_us(&room->settings), now);
        return true;
    case BT_FRAME_INPUT_ACK:
        if (is_master) bt_input_cache_handle_input_ack(&room->input_cache, &frame->input_ack);
        return is_master;
    case BT_FRAME_PATH_RESPONSE:
        bt_session_handle_path_response(packet->session, packet->path, frame->challenge);
        return true;
    case BT_FRAME_PEER_PACKET:
    case BT_FRAME_PEER_ACK:
        return bt_forwarding_queue_frame(packet->peer_packets, member, frame, now);
    default: return false;
    }
}

bool bt_relay_dispatch_packet(const bt_room_env *env, bt_session *session, const bt_path *path,
                              bt_span body, bool is_newest, bt_fanout_scratch *scratch,
                              bt_time now) {
    bt_relay_stats *stats = &env->context->stats;
    received_packet packet = {env,
                              session,
                              path,
                              &scratch->peer_packets,
                              &scratch->deltas,
                              session->member ? session->member->room : NULL,
                              now,
                              is_newest};
    if (packet.room) bt_input_cache_prefetch(&packet.room->input_cache);
    if (session->member) bt_liveness_record_packet(session->member, now);

    baton_reader r = baton_reader_on(body.data, body.size);
    for (bt_frame frame; bt_netchan_read_frame(&session->netchan, &r, &frame);) {
        if (bt_netchan_handle_frame(&session->netchan, &frame, now)) {
            if (frame.type == BT_FRAME_STREAM) handle_control_stream(&packet);
            if (frame.type == BT_FRAME_PONG && session->member)
                bt_forwarding_handle_pong(session->member, &frame.ping, now);
        } else if (session->member && !handle_member_frame(&packet, session->member, &frame))
            stats->drops[BT_DROP_FORBIDDEN]++;
    }
    if (r.failed) stats->drops[BT_DROP_MALFORMED]++;
    if (session->netchan.stream.in.size > 0) handle_control_stream(&packet);
    if (packet.room) bt_recovery_advance(packet.room, now);

    const bt_member *sender = session->member;
    if (packet.room && packet.room->state != BT_ROOM_RECORD_CLEAN)
        bt_session_charge_work(session, BT_RECORDS_PER_S, now);
    if (packet.room) bt_fanout_flush_room(packet.room, sender, scratch, now);
    bt_forwarding_clear_queue(&scratch->peer_packets);
    if (sender) return true;
    bt_pending_close_continue(env->pending_closes, session, now);
    bt_session_advance(session, now);
    return false;
}
