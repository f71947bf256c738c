/* Room settings and the roster, as encoded in control messages and room records. */
#ifndef BT_ROSTER_H
#define BT_ROSTER_H

#include "baton_bytes.h"
#include "baton_result.h"
#include "common/wire/extension.h"
#include "common/wire/member_mask.h"

/* A state is `rows` player blocks and then the common block, which are public. Any private
 * blocks follow. */
typedef struct bt_state_dimensions {
    uint16_t size, row_size;
    uint8_t rows;
    uint16_t public_size;
} bt_state_dimensions;

/* Immutable after the room is created. */
typedef struct bt_room_settings {
    char game[BT_NAME_MAX_BYTES + 1];
    uint8_t min_players, max_players, max_spectators;
    uint8_t tick_rate;
    uint8_t sync_window; /* 0 if the room is not synchronised */
    uint16_t player_bytes, common_bytes;
    uint32_t wait_ms, takeover_ms, timeout_ms;
    bool can_lead, manual_start, fill_virtual, late_join, listed, dedicated, predicted;
    uint8_t state_rate; /* below tick_rate, or 0 if every tick is sent */
    bool quick_match;   /* BT_JOIN_MATCH may choose this room */
    char match_key[BT_MATCH_KEY_MAX_BYTES + 1];
    uint16_t private_bytes; /* of each slot's private block */
} bt_room_settings;

typedef struct bt_roster_entry {
    uint32_t player_id;   /* 0 if this member index is free */
    uint32_t incarnation; /* unique to each process that joins; 0 for a virtual player */
    bool alive, interrupted, can_lead;
    char name[BT_NAME_MAX_BYTES + 1];
    bool has_rejoined;   /* `incarnation` is not the member's first */
    uint32_t alive_tick; /* in which the master last changed `alive`, or 0 */
} bt_roster_entry;

/* A recipient mask has a bit for each member index that can send, and one for all spectators. */
enum { BT_ALL_RECIPIENTS = (2 << BT_FIRST_SPECTATOR_INDEX) - 1 };

static inline uint32_t bt_get_recipient_bit(unsigned member_index) {
    return 1U << bt_min_u64(member_index, BT_FIRST_SPECTATOR_INDEX);
}

typedef struct bt_departure {
    uint32_t player_id;
    baton_result reason;
    uint32_t unacked_mask; /* the recipients that may lack reliable messages from it */
} bt_departure;

enum { BT_DEPARTURES = 32, BT_FIRST_ROUND = 2 };

typedef struct bt_roster {
    uint32_t epoch;      /* rises with each change of master */
    uint32_t round;      /* rises with each start and each return to the lobby; odd in a match */
    uint32_t generation; /* rises with `epoch` and `round`; scopes baselines and input */
    uint32_t newest_incarnation; /* the highest incarnation assigned so far */
    uint8_t master_index;        /* or BT_NO_MEMBER */
    bool locked, paused;
    bt_roster_entry members[BT_MAX_MEMBERS];
    bt_departure departures[BT_DEPARTURES]; /* newest first */
    uint32_t revision; /* rises with each change that is recorded, across relay restarts */
} bt_roster;

static inline bool bt_round_is_playing(uint32_t round) {
    return round % 2 == 1;
}

/* Packs up to eight bools into a byte, with flags[0] in the lowest bit. */
void bt_flags_write(baton_writer *w, const bool *flags, size_t count);
void bt_flags_read(baton_reader *r, bool *const *flags, size_t count);

void bt_room_settings_write(baton_writer *w, const bt_room_settings *settings);
/* Sets r->failed if a setting is out of range. */
void bt_room_settings_read(baton_reader *r, bt_extension_mode mode, bt_room_settings *settings);
/* The size that counts toward the limits. */
uint32_t bt_room_settings_get_state_bytes(const bt_room_settings *settings);
bt_state_dimensions bt_room_settings_get_dimensions(const bt_room_settings *settings);
bt_time bt_room_settings_get_tick_us(const bt_room_settings *settings);
/* States sent per second. */
uint8_t bt_room_settings_get_state_rate(const bt_room_settings *settings);

void bt_roster_write(baton_writer *w, const bt_roster *roster);
void bt_roster_read(baton_reader *r, bt_extension_mode mode, bt_roster *roster);
/* True if no member index beyond max_players or max_spectators is in use. */
bool bt_roster_fits(const bt_roster *roster, const bt_room_settings *settings);
/* Returns the member index of `player_id`, or BT_NO_MEMBER. */
uint8_t bt_roster_find(const bt_roster *roster, uint32_t player_id);
/* Counts the member indexes in use in [first, end), including virtual players. */
uint8_t bt_roster_count(const bt_roster *roster, size_t first, size_t end);
/* Of the members and the departures. */
uint32_t bt_roster_get_max_player_id(const bt_roster *roster);
/* True if a member other than the master has can_lead. */
bool bt_roster_has_successor(const bt_roster *roster);
/* Returns `default_reason` if `player_id` is not in `departures`. */
baton_result bt_roster_get_departure_reason(const bt_roster *roster, uint32_t player_id,
                                            baton_result default_reason);

#endif
