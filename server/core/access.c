/* Applies a token's claims, the operator's bans and the hosting rule to a join request. */
#include "server/core/access.h"

static bool are_codes_equal(const char *a, const char *b) {
    char normalized_a[BT_NAME_MAX_BYTES + 1], normalized_b[BT_NAME_MAX_BYTES + 1];
    bt_room_code_normalize(a, normalized_a);
    bt_room_code_normalize(b, normalized_b);
    return strcmp(normalized_a, normalized_b) == 0;
}

/* Returns NULL if `claims` permit `request`, else the error text. */
static const char *check_scope(const bt_claims *claims, const bt_join_request *request,
                               const bt_room *room) {
    /* A spectator may omit the game, and a new room takes it from the settings. */
    const char *game = request->game;
    if (bt_join_mode_can_host(request->mode)) game = request->settings.game;
    else if (!game[0]) game = room ? room->settings.game : claims->game;
    if (claims->game[0] && strcmp(claims->game, game) != 0)
        return "the token's game claim names another game";
    if (claims->room[0] &&
        (request->mode == BT_JOIN_MATCH || !are_codes_equal(claims->room, request->code)))
        return "the token's room claim names another room";
    return NULL;
}

static baton_result verify_token(const bt_token_verifier *verifier, const bt_join_request *request,
                                 const bt_room *room, bt_access *access) {
    if (request->auth_token.size == 0) {
        access->error_text = "the relay requires options.auth_token";
        return BATON_AUTH_REFUSED;
    }
    bt_claims claims = {0};
    const baton_result result =
        verifier->verify(verifier->context, request->auth_token, &claims, &access->error_text);
    if (result != BATON_OK) return result;
    memcpy(access->identity.account, claims.account, sizeof claims.account);
    access->host_claim = claims.host;
    access->error_text = check_scope(&claims, request, room);
    return access->error_text ? BATON_AUTH_REFUSED : BATON_OK;
}

baton_result bt_access_authenticate(const bt_relay_context *context, const bt_join_request *request,
                                    const bt_room *room, const bt_address *address,
                                    bt_access *access) {
    const bt_token_verifier *verifier = &context->settings.token_verifier;
    *access = (bt_access){.identity.address = *address};
    const baton_result result =
        verifier->verify ? verify_token(verifier, request, room, access) : BATON_OK;
    if (result != BATON_OK) return result;
    return bt_ban_list_covers(&context->bans, access->identity.account, address) ? BATON_BANNED
                                                                                 : BATON_OK;
}

/* A loopback range means this machine's programs, not the pages that its browser opens. */
static bool is_in_hosting_ranges(const bt_relay_settings *settings, const bt_address *address) {
    for (size_t i = 0; i < settings->hosting_range_count; i++) {
        const bt_range *range = &settings->hosting_ranges[i];
        if (bt_range_contains(range, address) &&
            !(address->is_browser && bt_address_is_loopback(&range->address)))
            return true;
    }
    return false;
}

bool bt_access_can_host(const bt_relay_context *context, const bt_access *access) {
    const bt_relay_settings *settings = &context->settings;
    const bt_relay_io *io = &context->io;
    const bt_address *address = &access->identity.address;
    if (access->host_claim != BT_HOST_CLAIM_ABSENT)
        return access->host_claim == BT_HOST_CLAIM_ALLOWED;
    if (settings->hosting == BT_HOSTING_ANYONE || is_in_hosting_ranges(settings, address))
        return true;
    if (settings->hosting != BT_HOSTING_LOCAL || address->is_browser) return false;
    return bt_address_is_local(address) ||
           (!bt_address_is_ipv4(address) && io->is_on_link && io->is_on_link(io->context, address));
}
