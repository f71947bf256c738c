/* Tests that the connector acts on the properties of transports other than UDP and TCP. */
#include "client/core/net/connector.h"
#include "tests/harness.h"
#include "tests/random.h"

enum { STREAM_INDEX, CHANNEL_INDEX };

/* As in a browser: both have a connection, and only the first is reliable. */
static const bt_transport_info stream = {"stream", BT_PACKET_MAX_BYTES, .has_connection = true,
                                         .is_reliable = true};
static const bt_transport_info channel = {"channel", BT_PACKET_MAX_BYTES, .has_connection = true};
static const bt_address no_address;

typedef struct call_counts {
    uint64_t seed;
    int sends[BT_MAX_CLIENT_TRANSPORTS], closes[BT_MAX_CLIENT_TRANSPORTS];
} call_counts;

static void count_send(void *context, const bt_path *path, const uint8_t *packet, size_t size) {
    (void)packet;
    (void)size;
    ck_assert(bt_address_equal(&path->remote, &no_address));
    ((call_counts *)context)->sends[path->transport_index]++;
}

static void count_close(void *context, const bt_path *path) {
    ((call_counts *)context)->closes[path->transport_index]++;
}

static bt_client_io make_io(call_counts *counts) {
    return (bt_client_io){counts,
                          {random_fill, &counts->seed},
                          count_send,
                          count_close,
                          .transports = {&stream, &channel}};
}

TEST_EACH(candidate_list_selects_transports_by_reliability, 2) {
    call_counts counts = {0};
    const bt_client_io io = make_io(&counts);
    bt_candidate_list list;
    bt_candidate_list_build(&list, &io, &no_address, 1, _i ? BATON_TCP : BATON_UDP, NULL);
    ck_assert_uint_eq(list.count, 1);
    ck_assert_uint_eq(list.items[0].path.transport_index, _i ? STREAM_INDEX : CHANNEL_INDEX);
    ck_assert_uint_eq(list.items[0].start_delay_us, 0);
}

TEST(connector_delays_reliable_candidate_and_closes_connections_without_address) {
    const bt_time start_time = BT_MS(1000);
    const bt_invite target = {.host = "relay.test"};
    call_counts counts = {0};
    const bt_client_io io = make_io(&counts);
    bt_candidate_list list;
    bt_connector connector;
    bt_candidate_list_build(&list, &io, &no_address, 1, BATON_UDP_THEN_TCP, NULL);
    bt_connector_start(&connector, &io, &target, &list, start_time);

    bt_connector_transmit(&connector, false, start_time);
    ck_assert_int_eq(counts.sends[CHANNEL_INDEX], 1);
    ck_assert_int_eq(counts.sends[STREAM_INDEX], 0);
    bt_connector_transmit(&connector, false, start_time + list.items[STREAM_INDEX].start_delay_us);
    ck_assert_int_eq(counts.sends[STREAM_INDEX], 1);

    bt_connector_close_paths(&connector, &list.items[STREAM_INDEX].path);
    ck_assert_int_eq(counts.closes[CHANNEL_INDEX], 1);
    ck_assert_int_eq(counts.closes[STREAM_INDEX], 0);
}
