/* The responses to peers whose address is not validated, and the published certificate. */
#include "common/os/resolve.h"
#include "server/web/dtls.h"
#include "server/web/stun.h"
#include "tests/harness.h"
#include "tests/web_messages.h"

#include <sodium.h>

static size_t get_stun_response(const char *ip, const char *username, size_t filler_bytes,
                                uint8_t *response) {
    bt_crc32_table crc_table;
    bt_address source;
    uint8_t request[256];
    baton_writer w = baton_writer_on(request, sizeof request);
    bt_crc32_table_init(&crc_table, BT_CRC32_IEEE);
    ck_assert(bt_os_parse_address(ip, &source));
    source.port = 32853;
    write_stun_request(&w, username, filler_bytes);
    const size_t size = bt_stun_write_response(&crc_table, get_written(&w), &source, response);
    ck_assert_uint_lt(size, w.size);
    return size;
}

/* The expected bytes were computed with Python's hmac and zlib. */
TEST_EACH(stun_response_matches_golden_bytes, 2) {
    static const char *const ips[] = {"192.0.2.1", "2001:db8::1"};
    static const char *const expected[] = {
        "0101002c2112a4427472616e73616374696f6e31002000080001a147e112a643000800148df6df0756d86a601b"
        "af8edcad42dbadca0a6f80802800043ea56725",
        "010100382112a4427472616e73616374696f6e31002000140002a1470113a9fa7472616e73616374696f6e3000"
        "080014648ff156c6dc09247a734aa2bbee934ed9a80e1080280004e06bfc14"};
    uint8_t response[BT_STUN_RESPONSE_MAX_BYTES];
    char hex[2 * sizeof response + 1];
    sodium_bin2hex(hex, sizeof hex, response,
                   get_stun_response(ips[_i], "baton:peer", 56, response));
    ck_assert_str_eq(hex, expected[_i]);
}

TEST(stun_ignores_other_usernames_and_never_amplifies) {
    uint8_t response[BT_STUN_RESPONSE_MAX_BYTES];
    ck_assert_uint_eq(get_stun_response("::1", "batons:peer", 56, response), 0);
    for (size_t filler_bytes = 0; filler_bytes < 64; filler_bytes += 4)
        ck_assert_int_eq(get_stun_response("::1", "baton:", filler_bytes, response) > 0,
                         filler_bytes > 40);
}

static void record_size(void *context, bt_span datagram) {
    *(size_t *)context = datagram.size;
}

TEST(dtls_hello_without_cookie_draws_a_shorter_response) {
    const bt_address source = bt_address_loopback(true);
    bt_dtls_server server;
    ck_assert(bt_dtls_server_init(&server));
    for (uint32_t fragment_bytes = 0; fragment_bytes < 100; fragment_bytes++) {
        uint8_t bytes[256];
        baton_writer w = baton_writer_on(bytes, sizeof bytes);
        size_t response_size = 0;
        bt_dtls_hello hello;
        write_dtls_hello(&w, 1500, fragment_bytes);
        if (bt_dtls_read_hello(get_written(&w), &hello))
            ck_assert(!bt_dtls_check_cookie(
                &server, &hello, &source,
                &(bt_dtls_callbacks){&response_size, .send_datagram = record_size}, 1));
        ck_assert_uint_lt(response_size, w.size);
        ck_assert_int_eq(response_size > 0, fragment_bytes >= 2 + BT_DTLS_RANDOM_BYTES);
    }
    bt_dtls_server_clear(&server);
}

TEST(dtls_certificate_has_the_published_fingerprint) {
    bt_dtls_server server;
    gnutls_datum_t certificate;
    uint8_t actual[crypto_hash_sha256_BYTES], expected[crypto_hash_sha256_BYTES];
    ck_assert(bt_dtls_server_init(&server));
    ck_assert_int_eq(gnutls_certificate_get_crt_raw(server.credentials, 0, 0, &certificate), 0);
    crypto_hash_sha256(actual, certificate.data, certificate.size);
    ck_assert_int_eq(sodium_hex2bin(expected, sizeof expected, BT_WEBRTC_CERTIFICATE_SHA256,
                                    strlen(BT_WEBRTC_CERTIFICATE_SHA256), ":", NULL, NULL),
                     0);
    ck_assert_mem_eq(actual, expected, sizeof actual);
    bt_dtls_server_clear(&server);
}
