/* LAN discovery packets: a broadcast query, and each relay's response. */
#ifndef BT_DISCOVERY_H
#define BT_DISCOVERY_H

#include "common/wire/listing.h"

enum {
    BT_DISCOVERY_QUERY = 0x10,
    BT_DISCOVERY_RESPONSE = 0x11,
    BT_QUERY_BYTES = BT_PACKET_MAX_BYTES /* padded, to prevent amplification */
};

/* Queries for later pages are broadcast too: several relays on one host may share the discovery
 * port, and only a broadcast reaches all of them. */
typedef struct bt_discovery_query {
    uint64_t nonce;
    bt_list_request request;
} bt_discovery_query;

/* The relay's address is the response's source address with `port`. */
typedef struct bt_discovery_response {
    uint64_t nonce; /* copied from the query */
    uint8_t fingerprint[BT_FINGERPRINT_BYTES];
    uint16_t port;
    bt_listing listing;
} bt_discovery_response;

/* The encoders return the packet size. The decoders reject any other packet type or protocol
 * version. */
size_t bt_discovery_query_encode(const bt_discovery_query *query,
                                 uint8_t packet[BT_PACKET_MAX_BYTES]);
bool bt_discovery_query_decode(bt_span packet, bt_discovery_query *query);
size_t bt_discovery_response_encode(const bt_discovery_response *response,
                                    uint8_t packet[BT_PACKET_MAX_BYTES]);
bool bt_discovery_response_decode(bt_span packet, bt_discovery_response *response);

#endif
