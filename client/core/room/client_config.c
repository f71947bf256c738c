/* Validates baton_options and converts them to a join request. */
#include "client/core/room/client_config.h"

#include "client/core/room/metadata.h"
#include "common/base/escape.h"
#include "common/base/pasted_text.h"
#include "common/base/room_code.h"
#include "common/wire/input_report.h"

#include <sodium.h>
#include <stdio.h>

_Static_assert((int)BATON_MAX_PLAYERS == BT_SLOTS && (int)BATON_MAX_SPECTATORS == BT_SPECTATORS &&
                   (int)BATON_MAX_STATE == BT_STATE_MAX_BYTES &&
                   (int)BATON_MAX_LARGE_STATE == BT_LARGE_STATE_MAX_BYTES &&
                   (int)BATON_MAX_NAME == BT_NAME_MAX_BYTES &&
                   (int)BATON_MAX_TOKEN == BT_TOKEN_MAX_BYTES &&
                   (int)BATON_MAX_INPUT_VARS == BT_VARS_MAX_BYTES &&
                   BATON_KEYS + BATON_BUTTONS == BT_KEYS && (int)BATON_AXES == BT_AXES,
               "the limits in baton.h must equal the protocol's");

enum { DEFAULT_TICK_RATE_HZ = 60, DEFAULT_SYNC_WINDOW_TICKS = 16, DEFAULT_TAKEOVER_MS = 3000 };
enum { DEFAULT_MAX_REWIND_MS = 400, REWIND_LIMIT_MAX_MS = 2000 };

/* Returns `default_value` if `value` is 0 or out of range. `error` keeps the first failure, so that
 * callers can run several checks and test it once. */
static long check_range(char *error, const char *name, long long value, long default_value,
                        long min, long max) {
    if (value == 0) return default_value;
    if (value >= min && value <= max) return (long)value;
    if (!error[0])
        snprintf(error, BT_ERROR_BYTES, "options.%s is %lld, but must be %ld to %ld.", name, value,
                 min, max);
    return default_value;
}

static void copy_text(char *error, const char *option, const char *text, char *copy,
                      int max_bytes) {
    const int size = snprintf(copy, (size_t)max_bytes + 1, "%s", text ? text : "");
    if (size > max_bytes && !error[0])
        snprintf(error, BT_ERROR_BYTES, "options.%s is %d bytes long, but the maximum is %d.",
                 option, size, max_bytes);
}

static void copy_properties(char *error, const char *option, const baton_property *list,
                            bt_properties *properties) {
    const char *key;
    char escaped[BT_ESCAPED_BYTES(BT_NAME_MAX_BYTES)];
    if (bt_property_list_encode(list, properties, &key) == BATON_OK || error[0]) return;
    snprintf(error, BT_ERROR_BYTES,
             "options.extra->%s exceeds a limit at key \"%s\": a key has 1 to %d bytes, a value "
             "at most %d, and all properties at most %d.",
             option, bt_escape_text(key, escaped, sizeof escaped), BT_NAME_MAX_BYTES,
             BT_TEXT_MAX_BYTES, BT_PROPERTIES_MAX_BYTES);
}

static void copy_extra_options(char *error, const baton_extra_options *extra,
                               baton_extra_options *copy) {
    /* `relay` stays the last required field when the struct grows. */
    if (extra->size >= offsetof(baton_extra_options, relay) + sizeof(void *))
        memcpy(copy, extra, (size_t)bt_min_u64(extra->size, sizeof *copy));
    else
        snprintf(error, BT_ERROR_BYTES,
                 "options.extra->size is %zu, but must be sizeof(baton_extra_options).",
                 extra->size);
}

static void check_token(char *error, const baton_options *options) {
    if (options->token)
        check_range(error, "token_size", (long long)options->token_size, 0, 0, BT_TOKEN_MAX_BYTES);
    else if (options->token_size && !error[0])
        snprintf(error, BT_ERROR_BYTES, "options.token is NULL, but options.token_size is %zu.",
                 options->token_size);
}

static void parse_room_settings(bt_room_settings *settings, const baton_options *options,
                                char *error) {
    const bool is_synchronised =
        options->sync == BATON_SYNC_ON ||
        (options->sync == BATON_SYNC_IF_TCP && options->transport == BATON_TCP);
    const long window = check_range(error, "sync_window", options->sync_window,
                                    DEFAULT_SYNC_WINDOW_TICKS, 1, BT_SYNC_WINDOW_MAX_TICKS);
    check_range(error, "sync", options->sync, 0, 0, BATON_SYNC_OFF);
    settings->sync_window = is_synchronised ? (uint8_t)window : 0;
    settings->max_players =
        (uint8_t)check_range(error, "max_players", options->max_players, BT_SLOTS, 1, BT_SLOTS);
    settings->min_players = (uint8_t)check_range(error, "min_players", options->min_players, 1, 1,
                                                 settings->max_players);
    settings->max_spectators =
        (uint8_t)check_range(error, "max_spectators", options->max_spectators, 0, 0, BT_SPECTATORS);
    settings->tick_rate = (uint8_t)check_range(error, "tick_rate", options->tick_rate,
                                               DEFAULT_TICK_RATE_HZ, 1, BT_TICK_RATE_MAX_HZ);
    const long state_rate =
        check_range(error, "state_rate", options->state_rate, 0, 1, settings->tick_rate);
    settings->state_rate =
        is_synchronised || state_rate == settings->tick_rate ? 0 : (uint8_t)state_rate;
    settings->takeover_ms =
        (uint32_t)check_range(error, "takeover_ms", options->takeover_ms, DEFAULT_TAKEOVER_MS,
                              BT_TAKEOVER_MIN_MS, INT32_MAX);
    settings->timeout_ms = (uint32_t)check_range(error, "timeout_ms", options->timeout_ms, 0,
                                                 BT_TIMEOUT_MIN_MS, INT32_MAX);
    settings->wait_ms = options->wait_ms;
    settings->can_lead = options->can_lead;
    settings->manual_start = options->manual_start;
    settings->fill_virtual = options->fill_virtual;
    settings->late_join = options->late_join;
    settings->listed = options->listed;
    settings->dedicated = options->dedicated;
    settings->predicted = (options->move || options->predict) && !is_synchronised;
}

static void parse_quick_match(bt_client_config *config, const baton_options *options,
                              bt_client_mode mode, char *error) {
    bt_room_settings *settings = &config->join_request.settings;
    copy_text(error, "match_key", options->match_key, settings->match_key, BT_MATCH_KEY_MAX_BYTES);
    /* A room from baton_host is private unless its host has made it public in every respect. */
    settings->quick_match = mode == BT_CLIENT_MODE_JOIN_OR_HOST ||
                            (settings->match_key[0] && options->listed && !config->has_password);
    const char *conflict = config->has_password                ? "password"
                           : options->room && options->room[0] ? "room"
                           : options->dedicated                ? "dedicated"
                                                               : NULL;
    if (mode == BT_CLIENT_MODE_JOIN_OR_HOST && conflict && !error[0])
        snprintf(error, BT_ERROR_BYTES,
                 "options.%s is invalid for baton_join_or_host. Use baton_host or baton_join.",
                 conflict);
}

static baton_result set_error(char *error, baton_result result, const char *message) {
    snprintf(error, BT_ERROR_BYTES, "%s", message);
    return result;
}

static baton_result parse_url(bt_client_config *config, const char *url, char *error) {
    if (!bt_relay_list_is_list(url)) {
        const char *url_error = bt_invite_parse(url, BT_DEFAULT_PORT, &config->target);
        return url_error ? set_error(error, BATON_BAD_URL, url_error) : BATON_OK;
    }
    const char *item_error = bt_relay_list_parse(url, &config->relays);
    config->target = config->relays.items[0];
    if (!item_error) return BATON_OK;
    snprintf(error, BT_ERROR_BYTES, "Item %zu of options.url is invalid. %s",
             config->relays.count + 1, item_error);
    return BATON_BAD_URL;
}

/* A joiner's `text` may be an invite, of which only the room code is used. */
static bool parse_room_option(const char *text, bool is_host, char code[BT_NAME_MAX_BYTES + 1]) {
    if (bt_room_code_parse(text, code)) return true;
    bt_invite invite;
    if (is_host || bt_invite_parse(text, BT_DEFAULT_PORT, &invite) != NULL) return false;
    memcpy(code, invite.room, sizeof invite.room);
    return invite.kind == BT_INVITE_PLAIN && invite.pinned && code[0];
}

static baton_result parse_target(bt_client_config *config, const baton_options *options,
                                 bt_client_mode mode, const bt_random *random, char *error) {
    const bool is_host = mode != BT_CLIENT_MODE_JOIN;
    const bool has_url = options->url && options->url[0];
    bt_invite *target = &config->target;
    if (has_url && parse_url(config, options->url, error) != BATON_OK) return BATON_BAD_URL;
    if (is_host && (!has_url || target->kind == BT_INVITE_TICKET))
        return set_error(error, BATON_BAD_URL,
                         has_url ? "options.url is a ticket, but hosting requires a relay address."
                                 : "options.url is empty, but hosting requires a relay address.");
    if (mode == BT_CLIENT_MODE_JOIN_OR_HOST && target->room[0])
        return set_error(error, BATON_BAD_URL,
                         "options.url has a room code, but baton_join_or_host chooses the room.");
    config->is_url_invite = !is_host && target->room[0];

    if (options->room && options->room[0]) {
        char code[BT_NAME_MAX_BYTES + 1];
        if (!parse_room_option(options->room, is_host, code))
            return set_error(
                error, BATON_BAD_ARGUMENT,
                "options.room must be 1 to 32 ASCII letters, digits, '-' or '_', or an "
                "invite to join.");
        char option_code[BT_NAME_MAX_BYTES + 1];
        char url_code[BT_NAME_MAX_BYTES + 1];
        bt_room_code_normalize(code, option_code);
        bt_room_code_normalize(target->room, url_code);
        if (url_code[0] && strcmp(option_code, url_code) != 0) {
            snprintf(error, BT_ERROR_BYTES,
                     "options.room is \"%s\", but the room code in options.url is \"%s\".", code,
                     target->room);
            return BATON_BAD_ARGUMENT;
        }
        snprintf(target->room, sizeof target->room, "%s", code);
    }
    if (is_host && !target->room[0]) bt_room_code_generate(random, target->room);
    if (has_url && !target->room[0])
        return set_error(error, BATON_BAD_URL,
                         "options.url has no room code. Append /CODE, or set options.room.");
    return BATON_OK;
}

static baton_result bind_layout(bt_client_config *config, const baton_options *options,
                                bool is_host, char *error) {
    bt_join_request *join_request = &config->join_request;
    const baton_block blocks[BT_BLOCKS] = {options->player, options->common, options->input,
                                           options->private_player};
    const baton_result result =
        bt_layout_bind(blocks, is_host ? join_request->settings.max_players : 1, &config->layout,
                       error, BT_ERROR_BYTES);
    if (result != BATON_OK) return result;
    if (is_host && !options->large_state &&
        !bt_layout_check_default_limit(config->layout, join_request->settings.max_players, error,
                                       BT_ERROR_BYTES))
        return BATON_BAD_LAYOUT;
    join_request->layout = bt_layout_get_encoded(config->layout);
    bt_layout_compute_hash(join_request->layout, config->layout_hash);
    join_request->layout_hash = (bt_span){config->layout_hash, sizeof config->layout_hash};
    join_request->settings.player_bytes =
        (uint16_t)bt_layout_get_packed_size(config->layout, BT_PLAYER_BLOCK);
    join_request->settings.private_bytes =
        (uint16_t)bt_layout_get_packed_size(config->layout, BT_PRIVATE_BLOCK);
    join_request->settings.common_bytes =
        (uint16_t)bt_layout_get_packed_size(config->layout, BT_COMMON_BLOCK);
    return BATON_OK;
}

baton_result bt_client_config_init(bt_client_config *config, const baton_options *options,
                                   bt_client_mode mode, const bt_random *random,
                                   char error[BT_ERROR_BYTES]) {
    const bool is_host = mode != BT_CLIENT_MODE_JOIN;
    bt_join_request *join_request = &config->join_request;
    config->has_password = options->password && options->password[0];
    config->has_relay_password = is_host && options->relay_password && options->relay_password[0];
    config->connect_timeout_ms =
        options->connect_timeout_ms ? options->connect_timeout_ms : BT_CONNECT_TIMEOUT_MS;
    config->move = options->move;
    config->predict = options->predict;
    config->log = options->log;
    config->logs_every_misprediction = options->log_level != BATON_LOG_INFO;
    config->trace = options->log && options->log_level == BATON_LOG_FRAMES;
    config->user = options->user;

    error[0] = '\0';
    if (options->extra) copy_extra_options(error, options->extra, &config->extra);
    config->transport =
        (baton_transport)check_range(error, "transport", options->transport, 0, 0, BATON_TCP);
    config->family = (baton_family)check_range(error, "family", options->family, 0, 0, BATON_IPV6);
    config->extra.max_rewind_ms =
        (uint32_t)check_range(error, "extra->max_rewind_ms", config->extra.max_rewind_ms,
                              DEFAULT_MAX_REWIND_MS, 1, REWIND_LIMIT_MAX_MS);
    check_token(error, options);
    copy_text(error, "game", options->game, join_request->game, BT_NAME_MAX_BYTES);
    copy_text(error, "name", options->name, join_request->name, BT_NAME_MAX_BYTES);
    copy_text(error, "auth_token", options->auth_token, config->auth_token,
              BT_AUTH_TOKEN_MAX_BYTES);
    bt_pasted_text_trim_space(config->auth_token);
    copy_properties(error, "player_properties", config->extra.player_properties,
                    &join_request->player_properties);
    if (is_host) {
        parse_room_settings(&join_request->settings, options, error);
        parse_quick_match(config, options, mode, error);
        copy_properties(error, "room_properties", config->extra.room_properties,
                        &join_request->room_properties);
    }
    if (error[0]) return BATON_BAD_ARGUMENT;
    if (options->move && options->predict)
        return set_error(error, BATON_BAD_ARGUMENT,
                         "options.move and options.predict are both set. Set only one.");
    if (is_host && options->spectate)
        return set_error(error, BATON_BAD_ARGUMENT,
                         "options.spectate is invalid for a host. See options.dedicated.");
    if (!join_request->game[0] && !options->spectate)
        return set_error(error, BATON_BAD_ARGUMENT,
                         "options.game is empty. Set it to a name such as \"circles/1\".");

    const baton_result result = parse_target(config, options, mode, random, error);
    if (result != BATON_OK) return result;
    join_request->mode = mode == BT_CLIENT_MODE_JOIN_OR_HOST ? BT_JOIN_MATCH
                         : is_host                           ? BT_JOIN_HOST
                         : options->spectate                 ? BT_JOIN_SPECTATE
                                                             : BT_JOIN_PLAY;
    join_request->can_lead = options->can_lead;
    memcpy(join_request->settings.game, join_request->game, sizeof join_request->game);
    random->fill(random->context, join_request->ticket.secret, sizeof join_request->ticket.secret);
    random->fill(random->context, &join_request->instance_id, sizeof join_request->instance_id);
    if (config->target.kind == BT_INVITE_TICKET) {
        join_request->mode = BT_JOIN_REJOIN;
        join_request->ticket = config->target.ticket;
    }
    if (options->token_size) memcpy(config->token, options->token, options->token_size);
    join_request->token = (bt_span){config->token, options->token_size};

    const bool accepts_any_layout = options->spectate && !options->player.size &&
                                    !options->common.size && !options->input.size &&
                                    !options->private_player.size;
    return accepts_any_layout ? BATON_OK : bind_layout(config, options, is_host, error);
}

void bt_client_config_clear(bt_client_config *config) {
    bt_layout_free(config->layout);
    sodium_memzero(config, sizeof *config);
}

baton_result bt_client_config_adopt_layout(bt_client_config *config, const bt_join_accept *accept) {
    const baton_result result =
        config->layout ? BATON_OK : bt_layout_decode(accept->layout, &config->layout);
    if (result != BATON_OK) return result;
    const bool sizes_match = bt_layout_get_packed_size(config->layout, BT_PLAYER_BLOCK) ==
                                 accept->settings.player_bytes &&
                             bt_layout_get_packed_size(config->layout, BT_COMMON_BLOCK) ==
                                 accept->settings.common_bytes &&
                             bt_layout_get_packed_size(config->layout, BT_PRIVATE_BLOCK) ==
                                 accept->settings.private_bytes;
    return sizes_match ? BATON_OK : BATON_PROTOCOL_ERROR;
}

void bt_client_config_remove_callbacks(bt_client_config *config) {
    config->log = NULL;
    config->move = NULL;
    config->predict = NULL;
}

void bt_client_config_log(const bt_client_config *config, const char *prefix, const char *detail) {
    if (!config->log) return;
    char line[BT_ERROR_BYTES + 32];
    snprintf(line, sizeof line, "%s %s", prefix, detail);
    config->log(line, config->user);
}
