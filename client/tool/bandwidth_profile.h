/* Attributes the bytes of received states to the variables of the layout, for `baton watch`. */
#ifndef BT_BANDWIDTH_PROFILE_H
#define BT_BANDWIDTH_PROFILE_H

#include "client/core/layout/visit.h"
#include "client/tool/output.h"
#include "common/state/history.h"

enum { BT_PROFILE_NAME_BYTES = 512 };

/* One declared variable, summed over all players and array elements. */
typedef struct bt_variable_share {
    const baton_var *var;
    char name[BT_PROFILE_NAME_BYTES]; /* such as "common.shots[].x" */
    double bytes;
} bt_variable_share;

/* Zero-initialize it. It is too large for a stack. */
typedef struct bt_bandwidth_profile {
    uint64_t state_count;
    double bytes_by_offset[BT_LARGE_STATE_MAX_BYTES];
    uint64_t column_bits[BT_LARGE_STATE_MAX_BYTES]; /* scratch */
    size_t share_count;
    double total_bytes; /* of the shares */
    bt_variable_share shares[BT_LAYOUT_MAX_BYTES / BT_SCHEMA_VAR_MIN_BYTES];
} bt_bandwidth_profile;

/* A bt_state_observer_fn. */
void bt_bandwidth_profile_add_state(void *profile, const bt_history *history,
                                    const bt_state_frame *frame);

/* To update the shares, begin, visit the layout's variables with the second function, and end. */
void bt_bandwidth_profile_begin_shares(bt_bandwidth_profile *profile);
void bt_bandwidth_profile_add_variable(const bt_variable *variable, void *profile);
void bt_bandwidth_profile_end_shares(bt_bandwidth_profile *profile);

/* Prints one line, with the largest share first. It omits the variables that took no bytes. */
void bt_bandwidth_profile_print(const bt_bandwidth_profile *profile);
void bt_bandwidth_profile_write_json(const bt_bandwidth_profile *profile, bt_json *json);

#endif
