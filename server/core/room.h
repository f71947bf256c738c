/* One match: its roster, members and state history.
 *
 * A change only marks the room dirty. bt_fanout_flush_room then stores the record, sends to the
 * members in that order, and frees a room that has ended.
 *
 * room.c and room_members.c are the only writers of a room or member, except for the embedded
 * structs that name another file. record.c also fills in a room that it has just created. */
#ifndef BT_ROOM_H
#define BT_ROOM_H

#include "common/state/stall_detector.h"
#include "server/core/address_limits.h"
#include "server/core/input_cache.h"
#include "server/core/property_table.h"
#include "server/core/room_table.h"
#include "server/core/round_log.h"
#include "server/core/session.h"
#include "server/core/unreliable_limiter.h"

/* Updated only by liveness.c. */
typedef struct bt_liveness_state {
    bt_time last_receive_time;
    bt_time last_contact_time; /* when packets were last known to pass in both directions */
    bt_time last_poll_time; /* of the member's game; 0 if none was reported to this relay process */
    bt_time responsive_since; /* the game has polled without a long gap since this time */
} bt_liveness_state;

/* Updated only by lockstep.c. */
typedef struct bt_lockstep_state {
    bool exempt; /* demoted while idle: the master does not wait for it until it polls again */
    uint32_t consumed_tick;
    bt_time progress_time; /* when it last consumed a tick or had none to consume */
} bt_lockstep_state;

/* Updated only by migration.c. */
typedef struct bt_migration_state {
    uint32_t epoch_generation;  /* the first generation of the current master */
    bt_time master_change_time; /* when the room got its master, or lost it */
    bt_time pause_until;        /* the master is neither replaced nor timed out before this time */
    bool is_graceful;           /* the previous master published its last tick before it left */
    uint8_t first_successor_slot; /* of a hand-over that found no eligible member */
    bt_time hand_over_time;       /* when that was requested, or 0 */
} bt_migration_state;

/* Updated only by recovery.c. */
typedef struct bt_recovery_state {
    bt_time restore_time; /* 0 unless the room was restored from its record */
    bool is_active;       /* a member may hold a newer state than the relay */
    uint8_t recorded_master_index;
    uint32_t recorded_revision, max_tick;
    uint8_t source_index; /* the player that was asked for its state, or BT_NO_MEMBER */
    bt_state_id source_progress;
    bt_time source_deadline;
} bt_recovery_state;

/* What a member reported when it resumed in a restored room. Updated only by recovery.c. */
typedef struct bt_resume_report {
    bt_state_id state;
    uint32_t oldest_tick; /* it holds every tick from this one to its state's */
    bt_time time, state_age_us;
    uint32_t epoch, round, generation; /* of its roster */
} bt_resume_report;

/* Updated only by forwarding.c. */
typedef struct bt_forwarding_state {
    bt_token_bucket packet_rate, byte_rate;
} bt_forwarding_state;

/* Updated only by server/cluster/ownership.c. Zero in a lone relay. */
typedef struct bt_ownership_state {
    uint64_t token;           /* the fencing token */
    uint32_t version;         /* rises with each change of the record */
    uint32_t base_generation; /* at which this relay took the room over */
    uint64_t base_token;      /* of the checkpoint that it took over */
    bt_span checkpoint;       /* of `version`, for the members */
    struct bt_owned_room *owned;
} bt_ownership_state;

/* Updated only by forwarding.c. */
typedef struct bt_member_forwarding_state {
    bt_token_bucket unreliable_send_rate;
    bt_unreliable_limiter limiter; /* of what it receives */
    bt_time next_ping_time;
} bt_member_forwarding_state;

/* Updated only by latencies.c. */
typedef struct bt_latencies_state {
    bt_time next_report_time;
    uint32_t roster_version;
} bt_latencies_state;

typedef struct bt_member {
    bt_room *room;
    bt_session *session; /* NULL after a relay restart, until the member resumes */
    uint8_t index;       /* in the roster */
    bt_liveness_state liveness;
    bt_lockstep_state lockstep;
    bt_resume_report report;
    bt_catch_up_cursor acked; /* what it is known to have. Updated only by fanout.c. */
    bt_latencies_state latencies;

    bt_member_forwarding_state forwarding;
    uint32_t last_command_number;
    uint32_t unacked_mask; /* for its departure: every recipient, unless it leaves gracefully */
    uint64_t instance_id;
    uint8_t secret[BT_SECRET_BYTES];
    bt_identity identity;
    bt_member_count *address_count;
    bool is_token_inherited; /* from an earlier incarnation */
    uint16_t token_size;
    uint8_t token[BT_TOKEN_MAX_BYTES];
} bt_member;

/* The parts of the relay that a room uses. */
typedef struct bt_room_env {
    bt_relay_context *context;
    bt_room_table *rooms;
    bt_address_limits *address_limits;
    struct bt_pending_close_table *pending_closes;
} bt_room_env;

typedef enum bt_room_state {
    BT_ROOM_RECORD_CLEAN,
    BT_ROOM_RECORD_POSTPONABLE, /* only properties or joins_seen have changed */
    BT_ROOM_RECORD_DIRTY,       /* the next flush stores the record */
    BT_ROOM_ENDED               /* the next flush deletes the record and frees the room */
} bt_room_state;

struct bt_room {
    bt_room_env env;
    bt_room_table_node table_node;
    bt_time timeout_check_time; /* when bt_liveness_check_timeouts is next due */
    bt_time record_due_time;    /* of a postponed record, or BT_NEVER */
    bt_member_mask dirty_members;
    bt_room_state state;
    uint8_t index_count; /* every member index of this room is lower */
    uint32_t roster_version;
    uint32_t last_player_id;
    bt_time round_start_time;
    bt_migration_state migration;
    bt_ownership_state ownership;
    bt_history history;
    bt_stall_detector stall_detector; /* for the states from the master */
    bt_time newest_state_time;
    uint32_t recorded_tick;    /* the newest tick is at most one record interval later */
    bt_state_id command_state; /* that preceded the master's newest command */
    bt_round_log round_log;
    bt_recovery_state recovery;
    uint8_t *supplied_rows; /* a state with only the private rows of resuming players; or NULL */
    bt_forwarding_state forwarding;
    bt_room_settings settings;
    bt_member *members[BT_MAX_MEMBERS];
    bt_input_cache input_cache;
    bt_roster roster;

    bt_property_table properties;
    bt_token_bucket postponable_record_rate;
    bt_room_bans bans;
    bt_room_charge charge;    /* against the current or last master */
    bt_match_pool match_pool; /* if settings.quick_match */

    uint64_t id;
    bt_joins_seen joins_seen;
    uint8_t *virtual_input; /* from the master, for its successor; or NULL */
    size_t virtual_input_size;
    char code[BT_NAME_MAX_BYTES + 1];
    bool has_password;
    uint8_t password_key[BT_KEY_BYTES];
    uint8_t layout_hash[BT_LAYOUT_HASH_BYTES];
    size_t layout_size;
    uint8_t layout[];
};

/* These two prefetch the fields that every packet touches. */
static inline void bt_member_prefetch(const bt_member *member) {
    bt_prefetch(member, offsetof(bt_member, forwarding));
}

static inline void bt_room_prefetch(const bt_room *room) {
    bt_prefetch(room, offsetof(bt_room, members[BT_SLOTS]));
    bt_prefetch(&room->roster, offsetof(bt_roster, members[1]));
    bt_prefetch(&room->properties, sizeof room->properties.version);
    bt_prefetch(&room->input_cache, offsetof(bt_input_cache, slots[1]));
}

/* NULL while the room has no master. */
static inline bt_member *bt_room_get_master(const bt_room *room) {
    const uint8_t index = room->roster.master_index;
    return index < BT_MAX_MEMBERS ? room->members[index] : NULL;
}

static inline bool bt_member_is_master(const bt_member *member) {
    return member->index == member->room->roster.master_index;
}

static inline const bt_roster_entry *bt_member_get_entry(const bt_member *member) {
    return &member->room->roster.members[member->index];
}

/* True once the current master has published a state. */
static inline bool bt_room_has_epoch_state(const bt_room *room) {
    return room->history.generation >= room->migration.epoch_generation;
}

/* The record is stored again after this many ticks, so that it bounds the room's tick. */
static inline uint32_t bt_room_get_record_interval_ticks(const bt_room *room) {
    enum { RECORD_INTERVAL_S = 120 };
    return (uint32_t)room->settings.tick_rate * RECORD_INTERVAL_S;
}

static inline bt_private_reader bt_member_get_private_reader(const bt_member *member) {
    return (bt_private_reader){false, member->index, bt_member_get_entry(member)->player_id};
}

/* ---- Lifecycle ---- */

/* Creates an empty room in the lobby phase. `code` must be unused. NULL if allocation fails. */
bt_room *bt_room_new(const bt_room_env *env, const char *code, const bt_room_settings *settings,
                     bt_span layout, bt_span password_key, bt_time now);
/* Does not notify the members. */
void bt_room_free(bt_room *room);
/* For a room that a new process has restored: every member is interrupted. */
void bt_room_mark_restarted(bt_room *room);
void bt_room_mark_ended(bt_room *room, baton_result reason);
void bt_room_set_timeout_check(bt_room *room, bt_time check_time);
/* `index` may be BT_NO_MEMBER. */
void bt_room_log_event(const bt_room *room, bt_log_event_type type, size_t index,
                       baton_result reason);

/* ---- Dirty tracking ---- */

/* `index` may be BT_NO_MEMBER. */
void bt_room_mark_member_dirty(bt_room *room, size_t index);
void bt_room_mark_record_dirty(bt_room *room);
/* Returns true if this flush must store the record. Postpones it if only properties have changed,
 * and too often. */
bool bt_room_schedule_record(bt_room *room, bt_time now);
/* Marks the record and the members clean, and sets the room's timer to the earliest of `deadline`,
 * timeout_check_time and record_due_time. */
void bt_room_finish_flush(bt_room *room, bt_time deadline);

/* ---- States ---- */

/* Each returns false, and changes nothing, if the state is stale or malformed. */
bool bt_room_add_keyframe(bt_room *room, const bt_keyframe *keyframe, bt_time now);
bool bt_room_add_state_frame(bt_room *room, const bt_state_frame *frame, bt_time now);
void bt_room_set_state_time(bt_room *room, bt_time newest_state_time);
/* Makes members read `state` before the next roster. */
void bt_room_set_command_state(bt_room *room, bt_state_id state);
/* Frees the retained starts of `round` and of earlier rounds. */
void bt_room_release_rounds(bt_room *room, uint32_t round);
void bt_room_compact_history(bt_room *room);
/* Keeps a resuming player's private row for a successor. Ignores a row that the room cannot have.
 */
void bt_room_store_supplied_row(bt_room *room, uint8_t slot, bt_span row);
void bt_room_release_supplied_rows(bt_room *room);
/* Keeps the previous value if allocation fails. */
void bt_room_set_virtual_input(bt_room *room, bt_span input);

/* ---- Members (room_members.c) ---- */

/* Finds the index for a new member, or returns the reason to refuse it. */
baton_result bt_room_find_free_index(const bt_room *room, bool spectator, uint8_t *index);
/* Allocates a member without changing the roster. NULL if allocation fails. */
bt_member *bt_member_new(bt_room *room, uint8_t index, bt_time now);
/* Does not change the roster or close the session. */
void bt_member_free(bt_member *member);
/* Counts the room against its master's address and account. */
void bt_room_charge_master(bt_room *room);
/* Adds a member to the roster, replacing any virtual player at `index`. A room's first member
 * becomes master. NULL if allocation fails. */
bt_member *bt_room_add_member(bt_room *room, uint8_t index, const bt_join_request *request,
                              const bt_identity *identity, bt_time now);
/* Enters a member, once it has its secret and identity, in the relay's tables. False if allocation
 * fails. */
bool bt_member_register(bt_member *member);
void bt_room_add_virtual_player(bt_room *room, uint8_t slot);
/* Removes a member or a virtual player from the roster. `index` must not be the master's. */
void bt_room_remove_member(bt_room *room, uint8_t index, baton_result reason, const char *text,
                           bt_time now);
/* Call before a graceful leave, with the mask that the member reports. */
void bt_member_set_unacked_mask(bt_member *member, uint32_t unacked_mask);
/* Call before `master` ends the room, so that the last roster notifies those in `unacked_mask`. */
void bt_room_add_final_departure(bt_member *master, uint32_t unacked_mask);
/* A new client process takes over the member's index. */
void bt_member_start_incarnation(bt_member *member, const bt_join_request *request);
/* Closes any previous session with BATON_REPLACED. */
void bt_member_attach_session(bt_member *member, bt_session *session, bt_time now);
/* Closes the session without a reason, so that the client resumes on a new one. */
void bt_member_detach_session(bt_member *member, bt_time now);
/* Closes the member's session and frees the member. Its roster entry remains. */
void bt_member_close(bt_member *member, baton_result reason, const char *text, bt_time now);
/* Records command `number` as executed. False if it already was. */
bool bt_member_accept_command(bt_member *member, uint32_t number);

/* ---- Roster ---- */

void bt_room_start_round(bt_room *room, bt_time now);
/* Makes the member at `index` master, in a new epoch and generation. */
void bt_room_start_epoch(bt_room *room, uint8_t index);
/* Raises the counters to at least these values. The caller goes on to start an epoch. */
void bt_room_raise_counters(bt_room *room, uint32_t epoch, uint32_t round, uint32_t generation);
/* Neither marks the room dirty: the caller goes on to remove or replace the master. */
void bt_room_clear_master(bt_room *room);
void bt_room_allow_master(bt_room *room, uint8_t index);
/* Marks the roster and the record dirty. */
void bt_room_commit_roster(bt_room *room);
void bt_room_set_paused(bt_room *room, bool paused);
void bt_room_set_locked(bt_room *room, bool locked);
/* `tick` is 0 unless the master made the change. */
void bt_room_set_alive(bt_room *room, uint8_t slot, bool alive, uint32_t tick);
void bt_room_set_joins_seen(bt_room *room, bt_joins_seen joins_seen);
/* The current roster, with the fields that are the same for every member. */
void bt_room_make_roster_update(const bt_room *room, bt_roster_update *update, bt_time now);
/* For a room that was restored from a stale record. Raises the roster's revision, and the next
 * player id and incarnation, above those of `known`. */
void bt_room_skip_known_ids(bt_room *room, const bt_roster *known);
/* Likewise, adopts the flags and the virtual players of `known`. */
void bt_room_adopt_roster(bt_room *room, const bt_roster *known);
void bt_room_set_interrupted(bt_room *room, uint8_t index, bool interrupted);

/* ---- Properties and bans ---- */

/* `index` is a slot or BT_ROOM_PROPERTIES_INDEX. An empty `value` removes the property. */
baton_result bt_room_set_property(bt_room *room, size_t index, const char *key, const char *value);
/* Refuses later joins by the member's account or address. The caller removes the member. */
baton_result bt_room_ban_member(bt_room *room, const bt_member *member);

#endif
