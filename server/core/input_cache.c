/* Schedules input reports to the master and input acks to the players. */
#include "server/core/input_cache.h"

#include <stdlib.h>

/* Just over one frame at 60 Hz, so that the ack of a master with a low RTT arrives first. */
#define URGENT_RETRANSMIT_US BT_MS(17)
#define NORMAL_RETRANSMIT_US BT_MS(60)
#define RETRANSMIT_MIN_INTERVAL_US BT_MS(8)

/* Urgent reports above this rate, which no human reaches, get normal priority. That bounds the
 * traffic that one player can cause at the master. */
enum { URGENT_REPORTS_PER_S = 1000 };
#define URGENT_BURST_US BT_MS(50)

enum { REPORT_MIN_CAPACITY_BYTES = 128 };

void bt_input_cache_clear(bt_input_cache *cache) {
    for (size_t slot = 0; slot < BT_SLOTS; slot++) free(cache->reports[slot]);
}

/* Most reports are small, so only a slot that has sent a large one gets the maximum. */
static bool reserve_capacity(bt_input_cache *cache, size_t slot, size_t size) {
    if (size <= cache->capacities[slot]) return true;
    const uint16_t capacity =
        size <= REPORT_MIN_CAPACITY_BYTES ? REPORT_MIN_CAPACITY_BYTES : BT_INPUT_REPORT_MAX_BYTES;
    uint8_t *report = realloc(cache->reports[slot], capacity);
    if (!report) return false;
    cache->reports[slot] = report;
    cache->capacities[slot] = capacity;
    return true;
}

void bt_input_cache_clear_slot(bt_input_cache *cache, size_t slot) {
    const uint32_t sequence = cache->slots[slot].sequence;
    cache->slots[slot] =
        (bt_input_cache_entry){.sequence = sequence, .first_sequence = sequence + 1};
}

void bt_input_cache_resend_all(bt_input_cache *cache) {
    for (bt_input_cache_entry *entry = cache->slots; entry < cache->slots + BT_SLOTS; entry++) {
        entry->progress = (bt_input_progress){0};
        entry->pending = entry->size > 0 ? BT_INPUT_PENDING_URGENT : BT_INPUT_PENDING_NONE;
        entry->urgent_sequence = entry->sequence;
        entry->send_deadline = entry->last_send_time = 0;
    }
}

void bt_input_cache_store_report(bt_input_cache *cache, size_t slot,
                                 const bt_input_report_frame *report, bt_time tick_us,
                                 bt_time now) {
    bt_input_cache_entry *entry = &cache->slots[slot];
    const bool is_new =
        entry->size == 0 || bt_sequence_is_after(report->sequence, entry->player_sequence);
    /* A stream of normal reports, such as mouse motion, needs no ack: each replaces the last. */
    entry->input_ack_due |= report->urgent || !is_new;
    if (!is_new || report->data.size == 0 || !reserve_capacity(cache, slot, report->data.size))
        return;

    memcpy(cache->reports[slot], report->data.data, report->data.size);
    if (slot >= cache->slot_count) cache->slot_count = slot + 1;
    entry->size = (uint16_t)report->data.size;
    entry->player_sequence = report->sequence;
    entry->sequence++;
    entry->last_send_time = 0;
    if (entry->pending == BT_INPUT_PENDING_NONE) {
        entry->pending = BT_INPUT_PENDING_NORMAL;
        entry->send_deadline = BT_NEVER;
    }
    entry->send_deadline = bt_min_u64(entry->send_deadline, now + tick_us);
    if (report->urgent && bt_token_bucket_try_consume(&entry->urgent_rate_limit, 1,
                                                      URGENT_REPORTS_PER_S, URGENT_BURST_US, now)) {
        entry->pending = BT_INPUT_PENDING_URGENT;
        entry->urgent_sequence = entry->sequence;
        entry->send_deadline = now;
    }
}

bool bt_input_cache_pop_input_ack(bt_input_cache *cache, size_t slot,
                                  bt_input_ack_frame *input_ack) {
    bt_input_cache_entry *entry = &cache->slots[slot];
    if (!entry->input_ack_due) return false;
    entry->input_ack_due = false;
    *input_ack = (bt_input_ack_frame){(uint8_t)slot, entry->player_sequence, entry->progress};
    return true;
}

bt_time bt_input_cache_get_deadline(const bt_input_cache *cache) {
    bt_time deadline = BT_NEVER;
    for (const bt_input_cache_entry *entry = cache->slots; entry < cache->slots + cache->slot_count;
         entry++)
        if (entry->pending != BT_INPUT_PENDING_NONE)
            deadline = bt_min_u64(deadline, entry->send_deadline);
    return deadline;
}

static bool is_sendable(const bt_input_cache_entry *entry, bt_time now) {
    return entry->pending != BT_INPUT_PENDING_NONE &&
           (entry->last_send_time == 0 ||
            now >= entry->last_send_time + RETRANSMIT_MIN_INTERVAL_US);
}

bool bt_input_cache_is_withheld(const bt_input_cache *cache, size_t slot, bt_time now) {
    const bt_input_cache_entry *entry = &cache->slots[slot];
    return entry->size == 0 ||
           (entry->pending != BT_INPUT_PENDING_NONE && !is_sendable(entry, now));
}

bool bt_input_cache_has_sendable_report(const bt_input_cache *cache, bt_time now) {
    for (size_t slot = 0; slot < cache->slot_count; slot++)
        if (is_sendable(&cache->slots[slot], now)) return true;
    return false;
}

bool bt_input_cache_build_report(bt_input_cache *cache, size_t slot, bt_input_report_frame *report,
                                 bt_time now) {
    bt_input_cache_entry *entry = &cache->slots[slot];
    if (!is_sendable(entry, now)) return false;
    const bool is_urgent = entry->pending == BT_INPUT_PENDING_URGENT;
    entry->last_send_time = now;
    entry->send_deadline = now + (is_urgent ? URGENT_RETRANSMIT_US : NORMAL_RETRANSMIT_US);
    *report = (bt_input_report_frame){.sequence = entry->sequence,
                                      .urgent = is_urgent,
                                      .slot = (uint8_t)slot,
                                      .data = {cache->reports[slot], entry->size}};
    return true;
}

/* Within an epoch, received_sequence only rises, and queued_count rises only with it. */
static bool is_later_progress(const bt_input_progress *a, const bt_input_progress *b) {
    if (a->epoch != b->epoch) return a->epoch > b->epoch;
    return a->received_sequence == b->received_sequence
               ? a->queued_count < b->queued_count
               : bt_sequence_is_after(a->received_sequence, b->received_sequence);
}

void bt_input_cache_handle_input_ack(bt_input_cache *cache, const bt_input_ack_frame *input_ack) {
    bt_input_cache_entry *entry = &cache->slots[input_ack->slot];
    if (entry->size == 0 || bt_sequence_is_after(entry->first_sequence, input_ack->sequence))
        return;
    if (input_ack->sequence == entry->sequence) entry->pending = BT_INPUT_PENDING_NONE;
    else if (entry->pending == BT_INPUT_PENDING_URGENT &&
             !bt_sequence_is_after(entry->urgent_sequence, input_ack->sequence))
        entry->pending = BT_INPUT_PENDING_NORMAL;
    if (is_later_progress(&input_ack->progress, &entry->progress)) {
        entry->progress = input_ack->progress;
        entry->input_ack_due = true;
    }
}
