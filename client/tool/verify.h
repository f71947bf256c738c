/* Verifies received states, presses and messages from their content alone. */
#ifndef BT_VERIFY_H
#define BT_VERIFY_H

#include "client/tool/workload.h"

/* True if `state` equals `last` advanced by zero or more ticks. Always stores `state` in `last`. */
bool bt_verify_state(bt_workload *last, const bt_workload_state *state);
/* Stores `state` in `last` unverified. If it is corrupt, the next state fails verification. */
void bt_verify_set_baseline(bt_workload *last, const bt_workload_state *state);

/* Receive counters for one sender's numbered items. Zero-initialize it. */
typedef struct bt_sequence {
    bool has_started; /* if false, any sequence number is accepted next */
    uint32_t next;
    uint32_t seen, skipped, wrong; /* wrong: duplicated, reordered or corrupt */
} bt_sequence;

/* A bot's nth press uses key n modulo BATON_KEYS. */
void bt_verify_presses(bt_sequence *presses, const baton_input *input);

enum { BT_VERIFY_MESSAGE_MAX_BYTES = 200 };

/* Writes message `number` of `sender` to `body` and returns its size. */
size_t bt_verify_make_message(uint32_t sender, uint32_t number,
                              uint8_t body[BT_VERIFY_MESSAGE_MAX_BYTES]);
void bt_verify_message(bt_sequence *messages, uint32_t sender, const void *body, size_t size);

/* A sender's counts of presses, or of messages, for one master. */
typedef struct bt_delivery_count {
    uint32_t sent, seen;
    uint32_t excusable; /* the maximum number whose loss is not an error */
} bt_delivery_count;

/* seen + excused + lost equals the number sent. */
typedef struct bt_delivery_result {
    uint32_t seen, excused, lost;
    uint32_t wrong; /* seen but never sent */
} bt_delivery_result;

bt_delivery_result bt_verify_delivery(bt_delivery_count counts);

#endif
