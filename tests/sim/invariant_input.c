/* Promise 2: each press arrives once and in order, and no key stays held after its release. Press n
 * uses key n % BATON_KEYS. */
#include "client/core/client_internal.h"
#include "tests/sim/invariant_checker.h"
#include "tests/sim/sim_internal.h"

#include <string.h>

#define INPUT_MAX_AGE_US BT_MS(1000)
#define KEY_RELEASE_TIMEOUT_US BT_MS(600)
#define MAX_LATENCY_US BT_MS(700) /* exceeds the worst-case latency of two links */
#define MAX_TICK_GAP_US BT_MS(250)
#define MAX_PACKET_GAP_US BT_MS(150)
#define RETRANSMIT_ALLOWANCE_US BT_MS(400)
#define JITTER_BUFFER_MS 300

static int get_press_key(uint32_t press) {
    return (int)(press % BATON_KEYS);
}

static void release_key(checked_member *checked) {
    bt_client_set_key(checked->member->client, BATON_SELF, get_press_key(checked->press_count - 1),
                      false);
    checked->presses[checked->press_count - 1].released_at = checked->checker->world->now;
    checked->is_key_held = false;
    sim_trace(checked->checker->world, "member %d: ends press %u", checked->member->index,
              checked->press_count - 1);
}

void checker_begin_input_generation(checked_member *checked) {
    invariant_checker *checker = checked->checker;
    checked->generation_since = checker->world->now;
    /* Presses that were waiting for a tick were meant for the earlier master or round. */
    checker_allow_input_drops_since(checker, checker->last_tick_at);
    /* So were those that this member made while it was behind the master. */
    checker_allow_input_drops_since(checker, checker_get_generation_start(checked));
    checker_allow_input_drops(checker, 0);
}

static bool is_tcp_blocked(const sim_member *member) {
    return member->connections &&
           (member->unreachable_relays || member->uplink.is_partitioned ||
            member->downlink.is_partitioned ||
            bt_max_u64(member->sent.busy_until, member->received.busy_until) > member->world->now);
}

static void update_reachability(checked_member *checked) {
    const sim_member *member = checked->member;
    const bt_time now = member->world->now;
    const uint64_t packet_count = sim_get_status(member).packets_received;
    /* The packets of a resume carry no input. */
    if (member->client->connection.state != BT_CONNECTION_ESTABLISHED)
        checked->reachable_since = now;
    if (now > checked->last_packet_at + MAX_PACKET_GAP_US || member->uplink.is_partitioned ||
        member->uplink.bytes_per_s || member->downlink.bytes_per_s || is_tcp_blocked(member))
        checked->reachable_since = now;
    if (packet_count != checked->packet_count) checked->last_packet_at = now;
    checked->packet_count = packet_count;
}

static bt_time get_round_trip_us(const sim_member *member) {
    return BT_MS(member->uplink.delay_ms + member->uplink.jitter_ms + member->downlink.delay_ms +
                 member->downlink.jitter_ms);
}

static int get_relay_index(const sim_member *member) {
    const bt_address *address = &member->client->connection.session.path.remote;
    for (int i = 0; i < member->world->relay_count; i++)
        if (bt_address_equal(address, &member->world->relays[i].ipv4) ||
            bt_address_equal(address, &member->world->relays[i].ipv6))
            return i;
    return -1;
}

static void mark_deliverable_presses(checked_member *checked) {
    const checked_member *master = checker_find_master(checked->checker);
    if (!master || master->roster[sim_get_slot(checked->member)] != checked->player_id) return;
    if (get_relay_index(checked->member) != get_relay_index(master->member))
        checked->reachable_since = checked->checker->world->now;
    const bt_time since = bt_max_u64(checked->reachable_since, master->reachable_since);
    const bt_time until = bt_min_u64(checked->last_packet_at, master->last_packet_at);
    const bt_time required_us = RETRANSMIT_ALLOWANCE_US + get_round_trip_us(checked->member) +
                                get_round_trip_us(master->member);
    for (uint32_t i = checked->press_count; i-- > checked->incarnation_first_press;) {
        checker_press *press = &checked->presses[i];
        if (until > press->pressed_at + INPUT_MAX_AGE_US) break;
        press->is_deliverable |= until >= bt_max_u64(since, press->pressed_at) + required_us;
    }
}

void checker_generate_input(checked_member *checked) {
    const invariant_checker *checker = checked->checker;
    sim_world *world = checker->world;
    const double elapsed_s = (double)(world->now - checked->last_frame_at) / 1e6;
    checked->last_frame_at = world->now;
    update_reachability(checked);
    if (sim_get_slot(checked->member) >= 0) mark_deliverable_presses(checked);
    if (checker->presses_per_s <= 0) return;
    if (checked->is_key_held && world->now >= checked->release_at) release_key(checked);
    if (checked->is_key_held || !random_chance(&world->seed, checker->presses_per_s * elapsed_s))
        return;
    if (sim_get_slot(checked->member) < 0) return;

    checked->presses =
        sim_grow_array(checked->presses, checked->press_count, sizeof *checked->presses);
    checked->presses[checked->press_count] =
        (checker_press){.pressed_at = world->now, .released_at = BT_NEVER};
    sim_trace(world, "member %d: press %u", checked->member->index, checked->press_count);
    bt_client_set_key(checked->member->client, BATON_SELF, get_press_key(checked->press_count++),
                      true);
    bt_client_add_motion(checked->member->client, BATON_SELF, 1, -1);
    checked->is_key_held = true;
    checked->release_at = world->now + BT_MS(random_below(&world->seed, checker->max_hold_ms));
    if (!random_chance(&world->seed, 0.3)) return;
    checked->presses[checked->press_count - 1].is_tap = true;
    release_key(checked);
}

/* Returns the index of the newest press of `key`. */
static uint32_t find_newest_press(const checked_member *master, const checked_member *checked,
                                  int key) {
    CHECKER_ASSERT(master, (uint32_t)key < checked->press_count,
                   "promise 2 or 4: player %u never pressed key %d", checked->player_id, key);
    const uint32_t newest = checked->press_count - 1;
    return newest - (newest - (uint32_t)key) % BATON_KEYS;
}

static void check_press(checked_member *master, checked_member *checked, uint32_t press,
                        uint32_t first_allowed) {
    CHECKER_ASSERT(master, !checked->presses[press].seen,
                   "promise 2: press %u of player %u was delivered twice", press,
                   checked->player_id);
    CHECKER_ASSERT(master, press >= first_allowed,
                   "promise 2: press %u of player %u was delivered after press %u", press,
                   checked->player_id, first_allowed - 1);
    sim_trace(master->checker->world, "member %d: reads press %u of member %d",
              master->member->index, press, checked->member->index);
    checked->presses[press].seen = true;
    checked->presses[press].seen_at = master->checker->world->now;
    checked->presses_seen++;
    if (press >= master->next_press[checked->index]) master->next_press[checked->index] = press + 1;
}

static void check_held_key(const checked_member *master, const checked_member *checked,
                           uint32_t press) {
    const bt_time now = master->checker->world->now,
                  since = bt_max_u64(master->ticking_since, checked->tcp_blocked_at);
    const bt_time released_at = checked->presses[press].released_at;
    CHECKER_ASSERT(master,
                   released_at == BT_NEVER ||
                       now < bt_max_u64(released_at, since) + INPUT_MAX_AGE_US + MAX_LATENCY_US,
                   "promise 2: press %u of player %u is still held after its release", press,
                   checked->player_id);
    CHECKER_ASSERT(
        master,
        now < bt_max_u64(checked->last_frame_at, since) + KEY_RELEASE_TIMEOUT_US + MAX_LATENCY_US,
        "promise 2: player %u is idle, but press %u is still held", checked->player_id, press);
}

/* No drop window excuses a press that was deliverable to this master in this round. */
static void check_deliverable_presses(const checked_member *master, checked_member *checked) {
    const baton_status status = sim_get_status(master->member);
    const uint32_t max_tick_count = 2 + (uint32_t)status.tick_rate * JITTER_BUFFER_MS / 1000;
    if (!checker_is_in_room(checked) || sim_get_status(checked->member).epoch != status.epoch ||
        checker_get_round(checked) != checker_get_round(master))
        return;
    const bt_time since = bt_max_u64(master->generation_since, checked->generation_since);
    for (uint32_t i = checked->press_count; i-- > checked->incarnation_first_press;) {
        checker_press *press = &checked->presses[i];
        if (press->pressed_at <= since) break;
        if (press->seen || !press->is_deliverable) continue;
        CHECKER_ASSERT(master, ++press->overdue_tick_count <= max_tick_count,
                       "promise 2: press %u of player %u was deliverable, but did not arrive", i,
                       checked->player_id);
    }
}

static void check_slot_input(checked_member *master, int slot) {
    const baton_input *input = bt_client_get_input(master->member->client, slot);
    uint8_t *held_before = master->held[slot];
    checked_member *checked = checker_find_member(master->checker, master->roster[slot]);
    if (checked && (is_tcp_blocked(checked->member) || is_tcp_blocked(master->member)))
        checked->tcp_blocked_at = master->checker->world->now;
    const uint32_t first_allowed = checked ? master->next_press[checked->index] : 0;
    for (int byte = 0; byte < BATON_KEYS / 8; byte++) {
        if (!(input->held[byte] | input->pressed[byte] | input->released[byte])) continue;
        CHECKER_ASSERT(master, checked || !(input->held[byte] | input->pressed[byte]),
                       "promise 2 or 4: slot %d has input, but no player", slot);
        CHECKER_ASSERT(master, !(input->pressed[byte] & ~input->held[byte]),
                       "promise 2: a press in slot %d is not held for a tick", slot);
        for (int key = 8 * byte; checked && key < 8 * byte + 8; key++) {
            if (!bt_bitset_test(input->held, (size_t)key)) continue;
            const uint32_t press = find_newest_press(master, checked, key);
            if (bt_bitset_test(input->pressed, (size_t)key))
                check_press(master, checked, press, first_allowed);
            else check_held_key(master, checked, press);
        }
    }
    if (checked) check_deliverable_presses(master, checked);
    memcpy(held_before, input->held, sizeof master->held[slot]);
}

void checker_check_input(checked_member *master) {
    const bt_time now = master->checker->world->now;
    invariant_checker *checker = master->checker;
    checker->last_tick_at = now;
    if (now > master->last_tick_at + MAX_TICK_GAP_US) master->ticking_since = now;
    master->last_tick_at = now;
    for (int slot = 0; slot < master->checker->options.max_players; slot++)
        check_slot_input(master, slot);
}

bool checker_key_state_matches(const checked_member *checked, const checked_member *master) {
    const int slot = sim_get_slot(checked->member);
    if (slot < 0) return true;
    uint8_t held[BATON_KEYS / 8] = {0};
    if (checked->is_key_held)
        bt_bitset_assign(held, (size_t)get_press_key(checked->press_count - 1), true);
    return !memcmp(held, master->held[slot], sizeof held);
}

static bool is_in_drop_window(const invariant_checker *checker, bt_time at) {
    for (size_t i = 0; i < checker->drop_window_count; i++)
        if (checker->drop_windows[i].from <= at && at <= checker->drop_windows[i].until)
            return true;
    return false;
}

const char *checker_find_press_error(const checked_member *checked) {
    const invariant_checker *checker = checked->checker;
    const bool has_migrated = sim_count_events(checked->member, BATON_EVENT_MASTER) > 0;
    /* A game cannot tell a dropped release from a delivered one, except that of a tap, which shares
     * the fate of its press. So the bounds are equal unless a hold ended during a fault. */
    uint64_t min_count = 0, max_count = 0;
    for (uint32_t i = checked->incarnation_first_press; i < checked->press_count; i++) {
        const checker_press *press = &checked->presses[i];
        const bool is_tap = press->is_tap;
        const bool may_be_dropped = is_in_drop_window(checker, press->pressed_at);
        if (!press->seen && !may_be_dropped) {
            sim_trace(checker->world, "press %u is outstanding", i);
            return "promise 2: a press was lost outside every drop window";
        }
        if (!press->seen) min_count += 1U + is_tap;
        const bool may_be_unconfirmed =
            has_migrated && (may_be_dropped || is_in_drop_window(checker, press->seen_at));
        if (!press->seen || may_be_unconfirmed) max_count += 1U + is_tap;
        max_count += !is_tap && is_in_drop_window(checker, press->released_at);
    }
    const uint64_t dropped_count = sim_get_status(checked->member).inputs_dropped;
    if (dropped_count < min_count) return "promise 2: inputs_dropped omits lost input";
    return dropped_count > max_count ? "promise 2: inputs_dropped counts delivered input" : NULL;
}
