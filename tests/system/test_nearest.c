/* A list of relays in options.url: the nearest is taken, and the next if that one refuses. */
#include "tests/system/batond.h"
#include "tests/system/expect.h"
#include "tests/system/game.h"
#include "tests/system/proxy.h"

/* Above the handshake's retransmit interval, and far above any scheduling delay. */
enum { FAR_DELAY_MS = 210 };

static batond near_relay, far_relay;
static const char *far_url, *silent_url;

static void start_relays(void) {
    batond_start(&near_relay);
    batond_start(&far_relay);
    proxy *delayed = proxy_start(far_relay.port, 0, 1);
    delayed->response_delay_ms = FAR_DELAY_MS;
    far_url = format_text("%s#%s", proxy_get_url(delayed), far_relay.fingerprint);
    silent_url = proxy_get_url(proxy_start(far_relay.port, 1, 1));
}

static void stop_relays(void) {
    game_close_all();
    batond_stop(&near_relay);
    batond_stop(&far_relay);
}

TEST(host_takes_nearest_relay_then_next_when_it_drains) {
    start_relays();
    const char *url = format_text("%s, %s,%s", silent_url, far_url, near_relay.url);
    const game *matched = game_wait_until_joined(
        game_start_with(baton_join_or_host, (baton_options){url, .transport = BATON_UDP}));
    assert_contains(matched->invite, near_relay.fingerprint);

    run_batonctl(&near_relay, "drain");
    url = format_text("%s, %s", far_url, near_relay.url);
    assert_contains(HOST(.url = url)->invite, far_relay.fingerprint);
    stop_relays();
}

TEST(joiner_finds_room_on_any_listed_relay) {
    start_relays();
    const char *url = format_text("%s, %s", near_relay.url, far_url);
    HOST(far_relay.url, .room = "A", .password = "p");
    assert_contains(JOIN(url, .room = "A", .password = "p")->invite, far_relay.fingerprint);
    ck_assert_int_eq(TRY_JOIN(url, .room = "B"), BATON_NO_SUCH_ROOM);
    stop_relays();
}

TEST(reported_round_trip_includes_delay_above_retransmit_interval) {
    start_relays();
    baton_search *search;
    baton_found found;
    baton_search_start(&(baton_search_options){.url = far_url}, &search);
    WAIT_UNTIL(baton_search_poll(search, &found));
    ck_assert_float_ge(found.round_trip_ms, FAR_DELAY_MS);
    baton_search_close(search);
    stop_relays();
}

TEST(list_fails_if_an_item_is_invalid_or_no_relay_responds) {
    game *invalid = game_start(true, (baton_options){.url = "127.0.0.1:9, 127.0.0.1:9/ROOM"});
    ck_assert_int_eq(game_wait_for_result(invalid), BATON_BAD_URL);
    assert_contains(invalid->error, "Item 2");

    start_relays();
    const char *url = format_text("%s, %s", silent_url, silent_url);
    ck_assert_int_eq(TRY_HOST(url, .transport = BATON_UDP, .connect_timeout_ms = 300),
                     BATON_NO_ANSWER);
    game_start(true, (baton_options){url, .transport = BATON_UDP}); /* closed while it measures */
    stop_relays();
}
