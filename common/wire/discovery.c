/* Encodes and decodes LAN discovery packets. */
#include "common/wire/discovery.h"

static baton_writer write_header(uint8_t *packet, uint8_t type, uint64_t nonce) {
    baton_writer w = baton_writer_on(packet, BT_PACKET_MAX_BYTES);
    baton_write_u8(&w, type);
    baton_write_u8(&w, BT_PROTOCOL_VERSION);
    baton_write_u64(&w, nonce);
    return w;
}

static baton_reader read_header(bt_span packet, uint8_t type, uint64_t *nonce) {
    baton_reader r = baton_reader_on(packet.data, packet.size);
    if (baton_read_u8(&r) != type || baton_read_u8(&r) != BT_PROTOCOL_VERSION) r.failed = true;
    *nonce = baton_read_u64(&r);
    return r;
}

size_t bt_discovery_query_encode(const bt_discovery_query *query,
                                 uint8_t packet[BT_PACKET_MAX_BYTES]) {
    memset(packet, 0, BT_QUERY_BYTES);
    baton_writer w = write_header(packet, BT_DISCOVERY_QUERY, query->nonce);
    bt_list_request_write(&w, &query->request);
    return BT_QUERY_BYTES;
}

bool bt_discovery_query_decode(bt_span packet, bt_discovery_query *query) {
    baton_reader r = read_header(packet, BT_DISCOVERY_QUERY, &query->nonce);
    bt_list_request_read(&r, &query->request);
    return !r.failed && packet.size == BT_QUERY_BYTES;
}

size_t bt_discovery_response_encode(const bt_discovery_response *response,
                                    uint8_t packet[BT_PACKET_MAX_BYTES]) {
    baton_writer w = write_header(packet, BT_DISCOVERY_RESPONSE, response->nonce);
    baton_write_bytes(&w, response->fingerprint, sizeof response->fingerprint);
    baton_write_u16(&w, response->port);
    bt_listing_write(&w, &response->listing);
    return w.size;
}

bool bt_discovery_response_decode(bt_span packet, bt_discovery_response *response) {
    baton_reader r = read_header(packet, BT_DISCOVERY_RESPONSE, &response->nonce);
    baton_read_bytes(&r, response->fingerprint, sizeof response->fingerprint);
    response->port = baton_read_u16(&r);
    bt_listing_read(&r, &response->listing);
    return !r.failed && response->port != 0;
}
