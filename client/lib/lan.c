/* LAN discovery: broadcasts queries periodically, and requests every page of each relay's rooms. */
#include "client/lib/lan.h"

#include "client/lib/interface_cache.h"
#include "common/os/system.h"
#include "common/os/udp.h"
#include "common/wire/discovery.h"

#include <sodium.h>
#include <stdlib.h>

enum {
    MAX_RELAYS = 64,            /* that are paged through concurrently */
    MAX_QUERIES_PER_ROUND = 64, /* bounds the broadcasts that responses can trigger */
    MAX_DATAGRAMS_PER_ROUND = 4096
};

#define ROUND_INTERVAL_US BT_MS(200)
#define ROUND_TRIP_MAX_US BT_MS(10000)

typedef struct page_cursor {
    uint8_t fingerprint[BT_FINGERPRINT_BYTES];
    uint16_t port;
    uint32_t page; /* the next to request; 0 if the cursor is free */
} page_cursor;

struct bt_lan {
    bt_os_socket sockets[BT_FAMILY_COUNT];
    uint16_t port;
    bt_discovery_query query;
    uint64_t nonce_mask; /* nonce = (page << 32 | send time) ^ nonce_mask */
    bt_time next_round_time;
    unsigned query_budget, datagram_budget;
    page_cursor cursors[MAX_RELAYS];
    bt_interface_cache interfaces;
};

baton_result bt_lan_open(const bt_list_request *request, baton_family family, uint16_t port,
                         bt_lan **lan) {
    bt_lan *new_lan = calloc(1, sizeof *new_lan);
    *lan = NULL;
    if (!new_lan) return BATON_NO_MEMORY;
    new_lan->port = port ? port : BT_DEFAULT_DISCOVERY_PORT;
    new_lan->query.request = *request;
    randombytes_buf(&new_lan->nonce_mask, sizeof new_lan->nonce_mask);
    for (size_t is_ipv4 = 0; is_ipv4 < BT_FAMILY_COUNT; is_ipv4++) {
        const bt_address wildcard = bt_address_any(is_ipv4);
        new_lan->sockets[is_ipv4] = BT_OS_NO_SOCKET;
        if (family != (is_ipv4 ? BATON_IPV6 : BATON_IPV4) &&
            bt_os_udp_open(&wildcard, BT_OS_UDP_BROADCAST, &new_lan->sockets[is_ipv4]) == BT_OS_OK)
            *lan = new_lan;
    }
    if (!*lan) {
        free(new_lan);
        return BATON_SYSTEM_ERROR;
    }
    bt_interface_cache_init(&new_lan->interfaces, bt_os_get_time());
    return BATON_OK;
}

void bt_lan_close(bt_lan *lan) {
    if (!lan) return;
    for (size_t i = 0; i < BT_FAMILY_COUNT; i++) bt_os_socket_close(lan->sockets[i]);
    bt_interface_cache_clear(&lan->interfaces);
    free(lan);
}

static void broadcast_query(bt_lan *lan, uint32_t page) {
    if (lan->query_budget == 0) return;
    lan->query_budget--;
    lan->query.request.page = page;
    lan->query.nonce = ((uint64_t)page << 32 | (uint32_t)bt_os_get_time()) ^ lan->nonce_mask;
    const bt_interface_list *interfaces = &lan->interfaces.list;
    uint8_t packet[BT_PACKET_MAX_BYTES];
    const size_t size = bt_discovery_query_encode(&lan->query, packet);
    for (size_t i = 0; i < BT_FAMILY_COUNT; i++)
        if (lan->sockets[i] != BT_OS_NO_SOCKET)
            bt_os_udp_broadcast(lan->sockets[i], interfaces->items, interfaces->count, lan->port,
                                (bt_span){packet, size});
}

static void begin_round(bt_lan *lan, bt_time now) {
    lan->next_round_time = now + ROUND_INTERVAL_US;
    bt_interface_cache_update(&lan->interfaces, now);
    lan->query_budget = MAX_QUERIES_PER_ROUND;
    lan->datagram_budget = MAX_DATAGRAMS_PER_ROUND;
    broadcast_query(lan, 0);
    for (size_t i = 0; i < MAX_RELAYS; i++)
        if (lan->cursors[i].page) broadcast_query(lan, lan->cursors[i].page);
}

/* Returns the relay's cursor, else a free one, else NULL. */
static page_cursor *find_cursor(bt_lan *lan, const bt_discovery_response *response) {
    page_cursor *free_cursor = NULL;
    for (page_cursor *cursor = lan->cursors; cursor < lan->cursors + MAX_RELAYS; cursor++) {
        if (cursor->page == 0) free_cursor = cursor;
        else if (cursor->port == response->port &&
                 memcmp(cursor->fingerprint, response->fingerprint, BT_FINGERPRINT_BYTES) == 0)
            return cursor;
    }
    return free_cursor;
}

/* Every relay responds to every query on every interface, so only the expected page advances its
 * cursor. */
static void request_next_page(bt_lan *lan, const bt_discovery_response *response, uint32_t page) {
    page_cursor *cursor = find_cursor(lan, response);
    if (!cursor || cursor->page != page) return;
    memcpy(cursor->fingerprint, response->fingerprint, BT_FINGERPRINT_BYTES);
    cursor->port = response->port;
    cursor->page = response->listing.next_page;
    if (cursor->page) broadcast_query(lan, cursor->page);
}

static bool handle_response(bt_lan *lan, const bt_os_datagram *datagram, bt_room_page *page) {
    bt_discovery_response response;
    if (!bt_discovery_response_decode((bt_span){datagram->data, datagram->size}, &response))
        return false;
    const uint64_t nonce_fields = response.nonce ^ lan->nonce_mask;
    page->round_trip_us = (uint32_t)(bt_os_get_time() - nonce_fields);
    if (page->round_trip_us > ROUND_TRIP_MAX_US) return false;
    page->listing = response.listing;
    page->relay = (bt_invite){.port = response.port, .pinned = true};
    bt_address_format_ip(&datagram->remote, page->relay.host);
    memcpy(page->relay.fingerprint, response.fingerprint, BT_FINGERPRINT_BYTES);
    request_next_page(lan, &response, (uint32_t)(nonce_fields >> 32));
    return true;
}

bool bt_lan_poll(bt_lan *lan, bt_time now, bt_room_page *page) {
    if (now >= lan->next_round_time) begin_round(lan, now);
    /* IPv4 first: its invites are shorter, and contain no scope id. */
    for (size_t i = BT_FAMILY_COUNT; i-- > 0;) {
        bt_os_datagram datagram;
        while (lan->sockets[i] != BT_OS_NO_SOCKET && lan->datagram_budget > 0 &&
               bt_os_udp_receive(lan->sockets[i], &datagram, 1) > 0) {
            lan->datagram_budget--;
            if (handle_response(lan, &datagram, page)) return true;
        }
    }
    return false;
}

size_t bt_lan_get_watches(const bt_lan *lan, bt_os_watch watches[BT_MAX_WATCHES]) {
    for (size_t i = 0; i < BT_FAMILY_COUNT; i++)
        watches[i] = (bt_os_watch){lan->sockets[i], BT_OS_READABLE, 0};
    return lan->datagram_budget > 0 ? BT_FAMILY_COUNT : 0;
}

bt_time bt_lan_get_deadline(const bt_lan *lan) {
    return lan->next_round_time;
}
