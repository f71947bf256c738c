/* Requests each master's receive counts and converts them to the match's delivery counters. */
#include "client/tool/delivery_audit.h"

enum { RESPONSE_BYTES = 9, POLL_INTERVAL_MS = 500 };

static bt_bot_peer *get_peers_end(bt_bot *bot) {
    return bot->peers + BT_BOT_PEERS;
}

/* ---- Master side ---- */

void bt_audit_handle_request(const bt_bot *bot, const bt_bot_peer *peer,
                             const baton_event *request) {
    const baton_input *input = baton_input_of(bot->net, request->slot);
    bool holds_key = false;
    for (int key = 0; key < BATON_KEYS; key++) holds_key = holds_key || baton_held(input, key);
    uint8_t body[RESPONSE_BYTES];
    baton_writer w = baton_writer_on(body, sizeof body);
    baton_write_u32(&w, peer->presses.seen);
    baton_write_u32(&w, peer->unicasts.seen);
    baton_write_u8(&w, holds_key);
    const baton_message reply = {.to = request->player_id, .data = body, .size = w.size};
    baton_reply(bot->net, request->id, &reply);
}

/* ---- Requests ---- */

void bt_audit_count_press(bt_audit_record *audit) {
    audit->presses.sent++;
}

void bt_audit_count_message(bt_audit_record *audit) {
    audit->messages.sent++;
}

static void send_request(const bt_bot *bot, bt_bot_peer *master, bt_time now) {
    bt_audit_record *audit = &master->audit;
    if (now < audit->next_request_time) return;
    const baton_message request = {.to = master->player_id, .type = BT_MESSAGE_AUDIT_REQUEST};
    const bool sent =
        baton_request(bot->net, &request, BT_FINALIZE_TIMEOUT_MS, &audit->request_id) == BATON_OK;
    audit->next_request_time = sent ? BT_NEVER : now + BT_MS(BT_REQUEST_INTERVAL_MS);
}

void bt_audit_handle_response(bt_bot *bot, const baton_event *reply, bt_time now) {
    for (bt_bot_peer *peer = bot->peers; peer < get_peers_end(bot); peer++) {
        bt_audit_record *audit = &peer->audit;
        if (audit->request_id != reply->id) continue;
        const bool is_playing = bot->run_state == BT_BOT_PLAYING;
        audit->next_request_time =
            now + BT_MS(is_playing ? POLL_INTERVAL_MS : BT_REQUEST_INTERVAL_MS);
        if (reply->reason != BATON_OK || reply->message.size != RESPONSE_BYTES) return;
        baton_reader r = baton_reader_on(reply->message.data, reply->message.size);
        audit->presses.seen = baton_read_u32(&r);
        audit->messages.seen = baton_read_u32(&r);
        audit->holds_key = baton_read_u8(&r) != 0;
        audit->has_response = true;
    }
}

void bt_audit_poll_master(bt_bot *bot, bt_time now) {
    if (bot->room->match->options.can_lead && !bt_bot_find(bot->room, bot->master->player_id))
        send_request(bot, bot->master, now);
}

static void clear_response(bt_audit_record *audit) {
    *audit = (bt_audit_record){.presses = audit->presses, .messages = audit->messages};
}

/* ---- Losses that the library reports ---- */

/* Input dropped since the last call was addressed to the current master. */
static void count_dropped_inputs(bt_bot *bot) {
    const uint64_t dropped = baton_status_of(bot->net).inputs_dropped - bot->audit.inputs_dropped;
    bot->audit.inputs_dropped += dropped;
    bt_bot_add_count(bot, BT_INPUTS_STALE, dropped);
    if (bot->master) bot->master->audit.presses.excusable += (uint32_t)dropped;
}

void bt_audit_end_epoch(bt_bot *bot) {
    count_dropped_inputs(bot);
    if (bot->master) clear_response(&bot->master->audit); /* input was still in flight */
}

void bt_audit_handle_undelivered(bt_bot *bot, const baton_event *event) {
    for (bt_bot_peer *peer = bot->peers; peer < get_peers_end(bot); peer++) {
        bt_delivery_count *messages = &peer->audit.messages;
        if (peer->player_id == event->player_id)
            messages->excusable = messages->sent - messages->seen;
    }
}

/* ---- Finalization ---- */

static bool is_record_open(const bt_bot *bot, const bt_bot_peer *peer) {
    const bool has_sent = peer->audit.presses.sent || peer->audit.messages.sent;
    return bot->run_state < BT_BOT_DONE && (has_sent || (peer == bot->master && !bot->is_master));
}

/* The current master must always respond; a former master only while it is connected. */
static bool must_respond(const bt_bot *bot, const bt_bot_peer *peer) {
    if (bot->run_state != BT_BOT_FINALIZING || !is_record_open(bot, peer)) return false;
    const baton_slot slot = baton_slot_of(bot->net, (int)(peer - bot->peers));
    return peer == bot->master ||
           (slot.kind == BATON_HUMAN && slot.player_id == peer->player_id && !slot.interrupted);
}

void bt_audit_start_finalizing(bt_bot *bot) {
    for (bt_bot_peer *peer = bot->peers; peer < get_peers_end(bot); peer++)
        clear_response(&peer->audit);
}

/* Presses may arrive later than an audit request, so requests repeat until nothing is missing. */
bool bt_audit_poll_unconfirmed(bt_bot *bot, bt_time now) {
    bool all_confirmed = true;
    count_dropped_inputs(bot);
    for (bt_bot_peer *peer = bot->peers; peer < get_peers_end(bot); peer++) {
        const bt_audit_record *audit = &peer->audit;
        const bool is_confirmed = audit->has_response && !audit->holds_key &&
                                  !bt_verify_delivery(audit->presses).lost &&
                                  !bt_verify_delivery(audit->messages).lost;
        if (is_confirmed || !must_respond(bot, peer)) continue;
        send_request(bot, peer, now);
        all_confirmed = false;
    }
    return all_confirmed;
}

/* `is_final`: the master's last response postdates everything sent to it. */
static void close_record(bt_bot *bot, bt_bot_peer *peer, bool is_final) {
    bt_audit_record *audit = &peer->audit;
    /* The receive counts of a master in this process can be read directly. */
    const bt_bot *master = is_final ? NULL : bt_bot_find(bot->room, peer->player_id);
    if (master && master->peers[bot->slot].player_id == bot->player_id) {
        audit->presses.seen = master->peers[bot->slot].presses.seen;
        audit->messages.seen = master->peers[bot->slot].unicasts.seen;
    }
    if (!is_final) audit->presses.excusable = audit->messages.excusable = UINT32_MAX;
    const bt_delivery_result presses = bt_verify_delivery(audit->presses);
    const bt_delivery_result messages = bt_verify_delivery(audit->messages);
    bt_bot_add_count(bot, BT_PRESSES_SEEN, presses.seen);
    bt_bot_add_count(bot, BT_PRESSES_EXCUSED, presses.excused);
    bt_bot_add_count(bot, BT_PRESSES_LOST, presses.lost);
    bt_bot_add_count(bot, BT_PRESSES_WRONG, presses.wrong);
    bt_bot_add_count(bot, BT_MESSAGES_SEEN, messages.seen);
    bt_bot_add_count(bot, BT_MESSAGES_EXCUSED, messages.excused);
    bt_bot_add_count(bot, BT_MESSAGES_LOST, messages.lost);
    bt_bot_add_count(bot, BT_MESSAGES_WRONG, messages.wrong);
    bt_bot_add_count(bot, BT_KEYS_STUCK, is_final && audit->holds_key);
}

void bt_audit_close_records(bt_bot *bot) {
    bool lacks_response = false;
    count_dropped_inputs(bot);
    for (bt_bot_peer *peer = bot->peers; peer < get_peers_end(bot); peer++) {
        if (!is_record_open(bot, peer)) continue;
        const bool is_final = bot->run_state == BT_BOT_FINALIZING && peer->audit.has_response;
        lacks_response |= !is_final && must_respond(bot, peer);
        close_record(bot, peer, is_final);
    }
    bt_bot_add_count(bot, BT_PLAYERS_UNANSWERED, lacks_response);
}

void bt_audit_close_peer(bt_bot *bot, bt_bot_peer *peer) {
    if (is_record_open(bot, peer)) close_record(bot, peer, false);
}
