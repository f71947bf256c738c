/* The public room search: one page from a relay, or all rooms on the LAN, without duplicates. */
#include "client/core/net/room_query.h"
#include "client/lib/async_job.h"
#include "client/lib/lan.h"
#include "client/lib/name_lookup.h"
#include "client/lib/transport_io.h"
#include "common/os/system.h"

#include <sodium.h>
#include <stdlib.h>

enum { LAN_TIMEOUT_MS = 1000, MAX_RESULTS = 4096, SEEN_CAPACITY = 2 * MAX_RESULTS };

typedef enum search_state { SEARCHING, ENDING, ENDED } search_state;

/* A returned room's properties. Games keep copies of baton_found, so these last until the close. */
typedef struct found_properties {
    struct found_properties *next;
    bt_properties storage;
    baton_property list[]; /* points into `storage` */
} found_properties;

struct baton_search {
    search_state state;
    baton_result result;
    uint32_t next_page;
    bt_time deadline;

    bt_lan *lan; /* NULL for a search by URL, which uses the next three */
    bt_transport_set transports;
    bt_name_lookup *lookup;
    bt_room_query *query;

    bt_room_page page;
    size_t remaining_item_count; /* of the page: its relay, then its rooms */

    found_properties *found_properties;

    uint8_t hash_key[crypto_shorthash_KEYBYTES];
    size_t seen_count;
    uint64_t seen_hashes[SEEN_CAPACITY]; /* open addressing; 0 marks a free entry */
};

static void end_search(baton_search *search, baton_result result) {
    search->state = ENDING;
    search->result = result;
}

/* ---- Fetching pages ---- */

static void on_packet(void *context, const bt_path *path, uint8_t *packet, size_t size,
                      bt_time now) {
    bt_room_query_receive(((baton_search *)context)->query, path, packet, size, now);
}

static void poll_lookup(baton_search *search, bt_time now) {
    bt_name_lookup_result lookup;
    if (!bt_name_lookup_poll(&search->lookup, now >= search->deadline, &lookup)) return;
    if (lookup.result != BATON_OK) end_search(search, lookup.result);
    else bt_room_query_connect(search->query, lookup.addresses, lookup.address_count, now);
}

static bool fetch_from_relay(baton_search *search, bt_time now) {
    if (search->lookup) poll_lookup(search, now);
    if (search->lookup || search->state != SEARCHING) return false;
    bt_transport_set_receive(&search->transports, now);
    bt_room_query_transmit(search->query, now);
    bt_transport_set_flush(&search->transports, now);
    if (bt_transport_set_is_exhausted(&search->transports)) end_search(search, BATON_SYSTEM_ERROR);

    const bt_room_query_result *response = bt_room_query_get_result(search->query);
    if (response) end_search(search, response->result);
    if (!response || response->result != BATON_OK) return false;
    search->next_page = response->listing.next_page;
    search->page.listing = response->listing;
    search->page.round_trip_us = (uint32_t)response->round_trip_us;
    memcpy(search->page.relay.fingerprint, response->fingerprint, BT_FINGERPRINT_BYTES);
    return true;
}

static bool fetch_from_lan(baton_search *search, bt_time now) {
    /* After `deadline` no new round starts, so pending responses are read within the last round's
     * budget. */
    if (bt_lan_poll(search->lan, bt_min_u64(now, search->deadline - 1), &search->page)) return true;
    if (now >= search->deadline) end_search(search, BATON_OK);
    return false;
}

static bool fetch_page(baton_search *search) {
    if (search->state != SEARCHING) return false;
    const bt_time now = bt_os_get_time();
    if (!(search->lan ? fetch_from_lan(search, now) : fetch_from_relay(search, now))) return false;
    search->remaining_item_count = 1U + search->page.listing.count;
    return true;
}

/* ---- Returning results ---- */

/* The hash excludes the host, because one relay may respond from several addresses. */
static bool insert_if_unseen(baton_search *search, const bt_invite *invite) {
    uint8_t identity[BT_FINGERPRINT_BYTES + sizeof invite->port + sizeof invite->room];
    baton_writer writer = baton_writer_on(identity, sizeof identity);
    baton_write_bytes(&writer, invite->fingerprint, BT_FINGERPRINT_BYTES);
    baton_write_u16(&writer, invite->port);
    baton_write_text(&writer, invite->room);
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, identity, writer.size, search->hash_key);

    size_t index = (size_t)(hash % SEEN_CAPACITY);
    for (; search->seen_hashes[index]; index = (index + 1) % SEEN_CAPACITY)
        if (search->seen_hashes[index] == hash) return false;
    if (search->seen_count == MAX_RESULTS) return false;
    search->seen_count++;
    search->seen_hashes[index] = hash;
    return true;
}

static void describe_room(const bt_listed_room *room, baton_found *found) {
    found->type = BATON_FOUND_ROOM;
    memcpy(found->room, room->code, sizeof found->room);
    memcpy(found->game, room->game, sizeof found->game);
    found->players = room->players;
    found->max_players = room->max_players;
    found->phase = room->playing ? BATON_PLAYING : BATON_LOBBY;
    found->needs_password = room->needs_password;
    found->open = room->open;
}

/* False if allocation fails. */
static bool describe_properties(baton_search *search, const bt_properties *properties,
                                baton_found *found) {
    baton_property property;
    size_t count = 0;
    for (size_t offset = 0;
         bt_properties_get_next(properties, &offset, &property.key, &property.value);)
        count++;
    if (count == 0) return true;
    found_properties *copy = calloc(1, sizeof *copy + (count + 1) * sizeof *copy->list);
    if (!copy) return false;
    copy->next = search->found_properties;
    copy->storage = *properties;
    for (size_t i = 0, offset = 0; i < count; i++)
        bt_properties_get_next(&copy->storage, &offset, &copy->list[i].key, &copy->list[i].value);
    search->found_properties = copy;
    found->properties = copy->list;
    return true;
}

const char *baton_get_found_property(const baton_found *found, const char *key) {
    if (!found || !key) return NULL;
    for (const baton_property *property = found->properties; property && property->key; property++)
        if (strcmp(property->key, key) == 0) return property->value;
    return NULL;
}

/* Returns false if the page's next item is a duplicate, or allocation fails. */
static bool pop_item(baton_search *search, baton_found *found) {
    const bt_room_page *page = &search->page;
    const bool is_relay = search->remaining_item_count > page->listing.count;
    const size_t room_index = page->listing.count - search->remaining_item_count--;
    const bt_invite invite = is_relay ? page->relay : bt_room_page_get_invite(page, room_index);
    if (!insert_if_unseen(search, &invite)) return false;
    *found = (baton_found){.type = BATON_FOUND_RELAY,
                           .round_trip_ms = (float)page->round_trip_us / (float)BT_MS(1)};
    memcpy(found->relay, page->listing.relay_name, sizeof found->relay);
    bt_invite_format(&invite, found->invite, sizeof found->invite);
    if (is_relay) return true;
    const bt_listed_room *room = &page->listing.rooms[room_index];
    describe_room(room, found);
    if (describe_properties(search, &room->properties, found)) return true;
    end_search(search, BATON_NO_MEMORY);
    return false;
}

bool baton_search_poll(baton_search *search, baton_found *found) {
    if (!search || !found) return false;
    while (search->remaining_item_count > 0 || fetch_page(search))
        if (pop_item(search, found)) return true;
    if (search->state != ENDING) return false;
    search->state = ENDED;
    *found = (baton_found){
        .type = BATON_FOUND_END, .reason = search->result, .next_page = search->next_page};
    return true;
}

void baton_search_wait(baton_search *search, uint32_t timeout_ms) {
    const bt_time now = bt_os_get_time();
    bt_time wake_time = BT_NEVER;
    bt_os_watch watches[BT_MAX_WATCHES];
    size_t count = 0;
    if (search && (search->remaining_item_count > 0 || search->state == ENDING)) return;
    if (search && search->state == SEARCHING) {
        count = search->lan ? bt_lan_get_watches(search->lan, watches)
                            : bt_transport_set_get_watches(&search->transports, watches);
        wake_time = search->lan      ? bt_lan_get_deadline(search->lan)
                    : search->lookup ? now + BT_ASYNC_JOB_POLL_INTERVAL_US
                                     : bt_room_query_get_deadline(search->query);
        wake_time = bt_min_u64(wake_time, search->deadline);
    }
    bt_os_poll(watches, count, bt_min_u64(wake_time, now + BT_MS(timeout_ms)));
}

/* ---- Starting and closing ---- */

static baton_result start_query(baton_search *search, const baton_search_options *options,
                                const bt_list_request *request, const bt_client_io *io) {
    bt_invite target;
    if (bt_invite_parse(options->url, BT_DEFAULT_PORT, &target)) return BATON_BAD_URL;
    search->page.relay = (bt_invite){.port = target.port, .pinned = true}; /* without any secret */
    memcpy(search->page.relay.host, target.host, sizeof target.host);
    search->query = bt_room_query_new(&target, request, options->transport, search->deadline, io);
    if (search->query) search->lookup = bt_name_lookup_start(&target, options->family);
    return search->lookup ? BATON_OK : BATON_NO_MEMORY;
}

static bool are_options_valid(const baton_search_options *options) {
    return (unsigned)options->transport <= BATON_TCP && (unsigned)options->family <= BATON_IPV6;
}

baton_result baton_search_start(const baton_search_options *options, baton_search **search) {
    static const baton_search_options defaults;
    if (!search) return BATON_BAD_ARGUMENT;
    *search = NULL;
    if (!options) options = &defaults;
    if (!are_options_valid(options)) return BATON_BAD_ARGUMENT;
    bt_list_request request;
    const baton_result request_result = bt_room_query_make_request(options, &request);
    if (request_result != BATON_OK) return request_result;
    if (!bt_os_init()) return BATON_SYSTEM_ERROR;
    baton_search *new_search = calloc(1, sizeof *new_search);
    if (!new_search) return BATON_NO_MEMORY;

    const bool has_url = options->url && options->url[0];
    const uint32_t default_ms = has_url ? BT_CONNECT_TIMEOUT_MS : LAN_TIMEOUT_MS;
    new_search->deadline =
        bt_os_get_time() + BT_MS(options->timeout_ms ? options->timeout_ms : default_ms);
    randombytes_buf(new_search->hash_key, sizeof new_search->hash_key);
    bt_transport_set_open(&new_search->transports,
                          (bt_transport_listener){new_search, on_packet, NULL});
    const bt_client_io io = bt_transport_io_make(&new_search->transports);
    const baton_result result =
        has_url ? start_query(new_search, options, &request, &io)
                : bt_lan_open(&request, options->family, options->discovery_port, &new_search->lan);
    if (result != BATON_OK) {
        baton_search_close(new_search);
        return result;
    }
    fetch_page(new_search); /* sends the first packets */
    *search = new_search;
    return BATON_OK;
}

void baton_search_close(baton_search *search) {
    if (!search) return;
    bt_lan_close(search->lan);
    bt_name_lookup_free(search->lookup);
    bt_room_query_free(search->query);
    bt_transport_set_close(&search->transports);
    for (found_properties *next; search->found_properties; search->found_properties = next) {
        next = search->found_properties->next;
        free(search->found_properties);
    }
    free(search);
}
