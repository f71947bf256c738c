/* Invites, room codes, passwords, listings and results. */
#include "baton_result.h"
#include "common/base/room_code.h"
#include "common/crypto/password.h"
#include "common/wire/invite.h"
#include "common/wire/listing.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <sodium.h>
#include <stdio.h>

#define HEX16 "00112233445566778899aabbccddeeff"
#define TICKET "0108070605040302010d0c0b0a" HEX16

static const struct {
    const char *text, *host;
    uint16_t port;
    const char *room;
    bool pinned;
} valid_urls[] = {
    {"example.org", "example.org", 24816, "", false},
    {"example.org:1/", "example.org", 1, "", false},
    {"192.0.2.1:65535/my_Room-2", "192.0.2.1", 65535, "my_Room-2", false},
    {" \tbaton://h:9/AB#" HEX16 " \r\n", "h", 9, "AB", true},
    {"<BaToN://h/AB#00112233445566778899AABBCCDDEEFF>", "h", 24816, "AB", true},
    {"\"baton://h/AB/#" HEX16 "/\"", "h", 24816, "AB", true},
    {"(baton://h/AB#" HEX16 ").", "h", 24816, "AB", true},
    {"`baton://h/AB#" HEX16 "`,", "h", 24816, "AB", true},
    {"\u201cbaton://h/AB#" HEX16 "\u201d\u00a0", "h", 24816, "AB", true},
    {"\ufeff[baton://h/A\u200bB#" HEX16 "]\u200b!", "h", 24816, "AB", true},
    {"**__baton://h/AB#" HEX16 "__**:", "h", 24816, "AB", true},
    {"\u300c[::1]:9/_AB_\u300d\u3002", "::1", 9, "_AB_", false},
    {"([::1])", "::1", 24816, "", false},
    {"h#" HEX16, "h", 24816, "", true},
    {"::1", "::1", 24816, "", false},
    {"2001:db8::1:80/AB", "2001:db8::1:80", 24816, "AB", false},
    {"[::1]", "::1", 24816, "", false},
    {"baton://[::ffff:192.0.2.1]:80/AB/", "::ffff:192.0.2.1", 80, "AB", false},
    {"fe80::1%eth0/AB", "fe80::1%eth0", 24816, "AB", false},
    {"[fe80::1%3]:9", "fe80::1%3", 9, "", false},
    {"[fe80::1%25eth0]:9", "fe80::1%eth0", 9, "", false},
    {"[fe80::1%25]:9", "fe80::1%25", 9, "", false},
    {"[fe80::1%250]:9", "fe80::1%250", 9, "", false},
    {"fe80::1%251", "fe80::1%251", 24816, "", false},
    {"[fe80::1%25251]:9", "fe80::1%251", 9, "", false},
};

TEST_EACH(invite_parse_accepts_pasted_forms_and_round_trips, COUNT_OF(valid_urls)) {
    char text[BT_INVITE_TEXT_BYTES];
    snprintf(text, sizeof text, "%s", valid_urls[_i].text);
    for (int pass = 0; pass < 2; pass++) {
        bt_invite invite;
        ck_assert_pstr_eq(bt_invite_parse(text, BT_DEFAULT_PORT, &invite), NULL);
        ck_assert_int_eq(invite.kind, BT_INVITE_PLAIN);
        ck_assert_str_eq(invite.host, valid_urls[_i].host);
        ck_assert_uint_eq(invite.port, valid_urls[_i].port);
        ck_assert_str_eq(invite.room, valid_urls[_i].room);
        ck_assert_int_eq(invite.pinned, valid_urls[_i].pinned);
        ck_assert_uint_eq(invite.fingerprint[15], invite.pinned ? 0xFF : 0);
        bt_invite_format(&invite, text, sizeof text);
    }
}

static const struct {
    const char *text, *error;
} invalid_urls[] = {
    {"", "host"},
    {"baton:///AB", "host"},
    {":80", "host"},
    {"two words", "host"},
    {"h\x1b[2J", "host"},
    {"baton:/h", "port"},
    {"[fe80::1%]", "host"},
    {"http://h", "baton://"},
    {"h:", "port"},
    {"h:0", "port"},
    {"h:65536", "port"},
    {"h:-1", "port"},
    {"h:18446744073709551617", "port"},
    {"[::1", "IPv6"},
    {"[::1]80", "IPv6"},
    {"h/a b", "room"},
    {"h/a/b", "room"},
    {"h/AB%23" HEX16, "room"},
    {"h/AB" HEX16, "room"},
    {"h/AB#" HEX16 "0", "fingerprint"},
    {"h/AB#0011223344556677889gaabbccddeeff", "fingerprint"},
    {"h/AB#" HEX16 "/" TICKET, "fingerprint"},
    {"baton-ticket://h/AB", "fingerprint"},
    {"baton-ticket://h/AB#" HEX16 "/0208070605040302010d0c0b0a" HEX16, "version"},
    {"baton-host://h#" HEX16 "/" HEX16, "baton_relay_url"},
};

TEST_EACH(invite_parse_error_names_the_invalid_component, COUNT_OF(invalid_urls)) {
    bt_invite invite;
    const char *error = bt_invite_parse(invalid_urls[_i].text, BT_DEFAULT_PORT, &invite);
    ck_assert_msg(error && strstr(error, invalid_urls[_i].error), "%s: %s", invalid_urls[_i].text,
                  error);
    ck_assert_str_eq(invite.host, "");
}

static const char *const complete_urls[] = {"baton://h:9/AB#" HEX16,
                                            "baton-ticket://[fe80::1%253]:9/AB#" HEX16 "/" TICKET,
                                            "baton-host://h:9#" HEX16 "/" HEX16 HEX16};

TEST_EACH(invite_parse_rejects_truncated_fragment, COUNT_OF(complete_urls)) {
    char text[BT_TICKET_TEXT_BYTES];
    bt_invite invite;
    ck_assert_ptr_null(bt_invite_parse(complete_urls[_i], 0, &invite));
    ck_assert_int_eq(invite.kind, _i);
    bt_invite_format(&invite, text, sizeof text);
    ck_assert_str_eq(text, complete_urls[_i]);
    for (size_t size = strlen(text) - 1; text[size] != '#'; size--) {
        text[size] = '\0';
        ck_assert_msg(bt_invite_parse(text, 0, &invite), "%s", text);
    }
}

TEST(room_code_parse_accepts_pasted_forms_and_rejects_other_text) {
    static const char *const pasted[] = {" A-1_ ", "A-1_\r\n", "\ufeff\u2018A-1_\u2019.", "[A-1_]"};
    static const char *const invalid[] = {"", " \n", "A 1", "A\u00e9", "A\xe2\x80", "[]"};
    char code[BT_ROOM_CODE_MAX_BYTES + 1];
    for (size_t i = 0; i < COUNT_OF(pasted); i++) {
        ck_assert(bt_room_code_parse(pasted[i], code));
        ck_assert_str_eq(code, "A-1_");
    }
    for (size_t i = 0; i < COUNT_OF(invalid); i++) ck_assert(!bt_room_code_parse(invalid[i], code));
}

TEST(invite_parse_decodes_ticket_fields) {
    bt_invite invite;
    ck_assert_ptr_null(bt_invite_parse(complete_urls[BT_INVITE_TICKET], 0, &invite));
    ck_assert_uint_eq(invite.ticket.room_id, 0x0102030405060708);
    ck_assert_uint_eq(invite.ticket.player_id, 0x0A0B0C0D);
    ck_assert_mem_eq(invite.ticket.secret, invite.fingerprint, BT_SECRET_BYTES);
}

TEST(invite_at_max_length_round_trips_and_longer_host_is_rejected) {
    bt_invite invite = {.port = 65535, .pinned = true}, decoded;
    char text[4096] = "";
    memset(invite.host, 'h', BT_HOST_MAX_BYTES);
    memset(invite.room, 'r', BT_NAME_MAX_BYTES);
    bt_invite_format(&invite, text, BT_INVITE_TEXT_BYTES);
    ck_assert_ptr_null(bt_invite_parse(text, 0, &decoded));
    invite.kind = BT_INVITE_TICKET;
    bt_invite_format(&invite, text, BT_TICKET_TEXT_BYTES);
    ck_assert_ptr_null(bt_invite_parse(text, 0, &decoded));
    ck_assert_str_eq(decoded.host, invite.host);

    for (size_t size = BT_HOST_MAX_BYTES + 1; size < sizeof text; size++) {
        memset(text, 'h', size);
        text[size] = '\0';
        ck_assert_ptr_nonnull(bt_invite_parse(text, 0, &decoded));
    }
}

TEST(room_code_normalize_ignores_case_and_confusable_characters) {
    char a[BT_NAME_MAX_BYTES + 1], b[BT_NAME_MAX_BYTES + 1];
    memset(a, 'x', sizeof a);
    bt_room_code_normalize("oOiIlLz-_", a);
    bt_room_code_normalize("001111Z-_", b);
    ck_assert_str_eq(a, "001111Z-_");
    ck_assert_mem_eq(a, b, sizeof a);
    ck_assert(bt_room_code_is_valid(HEX16));
    ck_assert(!bt_room_code_is_valid(HEX16 "0") && !bt_room_code_is_valid("") &&
              !bt_room_code_is_valid("\xC3\xA9"));
}

TEST(room_code_generate_uses_32_normalized_characters) {
    uint64_t seed = 1;
    const bt_random random = {random_fill, &seed};
    bool seen[256] = {false};
    int distinct = 0;
    for (int i = 0; i < 100; i++) {
        char code[BT_NAME_MAX_BYTES + 1], normalized[BT_NAME_MAX_BYTES + 1];
        bt_room_code_generate(&random, code);
        bt_room_code_normalize(code, normalized);
        ck_assert_uint_eq(strlen(code), BT_ROOM_CODE_LENGTH);
        ck_assert_str_eq(code, normalized);
        for (const char *c = code; *c; seen[(uint8_t)*c++] = true) distinct += !seen[(uint8_t)*c];
    }
    ck_assert_int_eq(distinct, 32);
}

static void assert_hex(const uint8_t *bytes, const char *expected) {
    char hex[2 * BT_KEY_BYTES + 1];
    ck_assert_str_eq(sodium_bin2hex(hex, sizeof hex, bytes, strlen(expected) / 2), expected);
}

/* The expected values were computed in Python from the formulas in docs/protocol.md. */
TEST(fingerprint_password_key_and_proof_match_specification) {
    uint8_t test_bytes[BT_KEY_BYTES], key[BT_KEY_BYTES], proof[BT_HASH_BYTES];
    for (size_t i = 0; i < sizeof test_bytes; i++) test_bytes[i] = (uint8_t)i;
    bt_compute_fingerprint(test_bytes, key);
    assert_hex(key, "630dcd2966c4336691125448bbb25b4f");
    ck_assert(bt_password_derive_key("open sesame", test_bytes, "lobby", key));
    assert_hex(key, "fbbfaab132b4c192d62af586822a2bb278360ba3d53760d1ad7b63769bead9e6");
    bt_password_make_proof(key, test_bytes, proof);
    assert_hex(proof, "5597d763b6e3a3b79f843d9b851f3261fd59c734e11cb4e41e57290ab5bff110");

    ck_assert(bt_password_verify_proof(key, test_bytes, proof));
    test_bytes[31] ^= 1;
    ck_assert_msg(!bt_password_verify_proof(key, test_bytes, proof),
                  "the proof verified for another handshake hash");
}

static size_t write_listing(const bt_listing *listing, uint8_t bytes[BT_BODY_MAX_BYTES]) {
    baton_writer w = baton_writer_on(bytes, BT_BODY_MAX_BYTES);
    bt_listing_write(&w, listing);
    ck_assert(!w.failed);
    return w.size;
}

static bool read_listing(const uint8_t *bytes, size_t size, bt_listing *listing) {
    baton_reader r = baton_reader_on(bytes, size);
    bt_listing_read(&r, listing);
    return !r.failed;
}

TEST(listing_full_page_fits_one_packet_and_rejects_truncation) {
    bt_listing page = {.relay_name = HEX16, .next_page = UINT32_MAX, .count = BT_PAGE_ROOMS},
               decoded;
    for (uint8_t i = 0; i < page.count; i++)
        page.rooms[i] = (bt_listed_room){HEX16, HEX16, i, BT_SLOTS, i & 1, i & 2, i & 4, {0}};
    uint8_t bytes[BT_BODY_MAX_BYTES];
    size_t size = write_listing(&page, bytes);
    ck_assert(read_listing(bytes, size, &decoded));
    ck_assert_str_eq(decoded.relay_name, HEX16);
    ck_assert_uint_eq(decoded.next_page, UINT32_MAX);
    ck_assert_mem_eq(decoded.rooms, page.rooms, sizeof page.rooms);
    while (size-- > 0) ck_assert(!read_listing(bytes, size, &decoded) && decoded.count == 0);
}

TEST(listing_read_rejects_invalid_room_or_count) {
    static const bt_listed_room rooms[] = {{.code = "A#B", .max_players = 4},
                                           {.code = "A", .players = 5, .max_players = 4},
                                           {.code = "A", .max_players = BT_SLOTS + 1}};
    uint8_t bytes[BT_BODY_MAX_BYTES];
    bt_listing decoded;
    for (size_t i = 0; i < COUNT_OF(rooms); i++) {
        const bt_listing page = {.count = 1, .rooms = {rooms[i]}};
        ck_assert(!read_listing(bytes, write_listing(&page, bytes), &decoded));
    }
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    baton_write_bytes(&w, (uint8_t[]){0, 0, BT_PAGE_ROOMS + 1}, 3);
    for (int i = 0; i <= BT_PAGE_ROOMS; i++) baton_write_bytes(&w, "\1A\1G\1\4\0\0", 8);
    ck_assert(!read_listing(bytes, w.size, &decoded));
}

TEST(result_has_unique_name_and_a_message) {
    for (baton_result result = BATON_OK; result <= BATON_TOO_MANY_ROOMS; result++) {
        const char *text = baton_result_text(result);
        ck_assert_int_eq(text[strlen(text) - 1], '.');
        for (baton_result other = result + 1; other <= BATON_RESULT_MAX; other++)
            ck_assert_str_ne(baton_result_name(result), baton_result_name(other));
    }
    ck_assert_str_eq(baton_result_name(BATON_ROOM_FULL), "room_full");
    ck_assert_str_eq(baton_result_name(BATON_RESULT_MAX), "unknown");
    ck_assert_ptr_nonnull(strstr(baton_result_text(BATON_HOSTING_DENIED), "`hosting`"));
}
