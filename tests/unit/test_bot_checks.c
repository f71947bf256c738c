/* The verification of `baton bots` accepts valid data and detects each kind of error. */
#include "client/tool/verify.h"
#include "tests/harness.h"

static bt_workload simulate_workload(int kind, uint32_t seed, int steps) {
    bt_workload workload;
    bt_workload_start(&workload, (bt_workload_kind)kind, seed);
    while (steps-- > 0) bt_workload_step(&workload);
    return workload;
}

static bool is_valid_successor(bt_workload last, bt_workload next) {
    return bt_verify_state(&last, &next.state);
}

TEST_EACH(verify_state_rejects_corrupt_older_and_other_room_states, BT_WORKLOAD_KINDS) {
    bt_workload last = simulate_workload(_i, 1, 0);
    const bt_workload first = simulate_workload(_i, 1, 100), next = simulate_workload(_i, 1, 107);
    bt_verify_set_baseline(&last, &first.state);
    ck_assert(is_valid_successor(last, next));
    ck_assert(!is_valid_successor(last, simulate_workload(_i, 1, 99)));
    ck_assert(!is_valid_successor(last, simulate_workload(_i, 2, 107)));
    for (size_t i = 0; i < sizeof next.state; i++) {
        bt_workload corrupt = next;
        ((uint8_t *)&corrupt.state)[i] ^= 0x01;
        if (is_valid_successor(last, corrupt))
            ck_abort_msg("corruption of byte %zu was not detected", i);
    }
}

static void press_keys(bt_sequence *presses, int first_key, int count) {
    baton_input input = {0};
    for (int i = 0; i < count; i++) {
        const int key = (first_key + i) % BATON_KEYS;
        input.pressed[key / 8] |= (uint8_t)(1 << key % 8);
    }
    bt_verify_presses(presses, &input);
}

static void assert_sequence(bt_sequence sequence, uint32_t seen, uint32_t skipped, uint32_t wrong) {
    ck_assert_uint_eq(sequence.seen, seen);
    ck_assert_uint_eq(sequence.skipped, skipped);
    ck_assert_uint_eq(sequence.wrong, wrong);
}

TEST(verify_presses_accepts_batches_and_counts_duplicates_reordering_and_gaps) {
    bt_sequence presses = {0};
    press_keys(&presses, BATON_KEYS - 2, 3);
    press_keys(&presses, 1, 1);
    assert_sequence(presses, 4, 0, 0);
    press_keys(&presses, 1, 1);
    assert_sequence(presses, 4, 0, 1);
    press_keys(&presses, 3, 1);
    assert_sequence(presses, 5, 1, 1);
    press_keys(&presses, 2, 1);
    assert_sequence(presses, 5, 1, 2);
}

TEST(verify_message_counts_duplicates_gaps_corruption_and_wrong_sender) {
    enum { SENDER = 7 };
    bt_sequence messages = {0};
    uint8_t body[BT_VERIFY_MESSAGE_MAX_BYTES];
    const uint32_t numbers[] = {5, 6, 6, 9};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        bt_verify_message(&messages, SENDER, body,
                          bt_verify_make_message(SENDER, numbers[i], body));
    assert_sequence(messages, 3, 2, 1);

    const size_t size = bt_verify_make_message(SENDER, 10, body);
    bt_verify_message(&messages, SENDER + 1, body, size);
    bt_verify_message(&messages, SENDER, body, size - 1);
    body[size - 1] ^= 1;
    bt_verify_message(&messages, SENDER, body, size);
    assert_sequence(messages, 3, 2, 4);
}

TEST(verify_delivery_counts_unseen_as_lost_beyond_excusable) {
    const struct {
        bt_delivery_count counts;
        bt_delivery_result expected;
    } cases[] = {{{.sent = 10, .seen = 10, .excusable = 3}, {.seen = 10}},
                 {{.sent = 10, .seen = 8, .excusable = 3}, {.seen = 8, .excused = 2}},
                 {{.sent = 10, .seen = 6, .excusable = 3}, {.seen = 6, .excused = 3, .lost = 1}},
                 {{.sent = 10, .seen = 11, .excusable = 3}, {.seen = 10, .wrong = 1}}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const bt_delivery_result actual = bt_verify_delivery(cases[i].counts);
        ck_assert_msg(memcmp(&actual, &cases[i].expected, sizeof actual) == 0, "case %zu", i);
    }
}
