/* The benchmark client on libbaton. */
#include "common/wire/input_report.h"
#include "tests/bench/play.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct peer {
    baton *net;
    uint32_t state_tick;
    uint64_t states;
} peer;

static room *receiving_room;

/* A game sees a press only at its next tick, so in play-traced the linker wraps the master's input
 * report decoder to record the arrival time. */
bool __real_bt_input_report_read(bt_span bytes, bt_input_report *report);
bool __wrap_bt_input_report_read(bt_span bytes, bt_input_report *report);
bool __wrap_bt_input_report_read(bt_span bytes, bt_input_report *report) {
    if (!__real_bt_input_report_read(bytes, report)) return false;
    for (const bt_key_event *change = report->events; change < report->events + report->count;
         change++)
        if (change->down) game_record_press(receiving_room, change->key);
    return true;
}

static void open_member(member *m) {
    char url[64], code[32];
    snprintf(url, sizeof url, "%s:%u", config.ipv6 ? "[::1]" : "127.0.0.1", m->port);
    snprintf(code, sizeof code, "%d-%d", getpid(), m->room->number);
    baton_options options = {.url = m->index == 0 && config.host_url ? config.host_url : url,
                             .room = code,
                             .spectate = m->index >= config.players,
                             .transport = config.tcp ? BATON_TCP : BATON_UDP,
                             .connect_timeout_ms = 20000,
                             .max_players = config.players,
                             .max_spectators = config.spectators,
                             .tick_rate = config.rate_hz,
                             .late_join = true,
                             .sync = config.synchronised ? BATON_SYNC_ON : BATON_SYNC_OFF};
    game_describe(&options);
    peer *p = m->peer = allocate_or_exit(1, sizeof *p);
    if ((m->index == 0 ? baton_host : baton_join)(&options, &p->net) != BATON_OK)
        exit_with_error(baton_error(p->net));
}

static void close_member(member *m) {
    baton_close(((peer *)m->peer)->net);
    free(m->peer);
}

static void check_new_state(member *m) {
    peer *p = m->peer;
    const uint32_t tick = baton_state_tick(p->net);
    if (m->index == 0 || tick == p->state_tick) return;
    p->state_tick = tick;
    m->has_new_state = true;
}

static void receive(member *m) {
    baton *net = ((peer *)m->peer)->net;
    receiving_room = m->room;
    for (baton_event event; baton_poll(net, &event);) {
        if (event.type == BATON_EVENT_CLOSED) exit_with_error(baton_error(net));
        if (event.type == BATON_EVENT_CONNECTED) m->connected = true;
        if (event.type == BATON_EVENT_MESSAGE)
            game_record_message(m->room, event.message.data, event.message.size);
    }
    check_new_state(m);
}

static void write_state(baton *net, const uint8_t *state) {
    const size_t block_size = game_get_block_size(),
                 players_size = (size_t)config.players * block_size;
    for (int slot = 0; slot < config.players; slot++)
        memcpy(baton_player(net, slot), state + (size_t)slot * block_size, block_size);
    if (players_size < game_get_state_size())
        memcpy(baton_common(net), state + players_size, game_get_state_size() - players_size);
}

static void read_state(const member *m, uint8_t *state) {
    peer *p = m->peer;
    baton *net = p->net;
    /* A frame exposes only the newest state; the skipped ones still count as received. */
    const uint64_t states = baton_status_of(net).states_received;
    totals.states += states - p->states;
    p->states = states;
    const size_t block_size = game_get_block_size(),
                 players_size = (size_t)config.players * block_size;
    for (int slot = 0; slot < config.players; slot++)
        memcpy(state + (size_t)slot * block_size, baton_player(net, slot), block_size);
    if (players_size < game_get_state_size())
        memcpy(state + players_size, baton_common(net), game_get_state_size() - players_size);
}

static void run_game(const member *master) {
    baton *net = ((peer *)master->peer)->net;
    for (int slot = 1; slot < config.players; slot++) {
        const baton_input *input = baton_input_of(net, slot);
        for (int first = 0; input->changed && first < BATON_KEYS; first += 8)
            for (int key = first; input->pressed[first / 8] && key < first + 8; key++)
                if (baton_pressed(input, key)) game_record_press(master->room, key);
    }
    write_state(net, game_step(master->room));
}

static void send_frame(member *m, const frame_input *d) {
    baton *net = ((peer *)m->peer)->net;
    if (d->scripted.toggles_key) baton_set_key(net, BATON_SELF, d->key, d->down);
    if (d->scripted.moves_mouse)
        baton_set_mouse(net, BATON_SELF, d->scripted.mouse_x, d->scripted.mouse_y, true);
    if (d->message) {
        const baton_message message = {
            .to = BATON_MASTER, .data = d->message, .size = d->message_size};
        const baton_result result = baton_send(net, &message, NULL);
        if (result != BATON_OK) exit_with_error(baton_result_text(result));
    }
    while (baton_tick(net)) {
        if (m->index == 0 && !m->room->idle) run_game(m);
        check_new_state(m);
    }
    baton_flush(net);
}

const library baton_library = {open_member, close_member, receive, send_frame, read_state};
