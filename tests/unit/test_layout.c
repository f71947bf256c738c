/* Unit tests of layouts: validation, encoding, the schema, packing, lookup and the dump. */
#include "client/core/layout/layout.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <stdio.h>
#include <stdlib.h>

struct bomb {
    uint8_t fuse;
    int16_t x;
};

struct player {
    bool alive;
    struct {
        float x, y;
    } pos;
    void *undeclared;
    uint16_t items[3];
    char name[6];
};

struct world {
    int8_t wind;
    uint64_t seed;
    double time;
    struct bomb bombs[2];
    uint8_t tiles[2];
};

#define VARS(...) ((const baton_var[]){__VA_ARGS__, BATON_END})
#define PLAYER(member, type) BATON_VAR(struct player, member, type)

static const baton_var bomb_vars[] = {BATON_VAR(struct bomb, fuse, BATON_U8),
                                      BATON_VAR(struct bomb, x, BATON_I16), BATON_END};
static const baton_var player_vars[] = {
    PLAYER(alive, BATON_BOOL | BATON_JUMP), PLAYER(pos.x, BATON_F32 | BATON_LINEAR),
    BATON_ARRAY(struct player, items, BATON_U16), PLAYER(name, BATON_TEXT), BATON_END};
static const baton_var world_vars[] = {
    BATON_VAR(struct world, wind, BATON_I8),     BATON_VAR(struct world, seed, BATON_U64),
    BATON_VAR(struct world, time, BATON_F64),    BATON_STRUCT_ARRAY(struct world, bombs, bomb_vars),
    BATON_VAR(struct world, tiles, BATON_BYTES), BATON_END};
static const baton_block game[BT_BLOCKS] = {{sizeof(struct player), player_vars},
                                            {sizeof(struct world), world_vars}};

static const struct player sample_player = {true, {1.5F, 9}, NULL, {1, 2, 0x0304}, "a\033\"b"};
static const struct world sample_world = {-3, UINT64_MAX, 0.25, {{7, -2}, {8, 300}}, {0xAB, 0x01}};

static char error_text[512];

static bt_layout *bind_blocks(const baton_block blocks[BT_BLOCKS]) {
    bt_layout *layout;
    ck_assert_msg(bt_layout_bind(blocks, 16, &layout, error_text, sizeof error_text) == BATON_OK,
                  "%s", error_text);
    return layout;
}

static bt_layout *bind_player(const baton_var *vars) {
    return bind_blocks((baton_block[BT_BLOCKS]){{sizeof(struct player), vars}});
}

static const char *get_bind_error(bt_block block, size_t size, const baton_var *vars) {
    baton_block blocks[BT_BLOCKS] = {game[0], game[1]};
    bt_layout *layout;
    blocks[block] = (baton_block){size, vars};
    ck_assert_int_eq(bt_layout_bind(blocks, 16, &layout, error_text, sizeof error_text),
                     BATON_BAD_LAYOUT);
    ck_assert_ptr_null(layout);
    return error_text;
}

#define ASSERT_CONTAINS(text, part)                                                                \
    ck_assert_msg(strstr(text, part), "no \"%s\" in: %s", part, text)

TEST(bind_rejects_invalid_variable_and_names_it) {
    static const baton_var recursive[] = {{"a", BATON_NESTED, 0, 8, 0, recursive}, BATON_END};
    const struct {
        const baton_var *vars;
        const char *message;
    } cases[] = {
        {VARS(PLAYER(pos.x, BATON_F64)), "player.pos.x has 4 bytes, but f64 requires 8"},
        {VARS(PLAYER(items, BATON_U16)),
         "player.items has 6 bytes, but u16 requires 2; if it is an"},
        {VARS(BATON_ARRAY(struct player, items, BATON_U8)), "items has elements of 2 bytes, but"},
        {VARS(BATON_ARRAY(struct player, name, BATON_TEXT)), "player.name is text of size 1"},
        {VARS({"a", BATON_U16, 0, 5, 2, NULL}), "player.a has 5 bytes in elements of 2"},
        {VARS({"a", BATON_BYTES, 0, 0, 0, NULL}), "player.a has 0 bytes"},
        {VARS(PLAYER(items, BATON_BYTES),
              {"b", BATON_U8, offsetof(struct player, items[2]), 1, 0, NULL}),
         "player.b overlaps items"},
        {VARS({"a", BATON_U8, sizeof(struct player), 1, 0, NULL}), "player.a is outside"},
        {VARS({"a", BATON_U16, SIZE_MAX, 2, 0, NULL}), "player.a is outside"},
        {VARS({"a", BATON_NESTED, 0, 3, 0, bomb_vars}), "player.a.x is outside its struct of 3"},
        {VARS(PLAYER(alive, BATON_U8), PLAYER(alive, BATON_U8)),
         "player.alive conflicts with the name"},
        {VARS(PLAYER(pos.x, BATON_F32), {"pos", BATON_U8, 0, 1, 0, NULL}),
         "conflicts with the name pos.x"},
        {VARS({"", BATON_U8, 0, 1, 0, NULL}), "has an invalid name"},
        {VARS({"a\033b", BATON_U8, 0, 1, 0, NULL}), "player.a\\x1"},
        {VARS(PLAYER(pos.x, BATON_LINEAR)), "player.pos.x has invalid type 0"},
        {VARS(PLAYER(pos.x, 15)), "player.pos.x has invalid type 15"},
        {VARS(PLAYER(name, BATON_TEXT | BATON_JUMP)), "player.name is text, and only numbers"},
        {VARS(PLAYER(alive, BATON_BOOL | BATON_LINEAR)), "player.alive is bool, and only numbers"},
        {VARS(PLAYER(pos.x, BATON_F32 | BATON_LINEAR | BATON_JUMP)),
         "pos.x has flags 0x900, but only one of"},
        {VARS(PLAYER(pos.x, BATON_F32 | BATON_LINEAR | BATON_ANGLE)),
         "pos.x has flags 0x300, but only one of"},
        {VARS(PLAYER(alive, BATON_U8 | BATON_DEGREES)),
         "player.alive is u8, too small for BATON_DEGREES"},
        {VARS(PLAYER(alive, BATON_U8 | BATON_PRECISION(0))),
         "player.alive is u8, but BATON_PRECISION requires f32 or f64"},
        {VARS(PLAYER(pos.x, BATON_F32 | BATON_PRECISION(-1))),
         "pos.x has BATON_PRECISION(-1), but bits must be 0 to 63"},
        {VARS(PLAYER(pos.x, BATON_F32 | BATON_PRECISION(256))), "pos.x has BATON_PRECISION(256)"},
        {VARS(PLAYER(pos, BATON_NESTED)), "player.pos is a struct with no variables"},
        {recursive, "player.a.a.a.a.a is nested more than 4"},
        {NULL, ", but vars is NULL"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_CONTAINS(get_bind_error(BT_PLAYER_BLOCK, sizeof(struct player), cases[i].vars),
                        cases[i].message);
    ASSERT_CONTAINS(get_bind_error(BT_PLAYER_BLOCK, 8, NULL),
                    "player has size 8, but vars is NULL");
    ASSERT_CONTAINS(get_bind_error(BT_COMMON_BLOCK, SIZE_MAX, world_vars), "common has size ");
    ASSERT_CONTAINS(error_text, ", but the maximum is 16777216 bytes");
}

TEST(bind_enforces_exact_size_limits_and_reports_sizes) {
    const baton_var *largest = VARS({"a", BATON_BYTES, 0, 16112, 0, NULL});
    const baton_var *input = VARS({"a", BATON_BYTES, 0, 64, 0, NULL});
    bt_layout_free(bind_blocks((baton_block[BT_BLOCKS]){game[0], {20000, largest}, {64, input}}));
    ck_assert_str_eq(
        get_bind_error(BT_COMMON_BLOCK, 20000, VARS({"a", BATON_BYTES, 0, 16113, 0, NULL})),
        "the state is 16 x 17 (player) + 16113 (common) = 16385 bytes, but the maximum is 1152, or "
        "16384 with options.large_state");
    ck_assert_str_eq(get_bind_error(BT_INPUT_BLOCK, 65, VARS({"a", BATON_BYTES, 0, 65, 0, NULL})),
                     "the input variables total 65 bytes, but the maximum is 64");
}

TEST(bind_reports_first_variable_over_encoding_limits) {
    static baton_var vars[1101];
    static char names[1100][16];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(names[i], sizeof names[i], "tile%03d", (int)i);
        vars[i] = (baton_var){names[i], BATON_U8, i, 1, 0, NULL};
    }
    ASSERT_CONTAINS(get_bind_error(BT_COMMON_BLOCK, 1100, vars),
                    "common.tile1020 exceeds the limit");
    vars[500].name = NULL;
    ASSERT_CONTAINS(get_bind_error(BT_COMMON_BLOCK, 1100, vars),
                    "exceeds 4096 bytes at common.tile406");
}

TEST(layout_accepts_empty_blocks) {
    bt_layout *layout = bind_blocks((baton_block[BT_BLOCKS]){{0}});
    char text[8] = "?";
    baton_value value;
    ck_assert_uint_eq(bt_layout_get_encoded(layout).size, 3);
    bt_layout_pack(layout, BT_PLAYER_BLOCK, 16, NULL, NULL);
    bt_layout_unpack(layout, BT_PLAYER_BLOCK, 16, NULL, NULL);
    ck_assert(!bt_layout_find(layout, BT_COMMON_BLOCK, NULL, "", &value));
    ck_assert_uint_eq(bt_layout_dump(layout, NULL, 16, NULL, text, sizeof text), 0);
    ck_assert_str_eq(text, "");
    bt_layout_free(layout);
}

TEST(encoding_contains_only_names_types_and_counts) {
    static const char expected[] = "\4alive\0\13\0pos.x\0\11\0items\0\3\3name\0\14\0\6"
                                   "\5wind\0\2\0seed\0\7\0time\0\12\0"
                                   "bombs\0\16\2\2fuse\0\1\0x\0\4\0tiles\0\15\0\2";
    bt_layout *layout = bind_blocks(game);
    ck_assert_uint_eq(bt_layout_get_encoded(layout).size, sizeof expected);
    ck_assert_mem_eq(bt_layout_get_encoded(layout).data, expected, sizeof expected);
    bt_layout_free(layout);
}

TEST(schema_flattens_arrays_and_nested_structs_in_packed_order) {
    static const bt_schema_field expected[] = {
        {0, 1, 0, 25, BT_SCHEMA_I8, {0}},   {1, 8, 0, 25, BT_SCHEMA_U64, {0}},
        {9, 8, 0, 25, BT_SCHEMA_F64, {0}},  {17, 1, 17, 3, BT_SCHEMA_U8, {0}},
        {18, 2, 17, 3, BT_SCHEMA_I16, {0}}, {20, 1, 20, 3, BT_SCHEMA_U8, {0}},
        {21, 2, 20, 3, BT_SCHEMA_I16, {0}}, {23, 2, 0, 25, BT_SCHEMA_BYTES, {0}}};
    bt_layout *layout = bind_blocks(game);
    bt_schema schema;
    ck_assert_int_eq(bt_schema_decode(bt_layout_get_encoded(layout), &schema), BATON_OK);
    const bt_schema_block *common = &schema.blocks[BT_COMMON_BLOCK];
    ck_assert_uint_eq(schema.var_count, 11);
    ck_assert_uint_eq(schema.blocks[BT_PLAYER_BLOCK].field_count, 6);
    ck_assert_uint_eq(schema.blocks[BT_INPUT_BLOCK].field_count, 0);
    ck_assert_str_eq(common->root.vars[3].members.vars[1].name, "x");
    ck_assert_uint_eq(common->field_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const bt_schema_field *field = &common->fields[i];
        ck_assert_uint_eq(field->offset, expected[i].offset);
        ck_assert_uint_eq(field->size, expected[i].size);
        ck_assert_uint_eq(field->parent_offset, expected[i].parent_offset);
        ck_assert_uint_eq(field->parent_size, expected[i].parent_size);
        ck_assert_uint_eq(field->type, expected[i].type);
    }
    bt_schema_clear(&schema);
    bt_layout_free(layout);
}

TEST(pack_is_little_endian_without_padding) {
    static const char expected[] = "\1\0\0\xC0\x3F\1\0\2\0\4\3abcde";
    bt_layout *layout = bind_blocks(game);
    struct player player = sample_player;
    uint8_t packed[sizeof expected];
    memset(&player.alive, 0x80, 1);
    memcpy(player.name, "abcdef", sizeof player.name);
    ck_assert_uint_eq(bt_layout_get_packed_size(layout, BT_PLAYER_BLOCK), sizeof packed);
    bt_layout_pack(layout, BT_PLAYER_BLOCK, 1, &player, packed);
    ck_assert_mem_eq(packed, expected, sizeof packed);
    bt_layout_free(layout);
}

TEST(unpack_normalizes_bools_and_texts_and_preserves_other_bytes) {
    bt_layout *layout = bind_blocks(game);
    struct player players[2] = {sample_player, sample_player};
    uint8_t packed[2 * 17];
    memset(packed, 'z', sizeof packed);
    players[1].undeclared = error_text;
    bt_layout_unpack(layout, BT_PLAYER_BLOCK, 2, packed, players);
    ck_assert_mem_eq(&players[1].alive, "\1", 1);
    ck_assert_str_eq(players[1].name, "zzzzz");
    ck_assert_float_eq(players[1].pos.y, 9);
    ck_assert_ptr_eq(players[1].undeclared, error_text);
    bt_layout_free(layout);
}

TEST(describe_mismatch_reports_first_difference) {
    const baton_var x = PLAYER(pos.x, BATON_F32), y = PLAYER(pos.y, BATON_F32);
    const baton_var *narrow = VARS(bomb_vars[0], {"x", BATON_I8, 2, 1, 0, NULL});
    const struct {
        const baton_var *local, *remote;
        const char *message;
    } cases[] = {
        {VARS(x, y), VARS(x, PLAYER(pos.y, BATON_I32)),
         "player.pos.y is f32 locally, but i32 in the room"},
        {VARS(player_vars[2]), VARS({"items", BATON_U16, 0, 4, 2, NULL}),
         "player.items is u16[3] locally, but u16[2] in the room"},
        {VARS(player_vars[3]), VARS({"name", BATON_TEXT, 0, 8, 0, NULL}),
         "player.name is text[6] locally, but text[8] in the room"},
        {VARS(x, y), VARS(y, x), "player.pos.x precedes pos.y locally, but follows it in the room"},
        {VARS(x, y), VARS(y), "player.pos.x is declared locally but not in the room"},
        {VARS(x), VARS(x, y), "player.pos.y is declared in the room but not locally"},
        {VARS(x), VARS(y), "player.pos.x is declared locally where the room declares pos.y"},
        {VARS({"b", BATON_NESTED, 0, 4, 0, bomb_vars}), VARS({"b", BATON_NESTED, 0, 8, 0, narrow}),
         "player.b.x is i16 locally, but i8 in the room"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bt_layout *local = bind_player(cases[i].local), *remote = bind_player(cases[i].remote);
        bt_layout_describe_mismatch(local, bt_layout_get_encoded(remote), error_text,
                                    sizeof error_text);
        ck_assert_str_eq(error_text, cases[i].message);
        bt_layout_describe_mismatch(local, (bt_span){NULL, 0}, error_text, sizeof error_text);
        ck_assert_str_eq(error_text, "the room's layout of 0 bytes cannot be decoded");
        bt_layout_free(local);
        bt_layout_free(remote);
    }
}

TEST(find_resolves_valid_paths_and_rejects_invalid_paths) {
    static const char *const invalid_paths[] = {
        "",        "bomb",    "bombs.x",     "bombs[2]",
        "bombs[]", "bombs[1", "bombs[0].y",  "wind[0]",
        "wind.x",  "winds",   "bombs[-1].x", "bombs[18446744073709551616].x",
        NULL};
    bt_layout *layout = bind_blocks(game);
    struct world world;
    struct player player;
    baton_value v;
    ck_assert(bt_layout_find(layout, BT_COMMON_BLOCK, &world, "bombs[1].x", &v));
    ck_assert(v.data == &world.bombs[1].x && v.type == BATON_I16 && v.size == 2 && v.count == 1);
    ck_assert(bt_layout_find(layout, BT_COMMON_BLOCK, &world, "bombs", &v));
    ck_assert(v.data == world.bombs && v.type == BATON_NESTED && v.size == 4 && v.count == 2);
    ck_assert(bt_layout_find(layout, BT_PLAYER_BLOCK, &player, "items[1]", &v));
    ck_assert(v.data == &player.items[1] && v.count == 2);
    ck_assert(bt_layout_find(layout, BT_PLAYER_BLOCK, &player, "pos.x", &v));
    ck_assert(v.data == &player.pos.x && v.type == BATON_F32);
    for (size_t i = 0; i < COUNT_OF(invalid_paths); i++)
        ck_assert_msg(!bt_layout_find(layout, BT_COMMON_BLOCK, &world, invalid_paths[i], &v), "%zu",
                      i);
    bt_layout_free(layout);
}

/* Unpacks one block into a new struct, which the caller frees. */
static void *unpack_new(const bt_layout *layout, bt_block block, const uint8_t *packed) {
    void *structure = calloc(1, bt_layout_get_struct_size(layout, block) + 1);
    bt_layout_unpack(layout, block, 1, packed, structure);
    return structure;
}

TEST(decoded_layout_dumps_same_text_as_bound_layout) {
    static const char expected[] = "player[0].alive bool @0 = true\n"
                                   "player[0].pos.x f32 @1 = 1.5\n"
                                   "player[0].items u16[3] @5 = 1 2 772\n"
                                   "player[0].name text[6] @11 = \"a\\x1b\\\"b\"\n"
                                   "common.wind i8 @17 = -3\n"
                                   "common.seed u64 @18 = 18446744073709551615\n"
                                   "common.time f64 @26 = 0.25\n"
                                   "common.bombs[0].fuse u8 @34 = 7\n"
                                   "common.bombs[0].x i16 @35 = -2\n"
                                   "common.bombs[1].fuse u8 @37 = 8\n"
                                   "common.bombs[1].x i16 @38 = 300\n"
                                   "common.tiles bytes[2] @40 = ab01\n";
    bt_layout *layout = bind_blocks(game), *decoded;
    char text[sizeof expected];
    uint8_t packed[64];
    ck_assert_uint_eq(bt_layout_dump(layout, &sample_player, 1, &sample_world, NULL, 0),
                      strlen(expected));
    ck_assert_uint_eq(bt_layout_dump(layout, &sample_player, 1, &sample_world, text, 7),
                      strlen(expected));
    ck_assert_str_eq(text, "player");
    bt_layout_dump(layout, &sample_player, 1, &sample_world, text, sizeof text);
    ck_assert_str_eq(text, expected);

    ck_assert_int_eq(bt_layout_decode(bt_layout_get_encoded(layout), &decoded), BATON_OK);
    bt_layout_pack(layout, BT_PLAYER_BLOCK, 1, &sample_player, packed);
    bt_layout_pack(layout, BT_COMMON_BLOCK, 1, &sample_world, packed + 17);
    void *player = unpack_new(decoded, BT_PLAYER_BLOCK, packed);
    void *world = unpack_new(decoded, BT_COMMON_BLOCK, packed + 17);
    bt_layout_dump(decoded, player, 1, world, text, sizeof text);
    ck_assert_str_eq(text, expected);
    free(player);
    free(world);
    bt_layout_free(decoded);
    bt_layout_free(layout);
}

static void assert_usable(const bt_layout *layout, uint64_t *seed) {
    static char text[1 << 17];
    uint8_t packed[BATON_MAX_LARGE_STATE];
    size_t count;
    random_fill(seed, packed,
                bt_layout_get_packed_size(layout, BT_PLAYER_BLOCK) +
                    bt_layout_get_packed_size(layout, BT_COMMON_BLOCK));
    void *player = unpack_new(layout, BT_PLAYER_BLOCK, packed);
    void *common = unpack_new(layout, BT_COMMON_BLOCK, packed);
    bt_layout_dump(layout, player, 1, common, text, sizeof text);
    for (const char *c = text; *c; c++)
        if (*c != '\n' && (uint8_t)*c < ' ') ck_abort_msg("a control character in: %s", text);
    const bt_field *fields = bt_layout_get_fields(layout, BT_COMMON_BLOCK, &count);
    for (size_t i = 0; i < count; i++)
        if (fields[i].type <= BATON_F64 && fields[i].offset % fields[i].size != 0)
            ck_abort_msg("field %zu is not aligned", i);
    free(player);
    free(common);
}

TEST(decode_of_mutated_encoding_fails_or_gives_valid_layout) {
    bt_layout *layout = bind_blocks(game);
    const bt_span valid = bt_layout_get_encoded(layout);
    uint64_t seed = 1;
    int accepted = 0;
    for (int round = 0; round < 20000; round++) {
        const size_t size =
            round % 4 ? valid.size : 1 + random_below(&seed, (uint32_t)valid.size + 8);
        uint8_t *bytes = calloc(size, 1);
        bt_layout *decoded;
        memcpy(bytes, valid.data, size < valid.size ? size : valid.size);
        for (uint32_t n = random_below(&seed, 4); n > 0; n--)
            bytes[random_below(&seed, (uint32_t)size)] =
                (uint8_t)random_below(&seed, round % 2 ? 16 : 256);
        if (bt_layout_decode((bt_span){bytes, size}, &decoded) == BATON_OK) {
            ck_assert(bt_layout_get_encoded(decoded).size == size &&
                      memcmp(bt_layout_get_encoded(decoded).data, bytes, size) == 0);
            assert_usable(decoded, &seed);
            accepted++;
        }
        bt_layout_free(decoded);
        free(bytes);
    }
    ck_assert_int_gt(accepted, 1000);
    bt_layout_free(layout);
}

TEST(decode_rejects_overflowing_counts_and_overlong_encodings) {
#define HUGE_STRUCT "\1a\0\16\xFF\xFF\xFF\xFF\x0F"
#define SPAN(text)                                                                                 \
    { (const uint8_t *)(text), sizeof(text) - 1 }
    static const uint8_t too_long[BT_LAYOUT_MAX_BYTES + 1];
    const bt_span cases[] = {
        SPAN(HUGE_STRUCT HUGE_STRUCT HUGE_STRUCT "\1a\0\1\0\0\0"),
        SPAN(HUGE_STRUCT HUGE_STRUCT HUGE_STRUCT "\0\0\0"),
        SPAN(HUGE_STRUCT HUGE_STRUCT HUGE_STRUCT HUGE_STRUCT HUGE_STRUCT HUGE_STRUCT),
        SPAN("\1a\0\15\x80\x80\4\x80\x80\4\0\0"),
        SPAN("\xFF\xFF\xFF\xFF\x0F"),
        SPAN("\x80\0\0\0"),
        {too_long, sizeof too_long},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bt_layout *layout;
        ck_assert_int_eq(bt_layout_decode(cases[i], &layout), BATON_BAD_LAYOUT);
    }
}
