/* Holds each player's newest input report and retransmits it until the master acknowledges it. */
#ifndef BT_INPUT_CACHE_H
#define BT_INPUT_CACHE_H

#include "common/base/token_bucket.h"
#include "common/wire/frame.h"

/* The most urgent report that the master has not acknowledged. */
typedef enum bt_input_cache_pending {
    BT_INPUT_PENDING_NONE,
    BT_INPUT_PENDING_NORMAL,
    BT_INPUT_PENDING_URGENT
} bt_input_cache_pending;

/* A zeroed entry is empty. */
typedef struct bt_input_cache_entry {
    bt_time send_deadline;
    bt_time last_send_time;   /* 0 if the newest report has not been sent */
    uint32_t sequence;        /* assigned by the relay; continues across the slot's incarnations */
    uint32_t first_sequence;  /* of the current incarnation */
    uint32_t urgent_sequence; /* of the newest urgent report */
    uint32_t player_sequence; /* assigned by the player */
    bt_input_progress progress; /* from the master's newest input ack */
    bt_input_cache_pending pending;
    uint16_t size;
    bool input_ack_due; /* to the player */
    bt_token_bucket urgent_rate_limit;
} bt_input_cache_entry;

/* `reports` is separate from `slots`, so that a scan of all slots touches few cache lines. */
typedef struct bt_input_cache {
    size_t slot_count; /* no higher slot has stored a report */
    bt_input_cache_entry slots[BT_SLOTS];
    uint8_t *reports[BT_SLOTS]; /* each grows to the slot's largest report */
    uint16_t capacities[BT_SLOTS];
} bt_input_cache;

void bt_input_cache_clear(bt_input_cache *cache);
static inline void bt_input_cache_prefetch(const bt_input_cache *cache) {
    bt_prefetch(cache->slots, cache->slot_count * sizeof *cache->slots);
}
/* Call when the slot is vacated or has a new incarnation. */
void bt_input_cache_clear_slot(bt_input_cache *cache, size_t slot);
/* Call when the master or its session changes. */
void bt_input_cache_resend_all(bt_input_cache *cache);

/* ---- Player side ---- */

void bt_input_cache_store_report(bt_input_cache *cache, size_t slot,
                                 const bt_input_report_frame *report, bt_time tick_us, bt_time now);
/* False if no input ack is due. */
bool bt_input_cache_pop_input_ack(bt_input_cache *cache, size_t slot,
                                  bt_input_ack_frame *input_ack);

/* ---- Master side ---- */

bt_time bt_input_cache_get_deadline(const bt_input_cache *cache);
/* Fills `report`, except for its incarnation, and marks it as sent. False if none is sendable. */
bool bt_input_cache_build_report(bt_input_cache *cache, size_t slot, bt_input_report_frame *report,
                                 bt_time now);
/* True if the slot has no report, or one that is unacknowledged but was sent too recently to be
 * sent again. */
bool bt_input_cache_is_withheld(const bt_input_cache *cache, size_t slot, bt_time now);
bool bt_input_cache_has_sendable_report(const bt_input_cache *cache, bt_time now);
void bt_input_cache_handle_input_ack(bt_input_cache *cache, const bt_input_ack_frame *input_ack);

#endif
