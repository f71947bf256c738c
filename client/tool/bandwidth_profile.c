/* Decodes each delta again to learn its columns' sizes, and spreads each over its changed bytes. */
#include "client/tool/bandwidth_profile.h"

#include "common/base/string_builder.h"

#include <stdlib.h>

enum { JSON_DIGITS = 6 };

static size_t get_byte_offset(const bt_column *column, size_t index) {
    return column->offset + index / column->width * column->stride + index % column->width;
}

/* A tile can span several variables. */
static void add_column(bt_bandwidth_profile *profile, const bt_column *column, double bytes,
                       const uint8_t *baseline, const uint8_t *state) {
    const size_t size = (size_t)column->row_count * column->width;
    size_t changed_count = 0;
    for (size_t i = 0; i < size; i++)
        changed_count += baseline[get_byte_offset(column, i)] != state[get_byte_offset(column, i)];
    for (size_t i = 0; i < size; i++) {
        const size_t offset = get_byte_offset(column, i);
        if (baseline[offset] != state[offset])
            profile->bytes_by_offset[offset] += bytes / (double)changed_count;
    }
}

void bt_bandwidth_profile_add_state(void *profile, const bt_history *history,
                                    const bt_state_frame *frame) {
    bt_bandwidth_profile *self = profile;
    const bt_delta_plan *plan = &history->plan;
    self->state_count++;
    if (frame->baseline_distance == 0) {
        for (size_t offset = 0; offset < plan->state_size; offset++)
            self->bytes_by_offset[offset]++;
        return;
    }
    uint8_t state[BT_LARGE_STATE_MAX_BYTES];
    bt_baselines baselines;
    memset(self->column_bits, 0, plan->column_count * sizeof *self->column_bits);
    if (!bt_history_find_baselines(history, frame, history->newest, &baselines) ||
        !bt_delta_decode(plan, &baselines, frame->data, state, self->column_bits))
        return;
    for (size_t i = 0; i < plan->column_count; i++)
        add_column(self, &plan->columns[i], (double)self->column_bits[i] / 8, baselines.states[0],
                   state);
}

/* ---- Shares ---- */

void bt_bandwidth_profile_begin_shares(bt_bandwidth_profile *profile) {
    profile->share_count = 0;
    profile->total_bytes = 0;
}

/* A variable is first visited with every index at 0, which its share's name omits. */
static void init_share(bt_variable_share *share, const bt_variable *variable) {
    *share = (bt_variable_share){.var = variable->var};
    bt_string_builder name = bt_string_builder_make(share->name, sizeof share->name);
    const char *rest = variable->path, *own_name = strchr(rest, '\0') - strlen(variable->var->name);
    for (const char *index; (index = strstr(rest, "[0]")) && index < own_name;
         rest = index + strlen("[0"))
        bt_string_builder_append(&name, "%.*s[", (int)(index - rest), rest);
    bt_string_builder_append(&name, "%s", rest);
}

void bt_bandwidth_profile_add_variable(const bt_variable *variable, void *profile) {
    bt_bandwidth_profile *self = profile;
    bt_variable_share *share = self->shares, *end = share + self->share_count;
    while (share < end && share->var != variable->var) share++;
    if (share == end) init_share(&self->shares[self->share_count++], variable);
    for (size_t i = 0; i < variable->var->size; i++) {
        share->bytes += self->bytes_by_offset[variable->packed_offset + i];
        self->total_bytes += self->bytes_by_offset[variable->packed_offset + i];
    }
}

static int compare_shares(const void *a, const void *b) {
    const bt_variable_share *left = a, *right = b;
    if (left->bytes != right->bytes) return left->bytes < right->bytes ? 1 : -1;
    return strcmp(left->name, right->name);
}

void bt_bandwidth_profile_end_shares(bt_bandwidth_profile *profile) {
    qsort(profile->shares, profile->share_count, sizeof *profile->shares, compare_shares);
}

/* ---- Output ---- */

static double get_bytes_per_state(const bt_bandwidth_profile *profile, double bytes) {
    return bytes > 0 ? bytes / (double)profile->state_count : 0;
}

static double get_share(const bt_bandwidth_profile *profile, double bytes) {
    return bytes > 0 ? bytes / profile->total_bytes : 0;
}

void bt_bandwidth_profile_print(const bt_bandwidth_profile *profile) {
    printf("bandwidth: %.1f bytes per state", get_bytes_per_state(profile, profile->total_bytes));
    for (size_t i = 0; i < profile->share_count && profile->shares[i].bytes > 0; i++)
        printf(", %s %.1f%%", profile->shares[i].name,
               100 * get_share(profile, profile->shares[i].bytes));
}

void bt_bandwidth_profile_write_json(const bt_bandwidth_profile *profile, bt_json *json) {
    bt_json_open(json, "bandwidth", '{');
    bt_json_write_unsigned(json, "states", profile->state_count);
    bt_json_write_number(json, "bytes_per_state",
                         get_bytes_per_state(profile, profile->total_bytes), JSON_DIGITS);
    bt_json_open(json, "shares", '{');
    for (size_t i = 0; i < profile->share_count; i++)
        bt_json_write_number(json, profile->shares[i].name,
                             get_share(profile, profile->shares[i].bytes), JSON_DIGITS);
    bt_json_close(json, '}');
    bt_json_close(json, '}');
}
