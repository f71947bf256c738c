/* The C member of the browser tests, built natively and with Emscripten. game.ts has the same game.
 * It prints its status as lines of JSON.
 * Usage: member host|join URL auto|unreliable|reliable main-loop|timer|silent-main-loop */
#include "baton.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __EMSCRIPTEN__
#include <emscripten.h>
#include <emscripten/eventloop.h>
#endif

enum { SLOTS = 16, BODY_COUNT = 60, PRESS_INTERVAL_TICKS = 4, FRAME_MS = 16, REPORT_FRAMES = 6 };
enum { KEY_COUNTED = 1 };
enum { MESSAGE_PRESS = 1, MESSAGE_ECHO, MESSAGE_CLOSE };
enum { TIMEOUT_MS = 60000 }; /* longer than any stall of a busy test machine */

struct player {
    float x, y;
    uint16_t press_count;
    bool is_held;
    uint8_t unused[1];
};

struct body {
    float x, y, z;
};

/* With SLOTS players, the state has BATON_MAX_STATE bytes. */
struct world {
    uint32_t tick_count;
    uint64_t large_number;
    char title[20];
    struct body bodies[BODY_COUNT];
    int32_t scores[52];
};

static const baton_var player_vars[] = {
    BATON_VAR(struct player, x, BATON_F32 | BATON_LINEAR),
    BATON_VAR(struct player, y, BATON_F32 | BATON_LINEAR | BATON_PRECISION(4)),
    BATON_VAR(struct player, press_count, BATON_U16),
    BATON_VAR(struct player, is_held, BATON_BOOL),
    BATON_VAR(struct player, unused, BATON_BYTES),
    BATON_END};
static const baton_var body_vars[] = {BATON_VAR(struct body, x, BATON_F32 | BATON_LINEAR),
                                      BATON_VAR(struct body, y, BATON_F32 | BATON_LINEAR),
                                      BATON_VAR(struct body, z, BATON_F32 | BATON_LINEAR),
                                      BATON_END};
static const baton_var world_vars[] = {BATON_VAR(struct world, tick_count, BATON_U32),
                                       BATON_VAR(struct world, large_number, BATON_U64),
                                       BATON_VAR(struct world, title, BATON_TEXT),
                                       BATON_STRUCT_ARRAY(struct world, bodies, body_vars),
                                       BATON_ARRAY(struct world, scores, BATON_I32),
                                       BATON_END};

static baton *net;
static bool is_silent; /* printing would add to a measured frame */
static unsigned pending_presses, tick_count, frame_count;

static void simulate_tick(void) {
    struct world *world = baton_common(net);
    world->tick_count++;
    world->large_number = UINT64_MAX - 1;
    strcpy(world->title, "caf\xC3\xA9");
    for (unsigned i = 0; i < BODY_COUNT; i++)
        world->bodies[i].x = (float)(world->tick_count * i % 4096) / 8;
    for (int slot = 0; slot < SLOTS; slot++) {
        struct player *player = baton_player(net, slot);
        player->is_held = baton_held(baton_input_of(net, slot), KEY_COUNTED);
        if (baton_pressed(baton_input_of(net, slot), KEY_COUNTED)) player->press_count++;
    }
}

static void handle_event(const baton_event *event) {
    if (event->type == BATON_EVENT_CONNECTED && baton_is_master(net)) baton_start(net);
    if (event->type != BATON_EVENT_MESSAGE) return;
    baton_message reply = event->message;
    reply.to = event->player_id;
    if (reply.type == MESSAGE_PRESS) pending_presses = *(const uint8_t *)reply.data;
    if (reply.type == MESSAGE_ECHO) baton_reply(net, event->id, &reply);
    if (reply.type != MESSAGE_CLOSE) return;
    baton_send(net, &reply, NULL);
    baton_close(net);
    net = NULL;
}

static void print_status(void) {
    const baton_status status = baton_status_of(net);
    const struct world *world = baton_common(net);
    printf("{\"invite\":\"%s\",\"slot\":%d,\"playerId\":%u,\"isMaster\":%s,\"transport\":\"%s\","
           "\"tickCount\":%u,\"inputsDropped\":%u,\"title\":\"%s\","
           "\"error\":\"%s\"}\n",
           baton_invite(net), status.slot, status.player_id,
           baton_is_master(net) ? "true" : "false",
           status.transport == BATON_TCP ? "reliable" : "unreliable", world ? world->tick_count : 0,
           (unsigned)status.inputs_dropped, world ? world->title : "", baton_error(net));
    fflush(stdout);
}

static void run_frame(void) {
    for (baton_event event; baton_poll(net, &event);) handle_event(&event);
    while (baton_tick(net)) {
        if (baton_is_master(net)) simulate_tick();
        if (pending_presses == 0 || ++tick_count % PRESS_INTERVAL_TICKS != 0) continue;
        pending_presses--;
        baton_set_key(net, BATON_SELF, KEY_COUNTED, true);
        baton_set_key(net, BATON_SELF, KEY_COUNTED, false);
    }
    baton_flush(net);
    for (int slot = 0; slot < SLOTS; slot++) baton_view_player(net, slot);
    baton_view_common(net);
    if (net && !is_silent && ++frame_count % REPORT_FRAMES == 0) print_status();
}

#ifdef __EMSCRIPTEN__
static void run_timer_frame(void *user) {
    run_frame();
    emscripten_set_timeout(run_timer_frame, FRAME_MS, user);
}
#endif

int main(int argc, char **argv) {
    if (argc != 5) return EXIT_FAILURE;
    is_silent = strcmp(argv[4], "silent-main-loop") == 0;
    const baton_options options = {.url = argv[2],
                                   .game = "web-test/1",
                                   .player = {sizeof(struct player), player_vars},
                                   .common = {sizeof(struct world), world_vars},
                                   .transport = strcmp(argv[3], "reliable") == 0 ? BATON_TCP
                                                : strcmp(argv[3], "unreliable") == 0
                                                    ? BATON_UDP
                                                    : BATON_UDP_THEN_TCP,
                                   .sync = BATON_SYNC_OFF,
                                   .can_lead = true,
                                   .late_join = true,
                                   .max_spectators = 1,
                                   .connect_timeout_ms = TIMEOUT_MS,
                                   .takeover_ms = 2 * TIMEOUT_MS,
                                   .timeout_ms = 4 * TIMEOUT_MS};
    (strcmp(argv[1], "host") == 0 ? baton_host : baton_join)(&options, &net);
#ifdef __EMSCRIPTEN__
    if (strcmp(argv[4], "timer") == 0) run_timer_frame(NULL);
    else emscripten_set_main_loop(run_frame, 0, false);
#else
    for (; net; baton_wait(net, FRAME_MS)) run_frame();
#endif
    return EXIT_SUCCESS;
}
