/* Encodes the result of a query of the cluster, for batonctl. */
#include "server/daemon/admin/cluster_report.h"

static const char *get_health_name(const bt_relay_report *relay) {
    if (relay->lease_age_ms >= BT_LEASE_MS) return "down";
    if (relay->lease.health == BATON_OK) return "ok";
    return relay->lease.health == BATON_RELAY_DRAINING ? "draining" : "full";
}

static json_t *encode_relay(const bt_relay_report *relay) {
    const bt_lease *lease = &relay->lease;
    char address[BT_ADDRESS_TEXT_BYTES];
    bt_address_format(lease->endpoint.addresses, address);
    return json_pack("{ss ss ss sI sI sI sb}", "address", address, "name", lease->name, "health",
                     get_health_name(relay), "rooms", (json_int_t)lease->rooms, "sessions",
                     (json_int_t)lease->sessions, "lease_age_ms", (json_int_t)relay->lease_age_ms,
                     "self", relay->is_self);
}

static json_t *encode_room(const bt_checkpoint *room) {
    json_int_t player_count = 0;
    for (size_t slot = 0; slot < BT_SLOTS; slot++) player_count += room->voter_tags[slot] != 0;
    return json_pack("{ss sI sI}", "phase", bt_round_is_playing(room->round) ? "playing" : "lobby",
                     "players", player_count, "epoch", (json_int_t)room->epoch);
}

json_t *bt_cluster_report_encode(const bt_query_result *result) {
    if (result->result != BATON_OK)
        return json_pack("{ss ss}", "error", baton_result_name(result->result), "message",
                         result->result == BATON_NO_SUCH_ROOM
                             ? "no relay of the cluster has a room with that code"
                             : baton_result_text(result->result));
    json_t *relays = json_array();
    for (size_t i = 0; i < result->relay_count; i++)
        json_array_append_new(relays, encode_relay(&result->relays[i]));
    if (!result->is_room) return json_pack("{so}", "relays", relays);
    return json_pack("{so so}", "room", encode_room(&result->room), "relays", relays);
}
