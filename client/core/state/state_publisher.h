/* Publishes the master's states, and enforces the window of a synchronised room. */
#ifndef BT_STATE_PUBLISHER_H
#define BT_STATE_PUBLISHER_H

#include "client/core/room/roster_events.h"
#include "client/core/state/keyframe_sender.h"
#include "common/netchan/packet_builder.h"
#include "common/state/state_sender.h"

typedef struct bt_state_publisher {
    bt_game_state *state;
    const bt_membership *membership;
    const bt_roster_events *roster_events;
    uint64_t sent_count; /* of state frames, in all epochs */

    bt_keyframe_sender recovery; /* answers a restarted relay's request for a state */

    /* All zero on a non-master. */
    uint32_t epoch, generation;
    bool has_unpublished_tick;
    bt_keyframe_sender keyframes; /* no state frame is sent while it is active */
    uint32_t last_change_tick;
    uint32_t last_sent_tick;
    bool is_state_awaited; /* by a command, so state_rate must not delay it */
    bt_state_sender sender;
    uint32_t consumed_tick; /* by every player of a synchronised room */
    uint16_t slowest_slots; /* bit mask of the players that are furthest behind */
    uint32_t object_count;  /* object ids allocated in this epoch */
} bt_state_publisher;

/* The three pointers must outlive `publisher`. */
void bt_state_publisher_init(bt_state_publisher *publisher, bt_game_state *state,
                             const bt_membership *membership,
                             const bt_roster_events *roster_events);
/* Continues from the newest state, in the epoch of `update`. Call it before setting is_master. */
void bt_state_publisher_start(bt_state_publisher *publisher, const bt_roster_update *update);
void bt_state_publisher_stop(bt_state_publisher *publisher);
void bt_state_publisher_set_generation(bt_state_publisher *publisher, uint32_t generation);
/* Schedules a keyframe, because the relay may have restarted and lost its baselines. */
void bt_state_publisher_begin_session(bt_state_publisher *publisher);
/* Schedules the keyframes that answer BT_CONTROL_STATE_REQUEST. */
void bt_state_publisher_handle_state_request(bt_state_publisher *publisher);
/* Returns 0 on a non-master, or when the epoch's 2^32 - 1 ids are exhausted. */
uint64_t bt_state_publisher_allocate_object_id(bt_state_publisher *publisher);

/* True if the master of a synchronised room is sync_window ticks ahead of consumed_tick. */
bool bt_state_publisher_is_window_full(const bt_state_publisher *publisher);
/* Publishes the first state of a new generation, which must precede its first tick. */
void bt_state_publisher_prepare_tick(bt_state_publisher *publisher, bt_time now);
void bt_state_publisher_begin_tick(bt_state_publisher *publisher, bt_time now);
/* With `is_forced`, publishes the last tick even if the state is unchanged. */
void bt_state_publisher_flush(bt_state_publisher *publisher, bool is_forced, bt_time now);
/* True if the game has changed its structs since the last tick, and the next tick can publish
 * that. */
bool bt_state_publisher_has_changes(const bt_state_publisher *publisher);
/* Publishes such changes now, as an extra tick. */
void bt_state_publisher_publish_changes(bt_state_publisher *publisher, bt_time now);
/* Publishes the game's structs as the generation's final state. Returns false if it cannot yet, and
 * true on a non-master. */
bool bt_state_publisher_finish_generation(bt_state_publisher *publisher, bt_time now);

void bt_state_publisher_handle_ack(bt_state_publisher *publisher, const bt_master_ack_frame *ack,
                                   bt_time round_trip_us, bt_time now);
/* Queues the keyframes that are due. Returns false if the control stream lacks capacity for one. */
bool bt_state_publisher_send_keyframes(bt_state_publisher *publisher, bt_netchan *netchan);
bt_time bt_state_publisher_get_deadline(const bt_state_publisher *publisher);
void bt_state_publisher_add_frames(bt_state_publisher *publisher, bt_packet_builder *builder,
                                   bool is_reliable);

#endif
