/* Three script targets: whole sessions, decrypted bodies into the relay, and decrypted bodies into
 * the client. The seeds of the last two are recordings of the first target's scenarios. */
#include "tests/fuzz/script_runner.h"
#include "tests/sim/frame_injector.h"

#include <math.h>

/* clang-format off */
#define STEP(kind, actor, ...) \
    {kind, actor, {(const uint8_t[]){__VA_ARGS__}, sizeof (const uint8_t[]){__VA_ARGS__}}}
#define WAIT(time_code) {FUZZ_WAIT, time_code, {NULL, 0}} /* time_code^2 / 16 ms */
#define SCENARIO(...) \
    {(const fuzz_step[]){__VA_ARGS__}, \
     sizeof (const fuzz_step[]){__VA_ARGS__} / sizeof(fuzz_step)}
#define HOST_AND_JOIN(flags) \
    STEP(FUZZ_HOST, 0, flags), WAIT(20), STEP(FUZZ_JOIN, 1, flags), WAIT(32)
#define PRESS(actor) STEP(FUZZ_INPUT, actor, 0, 5, 0, 1, 0, 1, 4, 0, 4), WAIT(32)
#define COMMAND(actor, ...) STEP(FUZZ_COMMAND, actor, __VA_ARGS__), WAIT(32)
/* clang-format on */

static const struct scenario {
    const fuzz_step *steps;
    size_t count;
} scenarios[] = {
    SCENARIO(HOST_AND_JOIN(0), COMMAND(0, BT_COMMAND_START), PRESS(1),
             COMMAND(0, BT_COMMAND_RETURN), COMMAND(1, BT_COMMAND_LEAVE)),
    SCENARIO(HOST_AND_JOIN(FUZZ_PREDICTION), PRESS(1), PRESS(1),
             COMMAND(0, BT_COMMAND_HAND_OVER, 1), PRESS(0)),
    SCENARIO(HOST_AND_JOIN(FUZZ_SYNCHRONISED | FUZZ_TCP), PRESS(1), COMMAND(0, BT_COMMAND_LEAVE),
             PRESS(1)),
    SCENARIO(HOST_AND_JOIN(FUZZ_THREAD), STEP(FUZZ_SEND, 1, 0, 8, 9, 0),
             STEP(FUZZ_SEND, 0, 1, 4, 9, 0), STEP(FUZZ_SEND, 0, 1, 17, 0, 5),
             STEP(FUZZ_SEND, 0, 3, 1, 3, 0), WAIT(48)),
    SCENARIO(STEP(FUZZ_HOST, 0, FUZZ_FILL_VIRTUAL), WAIT(20), STEP(FUZZ_JOIN, 1, FUZZ_SPECTATOR),
             WAIT(32), COMMAND(0, BT_COMMAND_START), STEP(FUZZ_SEND, 0, 1, 0, 4, 0),
             COMMAND(0, BT_COMMAND_KICK, 2)),
    SCENARIO(STEP(FUZZ_HOST, 0, 0), WAIT(20), STEP(FUZZ_JOIN, 1, FUZZ_OTHER_LAYOUT), WAIT(32),
             STEP(FUZZ_JOIN, 2, FUZZ_ROOM_QUERY)),
    SCENARIO(HOST_AND_JOIN(FUZZ_DEDICATED), COMMAND(0, BT_COMMAND_SET_VIRTUAL, 2, 1),
             COMMAND(1, BT_COMMAND_SET_ALIVE), COMMAND(0, BT_COMMAND_SET_LOCKED, 0, 1),
             COMMAND(0, BT_COMMAND_PAUSE, 0, 9), COMMAND(0, BT_COMMAND_END)),
    SCENARIO(HOST_AND_JOIN(FUZZ_DEDICATED), PRESS(1), COMMAND(0, BT_COMMAND_HAND_OVER, 0),
             PRESS(1)),
    SCENARIO(HOST_AND_JOIN(FUZZ_PASSWORD), STEP(FUZZ_JOIN, 2, 0), STEP(FUZZ_REJOIN, 1, 0), WAIT(32),
             STEP(FUZZ_FAULT, 1, FUZZ_CHANGE_ADDRESS, 1), PRESS(1)),
    SCENARIO(HOST_AND_JOIN(FUZZ_SYNCHRONISED), STEP(FUZZ_FAULT, 0, FUZZ_RESTART_RELAY), WAIT(64),
             PRESS(1)),
    SCENARIO(HOST_AND_JOIN(0), STEP(FUZZ_FAULT, 0, FUZZ_STALL, 90),
             STEP(FUZZ_FAULT, 1, FUZZ_LOSS, 40), WAIT(120)),
};

static void run_script(bt_span script, fuzz_scripted_side scripted_side) {
    fuzz_runner runner;
    fuzz_runner_begin(&runner, scripted_side);
    for (fuzz_step step; fuzz_next_step(&script, &step);) fuzz_runner_run_step(&runner, step);
    fuzz_runner_end(&runner);
}

/* ---- Records one endpoint's frames as injection steps ---- */

typedef struct recorder {
    fuzz_runner runner; /* first member, so that world->user points to both structs */
    baton_writer script;
    bool is_uplink;
    uint32_t session_ids[FUZZ_ACTOR_COUNT], stream_offsets[FUZZ_ACTOR_COUNT];
    bt_time recorded_until;
} recorder;

static void record_messages(recorder *r, uint8_t actor, const bt_stream_frame *frame) {
    if (frame->offset != r->stream_offsets[actor]) return;
    r->stream_offsets[actor] += (uint32_t)frame->data.size;
    const bt_control_stream stream = {
        .in = {(uint8_t *)frame->data.data, .size = frame->data.size}};
    bt_span message;
    for (size_t at = 0; bt_control_stream_peek(&stream, &at, &message);)
        fuzz_write_step(&r->script, (fuzz_step){r->is_uplink ? FUZZ_MESSAGE_UP : FUZZ_MESSAGE_DOWN,
                                                actor, message});
}

static void record_frame(recorder *r, uint8_t actor, const bt_frame *frame) {
    uint8_t bytes[BT_BODY_MAX_BYTES];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    bt_frame_write(&w, frame);
    baton_reader written = baton_reader_on(bytes + 1, w.size - 1);
    const size_t size = baton_read_varint(&written) + 1;
    bytes[w.size - size] = bytes[0];
    fuzz_write_step(&r->script, (fuzz_step){r->is_uplink ? FUZZ_FRAME_UP : FUZZ_FRAME_DOWN,
                                            actor,
                                            {bytes + w.size - size, size}});
}

static void record_time(recorder *r) {
    const bt_time elapsed_us = r->runner.world->now - r->recorded_until;
    const uint8_t time_code = (uint8_t)sqrt(16.0 * (double)elapsed_us / 1000);
    if (elapsed_us < BT_MS(4)) return;
    fuzz_write_step(&r->script, (fuzz_step)WAIT(time_code));
    r->recorded_until = r->runner.world->now;
}

static bool record_packet(sim_member *member, bool is_uplink, bt_span packet) {
    recorder *r = member->world->user;
    uint8_t buffer[BT_PACKET_MAX_BYTES], actor = 0;
    while (actor < FUZZ_ACTOR_COUNT && r->runner.actors[actor] != member) actor++;
    const bt_span body = sim_decrypt_packet(member, is_uplink, packet, buffer);
    if (is_uplink != r->is_uplink || actor == FUZZ_ACTOR_COUNT || !body.data) return true;

    record_time(r);
    const uint32_t session_id = sim_get_netchan(member, is_uplink)->protection.session_id;
    if (session_id != r->session_ids[actor]) {
        if (r->session_ids[actor] && is_uplink)
            fuzz_write_step(&r->script, (fuzz_step)STEP(FUZZ_JOIN, actor, 0));
        r->session_ids[actor] = session_id;
        r->stream_offsets[actor] = 0;
    }
    baton_reader frames = baton_reader_on(body.data, body.size);
    for (bt_frame frame; bt_frame_read(&frames, &frame);) {
        if (frame.type == BT_FRAME_STREAM) record_messages(r, actor, &frame.stream);
        else if (frame.type != BT_FRAME_STREAM_ACK) record_frame(r, actor, &frame);
    }
    return true;
}

static void record_scenarios(fuzz_input_fn *emit, bool is_uplink) {
    for (const struct scenario *scenario = scenarios; scenario < scenarios + COUNT_OF(scenarios);
         scenario++) {
        uint8_t script[FUZZ_INPUT_MAX_BYTES];
        recorder r = {.script = baton_writer_on(script, sizeof script), .is_uplink = is_uplink};
        fuzz_runner_begin(&r.runner, FUZZ_SCRIPTED_NONE);
        r.runner.world->packet_filter = record_packet;
        for (const fuzz_step *step = scenario->steps; step < scenario->steps + scenario->count;
             step++) {
            const bool adds_member = step->kind >= FUZZ_HOST && step->kind <= FUZZ_REJOIN;
            if (step->kind != FUZZ_WAIT) fuzz_write_step(&r.script, *step);
            if (adds_member) r.session_ids[step->actor] = 0, r.recorded_until = r.runner.world->now;
            fuzz_runner_run_step(&r.runner, *step);
        }
        fuzz_runner_end(&r.runner);
        emit((bt_span){script, r.script.size});
    }
}

/* ---- Targets ---- */

static void run_relay(bt_span input) {
    run_script(input, FUZZ_SCRIPTED_MEMBERS);
}

static void seed_relay(fuzz_input_fn *emit) {
    record_scenarios(emit, true);
}

static void run_client(bt_span input) {
    run_script(input, FUZZ_SCRIPTED_RELAY);
}

static void seed_client(fuzz_input_fn *emit) {
    record_scenarios(emit, false);
}

static void run_session(bt_span input) {
    run_script(input, FUZZ_SCRIPTED_NONE);
}

/* Seeds: each scenario unchanged, and again with every uplink frame duplicated by injection. */
static void seed_session(fuzz_input_fn *emit) {
    for (const struct scenario *scenario = scenarios; scenario < scenarios + COUNT_OF(scenarios);
         scenario++) {
        uint8_t script[FUZZ_INPUT_MAX_BYTES];
        baton_writer w = baton_writer_on(script, sizeof script);
        for (size_t i = 0; i < scenario->count; i++) fuzz_write_step(&w, scenario->steps[i]);
        emit((bt_span){script, w.size});
    }
    record_scenarios(emit, true);
}

const fuzz_target fuzz_relay = {"relay", run_relay, seed_relay};
const fuzz_target fuzz_client = {"client", run_client, seed_client};
const fuzz_target fuzz_session = {"session", run_session, seed_session};
