/* Logs the variables in which a state differs from its prediction. */
#ifndef BT_MISPREDICTION_LOG_H
#define BT_MISPREDICTION_LOG_H

#include "client/core/view/smoother.h"
#include "client/core/view/view_config.h"

typedef struct bt_misprediction_log {
    const bt_view_config *config;
    const bt_world_format *format;
    bt_time next_log_time;
    /* One per field of the local player: it has been predicted, or logged as unpredicted. */
    bool *is_field_known;
} bt_misprediction_log;

/* A state, and what the step function made of the previous one. */
typedef struct bt_state_comparison {
    const uint8_t *expected, *actual; /* worlds */
    uint32_t tick;
    uint32_t tick_count, input_tick_count; /* since the previous state */
    const baton_input *input;              /* the last that was applied */
} bt_state_comparison;

/* The arguments must outlive `log`. Returns false if out of memory. */
bool bt_misprediction_log_init(bt_misprediction_log *log, const bt_view_config *config,
                               const bt_world_format *format);
void bt_misprediction_log_clear(bt_misprediction_log *log);
/* `indexes` is working memory for field_count entries. */
void bt_misprediction_log_check(bt_misprediction_log *log, const bt_state_comparison *comparison,
                                const bt_smoother *smoother, uint16_t *indexes, bt_time now);

#endif
