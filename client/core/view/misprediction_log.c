/* Names each mispredicted variable with its tick and both values. */
#include "client/core/view/misprediction_log.h"

#include "client/core/layout/format.h"

#include <stdlib.h>

#define LOG_INTERVAL_US BT_SECOND_US /* unless every misprediction is logged */
enum { LINE_BYTES = 512, MAX_LINES_PER_STATE = 16 };

bool bt_misprediction_log_init(bt_misprediction_log *log, const bt_view_config *config,
                               const bt_world_format *format) {
    *log = (bt_misprediction_log){config, format, 0,
                                  calloc(format->player_field_count + 1, sizeof(bool))};
    return log->is_field_known != NULL;
}

void bt_misprediction_log_clear(bt_misprediction_log *log) {
    free(log->is_field_known);
}

typedef struct path_query {
    const uint8_t *address;
    bt_string_builder *out;
} path_query;

static void print_matching_path(const bt_variable *variable, void *user) {
    const path_query *query = user;
    const baton_var *var = variable->var;
    if (query->address < variable->address || query->address >= variable->address + var->size)
        return;
    bt_string_builder_append(query->out, "%s", variable->path);
    if (var->element_size)
        bt_string_builder_append(query->out, "[%zu]",
                                 (size_t)(query->address - variable->address) / var->element_size);
}

static void print_value(bt_string_builder *out, const bt_world_field *field, const uint8_t *world) {
    const baton_var var = {.type = field->type, .size = field->size};
    bt_format_value(out, &(bt_variable){.var = &var, .address = world + field->offset});
}

static void log_field(const bt_misprediction_log *log, const bt_state_comparison *comparison,
                      size_t index, bool is_predicted) {
    const bt_world_format *format = log->format;
    const bt_world_field *field = &format->fields[index];
    char line[LINE_BYTES];
    bt_string_builder out = bt_string_builder_make(line, sizeof line);
    bt_string_builder_append(&out, is_predicted ? "misprediction: " : "not predicted: ");
    path_query query = {comparison->actual + field->offset, &out};
    bt_layout_visit_variables(format->layout, comparison->actual, format->slots,
                              comparison->actual + format->common_offset, print_matching_path,
                              &query);
    bt_string_builder_append(&out, " at tick %u is ", (unsigned)comparison->tick);
    print_value(&out, field, comparison->actual);
    bt_string_builder_append(&out, " at the master, but ");
    print_value(&out, field, comparison->expected);
    bt_string_builder_append(&out, " locally");
    if (!is_predicted)
        bt_string_builder_append(&out, "; if the step function should change it, check that the "
                                       "layout lists every member that it reads");
    else if (comparison->tick_count != comparison->input_tick_count)
        bt_string_builder_append(&out, "; the master applied %u input ticks in %u ticks",
                                 (unsigned)comparison->input_tick_count,
                                 (unsigned)comparison->tick_count);
    log->config->log(line, log->config->user);
}

/* Reconciliation moves an estimate that is within one step of the state by at most half a step. */
static bool is_rounding_error(const bt_world_field *field, const bt_state_comparison *comparison) {
    return field->precision.is_set &&
           fabs(bt_blend_subtract_any(field, comparison->expected, comparison->actual)) *
                   (double)((uint64_t)1 << field->precision.bits) <
               1;
}

static bool is_input_held(const baton_input *input) {
    static const baton_input idle;
    return memcmp(input->held, idle.held, sizeof idle.held) != 0 ||
           memcmp(input->axes, idle.axes, sizeof idle.axes) != 0;
}

/* A step function that reads a speed of 0 from an unlisted member changes nothing, which looks like
 * a variable that only the master writes. Such a variable is therefore logged once. */
static bool is_newly_unpredicted(bt_misprediction_log *log, const bt_state_comparison *comparison,
                                 size_t own_index) {
    const bt_world_format *format = log->format;
    const size_t struct_bytes = (size_t)format->slots * format->player_size + format->common_size;
    if (own_index >= format->player_field_count || log->is_field_known[own_index] ||
        struct_bytes == format->packed_size || !is_input_held(comparison->input))
        return false;
    log->is_field_known[own_index] = true;
    return true;
}

void bt_misprediction_log_check(bt_misprediction_log *log, const bt_state_comparison *comparison,
                                const bt_smoother *smoother, uint16_t *indexes, bt_time now) {
    const bt_world_format *format = log->format;
    if (!log->config->log) return;
    const size_t own_first = (size_t)log->config->own_slot * format->player_field_count;
    for (size_t i = 0; i < format->player_field_count; i++)
        log->is_field_known[i] |= bt_smoother_is_predicted(smoother, own_first + i);
    if (now < log->next_log_time) return;

    const size_t count =
        bt_world_find_changes(format, comparison->expected, comparison->actual, indexes);
    size_t line_count = 0;
    for (size_t i = 0; i < count && line_count < MAX_LINES_PER_STATE; i++) {
        const size_t index = indexes[i];
        const bool is_predicted = bt_smoother_is_predicted(smoother, index);
        if (is_rounding_error(&format->fields[index], comparison) ||
            (!is_predicted && !is_newly_unpredicted(log, comparison, index - own_first)))
            continue;
        log_field(log, comparison, index, is_predicted);
        line_count++;
        if (log->config->logs_every_misprediction) continue;
        log->next_log_time = now + LOG_INTERVAL_US;
        return;
    }
}
