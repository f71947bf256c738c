/* Handles batonctl's requests. */
#include "server/daemon/admin/request.h"

#include "common/base/escape.h"
#include "server/daemon/admin/ban_file.h"
#include "server/daemon/admin/cluster_report.h"
#include "server/daemon/admin/metrics.h"
#include "server/daemon/support/json_text.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct request {
    const bt_request_target *target;
    bt_relay *relay;
    bt_time now;
    const char *command, *code, *reason;
    const char *ban_kind, *ban_target;
    json_int_t player;
    int draining;
} request;

typedef struct field {
    const char *key;
    json_t *value;
} field;

/* Steals the reference to each `value`. Returns NULL if allocation failed. */
static json_t *make_object(const field *fields) {
    json_t *object = json_object();
    bool succeeded = true;
    for (; fields->key; fields++)
        succeeded &= json_object_set_new(object, fields->key, fields->value) == 0;
    if (succeeded) return object;
    json_decref(object);
    return NULL;
}

static json_t *make_integer(uint64_t value) {
    return json_integer((json_int_t)value);
}

static json_t *make_named_error(const char *error, json_t *message) {
    return json_pack("{ss so}", "error", error, "message", message);
}

static json_t *make_error(baton_result result, const char *message) {
    return make_named_error(baton_result_name(result), json_string(message));
}

static json_t *make_no_such_room_error(const request *r) {
    char escaped[BT_ESCAPED_BYTES(BT_NAME_MAX_BYTES)];
    return make_named_error(
        baton_result_name(BATON_NO_SUCH_ROOM),
        json_sprintf("no room has code \"%s\": see batonctl %s",
                     bt_escape_text(r->code, escaped, sizeof escaped),
                     r->target->status->cluster ? "find, if another relay has it" : "rooms"));
}

static json_t *make_result(const request *r, baton_result result) {
    switch (result) {
    case BATON_OK: return json_pack("{sb}", "ok", true);
    case BATON_NO_SUCH_ROOM: return make_no_such_room_error(r);
    case BATON_NO_SUCH_PLAYER:
        return make_named_error(baton_result_name(result),
                                json_sprintf("the room has no member with id %" JSON_INTEGER_FORMAT
                                             ": see batonctl players",
                                             r->player));
    default: return make_error(result, baton_result_text(result));
    }
}

/* ---- Queries ---- */

static const char *get_store_health(const bt_daemon_status *status) {
    if (!status->cluster) return "none";
    return bt_cluster_get_stats(status->cluster)->is_store_up ? "up" : "down";
}

static json_t *handle_status(const request *r) {
    const bt_daemon_status *status = r->target->status;
    const bt_relay_stats *stats = bt_relay_get_stats(r->relay);
    const bt_settings *settings = status->settings;
    char hosting[BT_HOSTING_TEXT_BYTES];
    bt_settings_format_hosting(settings, hosting);
    const field fields[] = {
        {"version", json_string(BATON_VERSION)},
        {"name", json_string(settings->name)},
        {"address", json_string(status->address)},
        {"port", json_integer(status->port)},
        {"pid", json_integer(getpid())},
        {"uptime_seconds", json_integer(time(NULL) - status->start_time)},
        {"health", json_string(bt_daemon_status_get_health(status))},
        {"draining", json_boolean(bt_relay_get_health(r->relay) == BATON_RELAY_DRAINING)},
        {"store", json_string(get_store_health(status))},
        {"hosting", json_string(hosting)},
        {"password", json_boolean(settings->password[0])},
        {"auth_token", json_boolean(bt_token_keys_are_set(&settings->token_keys))},
        {"rooms", make_integer(stats->rooms)},
        {"max_rooms", make_integer(settings->limits.rooms)},
        {"sessions", make_integer(stats->sessions)},
        {"max_sessions", make_integer(settings->limits.sessions)},
        {"handshakes", make_integer(stats->handshakes)},
        {"packets_received", make_integer(stats->packets_received)},
        {"packets_sent", make_integer(stats->packets_sent)},
        {"bytes_received", make_integer(stats->bytes_received)},
        {"bytes_sent", make_integer(stats->bytes_sent)},
        {"resumes", make_integer(stats->resumes)},
        {"takeovers", make_integer(stats->takeovers)},
        {0}};
    return make_object(fields);
}

static const char *get_role_name(const bt_member_info *member) {
    if (member->master) return "master";
    if (member->is_virtual) return "virtual";
    return member->spectator ? "spectator" : "player";
}

static json_t *encode_member(const bt_member_info *member) {
    char address[BT_ADDRESS_TEXT_BYTES];
    bt_address_format(&member->address, address);
    const bool is_connected = member->connected;
    const field fields[] = {
        {"id", make_integer(member->player_id)},
        {"slot", member->slot < 0 ? json_null() : json_integer(member->slot)},
        {"name", bt_json_make_string(member->name)},
        {"account", member->account[0] ? bt_json_make_string(member->account) : json_null()},
        {"role", json_string(get_role_name(member))},
        {"interrupted", json_boolean(member->interrupted)},
        {"transport", is_connected ? json_string(member->transport_name) : json_null()},
        {"address", is_connected ? json_string(address) : json_null()},
        {"round_trip_ms", is_connected ? json_real(member->round_trip_us / 1e3) : json_null()},
        {"loss_percent", is_connected ? json_real((int)(member->loss * 1e4) / 1e2) : json_null()},
        {0}};
    return make_object(fields);
}

static json_t *handle_players(const request *r) {
    bt_member_info members[BT_MAX_MEMBERS];
    size_t count;
    const baton_result result = bt_relay_list_members(r->relay, r->code, members, &count);
    if (result != BATON_OK) return make_result(r, result);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, encode_member(&members[i]));
    return json_pack("{so}", "players", list);
}

static bt_admin_response make_bans_page(const bt_relay *relay) {
    char *array = bt_ban_list_format(bt_relay_get_bans(relay)), *page;
    if (!array || asprintf(&page, "{\"bans\":%s}", array) < 0) page = NULL;
    free(array);
    return (bt_admin_response){.page = page};
}

static json_t *handle_metrics(const request *r) {
    json_auto_t *samples = json_object();
    char *text = bt_metrics_format(r->target->status, samples);
    json_t *response = json_pack("{sO ss}", "metrics", samples, "text", text);
    free(text);
    return response;
}

static json_t *encode_room(const bt_room_info *room, const bt_log *log) {
    char tag[BT_ROOM_TAG_DIGITS + 1];
    bt_log_format_room_tag(log, room->code, tag);
    const field fields[] = {{"code", json_string(room->code)},
                            {"tag", json_string(tag)},
                            {"game", bt_json_make_string(room->game)},
                            {"phase", json_string(room->playing ? "playing" : "lobby")},
                            {"players", make_integer(room->players)},
                            {"max_players", make_integer(room->max_players)},
                            {"spectators", make_integer(room->spectators)},
                            {"tick_rate", make_integer(room->tick_rate)},
                            {"master", make_integer(room->master_id)},
                            {"epoch", make_integer(room->epoch)},
                            {"listed", json_boolean(room->listed)},
                            {"locked", json_boolean(room->locked)},
                            {"password", json_boolean(room->needs_password)},
                            {"synchronised", json_boolean(room->synchronised)},
                            {0}};
    return make_object(fields);
}

/* The concatenated pages form one JSON object: the first page opens it and the last closes it. */
static bt_admin_response make_rooms_page(const bt_daemon_status *status, uint32_t cursor,
                                         bool is_first_page) {
    bt_admin_response response = {.has_more = true, .cursor = cursor};
    size_t size;
    FILE *out = open_memstream(&response.page, &size);
    if (!out) return (bt_admin_response){0};
    if (is_first_page) fputs("{\"rooms\":[", out);

    bool succeeded = true;
    bt_room_info room;
    for (int i = 0; i < BT_REQUEST_PAGE_ROOMS; i++) {
        response.has_more = bt_relay_next_room(status->relay, &response.cursor, &room);
        if (!response.has_more) break;
        if (!is_first_page || i > 0) fputc(',', out);
        json_t *encoded_room = encode_room(&room, status->log);
        succeeded &= json_dumpf(encoded_room, out, JSON_COMPACT) == 0;
        json_decref(encoded_room);
    }
    if (!response.has_more) fputs("]}", out);
    if (fclose(out) == 0 && succeeded) return response;
    free(response.page);
    return (bt_admin_response){0};
}

/* ---- Commands that change state ---- */

static json_t *handle_kick(const request *r) {
    if (r->player < 0 || r->player > UINT32_MAX) return make_result(r, BATON_NO_SUCH_PLAYER);
    return make_result(r, bt_relay_kick(r->relay, r->code, (uint32_t)r->player, r->reason, r->now));
}

static json_t *handle_ban_or_unban(const request *r) {
    const bool is_banned = strcmp(r->command, "ban") == 0;
    bt_ban ban;
    bt_error error;
    if (!bt_ban_parse(r->ban_kind, r->ban_target, &ban, &error))
        return make_error(BATON_BAD_ARGUMENT, error.text);
    if (!r->target->set_ban(r->target->context, &ban, is_banned, r->reason, &error))
        return make_named_error("ban_failed", bt_json_make_string(error.text));
    return make_result(r, BATON_OK);
}

static json_t *handle_close(const request *r) {
    return make_result(r, bt_relay_close_room(r->relay, r->code, r->reason, r->now));
}

static json_t *handle_drain(const request *r) {
    r->target->drain(r->target->context, r->draining);
    return json_pack("{sb sb sI}", "draining", r->draining, "cluster",
                     r->target->status->cluster != NULL, "rooms",
                     (json_int_t)bt_relay_get_stats(r->relay)->rooms);
}

static json_t *encode_setting_names(const bt_setting_list *list) {
    json_t *names = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(
            names, json_sprintf("[%s] %s", list->settings[i]->section, list->settings[i]->key));
    return names;
}

static json_t *handle_reload(const request *r) {
    bt_settings_diff diff;
    bt_error error;
    if (!r->target->reload(r->target->context, &diff, &error))
        return make_named_error("bad_settings", bt_json_make_string(error.text));
    return json_pack("{so so}", "applied", encode_setting_names(&diff.applied), "needs_restart",
                     encode_setting_names(&diff.need_restart));
}

/* ---- Parsing and dispatch ---- */

static json_t *dispatch_request(const request *r) {
    static const struct {
        const char *name;
        json_t *(*handle)(const request *r);
    } commands[] = {
        {"status", handle_status}, {"players", handle_players},  {"metrics", handle_metrics},
        {"kick", handle_kick},     {"drain", handle_drain},      {"reload", handle_reload},
        {"close", handle_close},   {"ban", handle_ban_or_unban}, {"unban", handle_ban_or_unban}};
    if (strlen(r->code) > BT_NAME_MAX_BYTES) return make_result(r, BATON_NO_SUCH_ROOM);
    if (strlen(r->reason) > BT_TEXT_MAX_BYTES)
        return make_named_error(baton_result_name(BATON_TOO_LARGE),
                                json_sprintf("reason has %zu bytes, but may have at most %d bytes",
                                             strlen(r->reason), BT_TEXT_MAX_BYTES));
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(r->command, commands[i].name) == 0) return commands[i].handle(r);
    return make_error(BATON_BAD_ARGUMENT, "unknown command: see batonctl --help");
}

static bt_admin_response make_single_page(json_t *object) {
    const bt_admin_response response = {.page = json_dumps(object, JSON_COMPACT)};
    json_decref(object);
    return response;
}

/* `code` is NULL to list the relays. */
static bt_admin_response start_query(bt_cluster *cluster, const char *code) {
    if (cluster) return (bt_admin_response){.query = bt_cluster_start_query(cluster, code)};
    return make_single_page(make_named_error(
        "no_cluster", json_string("this relay is in no cluster: [cluster] store is not set")));
}

bool bt_request_poll_query(bt_admin_response *response) {
    bt_query *query = response->query;
    const bt_query_result *result = bt_query_get_result(query);
    if (!result) return false;
    *response = make_single_page(bt_cluster_report_encode(result));
    bt_query_release(query);
    return true;
}

void bt_admin_response_clear(bt_admin_response *response) {
    free(response->page);
    bt_query_release(response->query);
    *response = (bt_admin_response){0};
}

bt_admin_response bt_request_handle(const bt_request_target *target, bt_span text, bt_time now) {
    request r = {.target = target,
                 .relay = target->status->relay,
                 .now = now,
                 .code = "",
                 .reason = "",
                 .ban_kind = "",
                 .ban_target = "",
                 .player = -1,
                 .draining = true};
    json_t *object = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    bt_admin_response response;
    if (json_unpack(object, "{ss s?s s?s s?I s?b s?s s?s !}", "command", &r.command, "code",
                    &r.code, "reason", &r.reason, "player", &r.player, "draining", &r.draining,
                    "kind", &r.ban_kind, "target", &r.ban_target) != 0)
        response = make_single_page(make_error(
            BATON_BAD_ARGUMENT,
            "malformed request: expected a JSON object with a command key, as batonctl sends"));
    else if (strcmp(r.command, "rooms") == 0) response = make_rooms_page(target->status, 0, true);
    else if (strcmp(r.command, "bans") == 0) response = make_bans_page(r.relay);
    else if (strcmp(r.command, "relays") == 0)
        response = start_query(target->status->cluster, NULL);
    else if (strcmp(r.command, "find") == 0)
        response = start_query(target->status->cluster, r.code);
    else response = make_single_page(dispatch_request(&r));
    json_decref(object);
    return response;
}

bt_admin_response bt_request_get_next_page(const bt_request_target *target, uint32_t cursor) {
    return make_rooms_page(target->status, cursor, false);
}
