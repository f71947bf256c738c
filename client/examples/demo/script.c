/* The non-interactive demo: plays a match, kills the master and the relay, and checks the state. */
#include "demo.h"

#include <stdio.h>
#include <time.h>

enum {
    HUMANS = BOT_COUNT + 1,
    STEP_TIMEOUT_MS = 30000,
    PLAY_TICKS = TICK_RATE_HZ / 2,
    LOCAL_COLOUR = 3
};

/* The state and roster in one frame. */
struct snapshot {
    int64_t ms;
    baton_status status;
    struct world world;
    struct circle circles[SLOTS];
    baton_slot slots[SLOTS];
};

struct script {
    struct demo *demo;
    struct controls *controls;
    struct snapshot first, now; /* at the start of this step, and the latest */
    enum heading heading;       /* the last heading requested */
};

struct step {
    void (*begin)(struct script *script); /* or NULL */
    bool (*is_complete)(const struct script *script);
    const char *description;
};

static struct snapshot take_snapshot(baton *net) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    struct snapshot snapshot = {.ms = time.tv_sec * 1000LL + time.tv_nsec / 1000000,
                                .status = baton_status_of(net),
                                .world = *(const struct world *)baton_common(net)};
    for (int slot = 0; slot < SLOTS; slot++) {
        snapshot.circles[slot] = *(const struct circle *)baton_player(net, slot);
        snapshot.slots[slot] = baton_slot_of(net, slot);
    }
    return snapshot;
}

/* Checks the invariants between consecutive frames. Returns the violation, or NULL. */
static const char *check_invariants(const struct snapshot *before, const struct snapshot *now) {
    if (now->world.ticks < before->world.ticks || now->world.round < before->world.round)
        return "world.ticks or world.round decreased";
    for (int slot = 0; slot < SLOTS; slot++) {
        if (now->circles[slot].dots_eaten < before->circles[slot].dots_eaten)
            return "dots_eaten decreased";
        if (before->slots[slot].kind != BATON_EMPTY &&
            now->slots[slot].player_id != before->slots[slot].player_id)
            return "the player_id of a slot changed";
    }
    return NULL;
}

static int count_present(const struct snapshot *snapshot, baton_kind kind) {
    int count = 0;
    for (int slot = 0; slot < SLOTS; slot++)
        count += snapshot->slots[slot].kind == kind && !snapshot->slots[slot].interrupted &&
                 snapshot->circles[slot].placed;
    return count;
}

static void pick_colour(struct script *script) {
    script->controls->choice.colour = LOCAL_COLOUR;
}

static bool is_lobby_complete(const struct script *script) {
    const struct snapshot *now = &script->now;
    const int self = now->status.slot;
    return count_present(now, BATON_HUMAN) == HUMANS &&
           now->circles[self].colour == (self + LOCAL_COLOUR) % COLOURS;
}

static void set_ready(struct script *script) {
    script->controls->choice.ready_for = (uint16_t)(script->now.world.round + 1);
}

static bool has_round_started(const struct script *script) {
    const struct snapshot *now = &script->now;
    return now->status.phase == BATON_PLAYING &&
           now->world.round == script->first.world.round + 1 &&
           count_present(now, BATON_VIRTUAL) == MIN_PLAYERS - HUMANS;
}

static void change_heading(struct script *script) {
    script->heading = (enum heading)(script->heading % WEST + 1);
    script->controls->tap = script->heading;
}

static bool has_state_advanced(const struct script *script) {
    return script->now.world.ticks > script->first.world.ticks + PLAY_TICKS;
}

static bool has_heading_changed(const struct script *script) {
    return has_state_advanced(script) &&
           script->now.circles[script->now.status.slot].heading == script->heading;
}

static void kill_master(struct script *script) {
    demo_kill_master(script->demo);
}

static bool has_master_changed(const struct script *script) {
    return has_state_advanced(script) &&
           script->now.status.master_id != script->first.status.master_id;
}

static void kill_relay(struct script *script) {
    demo_kill_relay(script->demo);
}

static void send_chat(struct script *script) {
    snprintf(script->controls->chat, CHAT_BYTES, "Still here");
}

static bool was_chat_received(const struct script *script) {
    for (int i = 0; i < CHAT_LOG_LINES; i++)
        if (strcmp(script->demo->game.chat_log.lines[i], "Guest: Still here") == 0) return true;
    return false;
}

static bool are_bots_ready(const struct script *script) {
    int ready = 0;
    for (int slot = 0; slot < SLOTS; slot++) ready += script->now.circles[slot].ready;
    return script->now.status.phase == BATON_LOBBY && ready == BOT_COUNT;
}

static void give_up(struct script *script) {
    script->controls->give_up = true;
}

static bool is_eliminated(const struct script *script) {
    const int self = script->now.status.slot;
    return !script->now.slots[self].alive && script->now.circles[self].radius == 0;
}

static const struct step steps[] = {
    {pick_colour, is_lobby_complete, "four processes are in the lobby, and we picked a colour"},
    {set_ready, has_round_started, "the round began, with two virtual players"},
    {change_heading, has_heading_changed, "our key steered our circle"},
    {kill_master, has_master_changed, "play continued after host migration"},
    {change_heading, has_heading_changed, "our key reached the new master"},
    {kill_relay, has_state_advanced, "play continued after the relay restarted"},
    {change_heading, has_heading_changed, "our key crossed the new relay"},
    {send_chat, was_chat_received, "our chat crossed the new relay"},
    {NULL, are_bots_ready, "the others, the killed master too, are ready for a rematch"},
    {set_ready, has_round_started, "the rematch began"},
    {give_up, is_eliminated, "we gave up, and stayed to watch"},
};

/* Returns an error message, or NULL. */
static const char *run_step(struct script *script, const struct step *step) {
    baton *net = script->demo->game.net;
    int64_t last_state_ms = script->now.ms, longest_gap_ms = 0;
    script->first = script->now;
    if (step->begin) step->begin(script);
    do {
        const struct snapshot before = script->now;
        baton_wait(net, FRAME_MS);
        if (!demo_run_frame(script->demo)) return "the room closed";
        script->now = take_snapshot(net);
        const char *error = check_invariants(&before, &script->now);
        if (error) return error;
        if (script->now.ms - script->first.ms > STEP_TIMEOUT_MS) return "timed out";
        if (script->now.ms - last_state_ms > longest_gap_ms)
            longest_gap_ms = script->now.ms - last_state_ms;
        if (script->now.world.ticks != before.world.ticks) last_state_ms = script->now.ms;
    } while (!step->is_complete(script));
    printf("ok: %s (longest wait for a state: %d ms)\n", step->description, (int)longest_gap_ms);
    return NULL;
}

bool script_run(struct demo *demo) {
    struct script script = {
        .demo = demo, .controls = &demo->game.controls, .now = take_snapshot(demo->game.net)};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        const char *error = run_step(&script, &steps[i]);
        if (!error) continue;
        printf("FAILED: %s: %s\n", steps[i].description, error);
        return false;
    }
    puts("All checks passed. Run this in a terminal to play it yourself.");
    return true;
}
