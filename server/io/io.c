/* Connects the relay core to its transports and to the discovery server. */
#include "server/io/io.h"

#include "common/os/system.h"
#include "server/io/discovery_server.h"
#include "server/io/local_addresses.h"
#include "server/io/tcp_transport.h"
#include "server/io/udp_transport.h"

#include <stdlib.h>

/* The ephemeral port of the first socket may be in use for another protocol or address. */
enum { EPHEMERAL_PORT_ATTEMPTS = 32 };

/* TCP is registered first, then UDP for each listen address, then the caller's transports. */
enum {
    TCP_INDEX = 0,
    FIRST_UDP_INDEX = 1,
    MAX_TRANSPORTS = FIRST_UDP_INDEX + BT_IO_MAX_LISTEN + BT_IO_MAX_EXTRA_TRANSPORTS
};

struct bt_io {
    bt_transport transports[MAX_TRANSPORTS];                  /* by bt_path.transport_index */
    const bt_transport_info *transport_infos[MAX_TRANSPORTS]; /* the same, for the core */
    uint32_t transport_count;
    bt_tcp_transport *tcp;
    bt_udp_transport *udp[BT_IO_MAX_LISTEN]; /* one for each of local_addresses.listening */
    bt_local_addresses local_addresses;
    bt_discovery_server *discovery_server; /* or NULL */
    uint16_t discovery_port;
    bt_io_context context;
};

/* ---- Transport table ---- */

uint32_t bt_io_add_transport(bt_io *io, bt_transport transport) {
    if (io->transport_count == MAX_TRANSPORTS) return BT_IO_NO_TRANSPORT;
    io->transports[io->transport_count] = transport;
    io->transport_infos[io->transport_count] = transport.info;
    return io->transport_count++;
}

static void destroy_transports(bt_io *io, uint32_t first_index) {
    while (io->transport_count > first_index) {
        const bt_transport *transport = &io->transports[--io->transport_count];
        transport->ops->destroy(transport->self);
    }
}

void bt_io_set_datagram_handler(bt_io *io, bt_datagram_handler handler) {
    io->context.datagram_handler = handler;
    for (size_t i = 0; handler.receive && i < io->local_addresses.listening_count; i++)
        bt_udp_transport_defer_datagrams(io->udp[i], handler.deferrable);
}

void bt_io_send_packet(bt_io *io, const bt_path *path, bt_span packet) {
    const bt_transport *transport = &io->transports[path->transport_index];
    transport->ops->send_packet(transport->self, path, packet);
}

bool bt_io_set_stream_protocol(bt_io *io, bt_stream_protocol protocol) {
    return io->transport_count < MAX_TRANSPORTS &&
           bt_io_add_transport(
               io, bt_tcp_transport_set_protocol(io->tcp, protocol, io->transport_count)) !=
               BT_IO_NO_TRANSPORT;
}

bt_os_status bt_io_listen_for_protocol(bt_io *io, const bt_address *address) {
    return bt_tcp_transport_listen_for_protocol(io->tcp, address);
}

/* ---- Callbacks of the relay core ---- */

static void send_packet(void *context, const bt_path *path, bt_span packet) {
    bt_io_send_packet(context, path, packet);
}

static void close_path(void *context, const bt_path *path) {
    const bt_io *io = context;
    const bt_transport *transport = &io->transports[path->transport_index];
    transport->ops->close_path(transport->self, path);
}

static bool is_on_link(void *context, const bt_address *address) {
    bt_io *io = context;
    bt_local_addresses_refresh(&io->local_addresses, bt_os_get_time());
    return bt_local_addresses_is_on_link(&io->local_addresses, address);
}

static bool get_invite_address(void *context, const bt_address *local, bt_address *address) {
    bt_io *io = context;
    bt_local_addresses_refresh(&io->local_addresses, bt_os_get_time());
    return bt_local_addresses_find_for_invite(&io->local_addresses, local, address);
}

static bt_relay_io make_relay_io(bt_io *io) {
    const bt_io_hooks *hooks = &io->context.hooks;
    return (bt_relay_io){.context = io,
                         .random = bt_os_get_random_source(),
                         .transports = io->transport_infos,
                         .send_packet = send_packet,
                         .close_path = close_path,
                         .is_on_link = is_on_link,
                         .get_invite_address = get_invite_address,
                         .hooks = {hooks->context, hooks->store_record, hooks->log_event}};
}

/* ---- Listening ---- */

static void stop_listening(bt_io *io) {
    bt_tcp_transport_stop_listening(io->tcp);
    destroy_transports(io, FIRST_UDP_INDEX);
    bt_local_addresses_clear_listening(&io->local_addresses);
}

/* True if addresses[index] duplicates an earlier entry, or a wildcard entry covers it. */
static bool is_redundant(const bt_address *addresses, size_t count, size_t index) {
    const bt_address any = bt_address_any(bt_address_is_ipv4(&addresses[index]));
    for (size_t i = 0; i < count; i++)
        if (bt_address_equal(&addresses[i], &addresses[index])
                ? i < index
                : bt_address_equal(&addresses[i], &any))
            return true;
    return false;
}

/* Fills `distinct` with the non-redundant listen addresses, with port 0, and returns their count.
 */
static size_t get_distinct_addresses(const bt_io_settings *settings, bt_address *distinct) {
    bt_address configured[BT_IO_MAX_LISTEN] = {bt_address_any(true), bt_address_any(false)};
    const size_t configured_count = settings->listen_count ? settings->listen_count : 2;
    size_t count = 0;
    for (size_t i = 0; i < settings->listen_count; i++) {
        configured[i] = settings->listen[i];
        configured[i].port = 0;
    }
    for (size_t i = 0; i < configured_count; i++)
        if (!is_redundant(configured, configured_count, i)) distinct[count++] = configured[i];
    return count;
}

static bt_os_status listen_on_address(bt_io *io, bt_address *address) {
    const size_t index = io->local_addresses.listening_count;
    bt_os_status status = bt_tcp_transport_listen(io->tcp, address);
    if (status == BT_OS_OK)
        status = bt_udp_transport_open(&io->context, address, io->transport_count, &io->udp[index]);
    if (status != BT_OS_OK) return status;
    bt_io_add_transport(io, bt_udp_transport_get_interface(io->udp[index]));
    bt_local_addresses_add_listening(&io->local_addresses, address);
    return BT_OS_OK;
}

/* On failure, *last_address is the address that failed. */
static bt_os_status listen_on_all_addresses(bt_io *io, const bt_io_settings *settings,
                                            bt_address *last_address) {
    bt_address addresses[BT_IO_MAX_LISTEN];
    const size_t count = get_distinct_addresses(settings, addresses);
    stop_listening(io);
    for (size_t i = 0; i < count; i++) {
        *last_address = addresses[i];
        last_address->port = io->local_addresses.listening_count
                                 ? io->local_addresses.listening[0].port
                                 : settings->port;
        const bt_os_status status = listen_on_address(io, last_address);
        if (status != BT_OS_OK && status != BT_OS_NO_FAMILY) return status;
    }
    return io->local_addresses.listening_count ? BT_OS_OK : BT_OS_NO_FAMILY;
}

static bool check_status(bt_os_status status, const bt_address *address, bt_io_failure *failure) {
    if (status == BT_OS_OK) return true;
    *failure =
        (bt_io_failure){status == BT_OS_IN_USE ? BATON_PORT_IN_USE : BATON_SYSTEM_ERROR, *address};
    return false;
}

static bool start_listening(bt_io *io, const bt_io_settings *settings, bt_io_failure *failure) {
    bt_address last_address = {0};
    bt_os_status status = BT_OS_IN_USE;
    for (int attempts = settings->port ? 1 : EPHEMERAL_PORT_ATTEMPTS;
         attempts && status == BT_OS_IN_USE; attempts--)
        status = listen_on_all_addresses(io, settings, &last_address);
    return check_status(status, &last_address, failure);
}

static bool configure_discovery(bt_io *io, const bt_io_settings *settings, bt_io_failure *failure) {
    bt_address address = bt_address_any(true);
    bt_discovery_server *discovery_server = NULL;
    address.port = settings->discovery ? settings->discovery_port : 0;
    if (address.port == io->discovery_port) return true;
    if (address.port && !check_status(bt_discovery_server_open(&io->context, &io->local_addresses,
                                                               address.port, &discovery_server),
                                      &address, failure))
        return false;
    bt_discovery_server_close(io->discovery_server);
    io->discovery_server = discovery_server;
    io->discovery_port = address.port;
    return true;
}

/* ---- Entry points ---- */

bt_io_settings bt_io_get_default_settings(void) {
    return (bt_io_settings){.port = BT_DEFAULT_PORT,
                            .discovery_port = BT_DEFAULT_DISCOVERY_PORT,
                            .limits = {.unfinished = 1024,
                                       .unfinished_per_address = 256,
                                       .unfinished_timeout_ms = 10000}};
}

bt_io *bt_io_open(const uint8_t secret_key[BT_KEY_BYTES], const bt_relay_settings *relay_settings,
                  const bt_io_settings *settings, const bt_io_hooks *hooks,
                  bt_io_failure *failure) {
    bt_io *io = calloc(1, sizeof *io);
    *failure = (bt_io_failure){.result = BATON_NO_MEMORY};
    if (!io) return NULL;
    io->context.hooks = *hooks;
    const bt_relay_io relay_io = make_relay_io(io);
    io->context.relay = bt_relay_new(secret_key, relay_settings, &relay_io);
    io->tcp = bt_tcp_transport_new(&io->context, TCP_INDEX);
    if (io->tcp) bt_io_add_transport(io, bt_tcp_transport_get_interface(io->tcp));
    if (io->context.relay && io->tcp && start_listening(io, settings, failure) &&
        bt_io_configure(io, relay_settings, settings, failure))
        return io;
    bt_io_close(io);
    return NULL;
}

void bt_io_close(bt_io *io) {
    if (!io) return;
    if (io->context.relay) bt_relay_free(io->context.relay);
    bt_discovery_server_close(io->discovery_server);
    destroy_transports(io, 0);
    free(io);
}

bool bt_io_configure(bt_io *io, const bt_relay_settings *relay_settings,
                     const bt_io_settings *settings, bt_io_failure *failure) {
    *failure = (bt_io_failure){.result = BATON_OK};
    bt_relay_configure(io->context.relay, relay_settings);
    bt_tcp_transport_configure(io->tcp, &settings->limits, relay_settings->limits.limit_loopback);
    return configure_discovery(io, settings, failure);
}

void bt_io_handle_ready(bt_io *io, bt_io_watch *watch, unsigned events) {
    bt_watched_socket *socket = (bt_watched_socket *)watch;
    (void)io;
    socket->on_ready(socket->owner, socket, events, bt_os_get_time());
}

bt_time bt_io_flush(bt_io *io) {
    const bt_time now = bt_os_get_time();
    for (size_t i = 0; i < io->local_addresses.listening_count; i++)
        bt_udp_transport_run_slices(io->udp[i], now);
    if (bt_relay_get_deadline(io->context.relay) <= now) bt_relay_advance(io->context.relay, now);

    /* In reverse, so that datagrams do not wait for the TCP writes. */
    bt_time deadline = BT_NEVER;
    for (uint32_t i = io->transport_count; i-- > 0;) {
        const bt_transport *transport = &io->transports[i];
        deadline = bt_min_u64(deadline, transport->ops->flush_output(transport->self, now));
    }
    return bt_min_u64(deadline, bt_relay_get_deadline(io->context.relay));
}

bt_relay *bt_io_get_relay(const bt_io *io) {
    return io->context.relay;
}

size_t bt_io_get_addresses(const bt_io *io, bt_address addresses[BT_IO_MAX_LISTEN]) {
    memcpy(addresses, io->local_addresses.listening, sizeof io->local_addresses.listening);
    return io->local_addresses.listening_count;
}

bool bt_io_get_lan_address(bt_io *io, bt_address *address) {
    bt_local_addresses_refresh(&io->local_addresses, bt_os_get_time());
    return bt_local_addresses_find_for_lan(&io->local_addresses, address);
}

const bt_io_stats *bt_io_get_stats(const bt_io *io) {
    return &io->context.stats;
}

const char *bt_io_drop_get_name(bt_io_drop drop) {
    static const char *const names[BT_IO_DROP_KINDS] = {
        [BT_IO_DROP_UDP_UNSENT] = "udp_unsent",
        [BT_IO_DROP_UDP_OVERFLOW] = "udp_overflow",
        [BT_IO_DROP_TCP_UNSENT] = "tcp_unsent",
        [BT_IO_DROP_UNFINISHED] = "tcp_unfinished",
        [BT_IO_DROP_UNFINISHED_PER_ADDRESS] = "tcp_unfinished_per_address",
        [BT_IO_DROP_UNFINISHED_TIMEOUT] = "tcp_unfinished_timeout",
        [BT_IO_DROP_EXHAUSTED] = "tcp_exhausted",
        [BT_IO_DROP_DISCOVERY_OFF_LINK] = "discovery_off_link",
        [BT_IO_DROP_DISCOVERY_RATE] = "discovery_rate"};
    return names[drop];
}
