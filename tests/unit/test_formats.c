/* Addresses, text escaping, length-prefix framing and discovery packets. */
#include "common/base/escape.h"
#include "common/os/resolve.h"
#include "common/wire/discovery.h"
#include "common/wire/length_prefix.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <arpa/inet.h>

static bt_address parse_address(const char *text) {
    bt_address address;
    ck_assert_msg(bt_os_parse_address(text, &address), "%s", text);
    return address;
}

/* ---- Addresses ---- */

TEST(address_format_uses_canonical_notation) {
    static const char *const cases[][2] = {
        {"192.0.2.1", "192.0.2.1:65535"},
        {"::ffff:192.0.2.1", "192.0.2.1:65535"},
        {"[::1]", "[::1]:65535"},
        {"::", "[::]:65535"},
        {"fe80::1%251", "[fe80::1%25251]:65535"},
        {"FE80:0::1%3", "[fe80::1%3]:65535"},
        {"1:0:0:2:0:0:3:0", "[1::2:0:0:3:0]:65535"},
        {"fe80:ffff:ffff:ffff:ffff:ffff:ffff:ffff%999999999",
         "[fe80:ffff:ffff:ffff:ffff:ffff:ffff:ffff%999999999]:65535"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[BT_ADDRESS_TEXT_BYTES];
        bt_address address = parse_address(cases[i][0]);
        address.port = UINT16_MAX;
        bt_address_format(&address, text);
        ck_assert_str_eq(text, cases[i][1]);
    }
}

TEST(address_format_compresses_zero_groups_like_inet_ntop) {
    for (unsigned pattern = 0; pattern < 256; pattern++) {
        char actual[BT_ADDRESS_TEXT_BYTES], expected[BT_ADDRESS_TEXT_BYTES];
        bt_address address = {0};
        for (size_t group = 0; group < 8; group++) address.ip[2 * group] = pattern >> group & 1;
        bt_address_format_ip(&address, actual);
        inet_ntop(AF_INET6, address.ip, expected, sizeof expected);
        if (!strchr(expected, '.')) ck_assert_str_eq(actual, expected);
    }
}

TEST(parse_range_rejects_ambiguous_and_malformed_text) {
    static const char *const invalid[] = {
        "",          "localhost",   "10.1",        "010.0.0.1",        "1.2.3.4:80",
        "1.2.3.4%1", "[::1",        "::1%1",       "fe80::1%",         "fe80::1%no-such-link",
        "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1", "10.0.0.0/8x",      "10.0.0.0/4294967304",
        "::/129",    "/8",          "::/0/0",      "::ffff:10.0.0.0/8"};
    for (size_t i = 0; i < COUNT_OF(invalid); i++) {
        bt_range range;
        ck_assert_msg(!bt_os_parse_range(invalid[i], &range), "%s", invalid[i]);
    }
}

TEST(range_contains_only_its_prefix_and_family) {
    static const char *const cases[][3] = {/* range, inside, outside */
                                           {"172.16.0.0/12", "172.31.255.255", "172.32.0.0"},
                                           {"192.0.2.7", "192.0.2.7", "192.0.2.6"},
                                           {"0.0.0.0/0", "203.0.113.1", "::1"},
                                           {"::/0", "2001:db8::1", "203.0.113.1"},
                                           {"[fd00::]/7", "fc00::1", "fe00::"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const bt_address inside = parse_address(cases[i][1]), outside = parse_address(cases[i][2]);
        bt_range range;
        ck_assert(bt_os_parse_range(cases[i][0], &range));
        ck_assert_msg(bt_range_contains(&range, &inside) && !bt_range_contains(&range, &outside),
                      "%s", cases[i][0]);
    }
}

TEST(address_is_local_only_for_loopback_private_and_link_local) {
    static const char *const cases[][2] = {/* a local address, and the nearest non-local one */
                                           {"127.255.0.1", "128.0.0.1"},   {"10.9.9.9", "11.0.0.0"},
                                           {"172.16.0.1", "172.15.0.1"},   {"::1", "::2"},
                                           {"192.168.0.1", "192.169.0.1"}, {"fdff::1", "fe00::1"},
                                           {"169.254.0.1", "169.255.0.1"}, {"febf::1", "fec0::1"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const bt_address local = parse_address(cases[i][0]), other = parse_address(cases[i][1]);
        ck_assert_msg(bt_address_is_local(&local) && !bt_address_is_local(&other), "%s",
                      cases[i][0]);
    }
}

static bool have_same_limit_prefix(const char *one, const char *other) {
    bt_address a = parse_address(one), b = parse_address(other);
    b.port = 1;
    a = bt_address_get_limit_prefix(&a);
    b = bt_address_get_limit_prefix(&b);
    return bt_address_equal(&a, &b);
}

TEST(limit_prefix_is_ipv4_address_or_ipv6_subnet) {
    ck_assert(have_same_limit_prefix("192.0.2.1", "192.0.2.1"));
    ck_assert(!have_same_limit_prefix("192.0.2.1", "192.0.2.2"));
    ck_assert(have_same_limit_prefix("2001:db8::1", "2001:db8::ffff:0:0:2"));
    ck_assert(!have_same_limit_prefix("2001:db8::1", "2001:db8:0:1::1"));
}

/* ---- Escaping ---- */

TEST(escape_text_keeps_printable_utf8_and_escapes_the_rest) {
    static const char *const cases[][2] = {
        {"Zo\xC3\xAB \xE2\x82\xAC \xF0\x9F\x8E\xAE", "Zo\xC3\xAB \xE2\x82\xAC \xF0\x9F\x8E\xAE"},
        {"\"a\\b\"", "\\\"a\\\\b\\\""},
        {"\x1B[2J\n\x7F", "\\x1b[2J\\x0a\\x7f"},
        {"\xC2\x9B", "\\xc2\\x9b"},                   /* a C1 control */
        {"\xE2\x80\x8F", "\\xe2\\x80\\x8f"},          /* a direction mark */
        {"\xC0\xAF", "\\xc0\\xaf"},                   /* overlong */
        {"\xED\xA0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xF4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* beyond Unicode */
        {"\xE2\x82", "\\xe2\\x82"}};                  /* truncated */
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char out[64];
        ck_assert_str_eq(bt_escape_text(cases[i][0], out, sizeof out), cases[i][1]);
    }
}

TEST(escape_text_truncates_at_character_boundaries) {
    static const char *const by_capacity[] = {
        NULL, "", "a", "a", "a\xC3\xAB", "a\xC3\xAB", "a\xC3\xAB", "a\xC3\xAB", "a\xC3\xAB\\x01"};
    for (size_t capacity = 1; capacity < COUNT_OF(by_capacity); capacity++) {
        char out[COUNT_OF(by_capacity)];
        ck_assert_str_eq(bt_escape_text("a\xC3\xAB\x01", out, capacity), by_capacity[capacity]);
    }
}

/* ---- Framing ---- */

static void reframe_packet(void *writer, uint8_t *packet, size_t size) {
    bt_length_prefix_write(writer, packet, size);
}

TEST_EACH(length_prefix_reassembles_packets_from_any_segmentation, 20) {
    static uint8_t stream[32 * BT_PREFIXED_PACKET_MAX_BYTES], reframed[sizeof stream];
    uint64_t seed = (uint64_t)_i;
    baton_writer w = baton_writer_on(stream, sizeof stream);
    for (int i = 0; i < 32; i++) {
        uint8_t packet[BT_PACKET_MAX_BYTES];
        random_fill(&seed, packet, sizeof packet);
        bt_length_prefix_write(&w, packet,
                               i ? 1 + random_below(&seed, 1U << i % 11) : sizeof packet);
    }

    bt_length_prefix_reader reader = {0};
    baton_writer received = baton_writer_on(reframed, sizeof reframed);
    for (size_t offset = 0, size; offset < w.size; offset += size) {
        size = random_below(&seed, 2U << _i % 13);
        if (size > w.size - offset) size = w.size - offset;
        if (!bt_length_prefix_read(&reader, (bt_span){stream + offset, size}, reframe_packet,
                                   &received))
            ck_abort_msg("rejected at offset %zu", offset);
    }
    ck_assert_uint_eq(received.size, w.size);
    ck_assert_mem_eq(reframed, stream, w.size);
}

TEST_EACH(length_prefix_rejects_length_out_of_range, 2) {
    const uint8_t streams[][5] = {{1, 0, 'a', 0, 0}, {1, 0, 'a', 0xD1, 0x04}};
    uint8_t reframed[8];
    bt_length_prefix_reader reader = {0};
    baton_writer received = baton_writer_on(reframed, sizeof reframed);
    ck_assert(
        !bt_length_prefix_read(&reader, (bt_span){streams[_i], 5}, reframe_packet, &received));
    ck_assert_uint_eq(received.size, 3);
}

/* ---- Discovery ---- */

TEST(discovery_query_matches_documented_bytes_and_requires_padding) {
    const uint8_t expected[BT_QUERY_BYTES] = {0x10, 2, 8, 7, 6, 5, 4, 3, 2, 1, 1, 'g', 9};
    uint8_t packet[BT_PACKET_MAX_BYTES];
    bt_discovery_query query = {.nonce = 0x0102030405060708, .request = {"g", 9}}, decoded;
    ck_assert_uint_eq(bt_discovery_query_encode(&query, packet), sizeof expected);
    ck_assert_mem_eq(packet, expected, sizeof expected);

    ck_assert(bt_discovery_query_decode((bt_span){packet, sizeof packet}, &decoded));
    ck_assert(decoded.nonce == query.nonce && decoded.request.page == query.request.page);
    ck_assert_str_eq(decoded.request.game, query.request.game);
    ck_assert(!bt_discovery_query_decode((bt_span){packet, sizeof packet - 1}, &decoded));
    packet[1]++;
    ck_assert(!bt_discovery_query_decode((bt_span){packet, sizeof packet}, &decoded));
}

TEST(largest_discovery_response_round_trips_and_does_not_amplify) {
    bt_discovery_response response = {.nonce = 1, .fingerprint = {2}, .port = 3}, decoded;
    uint8_t packet[BT_PACKET_MAX_BYTES];
    response.listing = (bt_listing){.next_page = UINT32_MAX, .count = BT_PAGE_ROOMS};
    memset(response.listing.relay_name, 'n', BT_NAME_MAX_BYTES);
    for (size_t i = 0; i < BT_PAGE_ROOMS; i++) {
        response.listing.rooms[i].max_players = BT_SLOTS;
        memset(response.listing.rooms[i].code, 'c', BT_NAME_MAX_BYTES);
        memset(response.listing.rooms[i].game, 'g', BT_NAME_MAX_BYTES);
    }
    const size_t size = bt_discovery_response_encode(&response, packet);
    ck_assert_uint_le(size, BT_QUERY_BYTES);

    ck_assert(bt_discovery_response_decode((bt_span){packet, size}, &decoded));
    ck_assert(decoded.nonce == 1 && decoded.fingerprint[0] == 2 && decoded.port == 3);
    ck_assert_mem_eq(decoded.listing.rooms, response.listing.rooms, sizeof response.listing.rooms);
    for (size_t truncated_size = 0; truncated_size < size; truncated_size++)
        if (bt_discovery_response_decode((bt_span){packet, truncated_size}, &decoded))
            ck_abort_msg("accepted a response truncated to %zu bytes", truncated_size);
}
