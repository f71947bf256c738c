/* Verifies received states, presses and messages from their content alone. */
#include "client/tool/verify.h"

/* Bounds the ticks simulated to verify one state. No member stays connected through a longer
 * gap. */
enum { MAX_CATCH_UP_TICKS = 1 << 20 };

void bt_verify_set_baseline(bt_workload *last, const bt_workload_state *state) {
    last->clock = bt_workload_get_clock(last->kind, &state->common);
    last->state = *state;
}

bool bt_verify_state(bt_workload *last, const bt_workload_state *state) {
    const uint32_t clock = bt_workload_get_clock(last->kind, &state->common);
    if (clock - last->clock <= MAX_CATCH_UP_TICKS)
        while (last->clock != clock) bt_workload_step(last);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): floats must match to the bit */
    if (memcmp(&last->state, state, sizeof *state) == 0) return true;
    bt_verify_set_baseline(last, state);
    return false;
}

/* `half_range` is half the sequence space: a distance of at least that means an old number. */
static void count_sequence_number(bt_sequence *sequence, uint32_t number, uint32_t half_range) {
    const uint32_t distance =
        sequence->has_started ? (number - sequence->next) & (2 * half_range - 1) : 0;
    if (distance >= half_range) {
        sequence->wrong++;
        return;
    }
    sequence->has_started = true;
    sequence->next = number + 1;
    sequence->seen++;
    sequence->skipped += distance;
}

void bt_verify_presses(bt_sequence *presses, const baton_input *input) {
    static const uint8_t none[sizeof input->pressed];
    if (memcmp(input->pressed, none, sizeof none) == 0) return;
    /* Presses within a tick are unordered, so they are counted in sequence order. */
    uint32_t first = presses->next;
    for (int i = 0; i < BATON_KEYS && !presses->has_started; i++, first++)
        if (baton_pressed(input, (int)(first % BATON_KEYS)) &&
            !baton_pressed(input, (int)((first - 1) % BATON_KEYS)))
            break;
    for (uint32_t i = 0; i < BATON_KEYS; i++) {
        const uint32_t key = (first + i) % BATON_KEYS;
        if (baton_pressed(input, (int)key)) count_sequence_number(presses, key, BATON_KEYS / 2);
    }
}

size_t bt_verify_make_message(uint32_t sender, uint32_t number,
                              uint8_t body[BT_VERIFY_MESSAGE_MAX_BYTES]) {
    baton_writer w = baton_writer_on(body, BT_VERIFY_MESSAGE_MAX_BYTES);
    baton_write_u32(&w, number);
    baton_write_u32(&w, sender);
    const size_t size =
        w.size + (number * 37 + sender) % (BT_VERIFY_MESSAGE_MAX_BYTES - w.size + 1);
    while (w.size < size) baton_write_u8(&w, (uint8_t)(number + w.size * sender));
    return size;
}

void bt_verify_message(bt_sequence *messages, uint32_t sender, const void *body, size_t size) {
    baton_reader r = baton_reader_on(body, size);
    const uint32_t number = baton_read_u32(&r);
    uint8_t expected[BT_VERIFY_MESSAGE_MAX_BYTES];
    if (size == bt_verify_make_message(sender, number, expected) &&
        memcmp(body, expected, size) == 0)
        count_sequence_number(messages, number, UINT32_C(1) << 31);
    else messages->wrong++;
}

bt_delivery_result bt_verify_delivery(bt_delivery_count counts) {
    const uint32_t seen = counts.seen < counts.sent ? counts.seen : counts.sent;
    const uint32_t unseen = counts.sent - seen;
    const uint32_t excused = unseen < counts.excusable ? unseen : counts.excusable;
    return (bt_delivery_result){seen, excused, unseen - excused, counts.seen - seen};
}
