/* The relay's TCP transport. Writes and closes are deferred to flush_output, so that each
 * connection gets one write per wake-up and is never freed while in use. */
#include "server/io/tcp_transport.h"

#include "common/base/hash_table.h"
#include "common/os/system.h"
#include "common/os/tcp.h"
#include "server/io/pending_connections.h"

#include <sodium.h>
#include <stdlib.h>

enum { MAX_ACCEPTS_PER_ITERATION = 32 };

#define ACCEPT_PAUSE_US BT_MS(100)

typedef struct connection {
    bt_watched_socket socket; /* first, so that a pointer to it converts to this struct */
    bt_path path;
    bt_pending_connection pending;
    bt_list dirty_link;
    bool closing;
    bool has_received;
    void *protocol_stream; /* or NULL if `stream` frames the packets */
    bt_os_stream stream;
} connection;

struct bt_tcp_transport {
    bt_io_context *context;
    uint32_t transport_index;
    bt_stream_protocol protocol; /* all zero if there is none */
    uint32_t protocol_transport_index;
    bt_watched_socket listeners[BT_IO_MAX_LISTEN + BT_IO_MAX_PROTOCOL_LISTEN];
    size_t listener_count;
    bt_time paused_until; /* or 0 while accepting */
    bt_hash_table by_id;
    bt_pending_connections pending_connections;
    bt_list dirty_connections; /* connections to write to or close in flush_output */
};

/* ---- Connection ids ---- */

/* Random, as bt_hash_table requires, and never 0, which means no connection. */
static uint64_t generate_id(void) {
    uint64_t id;
    randombytes_buf(&id, sizeof id);
    return id | UINT64_C(1) << 63;
}

static connection *find_connection(const bt_tcp_transport *tcp, uint64_t id) {
    connection *c = bt_hash_table_find(&tcp->by_id, id);
    return c && !c->closing ? c : NULL;
}

/* ---- Closing ---- */

static void mark_dirty(bt_tcp_transport *tcp, connection *c) {
    if (bt_list_is_empty(&c->dirty_link)) bt_list_append(&tcp->dirty_connections, &c->dirty_link);
}

static void schedule_close(bt_tcp_transport *tcp, connection *c) {
    c->closing = true;
    bt_pending_connections_remove(&tcp->pending_connections, &c->pending);
    mark_dirty(tcp, c);
}

static void evict_pending(bt_tcp_transport *tcp, bt_pending_connection *pending,
                          bt_io_drop reason) {
    tcp->context->stats.drops[reason]++;
    schedule_close(tcp, BT_LIST_ITEM(pending, connection, pending));
}

static void free_connection(const bt_tcp_transport *tcp, connection *c) {
    bt_watched_socket_set_events(&c->socket, tcp->context, 0);
    if (c->protocol_stream) tcp->protocol.close_stream(c->protocol_stream);
    bt_os_stream_close(&c->stream);
    free(c);
}

static void remove_connection(bt_tcp_transport *tcp, connection *c) {
    bt_hash_table_remove(&tcp->by_id, c->path.connection_id);
    tcp->context->stats.connections--;
    free_connection(tcp, c);
}

/* ---- Receiving ---- */

typedef struct receive_call {
    bt_tcp_transport *tcp;
    connection *source;
    bt_time now;
} receive_call;

static void on_packet(void *user_data, uint8_t *packet, size_t size) {
    const receive_call *call = user_data;
    if (call->source->closing) return;
    if (bt_relay_receive(call->tcp->context->relay, &call->source->path, packet, size, call->now))
        bt_pending_connections_remove(&call->tcp->pending_connections, &call->source->pending);
}

static void on_address(void *user_data, const bt_address *remote) {
    const receive_call *call = user_data;
    connection *c = call->source;
    if (c->closing) return;
    c->path.remote = *remote;
    bt_pending_connection *excess =
        bt_pending_connections_set_address(&call->tcp->pending_connections, &c->pending, remote);
    if (excess) evict_pending(call->tcp, excess, BT_IO_DROP_UNFINISHED_PER_ADDRESS);
}

static void start_protocol(receive_call *call) {
    bt_tcp_transport *tcp = call->tcp;
    connection *c = call->source;
    const bt_address peer = c->path.remote;
    bt_pending_connections_set_address(&tcp->pending_connections, &c->pending, NULL);
    c->path.transport_index = tcp->protocol_transport_index;
    c->protocol_stream =
        tcp->protocol.open_stream(tcp->protocol.context, c->stream.socket, &peer,
                                  &(bt_stream_events){call, on_address, on_packet});
    if (!c->protocol_stream) evict_pending(tcp, &c->pending, BT_IO_DROP_EXHAUSTED);
}

/* False if the connection has ended. */
static bool receive_bytes(receive_call *call) {
    const bt_stream_protocol *protocol = &call->tcp->protocol;
    connection *c = call->source;
    if (!c->has_received && !c->protocol_stream && protocol->info &&
        protocol->is_own_connection(protocol->context, c->stream.socket, &c->path.local))
        start_protocol(call);
    c->has_received = true;
    if (!c->protocol_stream)
        return bt_os_stream_receive(&c->stream, on_packet, call) != BT_OS_FAILED;
    mark_dirty(call->tcp, c);
    return protocol->receive_bytes(c->protocol_stream,
                                   &(bt_stream_events){call, on_address, on_packet}, call->now);
}

static void on_connection_ready(void *owner, bt_watched_socket *socket, unsigned events,
                                bt_time now) {
    receive_call call = {owner, (connection *)socket, now};
    if (events & BT_OS_WRITABLE) mark_dirty(call.tcp, call.source);
    if (events & BT_OS_READABLE && !call.source->closing && !receive_bytes(&call))
        schedule_close(call.tcp, call.source);
}

/* ---- Accepting ---- */

static bt_os_status register_connection(bt_tcp_transport *tcp, connection *c) {
    c->path.transport_index = tcp->transport_index;
    c->path.connection_id = generate_id();
    if (!bt_hash_table_add(&tcp->by_id, c->path.connection_id, c)) return BT_OS_EXHAUSTED;
    if (bt_watched_socket_set_events(&c->socket, tcp->context, BT_OS_READABLE)) return BT_OS_OK;
    bt_hash_table_remove(&tcp->by_id, c->path.connection_id);
    return BT_OS_EXHAUSTED;
}

static bt_os_status accept_connection(bt_tcp_transport *tcp, bt_os_socket listener,
                                      bool is_for_protocol, bt_time now) {
    connection *c = calloc(1, sizeof *c);
    if (!c) return BT_OS_EXHAUSTED;
    bt_os_status status = bt_os_stream_accept(listener, &c->stream, &c->path.remote);
    c->socket = bt_watched_socket_make(on_connection_ready, tcp);
    c->socket.watch.socket = c->stream.socket;
    if (status == BT_OS_OK) status = register_connection(tcp, c);
    if (status != BT_OS_OK) {
        free_connection(tcp, c);
        return status;
    }

    bt_os_socket_get_address(c->stream.socket, &c->path.local);
    bt_list_init(&c->dirty_link);
    tcp->context->stats.connections++;
    tcp->context->stats.accepted++;

    receive_call call = {tcp, c, now};
    bt_pending_connections_add(&tcp->pending_connections, &c->pending, now);
    if (is_for_protocol) start_protocol(&call);
    else on_address(&call, &c->path.remote);
    while (bt_pending_connections_exceed_limit(&tcp->pending_connections))
        evict_pending(tcp, bt_pending_connections_get_oldest(&tcp->pending_connections),
                      BT_IO_DROP_UNFINISHED);
    return BT_OS_OK;
}

/* Without a free descriptor or memory the listener stays readable. To keep the event loop from
 * spinning, evicts a pending connection or else pauses accepting. */
static void handle_exhaustion(bt_tcp_transport *tcp, bt_time now) {
    bt_pending_connection *oldest = bt_pending_connections_get_oldest(&tcp->pending_connections);
    if (oldest) {
        evict_pending(tcp, oldest, BT_IO_DROP_EXHAUSTED);
    } else {
        tcp->context->stats.drops[BT_IO_DROP_EXHAUSTED]++;
        tcp->paused_until = now + ACCEPT_PAUSE_US;
    }
}

static void accept_connections(bt_tcp_transport *tcp, bt_os_socket listener, bool is_for_protocol,
                               bt_time now) {
    for (int i = 0; i < MAX_ACCEPTS_PER_ITERATION; i++) {
        const bt_os_status status = accept_connection(tcp, listener, is_for_protocol, now);
        /* Linux reports EMFILE even if the backlog is empty, so only a failure of the first accept
         * implies a waiting connection. */
        if (status == BT_OS_EXHAUSTED && i == 0) handle_exhaustion(tcp, now);
        if (status != BT_OS_OK) return;
    }
}

static void on_listener_ready(void *owner, bt_watched_socket *listener, unsigned events,
                              bt_time now) {
    (void)events;
    accept_connections(owner, listener->watch.socket, false, now);
}

static void on_protocol_listener_ready(void *owner, bt_watched_socket *listener, unsigned events,
                                       bt_time now) {
    (void)events;
    accept_connections(owner, listener->watch.socket, true, now);
}

/* ---- Setup ---- */

bt_tcp_transport *bt_tcp_transport_new(bt_io_context *context, uint32_t transport_index) {
    const bt_random random = bt_os_get_random_source();
    bt_tcp_transport *tcp = calloc(1, sizeof *tcp);
    if (!tcp) return NULL;
    tcp->context = context;
    tcp->transport_index = transport_index;
    bt_pending_connections_init(&tcp->pending_connections, &random);
    bt_list_init(&tcp->dirty_connections);
    return tcp;
}

void bt_tcp_transport_configure(bt_tcp_transport *tcp, const bt_io_limits *limits,
                                bool limit_loopback) {
    bt_pending_connections_configure(&tcp->pending_connections, limits, limit_loopback);
}

static bt_os_status add_listener(bt_tcp_transport *tcp, bt_address *address,
                                 bt_ready_fn *on_ready) {
    bt_watched_socket *listener = &tcp->listeners[tcp->listener_count];
    bt_address bound;
    *listener = bt_watched_socket_make(on_ready, tcp);
    bt_os_status status = bt_watched_socket_start(
        listener, tcp->context, bt_os_tcp_listen(address, &listener->watch.socket));
    if (status == BT_OS_OK && !bt_os_socket_get_address(listener->watch.socket, &bound))
        status = BT_OS_FAILED;
    if (status != BT_OS_OK) {
        bt_watched_socket_close(listener, tcp->context);
        return status;
    }
    address->port = bound.port;
    tcp->listener_count++;
    return BT_OS_OK;
}

bt_os_status bt_tcp_transport_listen(bt_tcp_transport *tcp, bt_address *address) {
    return add_listener(tcp, address, on_listener_ready);
}

bt_os_status bt_tcp_transport_listen_for_protocol(bt_tcp_transport *tcp,
                                                  const bt_address *address) {
    bt_address bound = *address;
    return add_listener(tcp, &bound, on_protocol_listener_ready);
}

void bt_tcp_transport_stop_listening(bt_tcp_transport *tcp) {
    while (tcp->listener_count > 0)
        bt_watched_socket_close(&tcp->listeners[--tcp->listener_count], tcp->context);
}

/* ---- Transport operations ---- */

static void send_packet(void *self, const bt_path *path, bt_span packet) {
    bt_tcp_transport *tcp = self;
    connection *c = find_connection(tcp, path->connection_id);
    if (!c) return;
    const bool is_queued = c->protocol_stream
                               ? tcp->protocol.queue_packet(c->protocol_stream, packet)
                               : bt_os_stream_queue(&c->stream, packet.data, packet.size);
    if (!is_queued) tcp->context->stats.drops[BT_IO_DROP_TCP_UNSENT]++;
    /* A connection that is waiting for BT_OS_WRITABLE is marked dirty by that event. */
    if (!(c->socket.watch.events & BT_OS_WRITABLE)) mark_dirty(tcp, c);
}

static void close_path(void *self, const bt_path *path) {
    bt_tcp_transport *tcp = self;
    connection *c = find_connection(tcp, path->connection_id);
    if (c) schedule_close(tcp, c);
}

static void flush_connection(bt_tcp_transport *tcp, connection *c) {
    const bt_os_status status = c->protocol_stream ? tcp->protocol.flush_stream(c->protocol_stream)
                                                   : bt_os_stream_flush(&c->stream);
    if (status == BT_OS_FAILED) schedule_close(tcp, c);
    bt_list_remove(&c->dirty_link);
    if (c->closing) remove_connection(tcp, c);
    else if (status == BT_OS_OK)
        bt_watched_socket_set_events(&c->socket, tcp->context, BT_OS_READABLE);
    else bt_watched_socket_set_events(&c->socket, tcp->context, BT_OS_READABLE | BT_OS_WRITABLE);
}

static void update_listeners(bt_tcp_transport *tcp, bt_time now) {
    const unsigned events = now < tcp->paused_until ? 0 : BT_OS_READABLE;
    if (events) tcp->paused_until = 0;
    for (size_t i = 0; i < tcp->listener_count; i++)
        if (!bt_watched_socket_set_events(&tcp->listeners[i], tcp->context, events))
            tcp->paused_until = now + ACCEPT_PAUSE_US;
}

static bt_time flush_output(void *self, bt_time now) {
    bt_tcp_transport *tcp = self;
    while (bt_pending_connections_get_deadline(&tcp->pending_connections) <= now)
        evict_pending(tcp, bt_pending_connections_get_oldest(&tcp->pending_connections),
                      BT_IO_DROP_UNFINISHED_TIMEOUT);
    for (bt_list *link = tcp->dirty_connections.next, *next; link != &tcp->dirty_connections;
         link = next) {
        next = link->next;
        flush_connection(tcp, BT_LIST_ITEM(link, connection, dirty_link));
    }
    if (tcp->paused_until) update_listeners(tcp, now);
    tcp->context->stats.unfinished = tcp->pending_connections.count;
    return bt_min_u64(bt_pending_connections_get_deadline(&tcp->pending_connections),
                      tcp->paused_until ? tcp->paused_until : BT_NEVER);
}

static void destroy_transport(void *self) {
    bt_tcp_transport *tcp = self;
    bt_tcp_transport_stop_listening(tcp);
    for (size_t i = 0; i < tcp->by_id.capacity; i++)
        if (tcp->by_id.entries[i].value) free_connection(tcp, tcp->by_id.entries[i].value);
    bt_hash_table_clear(&tcp->by_id);
    free(tcp);
}

bt_transport bt_tcp_transport_get_interface(bt_tcp_transport *tcp) {
    static const bt_transport_info info = {"tcp", BT_PACKET_MAX_BYTES, .has_connection = true,
                                           .is_reliable = true};
    static const bt_transport_ops ops = {send_packet, close_path, flush_output, destroy_transport};
    return (bt_transport){&info, &ops, tcp};
}

/* The TCP transport's own interface flushes and destroys the protocol's connections too. */
static bt_time skip_flush(void *self, bt_time now) {
    (void)self, (void)now;
    return BT_NEVER;
}

static void skip_destroy(void *self) {
    (void)self;
}

bt_transport bt_tcp_transport_set_protocol(bt_tcp_transport *tcp, bt_stream_protocol protocol,
                                           uint32_t transport_index) {
    static const bt_transport_ops ops = {send_packet, close_path, skip_flush, skip_destroy};
    tcp->protocol = protocol;
    tcp->protocol_transport_index = transport_index;
    return (bt_transport){protocol.info, &ops, tcp};
}
