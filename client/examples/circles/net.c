/* The networking of circles: state layout, room options and frame loop. */
#include "circles.h"

enum { TAKEOVER_MS = 1000 };

static const baton_var circle_vars[] = {
    BATON_VAR(struct circle, placed, BATON_BOOL),
    BATON_VAR(struct circle, x, BATON_I16),
    BATON_VAR(struct circle, y, BATON_I16),
    BATON_VAR(struct circle, radius, BATON_U8),
    BATON_VAR(struct circle, heading, BATON_U8),
    BATON_VAR(struct circle, colour, BATON_U8),
    BATON_VAR(struct circle, ready, BATON_BOOL),
    BATON_VAR(struct circle, dots_eaten, BATON_U16),
    BATON_END,
};
static const baton_var dot_vars[] = {
    BATON_VAR(struct dot, x, BATON_I16),
    BATON_VAR(struct dot, y, BATON_I16),
    BATON_END,
};
static const baton_var world_vars[] = {
    BATON_VAR(struct world, banner, BATON_TEXT),
    BATON_VAR(struct world, dice, BATON_U32),
    BATON_VAR(struct world, ticks, BATON_U32),
    BATON_VAR(struct world, round, BATON_U16),
    BATON_VAR(struct world, round_seconds, BATON_U16),
    BATON_VAR(struct world, ticks_left, BATON_U32),
    BATON_VAR(struct world, decided, BATON_BOOL),
    BATON_STRUCT_ARRAY(struct world, dots, dot_vars),
    BATON_END,
};
static const baton_var choice_vars[] = {
    BATON_VAR(struct choice, colour, BATON_U8),
    BATON_VAR(struct choice, ready_for, BATON_U16),
    BATON_END,
};

baton_options net_make_options(const char *url, const char *name) {
    return (baton_options){
        .url = url,
        .name = name,
        .game = "circles/1",
        .player = {sizeof(struct circle), circle_vars},
        .common = {sizeof(struct world), world_vars},
        .input = {sizeof(struct choice), choice_vars},
        .can_lead = true,

        .min_players = MIN_PLAYERS,
        .max_players = SLOTS,
        .max_spectators = SLOTS,
        .tick_rate = TICK_RATE_HZ,
        .takeover_ms = TAKEOVER_MS,
        .manual_start = true,
        .fill_virtual = true,
        .late_join = true,
    };
}

static void handle_as_master(struct game *game, const baton_event *event) {
    baton *net = game->net;
    struct world *world = baton_common(net);
    switch (event->type) {
    case BATON_EVENT_CONNECTED: world->round_seconds = game->round_seconds; break;
    case BATON_EVENT_STARTED: rules_start_round(net); break;
    case BATON_EVENT_LEFT: /* a bot takes the slot until a late joiner replaces it */
        if (baton_status_of(net).phase == BATON_PLAYING && event->reason != BATON_REPLACED)
            baton_set_virtual(net, event->slot, true);
        break;
    default: break;
    }
}

void net_tap_key(baton *net, int slot, enum heading key) {
    if (key == NO_TAP) return;
    baton_set_key(net, slot, (int)key, true);
    baton_set_key(net, slot, (int)key, false);
}

static void send_controls(baton *net, struct controls *controls) {
    baton_set_vars(net, BATON_SELF, &controls->choice);
    net_tap_key(net, BATON_SELF, controls->tap);
    if (controls->give_up) baton_set_alive(net, BATON_SELF, false);
    if (controls->chat[0] && chat_send_message(net, controls->chat) == BATON_OK)
        controls->chat[0] = '\0';
    controls->tap = NO_TAP;
    controls->give_up = false;
}

bool net_run_frame(struct game *game) {
    baton *net = game->net;
    for (baton_event event; baton_poll(net, &event);) {
        if (event.type == BATON_EVENT_CLOSED) {
            game->close_reason = event.reason;
            return false;
        }
        if (baton_is_master(net)) handle_as_master(game, &event);
        chat_log_handle_event(&game->chat_log, net, &event);
    }
    send_controls(net, &game->controls);
    while (baton_tick(net))
        if (baton_is_master(net)) rules_step(net);
    baton_flush(net);
    return true;
}
