/* The relay core's administration calls: statistics, listings, kick, close, drain and stop. */
#include "server/core/cluster_port.h"
#include "server/core/migration.h"
#include "server/core/relay_internal.h"
#include "server/core/room_list.h"

const uint8_t *bt_relay_get_public_key(const bt_relay *relay) {
    return relay->context.identity.public_key;
}

const bt_relay_stats *bt_relay_get_stats(const bt_relay *relay) {
    return &relay->context.stats;
}

uint32_t bt_relay_count_sessions(const bt_relay *relay, const char *transport_name) {
    const bt_hash_table *sessions = &relay->sessions.by_id;
    uint32_t count = 0;
    for (size_t i = 0; i < sessions->capacity; i++) {
        const bt_session *session = sessions->entries[i].value;
        count += session && session->member &&
                 strcmp(bt_context_get_transport(&relay->context, &session->path)->name,
                        transport_name) == 0;
    }
    return count;
}

const char *bt_drop_get_name(bt_drop drop) {
    static const char *const names[BT_DROP_KINDS] = {
        [BT_DROP_MALFORMED] = "malformed",
        [BT_DROP_UNKNOWN_SESSION] = "unknown_session",
        [BT_DROP_FORGED] = "forged",
        [BT_DROP_REPLAYED] = "replayed",
        [BT_DROP_FORBIDDEN] = "forbidden",
        [BT_DROP_HANDSHAKES] = "handshakes",
        [BT_DROP_HANDSHAKE_RATE] = "handshake_rate",
        [BT_DROP_ADDRESS_HANDSHAKE_RATE] = "address_handshake_rate",
        [BT_DROP_SESSION_PACKET_RATE] = "session_packet_rate",
        [BT_DROP_SESSION_BYTE_RATE] = "session_byte_rate",
        [BT_DROP_ROOM_PACKET_RATE] = "room_packet_rate",
        [BT_DROP_ROOM_BYTE_RATE] = "room_byte_rate"};
    return names[drop];
}

bt_cluster_port bt_relay_attach_cluster(bt_relay *relay, const bt_cluster_hooks *hooks) {
    relay->context.cluster = *hooks;
    return (bt_cluster_port){&relay->room_env, &relay->sessions, &relay->scratch};
}

void bt_relay_set_draining(bt_relay *relay, bool draining) {
    relay->context.draining = draining;
}

baton_result bt_relay_get_health(const bt_relay *relay) {
    return bt_context_get_health(&relay->context);
}

bool bt_relay_next_room(const bt_relay *relay, uint32_t *cursor, bt_room_info *info) {
    const bt_room *room = bt_room_table_get_next(&relay->rooms, cursor);
    if (room) bt_room_list_get_info(room, info);
    return room != NULL;
}

void bt_relay_list_rooms(const bt_relay *relay, const bt_list_request *request,
                         bt_listing *listing) {
    bt_room_list_get_page(&relay->room_env, request, listing);
}

static bt_member_info get_member_info(const bt_room *room, size_t index) {
    const bt_roster_entry *entry = &room->roster.members[index];
    const bt_session *session = room->members[index] ? room->members[index]->session : NULL;
    bt_member_info info = {.player_id = entry->player_id,
                           .slot = index < BT_SLOTS ? (int)index : -1,
                           .master = index == room->roster.master_index,
                           .is_virtual = entry->incarnation == 0,
                           .spectator = index >= BT_FIRST_SPECTATOR_INDEX,
                           .alive = entry->alive,
                           .interrupted = entry->interrupted,
                           .connected = session != NULL};
    memcpy(info.name, entry->name, sizeof info.name);
    if (room->members[index])
        memcpy(info.account, room->members[index]->identity.account, sizeof info.account);
    if (session) {
        info.transport_name = bt_context_get_transport(session->context, &session->path)->name;
        info.address = session->path.remote;
        info.round_trip_us =
            session->netchan.has_rtt_sample ? (uint32_t)session->netchan.round_trip_us : 0;
        info.loss = bt_packet_protection_get_loss(&session->netchan.protection);
    }
    return info;
}

baton_result bt_relay_list_members(const bt_relay *relay, const char *code,
                                   bt_member_info members[BT_MAX_MEMBERS], size_t *count) {
    const bt_room *room = bt_room_table_find(&relay->rooms, code);
    *count = 0;
    if (!room) return BATON_NO_SUCH_ROOM;
    for (size_t index = 0; index < BT_MAX_MEMBERS; index++)
        if (room->roster.members[index].player_id)
            members[(*count)++] = get_member_info(room, index);
    return BATON_OK;
}

static void flush_changes(bt_relay *relay, bt_room *room, bt_time now) {
    bt_fanout_flush_room(room, NULL, &relay->scratch, now);
    bt_session_table_advance(&relay->sessions, now);
}

baton_result bt_relay_kick(bt_relay *relay, const char *code, uint32_t player_id, const char *text,
                           bt_time now) {
    bt_room *room = bt_room_table_find(&relay->rooms, code);
    if (!room) return BATON_NO_SUCH_ROOM;
    const uint8_t index = bt_roster_find(&room->roster, player_id);
    if (index == BT_NO_MEMBER) return BATON_NO_SUCH_PLAYER;
    bt_migration_remove_member(room, index, BATON_KICKED, text ? text : "", now);
    flush_changes(relay, room, now);
    return BATON_OK;
}

baton_result bt_relay_close_room(bt_relay *relay, const char *code, const char *text, bt_time now) {
    bt_room *room = bt_room_table_find(&relay->rooms, code);
    if (!room) return BATON_NO_SUCH_ROOM;
    bt_migration_end_room(room, BATON_CLOSED_BY_OPERATOR, text ? text : "", now);
    flush_changes(relay, room, now);
    return BATON_OK;
}

static bool is_member_banned(const bt_ban_list *bans, const bt_member *member) {
    const bt_identity *identity = &member->identity;
    return bt_ban_list_covers(bans, identity->account,
                              member->session ? &member->session->path.remote : &identity->address);
}

/* The master is last, so that no banned member succeeds it. */
static void remove_banned_members(bt_relay *relay, bt_room *room, const bt_ban_list *bans,
                                  const char *text, bt_time now) {
    for (size_t i = 0; i < room->index_count; i++)
        if (room->members[i] && i != room->roster.master_index &&
            is_member_banned(bans, room->members[i]))
            bt_migration_remove_member(room, (uint8_t)i, BATON_BANNED, text, now);
    const bt_member *master = bt_room_get_master(room);
    if (master && is_member_banned(bans, master))
        bt_migration_remove_member(room, master->index, BATON_BANNED, text, now);
    if (room->state != BT_ROOM_RECORD_CLEAN) flush_changes(relay, room, now);
}

void bt_relay_set_bans(bt_relay *relay, bt_ban_list *bans, const char *text, bt_time now) {
    bt_ban_list *current = &relay->context.bans;
    bt_ban_list_clear(current);
    *current = *bans;
    *bans = (bt_ban_list){0};
    bt_ban_list_sort(current);
    uint32_t cursor = 0;
    for (bt_room *room; current->count && (room = bt_room_table_get_next(&relay->rooms, &cursor));)
        remove_banned_members(relay, room, current, text, now);
}

const bt_ban_list *bt_relay_get_bans(const bt_relay *relay) {
    return &relay->context.bans;
}

void bt_relay_stop(bt_relay *relay, bt_time now) {
    relay->context.stopped = true;
    bt_list *next = relay->sessions.unjoined.next;
    for (bt_session *session; (session = bt_session_table_get_unjoined(&relay->sessions, next));) {
        next = next->next;
        if (session->state != BT_SESSION_CLOSING) bt_session_free(session);
    }
    uint32_t cursor = 0;
    for (bt_room *room; (room = bt_room_table_get_next(&relay->rooms, &cursor));) {
        bt_migration_end_room(room, BATON_RELAY_STOPPED, "", now);
        flush_changes(relay, room, now);
    }
}
