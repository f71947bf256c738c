/* The client core: one member of a room, with no sockets, threads or clock. Undocumented functions
 * implement the corresponding ones in baton.h.
 *
 * The network functions may be called at any time, even during a tick, because they change nothing
 * that the game can observe. Only the game functions do. */
#ifndef BT_CLIENT_H
#define BT_CLIENT_H

#include "baton.h"
#include "client/core/room/client_io.h"
#include "client/core/room/relay_list.h"
#include "common/state/history.h"

typedef struct bt_client bt_client;

#define BT_CLOSE_TIMEOUT_US BT_MS(975) /* baton_close promises a second, with its cleanup */

/* ---- Connecting ---- */

/* Returns NULL if out of memory. Invalid `options` yield a client that is already closed. The
 * client stores no passwords: see bt_client_get_key_request. */
bt_client *bt_client_new(const baton_options *options, bt_client_mode mode, const bt_client_io *io,
                         bt_time now);
void bt_client_free(bt_client *client);
/* Clears options.log, move and predict, for a client that outlives baton_close. */
void bt_client_remove_callbacks(bt_client *client);
/* The parsed options.url, whose host the caller resolves. The host is "" if there was no URL. */
const bt_invite *bt_client_get_target(const bt_client *client);
/* Replaces the target with a room found on the LAN. */
void bt_client_set_target(bt_client *client, const bt_invite *invite);
/* The relays of an options.url that is a list; otherwise empty. */
const bt_relay_list *bt_client_get_relays(const bt_client *client);
/* Makes the first of `relays`, which is not empty, the target. Each time that a relay refuses the
 * join for a reason of its own, the next becomes the target. */
void bt_client_set_relays(bt_client *client, const bt_relay_list *relays);
/* True while the client waits for bt_client_connect with the addresses of a new target. */
bool bt_client_is_resolving(const bt_client *client);
/* `addresses` are the target's, in order of preference. */
void bt_client_connect(bt_client *client, const bt_address *addresses, size_t address_count,
                       bt_time now);
/* True during a resume. The caller then resolves the target's host again, periodically, and passes
 * the result to bt_client_connect. */
bool bt_client_needs_lookup(const bt_client *client);
/* The connect timeout has expired. A caller that checks before the next transmit can fail the
 * client with a more specific reason. */
bool bt_client_is_connect_timed_out(bt_client *client, bt_time now);
/* Closes the client with `reason`. `detail` may be NULL. */
void bt_client_fail(bt_client *client, baton_result reason, const char *detail);
/* Returns the relay's public key while the client waits for password keys, else NULL. The salt for
 * the room password is the target's room code. */
const uint8_t *bt_client_get_key_request(const bt_client *client);
/* Each password key is derived from its password, or is all zeros if there is none. The call is
 * ignored unless `relay_key` matches the current request. */
void bt_client_set_password_keys(bt_client *client, const uint8_t relay_key[BT_KEY_BYTES],
                                 const uint8_t room_password_key[BT_KEY_BYTES],
                                 const uint8_t relay_password_key[BT_KEY_BYTES]);

/* ---- Network functions ---- */

/* Starts loading what a frame touches, which rendering has evicted from the cache. Call it before
 * reading the sockets, so that the misses overlap with the system call. */
void bt_client_prefetch(const bt_client *client);
/* Decrypts in place. Sends nothing: call bt_client_transmit after a batch. */
void bt_client_receive(bt_client *client, const bt_path *path, uint8_t *packet, size_t size,
                       bt_time now);
/* The connection of `path` failed, or the peer closed it. */
void bt_client_handle_path_closed(bt_client *client, const bt_path *path, bt_time now);
/* Runs the timers and sends the packets that are due. */
void bt_client_transmit(bt_client *client, bt_time now);
/* When bt_client_transmit next has work, or BT_NEVER. */
bt_time bt_client_get_deadline(const bt_client *client);
/* The session's path, or NULL if there is no session. */
const bt_path *bt_client_get_path(const bt_client *client);

/* ---- Game functions ---- */

/* A frame is: receive; poll until false; end_poll; set input; tick until false; flush. */
bool bt_client_poll(bt_client *client, baton_event *event, bt_time now);
/* Like bt_client_transmit, but defers messages to the flush if the previous frame had one. */
void bt_client_end_poll(bt_client *client, bt_time now);
bool bt_client_tick(bt_client *client, bt_time now);
/* True if another tick is about to follow a slow one. The caller then receives, and calls
 * bt_client_flush_between_ticks, so that states and input do not wait for the end of the loop. */
bool bt_client_should_flush_between_ticks(const bt_client *client, bt_time now);
void bt_client_flush_between_ticks(bt_client *client, bt_time now);
/* Includes bt_client_transmit. */
void bt_client_flush(bt_client *client, bt_time now);
/* When bt_client_poll or bt_client_tick next has work: 0 for immediately, or BT_NEVER. */
bt_time bt_client_get_game_deadline(const bt_client *client);
/* Resets the game's idle time. Call it before each transmit while waiting for that deadline. */
void bt_client_mark_polled(bt_client *client, bt_time now);
/* Call it after the wait. If the game leaves a due tick unconsumed, that tick does not end another
 * wait for one tick period. */
void bt_client_end_wait(bt_client *client, bt_time now);
void bt_client_leave(bt_client *client, bt_time now);
/* As bt_client_leave, but accepts no more messages, and closes within BT_CLOSE_TIMEOUT_US. Keep
 * receiving and polling until bt_client_get_result is not BATON_OK. */
void bt_client_begin_close(bt_client *client, bt_time now);
/* BATON_OK until closed. */
baton_result bt_client_get_result(const bt_client *client);
const char *bt_client_get_error(const bt_client *client);

bool bt_client_is_master(const bt_client *client);
int bt_client_get_slot_count(const bt_client *client);
/* `slot` may be BATON_COMMON. */
void *bt_client_get_block(bt_client *client, int slot);
void *bt_client_get_private_block(bt_client *client, int slot);
/* If true, bt_client_get_view does not use `now`. */
bool bt_client_is_view_current(const bt_client *client);
const void *bt_client_get_view(bt_client *client, int slot, bt_time now);
/* As baton_rewind_player; `slot` may be BATON_COMMON. */
const void *bt_client_rewind_block(bt_client *client, int viewer_slot, int slot);
/* Fills all of `step` except `net`. Returns false on a non-master. */
bool bt_client_make_step(bt_client *client, baton_step *step);
/* Reads only the client's options, so the game's function can run without the handle's lock. */
void bt_client_run_step(const bt_client *client, const baton_step *step);
uint32_t bt_client_get_state_tick(const bt_client *client);
double bt_client_get_clock(bt_client *client, bt_time now);
bool bt_client_find(bt_client *client, int slot, const char *path, baton_value *value);
size_t bt_client_dump(bt_client *client, char *text, size_t capacity);
/* For `baton watch`. Valid from BATON_EVENT_CONNECTED on. */
const struct bt_layout *bt_client_get_layout(const bt_client *client);
void bt_client_set_state_observer(bt_client *client, bt_state_observer_fn *observer, void *context);

/* False if the input setters ignore `slot`. */
bool bt_client_controls_slot(const bt_client *client, int slot);
void bt_client_set_key(bt_client *client, int slot, int key, bool down);
void bt_client_set_mouse(bt_client *client, int slot, int x, int y, bool in_window);
void bt_client_add_motion(bt_client *client, int slot, int dx, int dy);
void bt_client_add_wheel(bt_client *client, int slot, int dx, int dy);
void bt_client_set_axis(bt_client *client, int slot, int axis, int value);
void bt_client_set_vars(bt_client *client, int slot, const void *vars);
const baton_input *bt_client_get_input(const bt_client *client, int slot);

baton_slot bt_client_get_slot(const bt_client *client, int slot);
/* Fills every field except local_address. */
baton_status bt_client_get_status(const bt_client *client);
const char *bt_client_get_invite(const bt_client *client);
const char *bt_client_get_ticket(const bt_client *client);

baton_result bt_client_start(bt_client *client);
baton_result bt_client_return_to_lobby(bt_client *client);
baton_result bt_client_set_alive(bt_client *client, int slot, bool alive);
baton_result bt_client_set_virtual(bt_client *client, int slot, bool present);
baton_result bt_client_set_locked(bt_client *client, bool locked);
baton_result bt_client_kick(bt_client *client, uint32_t player_id, const char *reason_text);
baton_result bt_client_ban(bt_client *client, uint32_t player_id, const char *reason_text);
baton_result bt_client_hand_over(bt_client *client, int slot);
/* The relay picks the next eligible slot after the master's, waiting for one if need be. With
 * the lowest slot, two masters that each hand over would only exchange the role. */
baton_result bt_client_hand_over_to_next(bt_client *client);
baton_result bt_client_pause(bt_client *client, uint32_t duration_ms);
baton_result bt_client_end(bt_client *client, const char *reason_text);

baton_result bt_client_set_room_property(bt_client *client, const char *key, const char *value);
baton_result bt_client_set_player_property(bt_client *client, int slot, const char *key,
                                           const char *value);
const char *bt_client_get_room_property(const bt_client *client, const char *key);
const char *bt_client_get_player_property(const bt_client *client, int slot, const char *key);
const char *bt_client_get_account(const bt_client *client, uint32_t player_id);

baton_result bt_client_send(bt_client *client, const baton_message *message, uint32_t *id,
                            bt_time now);
baton_result bt_client_request(bt_client *client, const baton_message *message, uint32_t timeout_ms,
                               uint32_t *id, bt_time now);
baton_result bt_client_reply(bt_client *client, uint32_t request_id, const baton_message *message,
                             bt_time now);
uint64_t bt_client_new_object(bt_client *client);

#endif
