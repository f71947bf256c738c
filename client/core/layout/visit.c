/* Enumerates the variables of a state, with nested structs and their arrays expanded. */
#include "client/core/layout/visit.h"

/* "player[15]", then a dot, a name and an index per level. */
enum { PATH_BYTES = 16 + (BT_NESTING_MAX_LEVELS + 1) * (BT_VAR_NAME_MAX_BYTES + 8) };

typedef struct visitor {
    bt_variable_fn *callback;
    void *user;
    bt_string_builder path;
    size_t packed_offset;
} visitor;

/* `var` is at `offset` in `base`, and v->path ends with its name. */
static void visit_var(visitor *v, const baton_var *var, const uint8_t *base, size_t offset) {
    if (!var->members) {
        v->callback(&(bt_variable){v->path.text, var, base + offset, v->packed_offset}, v->user);
        v->packed_offset += var->size;
        return;
    }
    const size_t path_length = v->path.length;
    for (size_t i = 0; i < bt_var_get_element_count(var); i++)
        for (const baton_var *member = var->members; member->name; member++) {
            v->path.length = path_length;
            if (var->element_size) bt_string_builder_append(&v->path, "[%u]", (unsigned)i);
            bt_var_path_append(&v->path, v->path.length, member->name);
            visit_var(v, member, base, offset + i * var->element_size + member->offset);
        }
}

/* `count` is 0 for a block that is not an array. */
static void visit_block(visitor *v, const baton_block blocks[BT_BLOCKS], bt_block block,
                        const void *structs, size_t count) {
    const baton_var root = {.type = BATON_NESTED,
                            .size = count * blocks[block].size,
                            .element_size = count ? blocks[block].size : 0,
                            .members = blocks[block].vars};
    bt_var_path_append(&v->path, 0, bt_block_get_name(block));
    visit_var(v, &root, structs, 0);
}

void bt_visit_variables(const baton_block blocks[BT_BLOCKS], const void *players, int player_count,
                        const void *common, bt_variable_fn *callback, void *user) {
    char path[PATH_BYTES];
    visitor v = {callback, user, {path, sizeof path, 0}, 0};
    if (player_count > 0) visit_block(&v, blocks, BT_PLAYER_BLOCK, players, (size_t)player_count);
    visit_block(&v, blocks, BT_COMMON_BLOCK, common, 0);
}
