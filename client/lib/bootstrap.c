/* The steps of a join that the pure core cannot run: searches, name lookup and key derivation. */
#include "client/lib/bootstrap.h"

#include "client/lib/async_job.h"
#include "common/base/room_code.h"

#include <stdio.h>

enum { DETAIL_BYTES = BT_HOST_MAX_BYTES + 128 };

#define LOOKUP_INTERVAL_US BT_MS(1000)

/* Frees the resources of the current state. */
static void set_state(bt_bootstrap *bootstrap, bt_bootstrap_state state) {
    bt_lan_close(bootstrap->lan);
    bt_relay_probe_free(bootstrap->probe);
    bt_name_lookup_free(bootstrap->lookup);
    bt_key_derivation_free(bootstrap->derivation);
    bootstrap->lan = NULL;
    bootstrap->probe = NULL;
    bootstrap->lookup = NULL;
    bootstrap->derivation = NULL;
    bootstrap->state = state;
}

static void fail_client(bt_bootstrap *bootstrap, baton_result reason, const char *detail) {
    bt_client_fail(bootstrap->client, reason, detail);
    bt_bootstrap_finish(bootstrap);
}

/* ---- Name lookup ---- */

static void start_lookup(bt_bootstrap *bootstrap) {
    set_state(bootstrap, BT_BOOTSTRAP_RESOLVING);
    bootstrap->lookup =
        bt_name_lookup_start(bt_client_get_target(bootstrap->client), bootstrap->family);
    if (!bootstrap->lookup) fail_client(bootstrap, BATON_NO_MEMORY, NULL);
}

static void fail_lookup(bt_bootstrap *bootstrap, bool is_timed_out) {
    static const char family_names[][6] = {[BATON_IPV4] = "IPv4 ", [BATON_IPV6] = "IPv6 "};
    char detail[DETAIL_BYTES];
    snprintf(detail, sizeof detail,
             "No %saddress was found for %s%s. Check the host name and the network connection.",
             family_names[bootstrap->family], bt_client_get_target(bootstrap->client)->host,
             is_timed_out ? " before the connect timeout" : "");
    fail_client(bootstrap, BATON_UNKNOWN_ADDRESS, detail);
}

static void poll_lookup(bt_bootstrap *bootstrap, bt_time now) {
    const bool is_timed_out = bt_client_is_connect_timed_out(bootstrap->client, now);
    bt_name_lookup_result lookup;
    if (!bt_name_lookup_poll(&bootstrap->lookup, is_timed_out, &lookup)) return;
    if (lookup.result == BATON_UNKNOWN_ADDRESS) {
        fail_lookup(bootstrap, lookup.is_timed_out);
    } else if (lookup.result != BATON_OK) {
        fail_client(bootstrap, lookup.result, NULL);
    } else {
        bt_client_connect(bootstrap->client, lookup.addresses, lookup.address_count, now);
        set_state(bootstrap, BT_BOOTSTRAP_IDLE);
    }
}

/* The relay may have moved. A failure is ignored, because the known addresses are still tried. */
static void poll_resume_lookup(bt_bootstrap *bootstrap, bt_time now) {
    if (!bootstrap->lookup && now >= bootstrap->next_lookup_time &&
        bt_client_needs_lookup(bootstrap->client))
        bootstrap->lookup =
            bt_name_lookup_start(bt_client_get_target(bootstrap->client), bootstrap->family);
    bt_name_lookup_result lookup;
    if (!bootstrap->lookup || !bt_name_lookup_poll(&bootstrap->lookup, false, &lookup)) return;
    bt_client_connect(bootstrap->client, lookup.addresses, lookup.address_count, now);
    bootstrap->next_lookup_time = now + LOOKUP_INTERVAL_US;
}

/* The core needs an address for its path. The transport ignores it. */
static void connect_in_memory(const bt_bootstrap *bootstrap, bt_time now) {
    const bt_address address = bt_address_loopback(true);
    bt_client_connect(bootstrap->client, &address, 1, now);
}

/* ---- LAN search ---- */

static void start_search(bt_bootstrap *bootstrap, const baton_options *options) {
#ifdef __EMSCRIPTEN__
    fail_client(bootstrap, BATON_BAD_URL,
                "options.url is missing, but a browser cannot search the LAN.");
    return;
#endif
    set_state(bootstrap, BT_BOOTSTRAP_SEARCHING);
    bt_room_code_normalize(bt_client_get_target(bootstrap->client)->room, bootstrap->room_code);
    bt_list_request request = {0};
    snprintf(request.game, sizeof request.game, "%s", options->game ? options->game : "");
    const baton_result result =
        bt_lan_open(&request, options->family, options->discovery_port, &bootstrap->lan);
    if (result != BATON_OK) fail_client(bootstrap, result, NULL);
}

static bool is_matching_room(const bt_bootstrap *bootstrap, const bt_listed_room *room) {
    char code[BT_NAME_MAX_BYTES + 1];
    bt_room_code_normalize(room->code, code);
    /* A room requested by name matches even if closed, so that the relay reports the reason. */
    if (bootstrap->room_code[0]) return strcmp(code, bootstrap->room_code) == 0;
    return (room->open || bootstrap->is_spectator) &&
           room->needs_password == (bootstrap->passwords.texts[BT_ROOM_PASSWORD] != NULL);
}

static const char *get_search_error(const bt_bootstrap *bootstrap) {
    if (!bootstrap->has_found_relay)
        return "No response arrived from the LAN. Either no relay has discovery enabled, or a "
               "firewall on this machine drops responses to broadcasts (UDP from the discovery "
               "port). An invite in options.url needs neither.";
    if (!bootstrap->has_found_room || bootstrap->room_code[0])
        return "No relay on the LAN lists a room that matches options.game and options.room. Check "
               "that the host set options.listed, or set options.url to an invite.";
    return "Every room of options.game on the LAN is full, locked, in progress or does not match "
           "options.password.";
}

static void poll_search(bt_bootstrap *bootstrap, bt_time now) {
    for (bt_room_page page; bt_lan_poll(bootstrap->lan, now, &page);) {
        bootstrap->has_found_relay = true;
        for (size_t i = 0; i < page.listing.count; i++) {
            bootstrap->has_found_room = true;
            if (!is_matching_room(bootstrap, &page.listing.rooms[i])) continue;
            const bt_invite invite = bt_room_page_get_invite(&page, i);
            bt_client_set_target(bootstrap->client, &invite);
            start_lookup(bootstrap);
            return;
        }
    }
    if (bt_client_is_connect_timed_out(bootstrap->client, now))
        fail_client(bootstrap, BATON_NO_SUCH_ROOM, get_search_error(bootstrap));
}

/* ---- Nearest relay ---- */

static void start_probe(bt_bootstrap *bootstrap, const baton_options *options, bool is_host) {
    set_state(bootstrap, BT_BOOTSTRAP_PROBING);
    bootstrap->probe =
        bt_relay_probe_start(bt_client_get_relays(bootstrap->client), options, is_host);
    if (!bootstrap->probe) fail_client(bootstrap, BATON_NO_MEMORY, NULL);
}

static void poll_probe(bt_bootstrap *bootstrap) {
    baton_result result;
    const bt_relay_list *ranked = bt_relay_probe_poll(bootstrap->probe, &result);
    if (!ranked) return;
    if (result != BATON_OK) {
        fail_client(bootstrap, result, NULL);
        return;
    }
    bt_client_set_relays(bootstrap->client, ranked);
    start_lookup(bootstrap);
}

/* ---- Key derivation ---- */

static void poll_key_request(bt_bootstrap *bootstrap) {
    const uint8_t *relay_key = bt_client_get_key_request(bootstrap->client);
    if (!relay_key) return;
    set_state(bootstrap, BT_BOOTSTRAP_DERIVING_KEYS);
    bootstrap->derivation = bt_key_derivation_start(bt_client_get_target(bootstrap->client),
                                                    relay_key, &bootstrap->passwords);
    if (!bootstrap->derivation) fail_client(bootstrap, BATON_NO_MEMORY, NULL);
}

static void poll_derivation(bt_bootstrap *bootstrap) {
    baton_result result;
    const bt_derived_keys *derived = bt_key_derivation_poll(bootstrap->derivation, &result);
    if (!derived) return;
    if (result != BATON_OK) {
        fail_client(bootstrap, result, NULL);
        return;
    }
    bt_client_set_password_keys(bootstrap->client, derived->relay_key,
                                derived->keys[BT_ROOM_PASSWORD], derived->keys[BT_RELAY_PASSWORD]);
    set_state(bootstrap, BT_BOOTSTRAP_IDLE);
}

/* ---- Lifecycle ---- */

void bt_bootstrap_start(bt_bootstrap *bootstrap, bt_client *client, const baton_options *options,
                        bool is_host, bool is_in_memory, bt_time now) {
    *bootstrap = (bt_bootstrap){.client = client,
                                .family = options->family,
                                .is_spectator = options->spectate,
                                .is_in_memory = is_in_memory};
    if (bt_client_get_result(client) != BATON_OK) return;
    if (!bt_passwords_init(&bootstrap->passwords, options->password,
                           is_host ? options->relay_password : NULL))
        fail_client(bootstrap, BATON_NO_MEMORY, NULL);
    else if (is_in_memory) connect_in_memory(bootstrap, now);
    else if (bt_client_get_relays(client)->count > 0) start_probe(bootstrap, options, is_host);
    else if (bt_client_get_target(client)->host[0]) start_lookup(bootstrap);
    else start_search(bootstrap, options);
}

void bt_bootstrap_advance(bt_bootstrap *bootstrap, bt_time now) {
    if (bootstrap->state == BT_BOOTSTRAP_FINISHED) return;
    if (bt_client_get_result(bootstrap->client) != BATON_OK) {
        bt_bootstrap_finish(bootstrap);
        return;
    }
    if (bootstrap->state != BT_BOOTSTRAP_JOINED &&
        bt_client_get_slot_count(bootstrap->client) > 0) {
        set_state(bootstrap, BT_BOOTSTRAP_JOINED);
        bt_passwords_clear(&bootstrap->passwords);
    }
    /* Not a switch: one call may pass through several states. */
    if (bootstrap->state == BT_BOOTSTRAP_SEARCHING) poll_search(bootstrap, now);
    if (bootstrap->state == BT_BOOTSTRAP_PROBING) poll_probe(bootstrap);
    if (bootstrap->state == BT_BOOTSTRAP_IDLE && bt_client_is_resolving(bootstrap->client))
        start_lookup(bootstrap);
    if (bootstrap->state == BT_BOOTSTRAP_RESOLVING) poll_lookup(bootstrap, now);
    if (bootstrap->state == BT_BOOTSTRAP_IDLE) poll_key_request(bootstrap);
    if (bootstrap->state == BT_BOOTSTRAP_DERIVING_KEYS) poll_derivation(bootstrap);
    if (bootstrap->state == BT_BOOTSTRAP_JOINED && !bootstrap->is_in_memory)
        poll_resume_lookup(bootstrap, now);
}

bt_time bt_bootstrap_get_deadline(const bt_bootstrap *bootstrap, bt_time now) {
    switch (bootstrap->state) {
    case BT_BOOTSTRAP_SEARCHING: return bt_lan_get_deadline(bootstrap->lan);
    case BT_BOOTSTRAP_PROBING:
    case BT_BOOTSTRAP_RESOLVING:
    case BT_BOOTSTRAP_DERIVING_KEYS: return now + BT_ASYNC_JOB_POLL_INTERVAL_US;
    case BT_BOOTSTRAP_IDLE: return bt_client_is_resolving(bootstrap->client) ? now : BT_NEVER;
    case BT_BOOTSTRAP_JOINED: /* a resume wakes the caller for each retransmitted handshake */
    case BT_BOOTSTRAP_FINISHED: break;
    }
    return BT_NEVER;
}

void bt_bootstrap_finish(bt_bootstrap *bootstrap) {
    set_state(bootstrap, BT_BOOTSTRAP_FINISHED);
    bt_passwords_clear(&bootstrap->passwords);
}
