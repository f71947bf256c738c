/* The relay's UDP transport, which schedules sends and receives for low latency.
 *
 * The response to a datagram, such as a state's fan-out, is sent in one system call before the next
 * datagram is handled.
 *
 * Most datagrams have low priority (acks and mouse motion), and a wake-up for one costs more than
 * reading it. The kernel steers them to a second socket. Under load that socket is unwatched: it is
 * read, in slices, when the relay is awake and has no other work. A third socket, for the datagram
 * handler's deferrable datagrams, is never watched. */
#include "server/io/udp_transport.h"

#include "common/wire/packet.h"

#include <stdlib.h>

enum {
    SLICE_DATAGRAMS = 8,
    MAX_SLICES_PER_ITERATION = 16 /* then timers and other sockets get to run */
};

/* After a fan-out this long, the main socket is read again before the low-priority one. */
#define LONG_RESPONSE_US 60

/* Thresholds on the time since the unwatched low-priority socket was last drained. */
#define READ_MIN_INTERVAL_US BT_MS(1) /* sooner, too few datagrams justify a system call */
#define STALE_US BT_MS(2)             /* read one slice first: the master may need it */
#define READ_MAX_INTERVAL_US BT_MS(4) /* the shortest tick */
#define STARVED_US BT_MS(8)           /* overload: both sockets get an equal share */

/* The low-priority socket is unwatched after this many wake-ups within LOAD_WINDOW_US, and watched
 * again after LOAD_WINDOW_US without a datagram. */
enum { WAKEUPS_BEFORE_UNWATCH = 6 };
#define LOAD_WINDOW_US BT_MS(16)

#define DEFERRED_READ_INTERVAL_US BT_MS(30)
#define KERNEL_DROP_SAMPLE_US BT_MS(100)

static const bt_os_datagram_pattern low_priority_pattern = {BT_PACKET_LOW_PRIORITY_DATA, 0};

struct bt_udp_transport {
    bt_watched_socket socket, low_priority_socket, deferred_socket;
    bt_io_context *context;
    bt_address address;
    bool is_wildcard; /* if so, each datagram carries its local address as packet info */
    uint32_t transport_index;
    unsigned wakeup_count; /* by low_priority_socket, since wakeup_window_start */
    bt_time wakeup_window_start, low_priority_drain_time, low_priority_receive_time;
    bt_time readable_time; /* when `socket` last woke the relay */
    bt_time next_deferred_read_time, next_drop_sample_time;
    uint32_t kernel_drop_count; /* of all sockets, at the last sample */
    size_t queued_count;
    bt_os_datagram send_queue[]; /* its pages are untouched until a burst needs them */
};

static bool is_low_priority_unwatched(const bt_udp_transport *udp) {
    return udp->low_priority_socket.watch.socket != BT_OS_NO_SOCKET &&
           !udp->low_priority_socket.watch.events;
}

/* ---- Sending ---- */

static void send_queued(bt_udp_transport *udp) {
    if (udp->queued_count == 0) return;
    /* Sending on a watched socket makes the kernel check for waiters after each datagram. */
    const bt_watched_socket *socket =
        is_low_priority_unwatched(udp) ? &udp->low_priority_socket : &udp->socket;
    const size_t sent_count =
        bt_os_udp_send_batch(socket->watch.socket, udp->send_queue, udp->queued_count);
    udp->context->stats.drops[BT_IO_DROP_UDP_UNSENT] += udp->queued_count - sent_count;
    udp->queued_count = 0;
}

static bt_time flush_output(void *self, bt_time now) {
    bt_udp_transport *udp = self;
    (void)now;
    send_queued(udp);
    return is_low_priority_unwatched(udp) ? udp->low_priority_drain_time + READ_MAX_INTERVAL_US
                                          : BT_NEVER;
}

static void send_packet(void *self, const bt_path *path, bt_span packet) {
    bt_udp_transport *udp = self;
    if (udp->queued_count == BT_OS_BATCH_DATAGRAMS) send_queued(udp);
    bt_os_datagram *datagram = &udp->send_queue[udp->queued_count++];
    datagram->remote = path->remote;
    datagram->local = udp->is_wildcard ? path->local : (bt_address){0};
    datagram->size = packet.size;
    memcpy(datagram->data, packet.data, packet.size);
}

/* ---- Receiving ---- */

static size_t receive_datagrams(bt_udp_transport *udp, const bt_watched_socket *socket,
                                size_t max_count, bt_time now) {
    bt_os_datagram *batch = udp->context->receive_batch;
    const bt_datagram_handler *handler = &udp->context->datagram_handler;
    const size_t count =
        bt_os_udp_receive_up_to(socket->watch.socket, batch, max_count, BT_OS_DATAGRAM_MAX_BYTES);
    for (bt_os_datagram *datagram = batch; datagram < batch + count; datagram++) {
        bt_path path = {.remote = datagram->remote,
                        .local = udp->is_wildcard ? datagram->local : udp->address,
                        .transport_index = udp->transport_index};
        path.local.port = udp->address.port;
        if (!handler->receive || datagram->size == 0 ||
            !handler->receive(handler->context, &path, (bt_span){datagram->data, datagram->size},
                              now))
            bt_relay_receive(udp->context->relay, &path, datagram->data,
                             datagram->size > BT_PACKET_MAX_BYTES ? 0 : datagram->size, now);
        send_queued(udp);
    }
    return count;
}

static void read_low_priority(bt_udp_transport *udp, size_t max_count, bt_time now) {
    const size_t count = receive_datagrams(udp, &udp->low_priority_socket, max_count, now);
    if (count > 0) udp->low_priority_receive_time = now;
    if (count < max_count) udp->low_priority_drain_time = now;
}

static bool is_low_priority_due(const bt_udp_transport *udp, bt_time interval_us, bt_time now) {
    return is_low_priority_unwatched(udp) && now >= udp->low_priority_drain_time + interval_us;
}

static void on_readable(void *owner, bt_watched_socket *socket, unsigned events, bt_time now) {
    bt_udp_transport *udp = owner;
    (void)events;
    udp->readable_time = now;
    if (is_low_priority_due(udp, STARVED_US, now))
        read_low_priority(udp, BT_OS_BATCH_DATAGRAMS, now);
    else if (is_low_priority_due(udp, STALE_US, now)) read_low_priority(udp, SLICE_DATAGRAMS, now);
    receive_datagrams(udp, socket, BT_OS_BATCH_DATAGRAMS, now);
}

static void on_low_priority_readable(void *owner, bt_watched_socket *socket, unsigned events,
                                     bt_time now) {
    bt_udp_transport *udp = owner;
    (void)socket, (void)events;
    if (now >= udp->wakeup_window_start + LOAD_WINDOW_US) {
        udp->wakeup_window_start = now;
        udp->wakeup_count = 0;
    }
    udp->wakeup_count++;
    read_low_priority(udp, BT_OS_BATCH_DATAGRAMS, now);
}

static void read_deferred(bt_udp_transport *udp, bt_time now) {
    if (receive_datagrams(udp, &udp->deferred_socket, SLICE_DATAGRAMS, now) < SLICE_DATAGRAMS)
        udp->next_deferred_read_time = now + DEFERRED_READ_INTERVAL_US;
}

/* ---- Scheduling ---- */

static bool has_work(const bt_udp_transport *udp, bt_time now) {
    return is_low_priority_due(udp, READ_MIN_INTERVAL_US, now) ||
           now >= udp->next_deferred_read_time;
}

static void sample_kernel_drops(bt_udp_transport *udp, bt_time now) {
    const uint32_t count = bt_os_udp_count_kernel_drops(udp->socket.watch.socket) +
                           bt_os_udp_count_kernel_drops(udp->low_priority_socket.watch.socket) +
                           bt_os_udp_count_kernel_drops(udp->deferred_socket.watch.socket);
    udp->context->stats.drops[BT_IO_DROP_UDP_OVERFLOW] += count - udp->kernel_drop_count;
    udp->kernel_drop_count = count;
    udp->next_drop_sample_time = now + KERNEL_DROP_SAMPLE_US;
}

void bt_udp_transport_run_slices(bt_udp_transport *udp, bt_time now) {
    if (now >= udp->next_drop_sample_time) sample_kernel_drops(udp, now);
    if (udp->wakeup_count >= WAKEUPS_BEFORE_UNWATCH) {
        udp->wakeup_count = 0;
        bt_watched_socket_set_events(&udp->low_priority_socket, udp->context, 0);
    }
    for (int i = 0; i < MAX_SLICES_PER_ITERATION && has_work(udp, now); i++) {
        if (i > 0 || now >= udp->readable_time + LONG_RESPONSE_US)
            receive_datagrams(udp, &udp->socket, SLICE_DATAGRAMS, now);
        if (is_low_priority_due(udp, READ_MIN_INTERVAL_US, now))
            read_low_priority(udp, SLICE_DATAGRAMS, now);
        else read_deferred(udp, now);
    }
    if (is_low_priority_unwatched(udp) && now >= udp->low_priority_receive_time + LOAD_WINDOW_US)
        bt_watched_socket_set_events(&udp->low_priority_socket, udp->context, BT_OS_READABLE);
}

/* ---- Opening and closing ---- */

static void close_path(void *self, const bt_path *path) {
    (void)self, (void)path; /* UDP has no connection to close */
}

static void destroy_transport(void *self) {
    bt_udp_transport *udp = self;
    send_queued(udp); /* closing messages of the datagram handler */
    bt_watched_socket_close(&udp->deferred_socket, udp->context);
    bt_watched_socket_close(&udp->low_priority_socket, udp->context);
    bt_watched_socket_close(&udp->socket, udp->context);
    free(udp);
}

static unsigned get_socket_options(const bt_udp_transport *udp) {
    return BT_OS_UDP_SERVER | (udp->is_wildcard ? BT_OS_UDP_PACKET_INFO : 0U);
}

bt_os_status bt_udp_transport_open(bt_io_context *context, const bt_address *address,
                                   uint32_t transport_index, bt_udp_transport **opened) {
    bt_udp_transport *udp = malloc(sizeof *udp + BT_OS_BATCH_DATAGRAMS * sizeof udp->send_queue[0]);
    *opened = NULL;
    if (!udp) return BT_OS_EXHAUSTED;
    *udp = (bt_udp_transport){.socket = bt_watched_socket_make(on_readable, udp),
                              .low_priority_socket =
                                  bt_watched_socket_make(on_low_priority_readable, udp),
                              .deferred_socket = bt_watched_socket_make(NULL, udp),
                              .next_deferred_read_time = BT_NEVER,
                              .context = context,
                              .address = *address,
                              .is_wildcard = bt_address_is_any(address),
                              .transport_index = transport_index};

    const unsigned options = get_socket_options(udp);
    const bt_os_status status = bt_watched_socket_start(
        &udp->socket, context, bt_os_udp_open(address, options, &udp->socket.watch.socket));
    if (status != BT_OS_OK) {
        destroy_transport(udp);
        return status;
    }
    /* If this fails, udp->socket receives the low-priority datagrams too. */
    bt_os_udp_open_steered(udp->socket.watch.socket, options, &low_priority_pattern, 1,
                           &udp->low_priority_socket.watch.socket);
    context->stats.udp_buffers = bt_os_udp_get_buffer_sizes(udp->socket.watch.socket);
    *opened = udp;
    return BT_OS_OK;
}

void bt_udp_transport_defer_datagrams(bt_udp_transport *udp, bt_os_datagram_pattern pattern) {
    const bt_os_datagram_pattern patterns[] = {low_priority_pattern, pattern};
    bt_os_socket *deferred = &udp->deferred_socket.watch.socket;
    if (*deferred == BT_OS_NO_SOCKET && udp->low_priority_socket.watch.socket != BT_OS_NO_SOCKET &&
        bt_os_udp_open_steered(udp->socket.watch.socket, get_socket_options(udp), patterns,
                               sizeof patterns / sizeof patterns[0], deferred) == BT_OS_OK)
        udp->next_deferred_read_time = 0;
}

bt_transport bt_udp_transport_get_interface(bt_udp_transport *udp) {
    static const bt_transport_info info = {"udp", BT_PACKET_MAX_BYTES, .can_migrate = true};
    static const bt_transport_ops ops = {send_packet, close_path, flush_output, destroy_transport};
    return (bt_transport){&info, &ops, udp};
}
