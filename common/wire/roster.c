/* Encodes, decodes and queries room settings and rosters. */
#include "common/wire/roster.h"

enum {
    SETTINGS_TAG_STATE_RATE = 1,
    SETTINGS_TAG_PRIVATE_BYTES = 2,
    SETTINGS_TAG_QUICK_MATCH = 16,
    SETTINGS_TAG_MATCH_KEY = 17
};
enum { ENTRY_TAG_ALIVE_TICK = 8 };
enum { ROSTER_TAG_REVISION = 8 };

void bt_flags_write(baton_writer *w, const bool *flags, size_t count) {
    uint8_t bits = 0;
    for (size_t i = 0; i < count; i++) bt_bitset_assign(&bits, i, flags[i]);
    baton_write_u8(w, bits);
}

void bt_flags_read(baton_reader *r, bool *const *flags, size_t count) {
    const uint8_t bits = baton_read_u8(r);
    for (size_t i = 0; i < count; i++) *flags[i] = bt_bitset_test(&bits, i);
}

void bt_room_settings_write(baton_writer *w, const bt_room_settings *s) {
    baton_write_text(w, s->game);
    baton_write_u8(w, s->min_players);
    baton_write_u8(w, s->max_players);
    baton_write_u8(w, s->max_spectators);
    baton_write_u8(w, s->tick_rate);
    baton_write_u8(w, s->sync_window);
    baton_write_u16(w, s->player_bytes);
    baton_write_u16(w, s->common_bytes);
    baton_write_u32(w, s->wait_ms);
    baton_write_u32(w, s->takeover_ms);
    baton_write_u32(w, s->timeout_ms);
    const bool flags[] = {s->can_lead, s->manual_start, s->fill_virtual, s->late_join,
                          s->listed,   s->dedicated,    s->predicted};
    bt_flags_write(w, flags, sizeof flags / sizeof *flags);
    bt_extension_write_varint(w, SETTINGS_TAG_STATE_RATE, s->state_rate);
    bt_extension_write_varint(w, SETTINGS_TAG_PRIVATE_BYTES, s->private_bytes);
    bt_extension_write_varint(w, SETTINGS_TAG_QUICK_MATCH, s->quick_match);
    bt_extension_write_text(w, SETTINGS_TAG_MATCH_KEY, s->match_key);
    bt_extension_end_block(w);
}

static bool are_settings_valid(const bt_room_settings *s) {
    return s->min_players >= 1 && s->min_players <= s->max_players && s->max_players <= BT_SLOTS &&
           s->max_spectators <= BT_SPECTATORS && s->tick_rate >= 1 &&
           s->tick_rate <= BT_TICK_RATE_MAX_HZ && s->sync_window <= BT_SYNC_WINDOW_MAX_TICKS &&
           bt_room_settings_get_state_bytes(s) <= BT_LARGE_STATE_MAX_BYTES &&
           s->takeover_ms >= BT_TAKEOVER_MIN_MS &&
           (s->timeout_ms == 0 || s->timeout_ms >= BT_TIMEOUT_MIN_MS);
}

void bt_room_settings_read(baton_reader *r, bt_extension_mode mode, bt_room_settings *s) {
    baton_read_text(r, s->game, sizeof s->game);
    s->min_players = baton_read_u8(r);
    s->max_players = baton_read_u8(r);
    s->max_spectators = baton_read_u8(r);
    s->tick_rate = baton_read_u8(r);
    s->sync_window = baton_read_u8(r);
    s->player_bytes = baton_read_u16(r);
    s->common_bytes = baton_read_u16(r);
    s->wait_ms = baton_read_u32(r);
    s->takeover_ms = baton_read_u32(r);
    s->timeout_ms = baton_read_u32(r);
    bool *const flags[] = {&s->can_lead, &s->manual_start, &s->fill_virtual, &s->late_join,
                           &s->listed,   &s->dedicated,    &s->predicted};
    bt_flags_read(r, flags, sizeof flags / sizeof *flags);
    const bt_span extensions = bt_extension_read_block(r, mode);
    const uint32_t state_rate = bt_extension_get_varint(extensions, SETTINGS_TAG_STATE_RATE);
    s->state_rate = (uint8_t)state_rate;
    s->private_bytes = (uint16_t)bt_min_u64(
        bt_extension_get_varint(extensions, SETTINGS_TAG_PRIVATE_BYTES), UINT16_MAX);
    r->failed |= state_rate >= s->tick_rate || (state_rate && s->sync_window);
    s->quick_match = bt_extension_get_varint(extensions, SETTINGS_TAG_QUICK_MATCH) != 0;
    r->failed |= !bt_extension_get_text(extensions, SETTINGS_TAG_MATCH_KEY, s->match_key,
                                        sizeof s->match_key);
    r->failed |= !are_settings_valid(s);
}

uint32_t bt_room_settings_get_state_bytes(const bt_room_settings *s) {
    return s->max_players * ((uint32_t)s->player_bytes + s->private_bytes) + s->common_bytes;
}

bt_state_dimensions bt_room_settings_get_dimensions(const bt_room_settings *s) {
    const uint16_t public_size = (uint16_t)(s->max_players * s->player_bytes + s->common_bytes);
    const int private_row_size = s->private_bytes ? BT_PRIVATE_OWNER_BYTES + s->private_bytes : 0;
    return (bt_state_dimensions){.size =
                                     (uint16_t)(public_size + s->max_players * private_row_size),
                                 .row_size = s->player_bytes,
                                 .rows = s->max_players,
                                 .public_size = public_size};
}

bt_time bt_room_settings_get_tick_us(const bt_room_settings *settings) {
    return BT_SECOND_US / settings->tick_rate;
}

uint8_t bt_room_settings_get_state_rate(const bt_room_settings *settings) {
    return settings->state_rate ? settings->state_rate : settings->tick_rate;
}

static void write_entry(baton_writer *w, const bt_roster_entry *entry) {
    baton_write_varint(w, entry->player_id);
    baton_write_varint(w, entry->incarnation);
    const bool flags[] = {entry->alive, entry->interrupted, entry->can_lead, entry->has_rejoined};
    bt_flags_write(w, flags, sizeof flags / sizeof *flags);
    baton_write_text(w, entry->name);
    bt_extension_write_varint(w, ENTRY_TAG_ALIVE_TICK, entry->alive_tick);
    bt_extension_end_block(w);
}

static void read_entry(baton_reader *r, bt_extension_mode mode, bt_roster_entry *entry) {
    entry->player_id = baton_read_varint(r);
    entry->incarnation = baton_read_varint(r);
    bool *const flags[] = {&entry->alive, &entry->interrupted, &entry->can_lead,
                           &entry->has_rejoined};
    bt_flags_read(r, flags, sizeof flags / sizeof *flags);
    baton_read_text(r, entry->name, sizeof entry->name);
    const bt_span extensions = bt_extension_read_block(r, mode);
    entry->alive_tick = bt_extension_get_varint(extensions, ENTRY_TAG_ALIVE_TICK);
    r->failed |= entry->player_id == 0;
}

enum { ROSTER_TAG_UNACKED_MASKS = 1, RECIPIENT_MASK_MAX_BYTES = 3 };

static void write_unacked_masks(baton_writer *w, const bt_departure *departures, size_t count) {
    uint8_t bytes[BT_DEPARTURES * RECIPIENT_MASK_MAX_BYTES];
    baton_writer masks = baton_writer_on(bytes, sizeof bytes);
    while (count > 0 && departures[count - 1].unacked_mask == 0) count--;
    for (size_t i = 0; i < count; i++) baton_write_varint(&masks, departures[i].unacked_mask);
    bt_extension_write_span(w, ROSTER_TAG_UNACKED_MASKS, (bt_span){bytes, masks.size});
}

static void read_unacked_masks(bt_span extensions, bt_departure departures[BT_DEPARTURES]) {
    const bt_span bytes = bt_extension_get_span(extensions, ROSTER_TAG_UNACKED_MASKS);
    baton_reader masks = baton_reader_on(bytes.data, bytes.size);
    for (size_t i = 0; i < BT_DEPARTURES && departures[i].player_id; i++)
        departures[i].unacked_mask = baton_read_varint(&masks) & BT_ALL_RECIPIENTS;
}

void bt_roster_write(baton_writer *w, const bt_roster *roster) {
    baton_write_varint(w, roster->epoch);
    baton_write_varint(w, roster->round);
    baton_write_varint(w, roster->generation);
    baton_write_varint(w, roster->newest_incarnation);
    baton_write_u8(w, roster->master_index);
    bt_flags_write(w, (const bool[]){roster->locked, roster->paused}, 2);

    baton_write_u8(w, bt_roster_count(roster, 0, BT_MAX_MEMBERS));
    for (size_t member_index = 0; member_index < BT_MAX_MEMBERS; member_index++) {
        if (!roster->members[member_index].player_id) continue;
        baton_write_u8(w, (uint8_t)member_index);
        write_entry(w, &roster->members[member_index]);
    }
    uint8_t count = 0;
    while (count < BT_DEPARTURES && roster->departures[count].player_id) count++;
    baton_write_u8(w, count);
    for (size_t i = 0; i < count; i++) {
        baton_write_varint(w, roster->departures[i].player_id);
        baton_write_u8(w, (uint8_t)roster->departures[i].reason);
    }
    write_unacked_masks(w, roster->departures, count);
    bt_extension_write_varint(w, ROSTER_TAG_REVISION, roster->revision);
    bt_extension_end_block(w);
}

void bt_roster_read(baton_reader *r, bt_extension_mode mode, bt_roster *roster) {
    memset(roster, 0, sizeof *roster);
    roster->epoch = baton_read_varint(r);
    roster->round = baton_read_varint(r);
    roster->generation = baton_read_varint(r);
    roster->newest_incarnation = baton_read_varint(r);
    roster->master_index = baton_read_u8(r);
    bt_flags_read(r, (bool *const[]){&roster->locked, &roster->paused}, 2);

    for (size_t count = baton_read_u8(r); count > 0 && !r->failed; count--) {
        const uint8_t member_index = baton_read_u8(r);
        if (member_index < BT_MAX_MEMBERS) read_entry(r, mode, &roster->members[member_index]);
        else r->failed = true;
    }
    const uint8_t count = baton_read_u8(r);
    for (size_t i = 0; i < count && i < BT_DEPARTURES; i++) {
        roster->departures[i].player_id = baton_read_varint(r);
        roster->departures[i].reason = (baton_result)baton_read_u8(r);
    }
    const bt_span extensions = bt_extension_read_block(r, mode);
    roster->revision = bt_extension_get_varint(extensions, ROSTER_TAG_REVISION);
    read_unacked_masks(extensions, roster->departures);
    const uint8_t master = roster->master_index;
    r->failed |= count > BT_DEPARTURES || roster->generation == 0 ||
                 (master != BT_NO_MEMBER &&
                  (master > BT_DEDICATED_INDEX || roster->members[master].incarnation == 0));
}

bool bt_roster_fits(const bt_roster *roster, const bt_room_settings *settings) {
    const size_t spectators_end = (size_t)BT_FIRST_SPECTATOR_INDEX + settings->max_spectators;
    return bt_roster_count(roster, settings->max_players, BT_SLOTS) == 0 &&
           bt_roster_count(roster, spectators_end, BT_MAX_MEMBERS) == 0;
}

uint8_t bt_roster_find(const bt_roster *roster, uint32_t player_id) {
    for (size_t member_index = 0; player_id && member_index < BT_MAX_MEMBERS; member_index++)
        if (roster->members[member_index].player_id == player_id) return (uint8_t)member_index;
    return BT_NO_MEMBER;
}

uint8_t bt_roster_count(const bt_roster *roster, size_t first, size_t end) {
    uint8_t count = 0;
    for (size_t member_index = first; member_index < end; member_index++)
        if (roster->members[member_index].player_id) count++;
    return count;
}

uint32_t bt_roster_get_max_player_id(const bt_roster *roster) {
    uint64_t max_id = 0;
    for (size_t i = 0; i < BT_MAX_MEMBERS; i++)
        max_id = bt_max_u64(max_id, roster->members[i].player_id);
    for (size_t i = 0; i < BT_DEPARTURES; i++)
        max_id = bt_max_u64(max_id, roster->departures[i].player_id);
    return (uint32_t)max_id;
}

bool bt_roster_has_successor(const bt_roster *roster) {
    for (size_t member_index = 0; member_index <= BT_DEDICATED_INDEX; member_index++)
        if (roster->members[member_index].can_lead && member_index != roster->master_index)
            return true;
    return false;
}

baton_result bt_roster_get_departure_reason(const bt_roster *roster, uint32_t player_id,
                                            baton_result default_reason) {
    for (size_t i = 0; player_id && i < BT_DEPARTURES; i++) {
        const bt_departure *departure = &roster->departures[i];
        if (departure->player_id == player_id && departure->reason != BATON_OK)
            return departure->reason;
    }
    return default_reason;
}
