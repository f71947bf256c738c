/* One bot: a room member that runs a workload through the public API and verifies what it
 * receives. */
#include "client/tool/bot.h"

#include "client/tool/command.h"
#include "client/tool/delivery_audit.h"
#include "common/base/room_code.h"
#include "common/wire/invite.h"

#include <stdio.h>

/* A join takes several round trips, which must not each wait for a tick. */
#define CONNECT_POLL_INTERVAL_US BT_MS(5)

/* Returns the entry for `slot`, which is reset if it belonged to another player. */
static bt_bot_peer *get_peer(bt_bot *bot, int slot, uint32_t player_id) {
    bt_bot_peer *peer = &bot->peers[slot < 0 ? BT_SLOTS : slot];
    if (peer->player_id == player_id) return peer;
    bt_audit_close_peer(bot, peer);
    *peer = (bt_bot_peer){.player_id = player_id};
    return peer;
}

static void set_master(bt_bot *bot, int slot, uint32_t player_id) {
    bt_audit_end_epoch(bot);
    bot->master_id = player_id;
    bot->master = get_peer(bot, slot, player_id);
}

/* ---- State ---- */

static void count_ticks(const bt_bot *bot) {
    const int32_t new_ticks = (int32_t)(bot->workload.clock - bot->room->clock);
    if (new_ticks <= 0) return;
    if (bot->run_state == BT_BOT_PLAYING && bot->room->clock != 0)
        bt_bot_add_count(bot, BT_TICKS, (uint64_t)new_ticks);
    bot->room->clock = bot->workload.clock;
}

static void record_state_gap(bt_bot *bot, bt_time now) {
    uint64_t *longest_ms = &bot->room->match->counts[BT_LONGEST_GAP_MS];
    if (bot->run_state == BT_BOT_PLAYING && !bot->is_master)
        *longest_ms = bt_max_u64(*longest_ms, (now - bot->last_state_time + 500) / 1000);
    bot->last_state_time = now;
}

/* Writes every block, because the library zeroes a block when its player joins or leaves. */
static void write_state(const bt_bot *bot) {
    const bt_workload_state *state = &bot->workload.state;
    for (int slot = 0; slot < BT_SLOTS; slot++)
        memcpy(baton_player(bot->net, slot), &state->players[slot], sizeof state->players[slot]);
    memcpy(baton_common(bot->net), &state->common, sizeof state->common);
}

static void read_state(bt_bot *bot, bt_time now) {
    const uint32_t tick = baton_state_tick(bot->net);
    if (tick == bot->state_tick) return;
    bot->state_tick = tick;
    bt_workload_state state;
    for (int slot = 0; slot < BT_SLOTS; slot++)
        memcpy(&state.players[slot], baton_player(bot->net, slot), sizeof state.players[slot]);
    memcpy(&state.common, baton_common(bot->net), sizeof state.common);

    if (!bot->has_baseline) bt_verify_set_baseline(&bot->workload, &state);
    else if (!bt_verify_state(&bot->workload, &state)) bt_bot_add_count(bot, BT_STATES_WRONG, 1);
    bot->has_baseline = bot->has_received_state = true;
    bot->was_interrupted = false;
    /* Two states may arrive in one frame, which then exposes only the newer. */
    const uint64_t received = baton_status_of(bot->net).states_received;
    bt_bot_add_count(bot, BT_STATES_RECEIVED, received - bot->states_received);
    bot->states_received = received;
    count_ticks(bot);
    record_state_gap(bot, now);
}

/* ---- Presses and messages ---- */

/* A bot in this process counts its own sent presses. For a remote bot they are inferred from the
 * received sequence numbers. */
static void read_presses(bt_bot *bot) {
    for (int slot = 0; slot < BT_SLOTS; slot++) {
        const baton_input *input = baton_input_of(bot->net, slot);
        if (slot == bot->slot || !input->changed) continue;
        bt_bot_peer *peer = &bot->peers[slot];
        const bt_sequence previous = peer->presses;
        bt_verify_presses(&peer->presses, input);
        bt_bot_add_count(bot, BT_PRESSES_WRONG, peer->presses.wrong - previous.wrong);
        const uint32_t seen = peer->presses.seen - previous.seen;
        if (seen == 0 || bt_bot_find(bot->room, peer->player_id)) continue;
        const uint32_t skipped =
            peer->presses.skipped - previous.skipped; /* the sender audits these */
        bt_bot_add_count(bot, BT_PRESSES_SENT, seen + skipped);
        bt_bot_add_count(bot, BT_PRESSES_SEEN, seen);
        bt_bot_add_count(bot, BT_PRESSES_EXCUSED, skipped);
    }
}

static void read_message(bt_bot *bot, const baton_event *event) {
    bt_bot_peer *peer = get_peer(bot, event->slot, event->player_id);
    const bool is_unicast = event->message.type == BT_MESSAGE_TO_MASTER;
    bt_sequence *messages = is_unicast ? &peer->unicasts : &peer->broadcasts;
    const bt_sequence previous = *messages;
    bt_verify_message(messages, event->player_id, event->message.data, event->message.size);
    const uint32_t seen = messages->seen - previous.seen,
                   lost = messages->skipped - previous.skipped;
    bt_bot_add_count(bot, BT_MESSAGES_WRONG, messages->wrong - previous.wrong);
    if (!is_unicast) {
        bt_bot_add_count(bot, BT_MESSAGES_LOST, lost);
        if (event->player_id == bot->player_id) bt_bot_add_count(bot, BT_MESSAGES_SEEN, seen);
    } else if (!bt_bot_find(bot->room, event->player_id)) {
        bt_bot_add_count(bot, BT_MESSAGES_SENT, seen + lost);
        bt_bot_add_count(bot, BT_MESSAGES_SEEN, seen);
        bt_bot_add_count(bot, BT_MESSAGES_LOST, lost);
    }
}

static void release_key(bt_bot *bot) {
    baton_set_key(bot->net, BATON_SELF, (int)((bot->presses_sent - 1) % BATON_KEYS), false);
    bot->holds_key = false;
}

static void apply_scripted_input(bt_bot *bot) {
    const bt_scripted_input scripted_input =
        bt_workload_get_input(bot->workload.seed, bot->slot, bot->frame++, bot->rate_hz);
    if (scripted_input.moves_mouse)
        baton_set_mouse(bot->net, BATON_SELF, scripted_input.mouse_x, scripted_input.mouse_y, true);
    if (!scripted_input.toggles_key) return;
    if (bot->holds_key) {
        release_key(bot);
        return;
    }
    baton_set_key(bot->net, BATON_SELF, (int)(bot->presses_sent++ % BATON_KEYS), true);
    bt_audit_count_press(&bot->master->audit);
    bot->holds_key = true;
    bt_bot_add_count(bot, BT_PRESSES_SENT, 1);
}

/* Messages to each master and to everyone have separate sequences, so no recipient sees a gap. */
static void send_messages(bt_bot *bot, bt_time now) {
    const uint64_t per_s = (uint64_t)bot->room->match->messages_per_s;
    bt_audit_record *audit = &bot->master->audit;
    while (bot->messages_sent * BT_SECOND_US < (now - bot->playing_since) * per_s) {
        const uint32_t number = bot->is_master ? bot->broadcasts_sent : audit->messages.sent;
        uint8_t body[BT_VERIFY_MESSAGE_MAX_BYTES];
        const baton_message message = {
            .to = bot->is_master ? BATON_EVERYONE : BATON_MASTER,
            .type = bot->is_master ? BT_MESSAGE_BROADCAST : BT_MESSAGE_TO_MASTER,
            .data = body,
            .size = bt_verify_make_message(bot->player_id, number, body)};
        if (baton_send(bot->net, &message, NULL) != BATON_OK) return;
        if (bot->is_master) bot->broadcasts_sent++;
        else bt_audit_count_message(audit);
        bot->messages_sent++;
        bt_bot_add_count(bot, BT_MESSAGES_SENT, 1);
    }
}

static void schedule_handover(bt_bot *bot, bt_time now) {
    bot->next_handover_time = bt_command_get_deadline(now, bot->room->match->handover_interval_s);
}

static void hand_over_to_next(bt_bot *bot, bt_time now) {
    schedule_handover(bot, now);
    for (int step = 1; step < BT_SLOTS; step++)
        if (baton_hand_over(bot->net, (bot->slot + step) % BT_SLOTS) == BATON_OK) return;
}

/* ---- Finalization ---- */

static void try_finalize(bt_bot *bot, bt_time now) {
    const bool is_starved = !bot->has_received_state && !bot->is_master;
    if ((!bt_audit_poll_unconfirmed(bot, now) || is_starved) && now < bot->finalize_deadline)
        return;
    bt_audit_close_records(bot);
    bt_bot_add_count(bot, BT_PLAYERS_STARVED, is_starved);
    bot->run_state = BT_BOT_DONE;
}

void bt_bot_start_finalizing(bt_bot *bot, bt_time now) {
    if (bot->run_state != BT_BOT_PLAYING) return;
    record_state_gap(bot, now);
    if (bot->holds_key) release_key(bot);
    bot->run_state = BT_BOT_FINALIZING;
    bot->has_received_state = false;
    bot->finalize_deadline = now + BT_MS(BT_FINALIZE_TIMEOUT_MS);
    bt_audit_start_finalizing(bot);
}

bool bt_bot_defer_close(bt_bot *bot, bt_time now) {
    if (bot->run_state != BT_BOT_DONE || !bot->is_master || now >= bot->finalize_deadline)
        return false;
    bool has_remote_players = false;
    for (int slot = 0; slot < BT_SLOTS; slot++) {
        const baton_slot other = baton_slot_of(bot->net, slot);
        if (other.kind != BATON_HUMAN || other.interrupted ||
            bt_bot_find(bot->room, other.player_id))
            continue;
        if (other.can_lead && bot->room->match->options.can_lead) return false;
        has_remote_players = true;
    }
    if (has_remote_players && now >= bot->next_request_time) {
        baton_send(bot->net, &(baton_message){.to = BATON_EVERYONE, .type = BT_MESSAGE_FINALIZE},
                   NULL);
        bot->next_request_time = now + BT_MS(BT_REQUEST_INTERVAL_MS);
    }
    return has_remote_players;
}

/* ---- Events ---- */

static uint32_t hash_room_code(const char *code) {
    char normalized[BT_NAME_MAX_BYTES + 1];
    bt_room_code_normalize(code, normalized);
    uint32_t seed = 0;
    for (const char *next = normalized; *next; next++) seed = seed * 37 + (uint8_t)*next;
    return seed;
}

static void on_connected(bt_bot *bot) {
    const baton_status status = baton_status_of(bot->net);
    bt_invite invite;
    bt_invite_parse(baton_invite(bot->net), BT_DEFAULT_PORT, &invite);
    memcpy(bot->room->code, invite.room, sizeof invite.room);
    /* The seed depends on the room code, so a state from another room fails verification. */
    bt_workload_start(&bot->workload, bot->room->match->workload, hash_room_code(invite.room));
    bot->slot = status.slot;
    bot->player_id = status.player_id;
    set_master(bot, status.master_slot, status.master_id);
    bot->is_master = baton_is_master(bot->net);
    bot->rate_hz = status.tick_rate;
    bot->period_us = BT_SECOND_US / (bt_time)status.tick_rate;
    if (status.epoch > bot->room->epoch) bot->room->epoch = status.epoch;
    if (bot->is_master) baton_start(bot->net);
}

/* A late joiner may get the round's first state, hours of ticks behind the next one, so the next
 * state becomes the baseline. */
static void on_started(bt_bot *bot) {
    if (bot->run_state == BT_BOT_CONNECTING) bot->run_state = BT_BOT_READY;
    bot->state_tick = baton_state_tick(bot->net);
    bot->has_baseline = false;
}

static void on_master(bt_bot *bot, const baton_event *event, bt_time now) {
    if (event->player_id == bot->master_id) return;
    const baton_status status = baton_status_of(bot->net);
    if (status.epoch > bot->room->epoch && bot->run_state == BT_BOT_PLAYING)
        bt_bot_add_count(bot, BT_MASTER_CHANGES, status.epoch - bot->room->epoch);
    if (status.epoch > bot->room->epoch) bot->room->epoch = status.epoch;
    /* A demoted master has diverged, and a restarted relay has lost the last state. */
    if (bot->is_master || bot->was_interrupted) bot->has_baseline = false;
    if (bot->is_master) bot->state_tick = baton_state_tick(bot->net);
    for (bt_bot_peer *peer = bot->peers; peer < bot->peers + BT_SLOTS; peer++)
        peer->presses.has_started = false;
    set_master(bot, event->slot, event->player_id);
    schedule_handover(bot, now);
    if (bot->is_master || bot->master_id == bot->player_id) record_state_gap(bot, now);
    bot->is_master = bot->master_id == bot->player_id;
    if (bot->is_master && bot->holds_key) release_key(bot);
}

static void on_closed(bt_bot *bot, baton_result reason, bt_time now) {
    bt_match *match = bot->room->match;
    if (reason == BATON_NAME_TAKEN && match->joins_if_taken) {
        bot->room->is_hosted_here = false;
        bot->room->bot_count -= bot->room->bot_count > 1; /* the master counts as a player */
        bot->run_state = BT_BOT_IDLE;
        return;
    }
    record_state_gap(bot, now);
    bt_audit_close_records(bot);
    if (bot->run_state != BT_BOT_DONE && match->failure == BATON_OK) {
        match->failure = reason;
        snprintf(match->failure_text, sizeof match->failure_text, "%s",
                 *baton_error(bot->net) ? baton_error(bot->net) : baton_result_text(reason));
    }
    bt_bot_add_count(bot, BT_PLAYERS_DROPPED, bot->run_state != BT_BOT_DONE && bot->player_id != 0);
    bot->run_state = BT_BOT_CLOSED;
    bot->next_frame_time = BT_NEVER;
}

static void on_message(bt_bot *bot, const baton_event *event, bt_time now) {
    if (event->slot < 0) return;
    switch (event->message.type) {
    case BT_MESSAGE_TO_MASTER:
    case BT_MESSAGE_BROADCAST: read_message(bot, event); break;
    case BT_MESSAGE_AUDIT_REQUEST:
        bt_audit_handle_request(bot, get_peer(bot, event->slot, event->player_id), event);
        break;
    case BT_MESSAGE_FINALIZE: bt_bot_start_finalizing(bot, now); break;
    default: bt_bot_add_count(bot, BT_MESSAGES_WRONG, 1);
    }
}

static void on_missed(bt_bot *bot, const baton_event *event) {
    if (event->slot < 0) return;
    bt_bot_peer *peer = &bot->peers[event->slot];
    peer->unicasts.has_started = peer->broadcasts.has_started = false;
}

static void on_event(bt_bot *bot, const baton_event *event, bt_time now) {
    switch (event->type) {
    case BATON_EVENT_CONNECTED: on_connected(bot); break;
    case BATON_EVENT_CLOSED: on_closed(bot, event->reason, now); break;
    case BATON_EVENT_MASTER: on_master(bot, event, now); break;
    case BATON_EVENT_MESSAGE: on_message(bot, event, now); break;
    case BATON_EVENT_REPLY: bt_audit_handle_response(bot, event, now); break;
    case BATON_EVENT_JOINED: get_peer(bot, event->slot, event->player_id); break;
    case BATON_EVENT_MISSED: on_missed(bot, event); break;
    case BATON_EVENT_UNDELIVERED: bt_audit_handle_undelivered(bot, event); break;
    case BATON_EVENT_STARTED: on_started(bot); break;
    case BATON_EVENT_INTERRUPTED:
    case BATON_EVENT_RESUMED: bot->was_interrupted |= event->player_id == bot->player_id; break;
    default: break;
    }
}

/* ---- Frame loop ---- */

void bt_bot_connect(bt_bot *bot, bt_bot_room *room, double phase, bt_time now) {
    const bool hosting = room->is_hosted_here && bot == room->bots;
    char name[BT_NAME_MAX_BYTES + 1];
    snprintf(name, sizeof name, hosting ? "host bot" : "bot %d", (int)(bot - room->bots));
    baton_options options = room->match->options;
    options.name = name;
    options.room = room->code[0] ? room->code : NULL;
    if (!hosting) options.relay_password = NULL;

    baton_close(bot->net); /* left from a failed attempt to host */
    *bot = (bt_bot){.run_state = BT_BOT_CONNECTING,
                    .room = room,
                    .period_us = BT_SECOND_US / (bt_time)options.tick_rate,
                    .phase = phase,
                    .next_frame_time = now};
    const baton_result result = (hosting ? baton_host : baton_join)(&options, &bot->net);
    if (result != BATON_OK) on_closed(bot, result, now);
}

void bt_bot_start_playing(bt_bot *bot, bt_time now) {
    if (bot->run_state != BT_BOT_READY) return;
    bot->run_state = BT_BOT_PLAYING;
    bot->playing_since = bot->last_state_time = now;
    schedule_handover(bot, now);
}

static void send_traffic(bt_bot *bot, bt_time now) {
    if (!bot->is_master) apply_scripted_input(bot);
    send_messages(bot, now);
    if (!bot->is_master) bt_audit_poll_master(bot, now);
    else if (now >= bot->next_handover_time) hand_over_to_next(bot, now);
}

static void schedule_frame(bt_bot *bot, bt_time now) {
    const bt_time offset_us = (bt_time)(bot->phase * (double)bot->period_us);
    bot->next_frame_time = now + bot->period_us - (now + offset_us) % bot->period_us;
    if (bot->run_state == BT_BOT_CONNECTING)
        bot->next_frame_time = bt_min_u64(bot->next_frame_time, now + CONNECT_POLL_INTERVAL_US);
}

void bt_bot_run_frame(bt_bot *bot, bt_time now) {
    schedule_frame(bot, now);
    for (baton_event event; baton_poll(bot->net, &event);) {
        if (event.type == BATON_EVENT_MASTER && !bot->is_master) read_state(bot, now);
        on_event(bot, &event, now);
    }
    if (bot->run_state == BT_BOT_CLOSED || bot->run_state == BT_BOT_IDLE) return;
    if (bot->is_master) write_state(bot);
    else read_state(bot, now);

    if (bot->run_state == BT_BOT_PLAYING) send_traffic(bot, now);
    if (bot->run_state == BT_BOT_FINALIZING) try_finalize(bot, now);
    while (baton_tick(bot->net)) {
        if (!bot->is_master) {
            read_state(bot, now); /* in a synchronised room, each tick yields one state */
            continue;
        }
        read_presses(bot);
        bt_workload_step(&bot->workload);
        count_ticks(bot);
        write_state(bot);
    }
    baton_flush(bot->net);
}
