/* Measures the latency of 100,000 presses to the master on the simulated network. */
#include "client/tool/workload.h"
#include "common/wire/input_report.h"
#include "tests/bench/samples.h"
#include "tests/sim/sim.h"

enum { PRESSES = 100000, RATE_HZ = 60, KEYS_PER_SLOT = BATON_KEYS / BT_SLOTS, DRAIN_MS = 2000 };

static const sim_link path = {.delay_ms = 20, .loss = 0.05};

static sim_world *world;
static bt_time pressed_at[BATON_KEYS]; /* 0 once it has arrived */
static uint64_t sent, seen;
static samples delays;

/* A game sees a press only at its next tick, so the linker wraps the master's input report decoder
 * to record the arrival time. */
bool __real_bt_input_report_read(bt_span bytes, bt_input_report *report);
bool __wrap_bt_input_report_read(bt_span bytes, bt_input_report *report);
bool __wrap_bt_input_report_read(bt_span bytes, bt_input_report *report) {
    if (!__real_bt_input_report_read(bytes, report)) return false;
    for (const bt_key_event *c = report->events; c < report->events + report->count; c++) {
        if (!c->down || pressed_at[c->key] == 0) continue;
        samples_add(&delays, (world->now - pressed_at[c->key]) * 1000);
        pressed_at[c->key] = 0;
    }
    return true;
}

static void apply_scripted_input(sim_member *player) {
    static uint32_t changes[BT_SLOTS];
    const int slot = player->index;
    const bt_scripted_input scripted =
        bt_workload_get_input(1, slot, (uint32_t)player->frames, RATE_HZ);
    if (scripted.moves_mouse)
        bt_client_set_mouse(player->client, BATON_SELF, scripted.mouse_x, scripted.mouse_y, true);
    if (!scripted.toggles_key || sent == PRESSES) return;
    const bool down = changes[slot] % 2 == 0;
    const int key = slot * KEYS_PER_SLOT + (int)(changes[slot]++ / 2 % KEYS_PER_SLOT);
    bt_client_set_key(player->client, BATON_SELF, key, down);
    if (down) pressed_at[key] = world->now;
    sent += down;
}

static void run_game(sim_member *master) {
    sim_get_common(master)->count++;
    for (int slot = 1; slot < BT_SLOTS; slot++) {
        const baton_input *input = bt_client_get_input(master->client, slot);
        for (int key = slot * KEYS_PER_SLOT; key < (slot + 1) * KEYS_PER_SLOT; key++)
            seen += bt_bitset_test(input->pressed, (size_t)key);
    }
}

TEST(measure_press_latency_over_two_lossy_links) {
    world = sim_new(1);
    world->link.delay_ms = path.delay_ms;
    const baton_options options = sim_get_default_options();
    sim_member *members[BT_SLOTS];
    sim_start_match(world, &options, members, BT_SLOTS);
    for (int slot = 0; slot < BT_SLOTS; slot++) {
        sim_set_link(members[slot], path);
        members[slot]->game =
            slot ? (sim_game){.on_frame = apply_scripted_input} : (sim_game){.on_tick = run_game};
    }
    members[0]->frame_hz = SIM_EVENT_DRIVEN;
    while (sent < PRESSES) sim_run(world, DRAIN_MS);
    sim_run(world, DRAIN_MS);
    sim_free(world);

    bt_json json = {0};
    bt_json_open(&json, NULL, '{');
    bt_json_write_unsigned(&json, "presses_sent", sent);
    bt_json_write_unsigned(&json, "presses_seen", seen);
    samples_write(&json, "press", &delays);
    bt_json_close(&json, '}');
    fflush(stdout);
}
