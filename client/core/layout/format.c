/* Formats the difference between two layouts, and the dump of a state. */
#include "client/core/layout/format.h"
#include "common/base/escape.h"

#include <inttypes.h>
#include <stdio.h>

/* As in C: "u8[12]", or "text[4][16]" for four texts. */
static void print_type(bt_string_builder *out, const baton_var *var) {
    const unsigned type = bt_var_get_type(var);
    bt_string_builder_append(out, "%s", bt_type_get_name(type));
    if (var->element_size)
        bt_string_builder_append(out, "[%u]", (unsigned)bt_var_get_element_count(var));
    if (type == BATON_TEXT || type == BATON_BYTES)
        bt_string_builder_append(out, "[%u]", (unsigned)bt_var_get_element_size(var));
    if (bt_var_get_precision(var).is_set)
        bt_string_builder_append(out, "|precision(%u)", bt_var_get_precision(var).bits);
}

/* ---- Mismatches ---- */

static bool is_same_type(const baton_var *a, const baton_var *b) {
    return a->type - bt_var_get_smoothing(a) == b->type - bt_var_get_smoothing(b) &&
           !a->element_size == !b->element_size &&
           bt_var_get_element_count(a) == bt_var_get_element_count(b) &&
           (a->members || a->size == b->size);
}

static bool is_listed(const baton_var *vars, const char *name) {
    while (vars->name && strcmp(vars->name, name) != 0) vars++;
    return vars->name != NULL;
}

/* The names at `local` and `remote` differ: one list lacks a variable, or their order differs. */
static void describe_name_mismatch(bt_string_builder *error, size_t parent_length,
                                   const baton_var *local, const baton_var *remote) {
    const bool is_only_local = local->name && !is_listed(remote, local->name);
    const bool is_only_remote = remote->name && !is_listed(local, remote->name);
    bt_var_path_append(error, parent_length,
                       is_only_remote && !is_only_local ? remote->name : local->name);
    if (is_only_local && is_only_remote)
        bt_string_builder_append(error, " is declared locally where the room declares %s",
                                 remote->name);
    else if (is_only_local)
        bt_string_builder_append(error, " is declared locally but not in the room");
    else if (is_only_remote)
        bt_string_builder_append(error, " is declared in the room but not locally");
    else
        bt_string_builder_append(error, " precedes %s locally, but follows it in the room",
                                 remote->name);
}

/* `error` holds the path of the parent struct. Returns false if the lists are equal. */
static bool describe_first_mismatch(bt_string_builder *error, const baton_var *local,
                                    const baton_var *remote) {
    const size_t parent_length = error->length;
    for (; local->name || remote->name; local++, remote++) {
        if (!local->name || !remote->name || strcmp(local->name, remote->name) != 0) {
            describe_name_mismatch(error, parent_length, local, remote);
            return true;
        }
        bt_var_path_append(error, parent_length, local->name);
        if (!is_same_type(local, remote)) {
            bt_string_builder_append(error, " is ");
            print_type(error, local);
            bt_string_builder_append(error, " locally, but ");
            print_type(error, remote);
            bt_string_builder_append(error, " in the room");
            return true;
        }
        if (local->members && describe_first_mismatch(error, local->members, remote->members))
            return true;
    }
    return false;
}

void bt_format_mismatch(bt_string_builder *out, const baton_block local[BT_BLOCKS],
                        const baton_block remote[BT_BLOCKS]) {
    for (bt_block block = 0; block < BT_BLOCKS; block++) {
        bt_var_path_append(out, 0, bt_block_get_name(block));
        if (describe_first_mismatch(out, local[block].vars, remote[block].vars)) return;
    }
    bt_var_path_append(out, 0, "");
}

/* ---- State dump ---- */

/* A text in the master's own struct may be unterminated, since only packing terminates it. */
static void print_text(bt_string_builder *out, const uint8_t *address, size_t size) {
    enum { CHUNK_BYTES = 256, UTF8_TAIL_MAX_BYTES = 3 };
    const uint8_t *terminator = memchr(address, 0, size - 1);
    const uint8_t *end = terminator ? terminator : address + size - 1;
    bt_string_builder_append(out, "\"");
    while (address < end) {
        char text[CHUNK_BYTES + UTF8_TAIL_MAX_BYTES + 1], escaped[BT_ESCAPED_BYTES(sizeof text)];
        size_t length = 0;
        /* A chunk must not end inside a UTF-8 sequence. */
        while (address < end && length < sizeof text - 1 &&
               (length < CHUNK_BYTES || *address >> 6 == 2))
            text[length++] = (char)*address++;
        text[length] = '\0';
        bt_string_builder_append(out, "%s", bt_escape_text(text, escaped, sizeof escaped));
    }
    bt_string_builder_append(out, "\"");
}

static void print_value(bt_string_builder *out, unsigned type, const uint8_t *address,
                        size_t size) {
    switch (type) {
    case BATON_F32:
        bt_string_builder_append(out, "%.7g", bt_number_to_double(address, type));
        break;
    case BATON_F64:
        bt_string_builder_append(out, "%.15g", bt_number_to_double(address, type));
        break;
    case BATON_BOOL: bt_string_builder_append(out, *address ? "true" : "false"); break;
    case BATON_TEXT: print_text(out, address, size); break;
    case BATON_BYTES:
        for (size_t i = 0; i < size; i++) bt_string_builder_append(out, "%02x", address[i]);
        break;
    default:
        if (bt_number_is_signed(type))
            bt_string_builder_append(out, "%" PRId64, (int64_t)bt_number_load(address, type));
        else bt_string_builder_append(out, "%" PRIu64, bt_number_load(address, type));
    }
}

void bt_format_value(bt_string_builder *out, const bt_variable *variable) {
    const baton_var *var = variable->var;
    for (size_t i = 0; i < bt_var_get_element_count(var); i++) {
        if (i > 0) bt_string_builder_append(out, " ");
        print_value(out, bt_var_get_type(var), variable->address + i * var->element_size,
                    bt_var_get_element_size(var));
    }
}

static void dump_variable(const bt_variable *variable, void *user) {
    bt_string_builder *out = user;
    bt_string_builder_append(out, "%s ", variable->path);
    print_type(out, variable->var);
    bt_string_builder_append(out, " @%u = ", (unsigned)variable->packed_offset);
    bt_format_value(out, variable);
    bt_string_builder_append(out, "\n");
}

size_t bt_format_state(const baton_block blocks[BT_BLOCKS], const void *players, int player_count,
                       const void *common, char *text, size_t capacity) {
    bt_string_builder out = bt_string_builder_make(text, capacity);
    bt_visit_variables(blocks, players, player_count, common, dump_variable, &out);
    return out.length;
}
