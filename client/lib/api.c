/* The public functions that forward to the core under the lock. Each accepts a NULL handle. */
#include "client/lib/handle.h"

enum { SIMULATED_MAX_MS = 60000 };

#define LOCKED(call)                                                                               \
    do {                                                                                           \
        if (!net) return;                                                                          \
        bt_os_mutex_lock(net->lock);                                                               \
        call;                                                                                      \
        bt_os_mutex_unlock(net->lock);                                                             \
    } while (0)

#define RETURN_LOCKED(type, if_null, call)                                                         \
    do {                                                                                           \
        if (!net) return if_null;                                                                  \
        bt_os_mutex_lock(net->lock);                                                               \
        type return_value = call; /* NOLINT(bugprone-macro-parentheses) */                         \
        bt_os_mutex_unlock(net->lock);                                                             \
        return return_value;                                                                       \
    } while (0)

#define RETURN_RESULT(call) RETURN_LOCKED(baton_result, BATON_NOT_CONNECTED, call)

/* Each has the value of its last argument. */
#define CHECK_SLOT(slot) bt_misuse_check_slot(&net->misuse, __func__, slot)
#define CHECK_INPUT_SLOT(slot) bt_misuse_check_input_slot(&net->misuse, __func__, slot)
#define CHECK_PLAYER_ID(id, result) bt_misuse_check_player_id(&net->misuse, __func__, id, result)

const char *baton_error(baton *net) {
    RETURN_LOCKED(const char *, baton_result_text(BATON_NO_MEMORY),
                  bt_client_get_error(net->client));
}

void baton_run_step(baton *net) {
    baton_step step;
    bool is_master = false;
    LOCKED(is_master = bt_client_make_step(net->client, &step));
    step.net = net;
    if (is_master) bt_client_run_step(net->client, &step);
}

/* ---- State ---- */

bool baton_is_master(baton *net) {
    RETURN_LOCKED(bool, false, bt_client_is_master(net->client));
}

int baton_slots(baton *net) {
    RETURN_LOCKED(int, 0, bt_client_get_slot_count(net->client));
}

void *baton_player(baton *net, int slot) {
    if (slot == BATON_COMMON) return NULL;
    RETURN_LOCKED(void *, NULL, bt_client_get_block(net->client, CHECK_SLOT(slot)));
}

void *baton_common(baton *net) {
    RETURN_LOCKED(void *, NULL, bt_client_get_block(net->client, BATON_COMMON));
}

void *baton_get_private_player(baton *net, int slot) {
    RETURN_LOCKED(void *, NULL, bt_client_get_private_block(net->client, CHECK_SLOT(slot)));
}

/* Reading the clock is slow in a browser, and only a frame's first view needs the time. */
static const void *get_view(const baton *net, int slot) {
    const bt_time now = bt_client_is_view_current(net->client) ? 0 : bt_handle_get_time(net);
    return bt_client_get_view(net->client, slot, now);
}

const void *baton_view_player(baton *net, int slot) {
    if (slot == BATON_COMMON) return NULL;
    RETURN_LOCKED(const void *, NULL, get_view(net, CHECK_SLOT(slot)));
}

const void *baton_view_common(baton *net) {
    RETURN_LOCKED(const void *, NULL, get_view(net, BATON_COMMON));
}

const void *baton_rewind_player(baton *net, int viewer_slot, int slot) {
    if (slot == BATON_COMMON) return NULL;
    RETURN_LOCKED(const void *, NULL,
                  bt_client_rewind_block(net->client, CHECK_SLOT(viewer_slot), CHECK_SLOT(slot)));
}

const void *baton_rewind_common(baton *net, int viewer_slot) {
    RETURN_LOCKED(const void *, NULL,
                  bt_client_rewind_block(net->client, CHECK_SLOT(viewer_slot), BATON_COMMON));
}

uint32_t baton_state_tick(baton *net) {
    RETURN_LOCKED(uint32_t, 0, bt_client_get_state_tick(net->client));
}

double baton_clock(baton *net) {
    RETURN_LOCKED(double, 0, bt_client_get_clock(net->client, bt_handle_get_time(net)));
}

bool baton_find(baton *net, int slot, const char *path, baton_value *value) {
    if (!path || !value) return false;
    RETURN_LOCKED(bool, false, bt_client_find(net->client, slot, path, value));
}

size_t baton_dump(baton *net, char *text, size_t capacity) {
    if (!text) capacity = 0;
    if (capacity > 0) text[0] = '\0';
    RETURN_LOCKED(size_t, 0, bt_client_dump(net->client, text, capacity));
}

/* ---- Input ---- */

void baton_set_key(baton *net, int slot, int key, bool down) {
    LOCKED(bt_client_set_key(net->client, CHECK_INPUT_SLOT(slot),
                             bt_misuse_check_key(&net->misuse, key), down));
}

void baton_set_mouse(baton *net, int slot, int x, int y, bool in_window) {
    LOCKED(bt_client_set_mouse(net->client, CHECK_INPUT_SLOT(slot), x, y, in_window));
}

void baton_add_motion(baton *net, int slot, int dx, int dy) {
    LOCKED(bt_client_add_motion(net->client, CHECK_INPUT_SLOT(slot), dx, dy));
}

void baton_add_wheel(baton *net, int slot, int dx, int dy) {
    LOCKED(bt_client_add_wheel(net->client, CHECK_INPUT_SLOT(slot), dx, dy));
}

void baton_set_axis(baton *net, int slot, int axis, int value) {
    LOCKED(bt_client_set_axis(net->client, CHECK_INPUT_SLOT(slot),
                              bt_misuse_check_axis(&net->misuse, axis), value));
}

void baton_set_vars(baton *net, int slot, const void *vars) {
    if (!vars) return;
    LOCKED(bt_client_set_vars(net->client, CHECK_INPUT_SLOT(slot), vars));
}

const baton_input *baton_input_of(baton *net, int slot) {
    static const baton_input empty;
    RETURN_LOCKED(const baton_input *, &empty, bt_client_get_input(net->client, CHECK_SLOT(slot)));
}

static bool has_key(const uint8_t *keys, int key) {
    return key >= 0 && key < BATON_KEYS + BATON_BUTTONS && bt_bitset_test(keys, (size_t)key);
}

bool baton_held(const baton_input *input, int key) {
    return input && has_key(input->held, key);
}

bool baton_pressed(const baton_input *input, int key) {
    return input && has_key(input->pressed, key);
}

bool baton_released(const baton_input *input, int key) {
    return input && has_key(input->released, key);
}

/* ---- Room ---- */

baton_slot baton_slot_of(baton *net, int slot) {
    RETURN_LOCKED(baton_slot, (baton_slot){.kind = BATON_EMPTY},
                  bt_client_get_slot(net->client, CHECK_SLOT(slot)));
}

static baton_status get_status(baton *net) {
    baton_status status = bt_client_get_status(net->client);
    const bt_path *path = bt_client_get_path(net->client);
    if (path)
        bt_transport_set_format_local_address(&net->transports, path, net->last_read_time,
                                              status.local_address);
    return status;
}

baton_status baton_status_of(baton *net) {
    RETURN_LOCKED(baton_status,
                  ((baton_status){.phase = BATON_CLOSED, .slot = -1, .master_slot = -1}),
                  get_status(net));
}

const char *baton_invite(baton *net) {
    RETURN_LOCKED(const char *, "", bt_client_get_invite(net->client));
}

const char *baton_ticket(baton *net) {
    RETURN_LOCKED(const char *, "", bt_client_get_ticket(net->client));
}

baton_result baton_start(baton *net) {
    RETURN_RESULT(bt_client_start(net->client));
}

baton_result baton_return_to_lobby(baton *net) {
    RETURN_RESULT(bt_client_return_to_lobby(net->client));
}

baton_result baton_set_alive(baton *net, int slot, bool alive) {
    RETURN_RESULT(bt_client_set_alive(net->client, CHECK_SLOT(slot), alive));
}

baton_result baton_set_virtual(baton *net, int slot, bool present) {
    RETURN_RESULT(bt_client_set_virtual(net->client, CHECK_SLOT(slot), present));
}

baton_result baton_set_locked(baton *net, bool locked) {
    RETURN_RESULT(bt_client_set_locked(net->client, locked));
}

baton_result baton_kick(baton *net, uint32_t player_id, const char *why) {
    RETURN_RESULT(CHECK_PLAYER_ID(player_id, bt_client_kick(net->client, player_id, why)));
}

baton_result baton_ban(baton *net, uint32_t player_id, const char *why) {
    RETURN_RESULT(CHECK_PLAYER_ID(player_id, bt_client_ban(net->client, player_id, why)));
}

baton_result baton_hand_over(baton *net, int slot) {
    RETURN_RESULT(bt_client_hand_over(net->client, CHECK_SLOT(slot)));
}

baton_result baton_pause(baton *net, uint32_t duration_ms) {
    RETURN_RESULT(bt_client_pause(net->client, duration_ms));
}

baton_result baton_end(baton *net, const char *why) {
    RETURN_RESULT(bt_client_end(net->client, why));
}

/* ---- Properties and accounts ---- */

baton_result baton_set_room_property(baton *net, const char *key, const char *value) {
    RETURN_RESULT(bt_client_set_room_property(net->client, key, value));
}

baton_result baton_set_player_property(baton *net, int slot, const char *key, const char *value) {
    RETURN_RESULT(bt_client_set_player_property(net->client, CHECK_SLOT(slot), key, value));
}

const char *baton_get_room_property(baton *net, const char *key) {
    RETURN_LOCKED(const char *, NULL, bt_client_get_room_property(net->client, key));
}

const char *baton_get_player_property(baton *net, int slot, const char *key) {
    RETURN_LOCKED(const char *, NULL,
                  bt_client_get_player_property(net->client, CHECK_SLOT(slot), key));
}

const char *baton_get_account(baton *net, uint32_t player_id) {
    RETURN_LOCKED(const char *, NULL, bt_client_get_account(net->client, player_id));
}

/* ---- Messages ---- */

baton_result baton_send(baton *net, const baton_message *message, uint32_t *id) {
    if (!message) return BATON_BAD_ARGUMENT;
    RETURN_RESULT(CHECK_PLAYER_ID(
        message->to, bt_client_send(net->client, message, id, bt_handle_get_time(net))));
}

baton_result baton_request(baton *net, const baton_message *message, uint32_t timeout_ms,
                           uint32_t *id) {
    if (!message) return BATON_BAD_ARGUMENT;
    RETURN_RESULT(CHECK_PLAYER_ID(message->to, bt_client_request(net->client, message, timeout_ms,
                                                                 id, bt_handle_get_time(net))));
}

baton_result baton_reply(baton *net, uint32_t request_id, const baton_message *message) {
    if (!message) return BATON_BAD_ARGUMENT;
    RETURN_RESULT(CHECK_PLAYER_ID(
        message->to, bt_client_reply(net->client, request_id, message, bt_handle_get_time(net))));
}

uint64_t baton_new_object(baton *net) {
    RETURN_LOCKED(uint64_t, 0, bt_client_new_object(net->client));
}

/* ---- Network simulation ---- */

baton_result baton_simulate(baton *net, uint32_t delay_ms, uint32_t jitter_ms, float loss) {
    if (delay_ms > SIMULATED_MAX_MS || jitter_ms > SIMULATED_MAX_MS || !(loss >= 0 && loss <= 1))
        return BATON_BAD_ARGUMENT;
    const bt_network_simulator_settings settings = {(uint32_t)BT_MS(delay_ms),
                                                    (uint32_t)BT_MS(jitter_ms), loss};
    RETURN_RESULT(bt_transport_set_simulate(&net->transports, settings) ? BATON_OK
                                                                        : BATON_NO_MEMORY);
}
