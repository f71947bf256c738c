/* Validates variable lists, whether declared by the game or decoded from the network. */
#include "client/core/layout/check.h"

#include <inttypes.h>

/* An encoded variable has at least a one-character name, a terminator, a type and a length. */
enum { VARS_MAX = BT_LAYOUT_MAX_BYTES / 4 };
enum { STRUCT_MAX_BYTES = 1 << 24 };

#define NAME_START_CHARS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* `error` always holds the path of the variable being checked, so a message only appends to it. */
#define FAIL(error, ...) (bt_string_builder_append(error, __VA_ARGS__), false)

static bool is_valid_name(const char *name) {
    const size_t length = strlen(name);
    return length <= BT_VAR_NAME_MAX_BYTES && strspn(name, NAME_START_CHARS) > 0 &&
           strspn(name, NAME_START_CHARS "0123456789.[]") == length;
}

/* "pos" also conflicts with "pos.x", because a path would be ambiguous. */
static bool names_conflict(const char *a, const char *b) {
    for (; *a && *a == *b; a++) b++;
    return (!*a && strchr(".[", *b)) || (!*b && strchr(".[", *a));
}

static bool check_size(bt_string_builder *error, const baton_var *var) {
    const unsigned type = bt_var_get_type(var);
    const size_t size = bt_var_get_element_size(var), expected_size = bt_schema_get_type_size(type);
    if (var->size == 0 || var->size % size != 0)
        return FAIL(error, " has %u bytes in elements of %u", (unsigned)var->size, (unsigned)size);
    if (type == BATON_TEXT && size < 2)
        return FAIL(
            error, " is text of size %u, but the minimum is 2: declare a char array with BATON_VAR",
            (unsigned)size);
    if (expected_size == 0 || size == expected_size) return true;
    const bool maybe_array = !var->element_size && size % expected_size == 0;
    return FAIL(error, " has %s%u bytes, but %s requires %u%s",
                var->element_size ? "elements of " : "", (unsigned)size, bt_type_get_name(type),
                (unsigned)expected_size, maybe_array ? "; if it is an array, use BATON_ARRAY" : "");
}

static bool check_smoothing(bt_string_builder *error, const baton_var *var) {
    const unsigned type = bt_var_get_type(var), smoothing = bt_var_get_smoothing(var);
    if (smoothing > BATON_JUMP || (smoothing & (smoothing - 1)) != 0)
        return FAIL(
            error,
            " has flags 0x%x, but only one of BATON_LINEAR, _ANGLE, _DEGREES and _JUMP is allowed",
            smoothing);
    if (smoothing && type > (smoothing == BATON_JUMP ? BATON_BOOL : BATON_F64))
        return FAIL(error, " is %s, and only numbers can be smoothed", bt_type_get_name(type));
    if (smoothing == BATON_DEGREES && bt_schema_get_type_size(type) == 1)
        return FAIL(error, " is %s, too small for BATON_DEGREES: use BATON_ANGLE",
                    bt_type_get_name(type));
    return true;
}

static bool check_precision(bt_string_builder *error, const baton_var *var) {
    const unsigned type = bt_var_get_type(var);
    const int bits = (int16_t)(var->type >> BT_PRECISION_SHIFT);
    if (!bt_var_get_precision(var).is_set) return true;
    if (type != BATON_F32 && type != BATON_F64)
        return FAIL(error, " is %s, but BATON_PRECISION requires f32 or f64",
                    bt_type_get_name(type));
    if (bits < 0 || bits > BT_PRECISION_MAX_BITS)
        return FAIL(error, " has BATON_PRECISION(%d), but bits must be 0 to %d", bits,
                    BT_PRECISION_MAX_BITS);
    return true;
}

static bool check_offset_and_name(bt_string_builder *error, const baton_var *var,
                                  const baton_var *first, size_t struct_size) {
    if (var->offset > struct_size || var->size > struct_size - var->offset)
        return FAIL(error, " is outside its struct of %u bytes: offset %" PRIu64 ", size %" PRIu64,
                    (unsigned)struct_size, (uint64_t)var->offset, (uint64_t)var->size);
    for (const baton_var *other = first; other < var; other++) {
        if (names_conflict(var->name, other->name))
            return FAIL(error, " conflicts with the name %s", other->name);
        if (var->offset < other->offset + other->size && other->offset < var->offset + var->size)
            return FAIL(error, " overlaps %s", other->name);
    }
    return true;
}

static bool check_vars(bt_string_builder *error, const baton_var *vars, size_t size, int level,
                       size_t *var_count) {
    const size_t parent_length = error->length;
    for (const baton_var *var = vars; var && var->name; var++) {
        bt_var_path_append(error, parent_length, var->name);
        if (!is_valid_name(var->name))
            return FAIL(error,
                        " has an invalid name: expected a C member name of at most %d characters",
                        BT_VAR_NAME_MAX_BYTES);
        if (++*var_count > VARS_MAX)
            return FAIL(error, " exceeds the limit of %d variables", VARS_MAX);
        if (bt_var_get_type(var) < BATON_U8 || bt_var_get_type(var) > BATON_NESTED)
            return FAIL(error, " has invalid type %u: expected a type such as BATON_F32",
                        bt_var_get_type(var));
        if (!check_size(error, var) || !check_smoothing(error, var) ||
            !check_precision(error, var) || !check_offset_and_name(error, var, vars, size))
            return false;
        if (bt_var_get_type(var) != BATON_NESTED) continue;

        if (!var->members || !var->members->name)
            return FAIL(error, " is a struct with no variables");
        if (level == BT_NESTING_MAX_LEVELS)
            return FAIL(error, " is nested more than %d structs deep", BT_NESTING_MAX_LEVELS);
        if (!check_vars(error, var->members, bt_var_get_element_size(var), level + 1, var_count))
            return false;
    }
    return true;
}

/* Cannot overflow for validated `vars`: they do not overlap, so the sum is at most the
 * struct size. */
static size_t get_packed_size(const baton_var *vars) {
    size_t size = 0;
    for (const baton_var *var = vars; var && var->name; var++)
        size += bt_var_get_type(var) == BATON_NESTED
                    ? bt_var_get_element_count(var) * get_packed_size(var->members)
                    : var->size;
    return size;
}

bool bt_layout_check_state_size(const baton_block blocks[BT_BLOCKS], int player_count,
                                bool is_large, bt_string_builder *error) {
    const unsigned player = (unsigned)get_packed_size(blocks[BT_PLAYER_BLOCK].vars);
    const unsigned private_player = (unsigned)get_packed_size(blocks[BT_PRIVATE_BLOCK].vars);
    const unsigned common = (unsigned)get_packed_size(blocks[BT_COMMON_BLOCK].vars);
    const unsigned state = (unsigned)player_count * (player + private_player) + common;
    if (state <= (is_large ? BATON_MAX_LARGE_STATE : BATON_MAX_STATE)) return true;

    bt_string_builder_append(error, "the state is %d x %u (player) + ", player_count, player);
    if (private_player)
        bt_string_builder_append(error, "%d x %u (private_player) + ", player_count,
                                 private_player);
    return FAIL(error,
                "%u (common) = %u bytes, but the maximum is %d, or %d with options.large_state",
                common, state, BATON_MAX_STATE, BATON_MAX_LARGE_STATE);
}

bool bt_layout_check(const baton_block blocks[BT_BLOCKS], int player_count,
                     bt_string_builder *error) {
    size_t var_count = 0;
    for (bt_block block = 0; block < BT_BLOCKS; block++) {
        const baton_block *b = &blocks[block];
        bt_var_path_append(error, 0, bt_block_get_name(block));
        if (b->size > STRUCT_MAX_BYTES)
            return FAIL(error, " has size %" PRIu64 ", but the maximum is %d bytes",
                        (uint64_t)b->size, STRUCT_MAX_BYTES);
        if (b->size && !b->vars)
            return FAIL(error, " has size %u, but vars is NULL", (unsigned)b->size);
        if (!check_vars(error, b->vars, b->size, 0, &var_count)) return false;
    }

    bt_var_path_append(error, 0, "");
    if (!bt_layout_check_state_size(blocks, player_count, true, error)) return false;
    const unsigned input_size = (unsigned)get_packed_size(blocks[BT_INPUT_BLOCK].vars);
    if (input_size > BATON_MAX_INPUT_VARS)
        return FAIL(error, "the input variables total %u bytes, but the maximum is %d", input_size,
                    BATON_MAX_INPUT_VARS);
    return true;
}
