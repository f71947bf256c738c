/* A game's variables: their offsets in its structs, and their packed form on the wire. */
#ifndef BT_LAYOUT_H
#define BT_LAYOUT_H

#include "client/core/layout/pack.h"
#include "client/core/layout/visit.h"

typedef struct bt_layout bt_layout;

/* Validates and copies `blocks`. `player_count` is max_players, or 1 for a joining client, which
 * does not know it. On BATON_BAD_LAYOUT, `error` names the variable or the exceeded limit. */
baton_result bt_layout_bind(const baton_block blocks[BT_BLOCKS], int player_count,
                            bt_layout **layout, char *error, size_t error_capacity);
/* Binding allows BATON_MAX_LARGE_STATE. This checks the state against BATON_MAX_STATE. */
bool bt_layout_check_default_limit(const bt_layout *layout, int player_count, char *error,
                                   size_t error_capacity);
/* Decodes a received layout, and assigns aligned struct offsets. BATON_BAD_LAYOUT if malformed. */
baton_result bt_layout_decode(bt_span encoded, bt_layout **layout);
void bt_layout_free(bt_layout *layout);

/* At most BT_LAYOUT_MAX_BYTES. Equal on all platforms if and only if the variables are equal. */
bt_span bt_layout_get_encoded(const bt_layout *layout);
/* Describes the first variable in which the encoded layout `remote` differs from `local`. */
void bt_layout_describe_mismatch(const bt_layout *local, bt_span remote, char *error,
                                 size_t error_capacity);

size_t bt_layout_get_struct_size(const bt_layout *layout, bt_block block);
size_t bt_layout_get_packed_size(const bt_layout *layout, bt_block block);
/* Both convert `count` consecutive blocks, terminate texts, and normalize bools to 0 or 1.
 * Packing rounds floats that have a precision. Unpacking leaves struct bytes outside the variables
 * unchanged. */
void bt_layout_pack(const bt_layout *layout, bt_block block, size_t count, const void *structs,
                    uint8_t *packed);
void bt_layout_unpack(const bt_layout *layout, bt_block block, size_t count, const uint8_t *packed,
                      void *structs);
/* Prefetches what packing and unpacking read. */
void bt_layout_prefetch(const bt_layout *layout);
/* Unpacks into `structs`, and restores what rounding removed: a float that has a precision takes
 * its value from the separate structs `estimates`, as far as that agrees with the packed value. */
void bt_layout_reconcile(const bt_layout *layout, bt_block block, size_t count,
                         const uint8_t *packed, const void *estimates, void *structs);
/* In packed order. */
const bt_field *bt_layout_get_fields(const bt_layout *layout, bt_block block, size_t *count);

bool bt_layout_find(const bt_layout *layout, bt_block block, void *structure, const char *path,
                    baton_value *value);
/* As bt_visit_variables. */
void bt_layout_visit_variables(const bt_layout *layout, const void *players, int player_count,
                               const void *common, bt_variable_fn *callback, void *user);
/* As baton_dump. */
size_t bt_layout_dump(const bt_layout *layout, const void *players, int player_count,
                      const void *common, char *text, size_t capacity);

#endif
