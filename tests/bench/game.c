/* The benchmark's game: input, states and verification, independent of the network library. */
#include "tests/bench/play.h"
#include "tests/random.h"

enum { SHORTS = 3, FLOATS = 18, SMALL_MESSAGE_BYTES = 64, TURN_TICKS = 15 };

enum { ROOM_OFFSET_TICKS = 53 }; /* so that rooms play different parts of a recording */

enum { PROBE_PRESS_FACTOR = 4 }; /* press rate multiplier in probe rooms, for enough samples */

static const baton_var shorts[] = {
    {"v", BATON_I16, 0, SHORTS * sizeof(int16_t), sizeof(int16_t), NULL}, BATON_END};
static const baton_var floats[] = {{"v", BATON_F32, 0, FLOATS * sizeof(float), sizeof(float), NULL},
                                   BATON_END};

void game_describe(baton_options *options) {
    if (config.game == GAME_RECORDED) recording_describe(&config.recording, options);
    else if (config.game < BT_WORKLOAD_KINDS)
        bt_workload_describe((bt_workload_kind)config.game, options);
    else if (config.game == GAME_SHORTS) options->player = (baton_block){shorts[0].size, shorts};
    else options->player = (baton_block){floats[0].size, floats};
    options->game = "bench/1";
}

size_t game_get_block_size(void) {
    if (config.game == GAME_RECORDED) return config.recording.player.size;
    if (config.game < BT_WORKLOAD_KINDS) return sizeof(bt_workload_player);
    return config.game == GAME_SHORTS ? shorts[0].size : floats[0].size;
}

size_t game_get_state_size(void) {
    if (config.game == GAME_RECORDED) return config.recording.state_size;
    const size_t common_size = config.game < BT_WORKLOAD_KINDS ? sizeof(bt_workload_common) : 0;
    return (size_t)config.players * game_get_block_size() + common_size;
}

void game_start(room *r) {
    const int kind = config.game < BT_WORKLOAD_KINDS ? config.game : BT_WORKLOAD_ARENA;
    bt_workload_start(&r->workload, (bt_workload_kind)kind, (uint32_t)r->number);
    r->states = allocate_or_exit(KEPT_STATES, sizeof *r->states);
}

/* Moves every variable at a speed that changes every TURN_TICKS. */
static void move_variables(const room *r, uint8_t *state) {
    for (size_t i = 0; i < game_get_state_size(); i += config.game == GAME_SHORTS ? 2 : 4) {
        uint64_t seed = (r->tick + i) / TURN_TICKS << 32 | (uint64_t)r->number << 16 | i;
        const int speed = (int)random_below(&seed, 7) - 3;
        baton_reader before = baton_reader_on(state + i, sizeof(float));
        baton_writer after = baton_writer_on(state + i, sizeof(float));
        if (config.game == GAME_FLOATS)
            baton_write_f32(&after, baton_read_f32(&before) + (float)speed * 0.37F + 0.01F);
        else baton_write_i16(&after, (int16_t)(baton_read_i16(&before) + (i == 0 ? 1 : speed)));
    }
}

static const uint8_t *get_state(const room *r, uint32_t tick) {
    if (config.game != GAME_RECORDED) return r->states[tick % KEPT_STATES];
    return recording_get_state(&config.recording, tick + (size_t)r->number * ROOM_OFFSET_TICKS);
}

const uint8_t *game_step(room *r) {
    const uint8_t *last = r->states[r->tick % KEPT_STATES];
    uint8_t *state = r->states[++r->tick % KEPT_STATES];
    totals.ticks++;
    if (config.game == GAME_RECORDED) return get_state(r, r->tick);
    if (config.game >= BT_WORKLOAD_KINDS) {
        memcpy(state, last, game_get_state_size());
        move_variables(r, state);
        return state;
    }
    const size_t players_size = (size_t)config.players * sizeof(bt_workload_player);
    bt_workload_step(&r->workload);
    memcpy(state, r->workload.state.players, players_size);
    memcpy(state + players_size, &r->workload.state.common, sizeof(bt_workload_common));
    return state;
}

static void check_state(const library *lib, member *m) {
    uint8_t state[BT_LARGE_STATE_MAX_BYTES];
    lib->read_state(m, state);
    m->has_new_state = false;
    for (uint32_t age = 0; age < KEPT_STATES; age++)
        if (memcmp(state, get_state(m->room, m->room->tick - age), game_get_state_size()) == 0)
            return;
    totals.states_wrong++;
}

/* Each member cycles through its own key range, so a key code identifies a press. */
static void apply_scripted_input(member *m, frame_input *d) {
    room *r = m->room;
    const int rate_hz = r->probe ? config.rate_hz / PROBE_PRESS_FACTOR : config.rate_hz;
    d->scripted = bt_workload_get_input((uint32_t)r->number, m->index, m->frame, rate_hz);
    if (r->probe) d->scripted.moves_mouse = false;
    if (!playing && !m->holds_key) d->scripted.toggles_key = false;
    if (!d->scripted.toggles_key) return;
    d->down = m->holds_key = !m->holds_key;
    m->presses += d->down;
    d->key = m->index * KEYS_PER_SLOT + (int)(m->presses % KEYS_PER_SLOT);
    if (r->probe) link_mark_press(m);
    if (!d->down) return;
    r->pressed_at_ns[d->key] = get_time_ns();
    totals.presses_sent++;
}

void game_record_press(room *r, int key) {
    if (r->pressed_at_ns[key] < measurement_start_ns) return;
    samples_add(&totals.press_ns, get_time_ns() - r->pressed_at_ns[key]);
    r->pressed_at_ns[key] = 0;
    totals.presses_seen++;
}

/* The last 8 bytes of a message hold its send time. */
static void write_message(member *m, frame_input *d) {
    static uint8_t body[BATON_MAX_MESSAGE];
    m->messages_due += (uint64_t)config.messages_per_s;
    if (config.transfer_bytes > 0 && m->index == 1 && !m->room->transferring) {
        d->message_size = (size_t)config.transfer_bytes;
        m->room->transferring = true;
    } else if (m->messages_due >= (uint64_t)config.rate_hz) {
        d->message_size = SMALL_MESSAGE_BYTES;
        m->messages_due -= (uint64_t)config.rate_hz;
    } else {
        return;
    }
    const uint64_t now = get_time_ns();
    memcpy(body + d->message_size - sizeof now, &now, sizeof now);
    d->message = body;
    totals.messages_sent++;
}

void game_record_message(room *r, const uint8_t *body, size_t size) {
    uint64_t sent_ns;
    memcpy(&sent_ns, body + size - sizeof sent_ns, sizeof sent_ns);
    if (sent_ns == 0) return; /* not the last fragment of a transfer */
    r->transferring = false;
    if (sent_ns < measurement_start_ns) return;
    samples_add(&totals.message_ns, get_time_ns() - sent_ns);
    totals.messages_seen++;
}

void game_run_frame(const library *lib, member *m) {
    frame_input d = {0};
    if (m->connected && m->index > 0 && m->index < config.players) {
        apply_scripted_input(m, &d);
        if (playing) write_message(m, &d);
    }
    m->frame++;
    const uint64_t start_ns = get_time_ns();
    lib->receive(m);
    lib->send(m, &d);
    if (m->room->idle) return;
    *(m->index == 0 ? &totals.master_ns : &totals.player_ns) += get_time_ns() - start_ns;
    ++*(m->index == 0 ? &totals.master_frames : &totals.player_frames);
    if (m->has_new_state) check_state(lib, m);
}
