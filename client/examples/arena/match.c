/* The networking of arena, except LAN search: state layout, room options and frame loop. */
#include "match.h"

enum {
    MIN_FIGHTERS = 6,
    TAKEOVER_MS = 1500,
    LAG_MS = 75,
    LAG_JITTER_MS = 10,
    LAG_LOSS_PERCENT = 3
};

/* Published in sixteenths of a pixel. */
#define POSITION_TYPE (BATON_F32 | BATON_LINEAR | BATON_PRECISION(4))

static const baton_var fighter_vars[] = {
    BATON_VAR(struct fighter, x, POSITION_TYPE),
    BATON_VAR(struct fighter, y, POSITION_TYPE),
    BATON_VAR(struct fighter, aim, BATON_U16 | BATON_ANGLE),
    BATON_VAR(struct fighter, life, BATON_U8 | BATON_JUMP),
    BATON_VAR(struct fighter, health, BATON_U8),
    BATON_VAR(struct fighter, hurt_ticks, BATON_U8),
    BATON_VAR(struct fighter, reload_ticks, BATON_U8),
    BATON_VAR(struct fighter, animation, BATON_U8),
    BATON_VAR(struct fighter, frame, BATON_U8),
    BATON_VAR(struct fighter, timer, BATON_U8),
    BATON_VAR(struct fighter, kills, BATON_U8),
    BATON_VAR(struct fighter, deaths, BATON_U8),
    BATON_VAR(struct fighter, beam_heading, BATON_U16),
    BATON_VAR(struct fighter, beam_steps, BATON_U8),
    BATON_VAR(struct fighter, beam_ticks, BATON_U8),
    BATON_END,
};
static const baton_var shot_vars[] = {
    BATON_VAR(struct shot, x, POSITION_TYPE),
    BATON_VAR(struct shot, y, POSITION_TYPE),
    BATON_VAR(struct shot, heading, BATON_U16),
    BATON_VAR(struct shot, serial, BATON_U8 | BATON_JUMP),
    BATON_VAR(struct shot, ticks_left, BATON_U8),
    BATON_END,
};
static const baton_var world_vars[] = {
    BATON_STRUCT_ARRAY(struct world, shots, shot_vars),
    BATON_VAR(struct world, victory_ticks, BATON_U16),
    BATON_VAR(struct world, winner, BATON_U8),
    BATON_END,
};

static baton_options make_options(const char *name, const char *url) {
    return (baton_options){
        .url = url,
        .name = name,
        .game = ARENA_GAME,
        .player = {sizeof(struct fighter), fighter_vars},
        .common = {sizeof(struct world), world_vars},
        .predict = rules_step,
        .can_lead = true,

        .min_players = MIN_FIGHTERS,
        .max_players = SLOTS,
        .max_spectators = SLOTS,
        .tick_rate = TICK_RATE_HZ,
        .takeover_ms = TAKEOVER_MS,
        .fill_virtual = true,
        .late_join = true,
    };
}

baton_result match_host(struct match *match, const char *name, const char *url) {
    baton_options options = make_options(name, url);
#ifndef __EMSCRIPTEN__ /* a page cannot run a relay */
    if (!url) {
        const baton_relay_options lan = {.discovery = true, .name = name};
        const baton_result result = baton_relay_start(&lan, &match->relay);
        if (result != BATON_OK) return result;
        options.url = baton_relay_url(match->relay);
        options.listed = true;
    }
#endif
    return baton_host(&options, &match->net);
}

baton_result match_join(struct match *match, const char *name, const char *url) {
    const baton_options options = make_options(name, url);
    return baton_join(&options, &match->net);
}

void match_leave(struct match *match) {
    baton_close(match->net);
#ifndef __EMSCRIPTEN__
    baton_relay_stop(match->relay);
#endif
    *match = (struct match){0};
}

bool match_run_frame(struct match *match) {
    baton *net = match->net;
    for (baton_event event; baton_poll(net, &event);) {
        if (event.type == BATON_EVENT_CLOSED) return false;
        if (event.type == BATON_EVENT_CONNECTED && baton_is_master(net)) baton_start(net);
        chat_log_handle_event(&match->chat_log, net, &event);
    }
    while (baton_tick(net)) baton_run_step(net);
    baton_flush(net);
    return true;
}

/* Returns the next slot of `kind` after the local slot, wrapping around, or -1. */
static int find_next_slot(baton *net, baton_kind kind) {
    const int own_slot = baton_status_of(net).slot;
    for (int step = 1; step < SLOTS; step++)
        if (baton_slot_of(net, (own_slot + step) % SLOTS).kind == kind)
            return (own_slot + step) % SLOTS;
    return -1;
}

static void log_result(struct match *match, baton_result result) {
    if (result != BATON_OK) chat_log_add_line(&match->chat_log, "%s", baton_result_text(result));
}

void match_add_bot(struct match *match) {
    const int slot = find_next_slot(match->net, BATON_EMPTY);
    if (slot < 0) chat_log_add_line(&match->chat_log, "The arena is full");
    else log_result(match, baton_set_virtual(match->net, slot, true));
}

void match_remove_bot(struct match *match) {
    const int slot = find_next_slot(match->net, BATON_VIRTUAL);
    if (slot < 0) chat_log_add_line(&match->chat_log, "There is no bot left");
    else log_result(match, baton_set_virtual(match->net, slot, false));
}

void match_hand_over(struct match *match) {
    const int slot = find_next_slot(match->net, BATON_HUMAN);
    if (slot < 0) chat_log_add_line(&match->chat_log, "There is no other human player");
    else log_result(match, baton_hand_over(match->net, slot));
}

void match_toggle_lag(struct match *match) {
    match->lagging = !match->lagging;
    if (match->lagging) {
        log_result(match,
                   baton_simulate(match->net, LAG_MS, LAG_JITTER_MS, LAG_LOSS_PERCENT / 100.0F));
        chat_log_add_line(&match->chat_log, "Network simulation on: %d ms and %d%% loss each way",
                          LAG_MS, LAG_LOSS_PERCENT);
    } else {
        log_result(match, baton_simulate(match->net, 0, 0, 0));
        chat_log_add_line(&match->chat_log, "Network simulation off");
    }
}
