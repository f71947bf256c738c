/* batond's browser transports: games through a tunnel, and single connections for the limits. */
#include "tests/system/batond.h"
#include "tests/system/expect.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"
#include "tests/system/tunnel.h"
#include "tests/system/webrtc_client.h"
#include "tests/web_messages.h"

#include <stdlib.h>

#define BOTH_TRANSPORTS "[web]\nenabled = yes\nlisten = 8080\n"
#define CERTIFICATE "certificate_file = certificate.pem\ncertificate_key_file = key.pem\n"
#define ANYONE_HOSTS "[access]\nhosting = anyone\n"

enum { WEB_PORT = 8080 };
typedef enum browser_transport { WEBRTC, WS, WSS, TRANSPORT_COUNT } browser_transport;

static batond relay;

static void write_certificate(const char *name) {
    run_shell("cd %s && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
              "-subj /CN=%s -keyout key.pem -out certificate.pem 2>&1",
              get_temp_path(""), name);
}

/* In a network namespace, where WEB_PORT is free. */
static void start_relay(const char *settings) {
    netns_enter("web");
    if (strstr(settings, CERTIFICATE)) write_certificate("first");
    relay = (batond){.settings = settings};
    batond_start(&relay);
}

static void reload_relay(const char *settings) {
    relay.settings = settings;
    batond_configure(&relay);
    run_batonctl(&relay, "reload");
}

static int get_metric(const char *series) {
    const char *prefix = format_text("\n%s ", series),
               *line = strstr(run_batonctl(&relay, "metrics"), prefix);
    ck_assert_msg(line, "no metric %s", series);
    return (int)strtol(line + strlen(prefix), NULL, 10);
}

static int count_drops(const char *reason) {
    return get_metric(format_text("baton_drops_total{reason=\"%s\"}", reason));
}

static baton_options start_browser_tunnel(browser_transport transport, double loss) {
    if (transport == WEBRTC)
        return (baton_options){tunnel_start_webrtc(relay.port, loss), .transport = BATON_UDP};
    const websocket_client options = {transport == WSS ? WEB_PORT : relay.port,
                                      .use_tls = transport == WSS};
    return (baton_options){tunnel_start_websocket(options), .transport = BATON_TCP};
}

static webrtc_client make_webrtc_client(void) {
    webrtc_client client = {.local = bt_address_loopback(true), .relay = bt_address_loopback(true)};
    client.relay.port = (uint16_t)relay.port;
    return client;
}

static void open_webrtc(webrtc_client *client, uint16_t local_port) {
    *client = make_webrtc_client();
    client->local.port = local_port;
    webrtc_client_open(client);
}

static void wait_for_state(webrtc_client *client, webrtc_state state) {
    WAIT_UNTIL((webrtc_client_poll(client), client->state == state));
}

static int get_upgrade_status(websocket_client client) {
    const int status = websocket_client_open(&client);
    websocket_client_close(&client);
    return status;
}

/* ---- Games ---- */

TEST_EACH(browser_plays_migrates_and_resumes_with_native_members, TRANSPORT_COUNT) {
    const char *name = _i == WEBRTC ? "webrtc" : "websocket";
    const char *sessions = format_text("baton_transport_sessions{transport=\"%s\"}", name);
    start_relay(_i == WSS ? BOTH_TRANSPORTS CERTIFICATE : BOTH_TRANSPORTS);
    baton_options options = start_browser_tunnel((browser_transport)_i, 0.05);
    options.room = "MIXED";
    options.can_lead = true;
    game *host = SPAWN_HOST(relay.url, .room = "MIXED", .can_lead = true);
    game *browser = game_wait_until_joined(game_spawn(false, options));
    game *native = SPAWN_JOIN(relay.url, .room = "MIXED", .transport = BATON_TCP);
    game_check_play(browser);
    assert_contains(run_batonctl(&relay, "players MIXED"), name);
    ck_assert_int_eq(get_metric(sessions), 1);

    game_kill(host);
    PLAY_UNTIL(browser->events[BATON_EVENT_MASTER] > 0);
    game_check_play(native);
    batond_kill(&relay);
    batond_start(&relay);
    PLAY_UNTIL(get_metric(sessions) == 1);
    game_check_play(native);
    game_close_all();
    batond_stop(&relay);
}

TEST_EACH(bots_lose_no_press_or_message_over_a_browser_transport, 2) {
    start_relay(BOTH_TRANSPORTS ANYONE_HOSTS);
    run_shell("%s bots %s --players 3 --seconds 1 --workload noise --messages 20 %s",
              get_program_path("baton"), start_browser_tunnel((browser_transport)_i, 0.05).url,
              _i == WS ? "--tcp" : "");
    batond_stop(&relay);
}

TEST_EACH(browser_on_loopback_is_neither_local_nor_exempt_from_limits, 2) {
    start_relay(BOTH_TRANSPORTS "[access]\nhosting = local, 127.0.0.0/8");
    const baton_options options = start_browser_tunnel((browser_transport)_i, 0);
    ck_assert_int_eq(game_wait_for_result(game_start(true, options)), BATON_HOSTING_DENIED);

    reload_relay(BOTH_TRANSPORTS ANYONE_HOSTS "[limits]\nsessions_per_address = 1");
    ck_assert_int_eq(game_wait_for_result(game_start(true, options)), BATON_OK);
    ck_assert_int_ne(game_wait_for_result(game_start(true, options)), BATON_OK);
    HOST(.url = relay.url);
    HOST(.url = relay.url);
    game_close_all();
    batond_stop(&relay);
}

TEST(forwarded_address_decides_hosting_only_behind_a_listed_proxy) {
    start_relay(BOTH_TRANSPORTS "[access]\nhosting = 192.0.2.0/24");
    const char *url = tunnel_start_websocket(
        (websocket_client){WEB_PORT, .headers = "X-Forwarded-For: 192.0.2.7\r\n"});
    ck_assert_int_eq(TRY_HOST(url, .transport = BATON_TCP), BATON_HOSTING_DENIED);
    reload_relay(BOTH_TRANSPORTS "proxies = 127.0.0.1\n[access]\nhosting = 192.0.2.0/24");
    HOST(url, .room = "A", .transport = BATON_TCP);
    assert_contains(run_batonctl(&relay, "players A"), "192.0.2.7");
    game_close_all();
    batond_stop(&relay);
}

/* ---- Settings ---- */

TEST(browser_access_is_off_until_enabled) {
    webrtc_client client;
    start_relay("");
    ck_assert_int_eq(get_upgrade_status((websocket_client){.port = relay.port}), 0);
    open_webrtc(&client, 0);
    WAIT_UNTIL(count_drops("malformed") > 0);
    ck_assert_int_eq(get_metric("baton_webrtc_connections"), 0);
    reload_relay("[web]\nenabled = yes");
    wait_for_state(&client, WEBRTC_OPEN);
    reload_relay("[web]\nenabled = no");
    wait_for_state(&client, WEBRTC_CLOSED);
    webrtc_client_close(&client);
    batond_stop(&relay);
}

TEST(origins_are_normalized_and_enforced) {
    start_relay(BOTH_TRANSPORTS "origins = https://a.example:443/, http://localhost:5173");
    ck_assert_int_eq(get_upgrade_status(
                         (websocket_client){WEB_PORT, .headers = "Origin: https://a.example\r\n"}),
                     101);
    ck_assert_int_eq(get_upgrade_status((websocket_client){
                         relay.port, .headers = "Origin: https://b.example\r\n"}),
                     403);
    ck_assert_int_eq(count_drops("websocket_origin"), 1);
    batond_stop(&relay);
}

TEST(invalid_web_settings_name_the_key) {
    static const char *const cases[][2] = {
        {"listen = 65536", "expected a port"},
        {"proxies = 10.0.0.1/8", "host bits are set"},
        {"origins = a.example", "item 1 is not an origin"},
        {"origins = https://a.example/game", "is not an origin"},
        {"public_url = https://a.example", "expected a URL"},
        {"certificate_file = web.ini", "certificate_key_file is not set"},
        {CERTIFICATE, "certificate.pem: No such file"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file(get_temp_path("web.ini"),
                   format_text("[relay]\nkey_file = k\n[web]\n%s\n", cases[i][0]));
        assert_contains(run_shell("! %s --check --config %s 2>&1", get_program_path("batond"),
                                  get_temp_path("web.ini")),
                        cases[i][1]);
    }
}

/* The store is unreachable, which does not prevent startup. */
TEST_EACH(cluster_advertises_the_websocket_url, 2) {
    start_relay(format_text(BOTH_TRANSPORTS CERTIFICATE
                            "%s\n[cluster]\nstore = redis://127.0.0.1:6379\nadvertise = localhost",
                            _i ? "public_url = wss://a.example/relay-1" : ""));
    ck_assert(batond_has_logged(&relay, _i ? "advertising wss://a.example/relay-1 "
                                           : "advertising wss://localhost:8080/baton "));
    batond_kill(&relay);
}

static void assert_certificate_name(unsigned port, const char *expected) {
    websocket_client client = {port, .use_tls = true};
    ck_assert_int_eq(websocket_client_open(&client), 101);
    const gnutls_datum_t *certificate =
        gnutls_certificate_get_peers(client.session, &(unsigned){0});
    ck_assert(memmem(certificate->data, certificate->size, expected, strlen(expected)));
    websocket_client_close(&client);
}

TEST(renewed_certificate_is_used_and_a_corrupt_one_is_not) {
    start_relay(BOTH_TRANSPORTS CERTIFICATE ANYONE_HOSTS);
    game *host = game_wait_until_joined(game_spawn(true, start_browser_tunnel(WSS, 0)));
    assert_certificate_name(relay.port, "first");
    ck_assert_int_eq(get_upgrade_status((websocket_client){.port = WEB_PORT}), 0);
    write_certificate("second");
    assert_certificate_name(WEB_PORT, "second");
    write_file(get_temp_path("key.pem"), "truncated");
    assert_certificate_name(WEB_PORT, "second");
    ck_assert(batond_has_logged(&relay, "the old certificate remains in effect"));
    game_check_play(host);
    ck_assert_int_eq(get_metric("baton_resumes_total"), 0);
    game_close_all();
    batond_stop(&relay);
}

/* ---- Limits ---- */

TEST(unvalidated_address_draws_shorter_responses_and_no_connection) {
    uint8_t bytes[BT_PACKET_MAX_BYTES];
    bt_address address = bt_address_loopback(true);
    bt_os_socket socket;
    start_relay(BOTH_TRANSPORTS);
    ck_assert_int_eq(bt_os_udp_open(&address, 0, &socket), BT_OS_OK);
    address.port = (uint16_t)relay.port;
    for (int is_stun = 0; is_stun < 2; is_stun++) {
        baton_writer w = baton_writer_on(bytes, sizeof bytes);
        bt_os_datagram response;
        if (is_stun) write_stun_request(&w, BT_WEBRTC_ICE_UFRAG ":peer", 28);
        else write_dtls_hello(&w, 1500, 36);
        bt_os_udp_send(socket, &address, bytes, w.size);
        WAIT_UNTIL(bt_os_udp_receive(socket, &response, 1));
        ck_assert_uint_lt(response.size, w.size);
        ck_assert_int_eq(get_metric("baton_webrtc_connections"), 0);
        ck_assert_uint_eq(bt_os_udp_receive(socket, &response, 1), 0);
    }
    batond_stop(&relay);
}

TEST(webrtc_opens_whichever_handshake_datagram_is_lost) {
    start_relay(BOTH_TRANSPORTS);
    for (size_t number = 1, datagram_count = 1; number <= datagram_count; number++) {
        webrtc_client client = make_webrtc_client();
        client.hello_padding_bytes = FIREFOX_HELLO_PADDING_BYTES;
        client.lost_datagram_number = number;
        webrtc_client_open(&client);
        wait_for_state(&client, WEBRTC_OPEN);
        datagram_count = client.datagram_count;
        webrtc_client_close(&client);
    }
    batond_stop(&relay);
}

TEST(webrtc_connection_is_replaced_on_the_same_port_and_closed_at_shutdown) {
    webrtc_client client;
    start_relay(BOTH_TRANSPORTS "[limits]\nunfinished_connection_timeout = 60s");
    open_webrtc(&client, 0);
    wait_for_state(&client, WEBRTC_OPEN);
    webrtc_client_close(&client);
    open_webrtc(&client, client.local.port);
    wait_for_state(&client, WEBRTC_OPEN);
    ck_assert_int_eq(get_metric("baton_webrtc_connections"), 1);
    batond_stop(&relay);
    wait_for_state(&client, WEBRTC_CLOSED);
    webrtc_client_close(&client);
}

TEST_EACH(pending_webrtc_connections_are_evicted_at_each_limit, 3) {
    static const char *const cases[][2] = {
        {"unfinished_connections = 1", "webrtc_unfinished"},
        {"unfinished_connections_per_address = 1", "webrtc_unfinished_per_address"},
        {"unfinished_connection_timeout = 2s", "webrtc_unfinished_timeout"}};
    webrtc_client older, newer;
    start_relay(format_text(BOTH_TRANSPORTS "[limits]\n%s", cases[_i][0]));
    open_webrtc(&older, 0);
    wait_for_state(&older, WEBRTC_OPEN);
    open_webrtc(&newer, 0);
    wait_for_state(&newer, WEBRTC_OPEN);
    wait_for_state(&older, WEBRTC_CLOSED);
    ck_assert_int_gt(count_drops(cases[_i][1]), 0);
    webrtc_client_close(&older);
    webrtc_client_close(&newer);
    batond_stop(&relay);
}

TEST(pending_websockets_count_against_the_forwarded_address) {
    websocket_client clients[] = {{WEB_PORT, .headers = "X-Forwarded-For: 192.0.2.1\r\n"},
                                  {WEB_PORT, .headers = "X-Forwarded-For: 192.0.2.2\r\n"},
                                  {WEB_PORT, .headers = "X-Forwarded-For: 192.0.2.2\r\n"}};
    start_relay(BOTH_TRANSPORTS
                "proxies = 127.0.0.1\n[limits]\nunfinished_connections_per_address = 1\n"
                "unfinished_connection_timeout = 60s");
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        ck_assert_int_eq(websocket_client_open(&clients[i]), 101);
    WAIT_UNTIL(websocket_client_is_readable(&clients[1]));
    ck_assert_int_eq(count_drops("tcp_unfinished_per_address"), 1);
    ck_assert(!websocket_client_is_readable(&clients[0]));
    batond_stop(&relay);
}

TEST_EACH(tls_and_dtls_handshakes_are_rate_limited, 2) {
    start_relay(BOTH_TRANSPORTS CERTIFICATE "[limits]\nhandshakes_per_address_per_second = 1");
    webrtc_client client;
    for (int count = 0; count_drops("address_handshake_rate") == 0; count++) {
        ck_assert_int_lt(count, 100);
        if (_i == WEBRTC) {
            open_webrtc(&client, 0);
            WAIT_UNTIL((webrtc_client_poll(&client),
                        client.state == WEBRTC_OPEN || count_drops("address_handshake_rate")));
            webrtc_client_close(&client);
        } else get_upgrade_status((websocket_client){WEB_PORT, .use_tls = true});
    }
    batond_stop(&relay);
}
