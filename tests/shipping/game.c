/* A game in the common subset of C99 and C++, built as a user would build one. It checks that a
 * value of every type crosses unchanged: as input to the master, and as state back to the player.
 * Each player also checks moving values bit for bit, which the delta codec predicts.
 *
 *     game                       a relay, a host and a player, all in this process
 *     game host COUNT            a relay and a host: prints the invite, and serves COUNT players
 *     game join INVITE [tcp]     a player, who leaves once the master has echoed its input
 *     game stay INVITE COUNT     likewise, but only after COUNT players were there together
 *     game crash INVITE          likewise, but exits without closing the session
 */
#include <baton.h>
#include <baton_relay.h>

#include <stdio.h>
#include <stdlib.h>

enum { FRAME_MS = 10, MAX_FRAMES = 12000, BODIES = 12, MIN_CHECKED_STATES = 40 };

/* Ordered so that 32-bit and 64-bit compilers pad it differently. */
typedef struct values {
    int8_t i8;
    double f64;
    int16_t i16[2];
    uint64_t u64;
    float f32;
    int32_t i32;
    char text[7];
} values;

typedef struct body {
    double distance;
    float position, rounded, speed;
    int16_t heading;
    uint8_t phase, noise[3];
} body;

typedef struct world {
    body bodies[BODIES];
    uint8_t peak_players;
    uint32_t step;
} world;

static const values sample = {-2,       -1.0 / 3,  {-258, 259}, 0x0102030405060708U,
                              0.15625F, -16909060, "baton"};

static const baton_var value_vars[] = {
    BATON_VAR(values, i8, BATON_I8),     BATON_VAR(values, f64, BATON_F64),
    BATON_ARRAY(values, i16, BATON_I16), BATON_VAR(values, u64, BATON_U64),
    BATON_VAR(values, f32, BATON_F32),   BATON_VAR(values, i32, BATON_I32),
    BATON_VAR(values, text, BATON_TEXT), BATON_END};
static const baton_var body_vars[] = {BATON_VAR(body, distance, BATON_F64),
                                      BATON_VAR(body, position, BATON_F32),
                                      BATON_VAR(body, rounded, BATON_F32 | BATON_PRECISION(4)),
                                      BATON_VAR(body, speed, BATON_F32),
                                      BATON_VAR(body, heading, BATON_I16),
                                      BATON_VAR(body, phase, BATON_U8),
                                      BATON_VAR(body, noise, BATON_BYTES),
                                      BATON_END};
static const baton_var world_vars[] = {BATON_STRUCT_ARRAY(world, bodies, body_vars),
                                       BATON_VAR(world, peak_players, BATON_U8),
                                       BATON_VAR(world, step, BATON_U32), BATON_END};

static void fail(const char *message) {
    fprintf(stderr, "game: %s\n", message);
    exit(EXIT_FAILURE);
}

/* Values are zero until they arrive. */
static bool has_arrived(const values *v) {
    if (v->i8 == 0) return false;
    if (v->i8 != sample.i8 || v->f64 != sample.f64 || v->i16[0] != sample.i16[0] ||
        v->i16[1] != sample.i16[1] || v->u64 != sample.u64 || v->f32 != sample.f32 ||
        v->i32 != sample.i32 || strcmp(v->text, sample.text) != 0)
        fail("a received value differs from `sample`");
    return true;
}

/* Every operation is exact, so all platforms compute the same bits. */
static void compute_body(uint32_t step, uint32_t index, body *b) {
    /* -0, a denormal, an infinity and a NaN with a payload. */
    static const uint32_t special[] = {0x80000000U, 0x00000003U, 0xFF800000U, 0x7FC12345U};
    const int32_t wave = abs((int)(step * (index + 1) % 4000) - 2000) - 1000;
    memset(b, 0, sizeof *b);
    b->distance = (double)wave * 123456789 / 1024;
    b->position = (float)(wave * abs(wave) * 15 + 1) / (float)(1 << index);
    b->rounded = (float)wave / 16;
    b->speed = (float)wave;
    if (index == step % BODIES)
        memcpy(step & 4 ? &b->speed : &b->position, &special[step % 4], sizeof(float));
    b->heading = (int16_t)(wave * 32);
    b->phase = b->noise[index % 3] = (uint8_t)(step * index);
}

static void check_bodies(const world *w) {
    for (uint32_t i = 0; w->step > 0 && i < BODIES; i++) {
        body expected;
        compute_body(w->step, i, &expected);
        if (memcmp(&expected, &w->bodies[i], offsetof(body, noise) + sizeof expected.noise) != 0)
            fail("a received body differs from compute_body");
    }
}

static baton *host_or_join(const char *url, bool hosting, baton_transport transport) {
    baton_options options;
    baton *net = NULL;
    memset(&options, 0, sizeof options);
    options.url = url;
    options.game = "shipping/1";
    options.player.size = options.input.size = sizeof(values);
    options.player.vars = options.input.vars = value_vars;
    options.common.size = sizeof(world);
    options.common.vars = world_vars;
    options.password = "so that Argon2 must agree too";
    options.transport = transport;
    options.network_thread = transport == BATON_TCP;
    options.connect_timeout_ms = FRAME_MS * MAX_FRAMES;
    if ((hosting ? baton_host(&options, &net) : baton_join(&options, &net)) != BATON_OK)
        fail(baton_error(net));
    return net;
}

static void run_tick(baton *net) {
    world *w = (world *)baton_common(net);
    const int players = baton_status_of(net).players;
    w->step++;
    for (uint32_t i = 0; i < BODIES; i++) compute_body(w->step, i, &w->bodies[i]);
    if (players > w->peak_players) w->peak_players = (uint8_t)players;
    for (int slot = 0; slot < baton_slots(net); slot++)
        if (has_arrived((const values *)baton_input_of(net, slot)->vars))
            *(values *)baton_player(net, slot) = sample;
}

/* Returns how many players left. */
static int play_frame(baton *net) {
    static int frames;
    baton_event event;
    int left_count = 0;
    if (++frames > MAX_FRAMES) fail("the match exceeded MAX_FRAMES");
    baton_wait(net, FRAME_MS);
    while (baton_poll(net, &event)) {
        if (event.type == BATON_EVENT_CLOSED) fail(event.text);
        left_count += event.type == BATON_EVENT_LEFT && event.reason == BATON_LEFT;
    }
    if (baton_slots(net) > 0) check_bodies((const world *)baton_common(net));
    baton_set_vars(net, BATON_SELF, &sample);
    while (baton_tick(net))
        if (baton_is_master(net)) run_tick(net);
    baton_flush(net);
    return left_count;
}

static bool is_echoed(baton *net, long min_players) {
    const int slot = baton_status_of(net).slot;
    return baton_status_of(net).states_received >= MIN_CHECKED_STATES &&
           has_arrived((const values *)baton_player(net, slot)) &&
           ((const world *)baton_common(net))->peak_players >= min_players;
}

static void run_player(const char *invite, baton_transport transport, long min_players,
                       bool close_cleanly) {
    baton *net = host_or_join(invite, false, transport);
    while (!is_echoed(net, min_players)) play_frame(net);
    if (close_cleanly) baton_close(net);
}

/* If `count` is 0, runs one player in this process. */
static void run_host(long count) {
    baton_relay_options options;
    baton_relay *relay = NULL;
    memset(&options, 0, sizeof options);
    options.listen = "127.0.0.1";
    const baton_result result = baton_relay_start(&options, &relay);
    if (result != BATON_OK) fail(baton_result_text(result));

    baton *net = host_or_join(baton_relay_url(relay), true, BATON_UDP);
    while (baton_slots(net) == 0) play_frame(net);
    if (count == 0) {
        baton *player = host_or_join(baton_invite(net), false, BATON_UDP);
        while (!is_echoed(player, 2)) {
            play_frame(net);
            play_frame(player);
        }
        baton_close(player);
    } else {
        printf("%s\n", baton_invite(net));
        fflush(stdout);
        while (count > 0) count -= play_frame(net);
    }
    baton_close(net);
    baton_relay_stop(relay);
}

int main(int argc, char **argv) {
    const char *mode = argc > 2 ? argv[1] : "";
    const long count = strtol(argv[argc - 1], NULL, 10);
    if (argc == 1) run_host(0);
    else if (strcmp(mode, "host") == 0) run_host(count);
    else if (strcmp(mode, "join") == 0)
        run_player(argv[2], argc > 3 ? BATON_TCP : BATON_UDP, 0, true);
    else if (strcmp(mode, "stay") == 0) run_player(argv[2], BATON_UDP, count, true);
    else if (strcmp(mode, "crash") == 0) run_player(argv[2], BATON_UDP, 0, false);
    else fail("unknown arguments");
    return EXIT_SUCCESS;
}
