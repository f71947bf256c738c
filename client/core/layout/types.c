/* Names of types and blocks, and loading and storing of numbers. */
#include "client/core/layout/types.h"
#include "common/base/escape.h"

#include <string.h>

#define ASSERT_WIRE_VALUE(type)                                                                    \
    _Static_assert((int)BATON_##type == (int)BT_SCHEMA_##type,                                     \
                   "BATON_" #type " must equal its wire value")

/* Both enums are consecutive between these. */
ASSERT_WIRE_VALUE(U8);
ASSERT_WIRE_VALUE(F32);
ASSERT_WIRE_VALUE(TEXT);
ASSERT_WIRE_VALUE(NESTED);

typedef union number {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
} number;

const char *bt_block_get_name(bt_block block) {
    static const char names[BT_BLOCKS][15] = {"player", "common", "input", "private_player"};
    return names[block];
}

const char *bt_type_get_name(unsigned type) {
    static const char names[][7] = {
        [BATON_U8] = "u8",       [BATON_I8] = "i8",        [BATON_U16] = "u16",
        [BATON_I16] = "i16",     [BATON_U32] = "u32",      [BATON_I32] = "i32",
        [BATON_U64] = "u64",     [BATON_I64] = "i64",      [BATON_F32] = "f32",
        [BATON_F64] = "f64",     [BATON_BOOL] = "bool",    [BATON_TEXT] = "text",
        [BATON_BYTES] = "bytes", [BATON_NESTED] = "struct"};
    return names[type];
}

bool bt_number_is_signed(unsigned type) {
    return type == BATON_I8 || type == BATON_I16 || type == BATON_I32 || type == BATON_I64;
}

uint64_t bt_number_load(const void *address, unsigned type) {
    const size_t size = bt_schema_get_type_size(type);
    number n = {.u64 = 0};
    memcpy(&n, address, size);
    if (size == 8) return n.u64;
    const uint64_t bits = size == 1 ? n.u8 : size == 2 ? n.u16 : n.u32;
    const uint64_t sign = bt_number_is_signed(type) ? ((uint64_t)1 << (8 * size)) / 2 : 0;
    return (bits ^ sign) - sign;
}

void bt_number_store(void *address, unsigned type, uint64_t bits) {
    const size_t size = bt_schema_get_type_size(type);
    number n = {.u64 = bits};
    if (size == 1) n.u8 = (uint8_t)bits;
    if (size == 2) n.u16 = (uint16_t)bits;
    if (size == 4) n.u32 = (uint32_t)bits;
    memcpy(address, &n, size);
}

double bt_number_to_double(const void *address, unsigned type) {
    const uint64_t bits = bt_number_load(address, type);
    if (type == BATON_F32) return (number){.u32 = (uint32_t)bits}.f32;
    if (type == BATON_F64) return (number){.u64 = bits}.f64;
    return bt_number_is_signed(type) ? (double)(int64_t)bits : (double)bits;
}

void bt_var_path_append(bt_string_builder *path, size_t length, const char *name) {
    char escaped[BT_VAR_NAME_MAX_BYTES + 1];
    path->length = length;
    bt_string_builder_append(path, "%s%s", length ? "." : "",
                             bt_escape_text(name, escaped, sizeof escaped));
}
