/* Encodes and decodes room records. They outlive releases, so new fields go in extension blocks,
 * and every released format stays readable. */
#include "server/core/record.h"

#include "common/base/room_code.h"

#include <sodium.h>

enum { FORMAT_WITHOUT_EXTENSIONS = 1, FORMAT_VERSION = 2, CHECKSUM_BYTES = 16 };

enum { MEMBER_TAG_ADDRESS = 16, MEMBER_TAG_ACCOUNT = 17 };
enum { ROOM_TAG_FENCING_TOKEN = 24, ROOM_TAG_VERSION = 25 };
enum { ROOM_TAG_BANS = 16, ROOM_TAG_FIRST_PROPERTY_MAP = 32 /* one tag for each map */ };
enum {
    ROOM_TAG_TICK = 8,
    ROOM_TAG_COMMAND_GENERATION,
    ROOM_TAG_COMMAND_TICK,
    ROOM_TAG_SEEN_PLAYER_ID,
    ROOM_TAG_SEEN_INCARNATION
};

enum {
    MEMBER_MAX_BYTES = BT_SECRET_BYTES + BT_TOKEN_MAX_BYTES + sizeof((bt_member *)0)->identity + 32
};

/* An encoded field exceeds its size in memory only by a length prefix or a varint's fifth byte. */
_Static_assert(sizeof(bt_roster) + (size_t)BT_MAX_MEMBERS * (MEMBER_MAX_BYTES + 8) +
                       BT_LAYOUT_MAX_BYTES + BT_PROPERTY_MAPS * (sizeof(bt_properties) + 3) +
                       (size_t)BT_ROOM_MAX_BANS * BT_ROOM_BAN_BYTES + 1024 <=
                   BT_RECORD_MAX_BYTES,
               "BT_RECORD_MAX_BYTES must hold a room with BT_MAX_MEMBERS members");

static const char magic[4] = {'b', 'r', 'e', 'c'};

static void compute_checksum(const uint8_t *data, size_t size, uint8_t checksum[CHECKSUM_BYTES]) {
    crypto_generichash(checksum, CHECKSUM_BYTES, data, size, NULL, 0);
}

static void write_identity(baton_writer *w, const bt_identity *identity) {
    uint8_t address[sizeof identity->address];
    baton_writer encoded = baton_writer_on(address, sizeof address);
    baton_write_bytes(&encoded, identity->address.ip, sizeof identity->address.ip);
    baton_write_u32(&encoded, identity->address.scope);
    baton_write_u16(&encoded, identity->address.port);
    baton_write_u8(&encoded, identity->address.is_browser);
    bt_extension_write_span(w, MEMBER_TAG_ADDRESS, (bt_span){address, encoded.size});
    bt_extension_write_text(w, MEMBER_TAG_ACCOUNT, identity->account);
}

static bool read_identity(bt_span extensions, bt_identity *identity) {
    const bt_span address = bt_extension_get_span(extensions, MEMBER_TAG_ADDRESS);
    baton_reader r = baton_reader_on(address.data, address.size);
    baton_read_bytes(&r, identity->address.ip, sizeof identity->address.ip);
    identity->address.scope = baton_read_u32(&r);
    identity->address.port = baton_read_u16(&r);
    identity->address.is_browser = baton_read_u8(&r) != 0;
    return bt_extension_get_text(extensions, MEMBER_TAG_ACCOUNT, identity->account,
                                 sizeof identity->account);
}

static void write_bans_and_properties(baton_writer *w, const bt_room *room) {
    bt_extension_write_span(w, ROOM_TAG_BANS, (bt_span){room->bans.hashes, room->bans.size});
    /* The size prefix keeps an emptied map in the record: an interrupted member has yet to get it.
     */
    for (uint32_t i = 0; i < BT_PROPERTY_MAPS; i++) {
        uint8_t bytes[sizeof(bt_properties)];
        baton_writer map = baton_writer_on(bytes, sizeof bytes);
        if (room->properties.maps[i])
            bt_properties_write(&map, bt_property_table_get(&room->properties, i));
        bt_extension_write_span(w, ROOM_TAG_FIRST_PROPERTY_MAP + i, (bt_span){bytes, map.size});
    }
}

static baton_result read_bans_and_properties(bt_span extensions, bt_room *room) {
    for (uint32_t i = 0; i < BT_PROPERTY_MAPS; i++) {
        const bt_span map = bt_extension_get_span(extensions, ROOM_TAG_FIRST_PROPERTY_MAP + i);
        if (map.size == 0) continue;
        baton_reader r = baton_reader_on(map.data, map.size);
        bt_properties properties;
        bt_properties_read(&r, &properties);
        if (r.failed) return BATON_PROTOCOL_ERROR;
        if (!bt_property_table_set(&room->properties, i, &properties)) return BATON_NO_MEMORY;
    }
    return bt_room_bans_add_hashes(&room->bans, bt_extension_get_span(extensions, ROOM_TAG_BANS));
}

static void write_ownership(baton_writer *w, const bt_ownership_state *ownership) {
    uint8_t token[sizeof ownership->token];
    baton_writer encoded = baton_writer_on(token, sizeof token);
    if (ownership->token) baton_write_u64(&encoded, ownership->token);
    bt_extension_write_span(w, ROOM_TAG_FENCING_TOKEN, (bt_span){token, encoded.size});
    bt_extension_write_varint(w, ROOM_TAG_VERSION, ownership->version);
}

static void read_ownership(bt_span extensions, bt_ownership_state *ownership) {
    const bt_span token = bt_extension_get_span(extensions, ROOM_TAG_FENCING_TOKEN);
    baton_reader r = baton_reader_on(token.data, token.size);
    ownership->token = baton_read_u64(&r);
    ownership->version = bt_extension_get_varint(extensions, ROOM_TAG_VERSION);
}

static void write_member(baton_writer *w, const bt_member *member) {
    baton_write_bytes(w, member->secret, BT_SECRET_BYTES);
    baton_write_u64(w, member->instance_id);
    baton_write_varint(w, member->last_command_number);
    bt_flags_write(w, (const bool[]){member->lockstep.exempt, member->is_token_inherited}, 2);
    bt_span_write(w, (bt_span){member->token, member->token_size});
    write_identity(w, &member->identity);
    bt_extension_end_block(w);
}

static void read_member(baton_reader *r, bt_extension_mode mode, bt_member *member) {
    baton_read_bytes(r, member->secret, BT_SECRET_BYTES);
    member->instance_id = baton_read_u64(r);
    member->last_command_number = baton_read_varint(r);
    bt_flags_read(r, (bool *const[]){&member->lockstep.exempt, &member->is_token_inherited}, 2);
    const bt_span token = bt_span_read(r, BT_TOKEN_MAX_BYTES);
    member->token_size = (uint16_t)token.size;
    if (token.size) memcpy(member->token, token.data, token.size);
    const bt_span extensions = bt_extension_read_block(r, mode);
    r->failed |= !read_identity(extensions, &member->identity);
}

static void write_room(baton_writer *w, const bt_room *room, bt_time now) {
    baton_write_bytes(w, magic, sizeof magic);
    baton_write_u8(w, FORMAT_VERSION);
    baton_write_bytes(w, room->env.context->identity.public_key, BT_KEY_BYTES);
    baton_write_text(w, room->code);
    bt_room_settings_write(w, &room->settings);
    bt_span_write(w, (bt_span){room->layout, room->layout_size});
    bt_span_write(w, (bt_span){room->password_key, room->has_password ? BT_KEY_BYTES : 0});

    const bt_time remaining_pause_us = bt_max_u64(room->migration.pause_until, now) - now;
    baton_write_u64(w, room->id);
    baton_write_varint(w, room->last_player_id);
    baton_write_varint(w, room->migration.epoch_generation);
    baton_write_varint(w, (uint32_t)(remaining_pause_us / BT_MS(1)));
    bt_roster_write(w, &room->roster);
    for (size_t i = 0; i < BT_MAX_MEMBERS; i++)
        if (room->members[i]) write_member(w, room->members[i]);
    bt_extension_write_varint(w, ROOM_TAG_TICK, room->recorded_tick);
    bt_extension_write_varint(w, ROOM_TAG_COMMAND_GENERATION, room->command_state.generation);
    bt_extension_write_varint(w, ROOM_TAG_COMMAND_TICK, room->command_state.tick);
    bt_extension_write_varint(w, ROOM_TAG_SEEN_PLAYER_ID, room->joins_seen.player_id);
    bt_extension_write_varint(w, ROOM_TAG_SEEN_INCARNATION, room->joins_seen.incarnation);
    write_bans_and_properties(w, room);
    write_ownership(w, &room->ownership);
    bt_extension_end_block(w);
}

/* Reads the fields that follow the arguments of bt_room_new. */
static baton_result read_room_body(baton_reader *r, bt_extension_mode mode, bt_room *room,
                                   bt_time now) {
    room->id = baton_read_u64(r);
    room->last_player_id = baton_read_varint(r);
    room->migration.epoch_generation = baton_read_varint(r);
    room->migration.pause_until = now + BT_MS(baton_read_varint(r));
    bt_roster_read(r, mode, &room->roster);
    r->failed |= !bt_roster_fits(&room->roster, &room->settings);
    for (size_t i = 0; i < BT_MAX_MEMBERS && !r->failed; i++) {
        const bt_roster_entry *entry = &room->roster.members[i];
        r->failed |= entry->can_lead && (!entry->incarnation || i > BT_DEDICATED_INDEX);
        if (!entry->incarnation) continue;
        bt_member *member = bt_member_new(room, (uint8_t)i, now);
        if (!member) return BATON_NO_MEMORY;
        read_member(r, mode, member);
        if (!bt_member_register(member)) return BATON_NO_MEMORY;
    }
    const bt_span extensions = bt_extension_read_block(r, mode);
    read_ownership(extensions, &room->ownership);
    room->recorded_tick = bt_extension_get_varint(extensions, ROOM_TAG_TICK);
    room->command_state.generation =
        bt_extension_get_varint(extensions, ROOM_TAG_COMMAND_GENERATION);
    room->command_state.tick = bt_extension_get_varint(extensions, ROOM_TAG_COMMAND_TICK);
    room->joins_seen.player_id = bt_extension_get_varint(extensions, ROOM_TAG_SEEN_PLAYER_ID);
    room->joins_seen.incarnation = bt_extension_get_varint(extensions, ROOM_TAG_SEEN_INCARNATION);
    if (room->roster.revision == 0) room->roster.revision = 1; /* format 1 has none */
    return r->failed ? BATON_PROTOCOL_ERROR : read_bans_and_properties(extensions, room);
}

size_t bt_record_write(const bt_room *room, uint8_t buffer[BT_RECORD_MAX_BYTES], bt_time now) {
    baton_writer w = baton_writer_on(buffer, BT_RECORD_MAX_BYTES);
    uint8_t checksum[CHECKSUM_BYTES];
    write_room(&w, room, now);
    compute_checksum(w.data, w.size, checksum);
    baton_write_bytes(&w, checksum, sizeof checksum);
    return w.size;
}

void bt_record_store(bt_room *room, uint8_t buffer[BT_RECORD_MAX_BYTES], bt_time now) {
    const bt_cluster_hooks *cluster = &room->env.context->cluster;
    const bt_relay_hooks *hooks = &room->env.context->io.hooks;
    if (cluster->context) cluster->update_room(cluster->context, room, now);
    if (!hooks->store_record) return;
    const size_t size = room->state == BT_ROOM_ENDED ? 0 : bt_record_write(room, buffer, now);
    hooks->store_record(hooks->context, room->id, (bt_span){buffer, size});
    sodium_memzero(buffer, size);
}

static bool verify_magic_and_checksum(bt_span record) {
    uint8_t checksum[CHECKSUM_BYTES];
    if (record.size < sizeof magic + CHECKSUM_BYTES) return false;
    compute_checksum(record.data, record.size - CHECKSUM_BYTES, checksum);
    return memcmp(record.data, magic, sizeof magic) == 0 &&
           memcmp(record.data + record.size - CHECKSUM_BYTES, checksum, sizeof checksum) == 0;
}

baton_result bt_record_restore(const bt_room_env *env, bt_span record, uint64_t downtime_ms,
                               bt_time now, bt_room **restored) {
    if (!verify_magic_and_checksum(record)) return BATON_PROTOCOL_ERROR;
    baton_reader r =
        baton_reader_on(record.data + sizeof magic, record.size - sizeof magic - CHECKSUM_BYTES);
    const uint8_t format = baton_read_u8(&r);
    if (format < FORMAT_WITHOUT_EXTENSIONS || format > FORMAT_VERSION) return BATON_VERSION_DIFFERS;
    const bt_extension_mode mode =
        format == FORMAT_WITHOUT_EXTENSIONS ? BT_WITHOUT_EXTENSIONS : BT_WITH_EXTENSIONS;

    char code[BT_NAME_MAX_BYTES + 1];
    bt_room_settings settings;
    const uint8_t *relay_key = baton_read_span(&r, BT_KEY_BYTES);
    baton_read_text(&r, code, sizeof code);
    bt_room_settings_read(&r, mode, &settings);
    const bt_span layout = bt_span_read(&r, BT_LAYOUT_MAX_BYTES);
    const bt_span password_key = bt_span_read(&r, BT_KEY_BYTES);
    if (r.failed || !bt_room_code_is_valid(code) || password_key.size % BT_KEY_BYTES != 0)
        return BATON_PROTOCOL_ERROR;
    if (memcmp(relay_key, env->context->identity.public_key, BT_KEY_BYTES) != 0)
        return BATON_WRONG_KEY;
    if (downtime_ms > settings.timeout_ms) return BATON_TIMED_OUT;
    if (bt_room_table_find(env->rooms, code)) return BATON_NAME_TAKEN;

    bt_room *room = bt_room_new(env, code, &settings, layout, password_key, now);
    if (!room) return BATON_NO_MEMORY;
    const baton_result result = read_room_body(&r, mode, room, now);
    if (result == BATON_OK) *restored = room;
    else bt_room_free(room);
    return result;
}
