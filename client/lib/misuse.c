/* Logs the calls and writes that have no effect. Each kind is logged once per handle. */
#include "client/lib/misuse.h"

#include "client/core/layout/format.h"
#include "client/core/layout/layout.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { LINE_BYTES = 512, VALUE_BYTES = 64 };

typedef enum misuse_kind {
    MISUSE_KEY,
    MISUSE_AXIS,
    MISUSE_SLOT,
    MISUSE_INPUT_SLOT,
    MISUSE_PLAYER_ID,
    MISUSE_STATE_WRITE
} misuse_kind;

void bt_misuse_init(bt_misuse *misuse, bt_client *client, const baton_options *options) {
    *misuse = (bt_misuse){.client = client, .log = options->log, .user = options->user};
}

void bt_misuse_clear(bt_misuse *misuse) {
    free(misuse->packed_states);
}

static bool should_log(const bt_misuse *misuse, misuse_kind kind) {
    return misuse->log && !(misuse->logged_kinds & 1U << kind);
}

BT_PRINTF(3) static void log_once(bt_misuse *misuse, misuse_kind kind, const char *format, ...) {
    if (!should_log(misuse, kind)) return;
    misuse->logged_kinds |= 1U << kind;
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    misuse->log(line, misuse->user);
}

/* ---- Arguments ---- */

int bt_misuse_check_key(bt_misuse *misuse, int key) {
    if (key < 0 || key >= BATON_BUTTON(BATON_BUTTONS))
        log_once(misuse, MISUSE_KEY,
                 "misuse: baton_set_key ignores key %d: a key code must be 0 to %d, or "
                 "BATON_BUTTON(0 to %d).",
                 key, BATON_KEYS - 1, BATON_BUTTONS - 1);
    return key;
}

int bt_misuse_check_axis(bt_misuse *misuse, int axis) {
    if (axis < 0 || axis >= BATON_AXES)
        log_once(misuse, MISUSE_AXIS,
                 "misuse: baton_set_axis ignores axis %d: an axis must be 0 to %d.", axis,
                 BATON_AXES - 1);
    return axis;
}

static bool is_slot_in_range(int slot) {
    return slot == BATON_SELF || (slot >= 0 && slot < BATON_MAX_PLAYERS);
}

int bt_misuse_check_slot(bt_misuse *misuse, const char *function, int slot) {
    if (!is_slot_in_range(slot))
        log_once(misuse, MISUSE_SLOT,
                 "misuse: %s got slot %d: a slot must be 0 to %d, or BATON_SELF.%s", function, slot,
                 BATON_MAX_PLAYERS - 1, slot >= BT_FIRST_PLAYER_ID ? " Is it a player id?" : "");
    return slot;
}

int bt_misuse_check_input_slot(bt_misuse *misuse, const char *function, int slot) {
    if (!is_slot_in_range(slot)) return bt_misuse_check_slot(misuse, function, slot);
    if (should_log(misuse, MISUSE_INPUT_SLOT) && !bt_client_controls_slot(misuse->client, slot))
        log_once(misuse, MISUSE_INPUT_SLOT,
                 "misuse: %s ignores slot %d: it must be the local player's or, at the master, a "
                 "virtual player's.",
                 function, slot);
    return slot;
}

baton_result bt_misuse_check_player_id(bt_misuse *misuse, const char *function, uint32_t player_id,
                                       baton_result result) {
    if (result == BATON_NO_SUCH_PLAYER && player_id < BT_FIRST_PLAYER_ID)
        log_once(misuse, MISUSE_PLAYER_ID,
                 "misuse: %s got player id %" PRIu32 ", but ids start at %d. For a slot, use "
                 "baton_slot_of(net, slot).player_id.",
                 function, player_id, BT_FIRST_PLAYER_ID);
    return result;
}

/* ---- Writes to the state. Packed states omit the members that the layout does not list. ---- */

static size_t get_packed_player_bytes(const bt_client *client) {
    return (size_t)bt_client_get_slot_count(client) *
           bt_layout_get_packed_size(bt_client_get_layout(client), BT_PLAYER_BLOCK);
}

static size_t get_packed_state_bytes(const bt_client *client) {
    return get_packed_player_bytes(client) +
           bt_layout_get_packed_size(bt_client_get_layout(client), BT_COMMON_BLOCK);
}

static void pack_state(bt_client *client, uint8_t *packed) {
    const bt_layout *layout = bt_client_get_layout(client);
    bt_layout_pack(layout, BT_PLAYER_BLOCK, (size_t)bt_client_get_slot_count(client),
                   bt_client_get_block(client, 0), packed);
    bt_layout_pack(layout, BT_COMMON_BLOCK, 1, bt_client_get_block(client, BATON_COMMON),
                   packed + get_packed_player_bytes(client));
}

void bt_misuse_take_state_snapshot(bt_misuse *misuse) {
    if (!should_log(misuse, MISUSE_STATE_WRITE) || bt_client_is_master(misuse->client) ||
        bt_client_get_slot_count(misuse->client) == 0)
        return;
    if (!misuse->packed_states)
        misuse->packed_states = malloc(2 * get_packed_state_bytes(misuse->client) + 1);
    misuse->has_snapshot = misuse->packed_states != NULL;
    if (misuse->has_snapshot) pack_state(misuse->client, misuse->packed_states);
}

static void log_if_written(const bt_variable *variable, void *context) {
    bt_misuse *misuse = context;
    const uint8_t *snapshot = misuse->packed_states + variable->packed_offset;
    const uint8_t *current = snapshot + get_packed_state_bytes(misuse->client);
    if (memcmp(snapshot, current, variable->var->size) == 0) return;
    char value[VALUE_BYTES];
    bt_string_builder builder = bt_string_builder_make(value, sizeof value);
    bt_format_value(&builder, variable);
    log_once(misuse, MISUSE_STATE_WRITE,
             "misuse: %s was set to %s, but this member is not master, so the write is not "
             "replicated. Test baton_is_master first.",
             variable->path, value);
}

void bt_misuse_check_state_writes(bt_misuse *misuse) {
    if (!misuse->has_snapshot) return;
    misuse->has_snapshot = false;
    bt_client *client = misuse->client;
    const size_t size = get_packed_state_bytes(client);
    pack_state(client, misuse->packed_states + size);
    if (memcmp(misuse->packed_states, misuse->packed_states + size, size) != 0)
        bt_layout_visit_variables(bt_client_get_layout(client), bt_client_get_block(client, 0),
                                  bt_client_get_slot_count(client),
                                  bt_client_get_block(client, BATON_COMMON), log_if_written,
                                  misuse);
}
