/* Checks join requests, in an order that reveals nothing about a room to a peer that lacks its code
 * and password. */
#include "server/core/admission.h"

#include "common/crypto/password.h"
#include "server/core/access.h"
#include "server/core/fanout.h"
#include "server/core/liveness.h"
#include "server/core/lockstep.h"
#include "server/core/matchmaker.h"
#include "server/core/migration.h"
#include "server/core/pending_close.h"
#include "server/core/recovery.h"

#include <sodium.h>
#include <stdio.h>

typedef struct join_attempt {
    const bt_room_env *env;
    bt_session *session;
    const bt_address *address;
    const bt_join_request *request;
    bt_time now;
    bt_room *room;     /* with the request's code, or NULL */
    bt_member *member; /* with the request's secret, or NULL */
    bt_access access;  /* set for a new member */
} join_attempt;

/* Returns `reason`. */
static baton_result record_failure(const join_attempt *attempt, baton_result reason) {
    bt_address_limits_record_failed_attempt(attempt->env->address_limits, attempt->address,
                                            attempt->now);
    return reason;
}

static bool verify_password(const join_attempt *attempt, const uint8_t key[BT_KEY_BYTES]) {
    const bt_span proof = attempt->request->proof;
    return proof.size > 0 && bt_password_verify_proof(
                                 key, attempt->session->netchan.protection.keys.hash, proof.data);
}

/* Lets the cluster send the request to another relay. It follows every check that needs no room, so
 * that a refused peer costs no store operation and learns nothing from a redirect. */
static baton_result route_request(const join_attempt *attempt, const bt_identity *identity) {
    const bt_cluster_hooks *cluster = &attempt->env->context->cluster;
    return cluster->context ? cluster->route_join(cluster->context, attempt->session,
                                                  attempt->request, identity, attempt->now)
                            : BATON_OK;
}

static bt_member *find_member_by_secret(const bt_room *room,
                                        const uint8_t secret[BT_SECRET_BYTES]) {
    for (size_t i = 0; room && i < room->index_count; i++)
        if (room->members[i] && crypto_verify_16(room->members[i]->secret, secret) == 0)
            return room->members[i];
    return NULL;
}

static baton_result check_capacity(const join_attempt *attempt) {
    const bt_room_env *env = attempt->env;
    if (env->context->stats.sessions >= env->context->settings.limits.sessions)
        return BATON_RELAY_FULL;
    if (!bt_address_limits_has_capacity(env->address_limits, attempt->address))
        return BATON_ADDRESS_FULL;
    return BATON_OK;
}

static baton_result check_game_and_layout(const bt_room *room, const bt_join_request *request) {
    if (request->game[0] && strcmp(request->game, room->settings.game) != 0)
        return BATON_GAME_DIFFERS;
    if (request->layout_hash.size &&
        memcmp(request->layout_hash.data, room->layout_hash, BT_LAYOUT_HASH_BYTES) != 0)
        return BATON_LAYOUT_DIFFERS;
    return BATON_OK;
}

static baton_result host_room(join_attempt *attempt) {
    const bt_relay_context *context = attempt->env->context;
    const bt_join_request *request = attempt->request;
    if (!bt_access_can_host(context, &attempt->access)) return BATON_HOSTING_DENIED;
    if (context->settings.has_password && !verify_password(attempt, context->settings.password_key))
        return record_failure(attempt, BATON_WRONG_RELAY_PASSWORD);
    baton_result result = request->mode == BT_JOIN_HOST
                              ? route_request(attempt, &attempt->access.identity)
                              : BATON_OK;
    if (result != BATON_OK) return result;
    if (attempt->room) return record_failure(attempt, BATON_NAME_TAKEN);
    result = bt_context_get_health(context);
    if (result == BATON_OK) result = check_capacity(attempt);
    if (result != BATON_OK) return result;
    if (bt_room_settings_get_state_bytes(&request->settings) >
        context->settings.limits.max_state_bytes)
        return BATON_STATE_TOO_LARGE;
    if (!bt_address_limits_allow_room(attempt->env->address_limits, &attempt->access.identity))
        return BATON_TOO_MANY_ROOMS;

    bt_room_settings settings = request->settings;
    const bt_relay_limits *limits = &context->settings.limits;
    if (settings.timeout_ms == 0) settings.timeout_ms = limits->timeout_ms;
    else if (settings.timeout_ms > limits->max_timeout_ms)
        settings.timeout_ms = limits->max_timeout_ms;

    bt_room *room = bt_room_new(attempt->env, request->code, &settings, request->layout,
                                request->password_key, attempt->now);
    if (!room) return BATON_RELAY_FULL;
    const uint8_t index = settings.dedicated ? BT_DEDICATED_INDEX : 0;
    attempt->member =
        bt_room_add_member(room, index, request, &attempt->access.identity, attempt->now);
    if (!attempt->member) {
        bt_room_free(room);
        return BATON_RELAY_FULL;
    }
    attempt->room = room;
    return BATON_OK;
}

static baton_result join_room(join_attempt *attempt) {
    bt_room *room = attempt->room;
    const bt_join_request *request = attempt->request;
    if (!room) {
        bt_address_limits_record_unknown_code(attempt->env->address_limits, attempt->address,
                                              request->code, attempt->now);
        return BATON_NO_SUCH_ROOM;
    }
    /* A joiner with a password expects a master that knows it, and will send that master its token.
     * The proof of a quick match is for the relay's password. */
    const bool expects_password = request->proof.size > 0 && request->mode != BT_JOIN_MATCH;
    if (room->has_password ? !verify_password(attempt, room->password_key) : expects_password)
        return record_failure(attempt, BATON_WRONG_PASSWORD);
    if (bt_room_bans_cover(&room->bans, &attempt->access.identity)) return BATON_BANNED;

    uint8_t index = BT_NO_MEMBER;
    baton_result result = check_game_and_layout(room, request);
    if (result == BATON_OK)
        result = bt_room_find_free_index(room, request->mode == BT_JOIN_SPECTATE, &index);
    if (result == BATON_OK) result = check_capacity(attempt);
    if (result != BATON_OK) return result;
    attempt->member =
        bt_room_add_member(room, index, request, &attempt->access.identity, attempt->now);
    return attempt->member ? BATON_OK : BATON_RELAY_FULL;
}

/* The relay handles one request at a time, so simultaneous players find the first one's room. */
static baton_result match_room(join_attempt *attempt) {
    const bt_join_request *request = attempt->request;
    const bt_match_pool pool = bt_match_pool_compute(&request->settings, request->layout);
    bt_room *room = bt_matchmaker_find_room(attempt->env->rooms, &pool, &attempt->access.identity);
    if (!room) return host_room(attempt);
    attempt->room = room;
    return join_room(attempt);
}

static baton_result admit_new_member(join_attempt *attempt) {
    const bt_join_mode mode = attempt->request->mode;
    baton_result result = bt_access_authenticate(attempt->env->context, attempt->request,
                                                 attempt->room, attempt->address, &attempt->access);
    if (result != BATON_OK)
        return result == BATON_AUTH_REFUSED ? record_failure(attempt, result) : result;
    if (mode == BT_JOIN_HOST) return host_room(attempt);
    result = route_request(attempt, &attempt->access.identity);
    if (result != BATON_OK) return result;
    return mode == BT_JOIN_MATCH ? match_room(attempt) : join_room(attempt);
}

/* Returns the room that `request` names or, for a repeated quick match, has already joined. */
static bt_room *find_room(const bt_room_table *rooms, const bt_join_request *request) {
    const bt_member *member = request->mode == BT_JOIN_MATCH
                                  ? bt_room_table_find_member(rooms, request->ticket.secret)
                                  : NULL;
    return member ? member->room : bt_room_table_find(rooms, request->code);
}

/* For a request with a member's secret. No limit applies, so running matches survive overload. */
static baton_result resume_member(bt_member *member, const bt_join_request *request) {
    if (member->instance_id == request->instance_id) return BATON_OK;
    if (request->mode != BT_JOIN_REJOIN) return BATON_REPLACED;
    const baton_result result = check_game_and_layout(member->room, request);
    if (result == BATON_OK) bt_member_start_incarnation(member, request);
    return result;
}

/* A ticket with the wrong room_id reveals nothing, not even whether the code is in use. */
static baton_result get_ticket_refusal(const bt_room *room, const bt_join_request *request) {
    const bt_ticket *ticket = &request->ticket;
    if (!room || room->id != ticket->room_id) return BATON_ROOM_ENDED;
    const baton_result reason =
        bt_roster_get_departure_reason(&room->roster, ticket->player_id, BATON_TICKET_REFUSED);
    return request->mode == BT_JOIN_RESUME || reason == BATON_KICKED || reason == BATON_BANNED
               ? reason
               : BATON_TICKET_REFUSED;
}

/* On BATON_OK, attempt->room and attempt->member are set. */
static baton_result process_attempt(join_attempt *attempt) {
    const bt_join_request *request = attempt->request;
    const bt_ticket *ticket = &request->ticket;
    bt_member *member = attempt->member;
    const bool has_ticket = request->mode == BT_JOIN_RESUME || request->mode == BT_JOIN_REJOIN;
    if (attempt->env->context->stopped) return BATON_RELAY_STOPPED;
    if (member && has_ticket &&
        (ticket->room_id != member->room->id ||
         ticket->player_id != bt_member_get_entry(member)->player_id))
        return BATON_TICKET_REFUSED;
    if (member && bt_ban_list_covers(&attempt->env->context->bans, member->identity.account,
                                     attempt->address))
        return BATON_BANNED;
    const baton_result route_result =
        has_ticket ? route_request(attempt, member ? &member->identity : NULL) : BATON_OK;
    if (route_result != BATON_OK) return route_result;
    if (member) return resume_member(member, request);
    if (has_ticket) return get_ticket_refusal(attempt->room, request);
    if (!bt_address_limits_allow_attempt(attempt->env->address_limits, attempt->address,
                                         attempt->now))
        return BATON_RATE_LIMITED;
    return admit_new_member(attempt);
}

static void refuse_attempt(const join_attempt *attempt, baton_result reason) {
    bt_relay_context *context = attempt->env->context;
    const bt_room *room = attempt->room;
    bt_closed closed = {.reason = reason};
    if (attempt->access.error_text)
        snprintf(closed.text, sizeof closed.text, "%s", attempt->access.error_text);
    if (reason == BATON_STATE_TOO_LARGE)
        snprintf(closed.text, sizeof closed.text,
                 "the state is %u bytes, and max_state_bytes is %u",
                 (unsigned)bt_room_settings_get_state_bytes(&attempt->request->settings),
                 (unsigned)context->settings.limits.max_state_bytes);
    if (room && reason == BATON_GAME_DIFFERS)
        memcpy(closed.text, room->settings.game, sizeof room->settings.game);
    if (room && reason == BATON_LAYOUT_DIFFERS)
        closed.layout = (bt_span){room->layout, room->layout_size};
    context->stats.refusals[reason]++;
    /* The code is not logged: a mistyped code is close to a real one, which is a secret. */
    bt_context_log_event(
        context, (bt_log_event){BT_LOG_EVENT_REFUSED, reason, .game = attempt->request->game,
                                .name = attempt->request->name, .address = attempt->address});
    bt_session_close(attempt->session, &closed, attempt->now);
}

bt_room *bt_admission_handle_request(const bt_room_env *env, bt_session *session,
                                     const bt_join_request *request, bt_time now) {
    if (bt_pending_close_resume(env->pending_closes, session, request, now)) return NULL;
    join_attempt attempt = {env,     session, &session->path.remote,
                            request, now,     .room = find_room(env->rooms, request)};
    attempt.member = find_member_by_secret(attempt.room, request->ticket.secret);
    const bool is_new_member = !attempt.member;
    const bool is_new_instance =
        attempt.member && attempt.member->instance_id != request->instance_id;
    const baton_result result = process_attempt(&attempt);
    if (result != BATON_OK) {
        if (result != BT_JOIN_DEFERRED) refuse_attempt(&attempt, result);
        return NULL;
    }

    bt_room *room = attempt.room;
    bt_member *member = attempt.member;
    if (is_new_member || is_new_instance) {
        bt_liveness_reset_poll_time(member);
        bt_lockstep_start_member(member);
        bt_fanout_reset_member(member);
    }
    /* Requests can be reordered, so the client may still be using the previous session. Closing it
     * without a reason makes that client resume. */
    if (!is_new_instance && member->session) bt_member_detach_session(member, now);
    bt_member_attach_session(member, session, now);
    if (is_new_member) {
        const bool is_host = bt_member_is_master(member);
        env->context->stats.joins++;
        bt_room_log_event(room, is_host ? BT_LOG_EVENT_ROOM_OPENED : BT_LOG_EVENT_JOINED,
                          member->index, BATON_OK);
    } else env->context->stats.resumes++;
    bt_lockstep_reset_timeout(member, now);
    bt_liveness_record_contact(member, now);
    if (!bt_fanout_queue_join_accept(member, request)) bt_member_detach_session(member, now);
    bt_recovery_handle_join(member, request, now);
    if (is_new_instance && bt_member_is_master(member))
        bt_migration_handle_master_restart(room, now);
    return room;
}
