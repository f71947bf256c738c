/* Measures how fast a counter rises, over consecutive intervals of a second. */
#ifndef BT_RATE_METER_H
#define BT_RATE_METER_H

#include "common/base/types.h"

typedef struct bt_rate_meter {
    bt_time start_time;
    uint64_t start_count;
    float per_s; /* in the last complete interval */
} bt_rate_meter;

static inline void bt_rate_meter_update(bt_rate_meter *meter, uint64_t count, bt_time now) {
    if (now < meter->start_time + BT_SECOND_US) return;
    const float elapsed_s = (float)(now - meter->start_time) / (float)BT_SECOND_US;
    *meter = (bt_rate_meter){now, count, (float)(count - meter->start_count) / elapsed_s};
}

#endif
