/* The public functions that do I/O (host, join, poll, flush, wait, close) and the network thread.
 */
#include "client/lib/handle.h"

#include "client/lib/async_job.h"
#include "client/lib/transport_io.h"
#include "common/os/system.h"

#include <stdlib.h>

enum { POLL_MAX_BATCHES = 32 }; /* so that a flood cannot keep a game in its poll loop */

#define MIN_READ_INTERVAL_US 100 /* after a read in baton_wait */
#define MAX_READ_INTERVAL_US                                                                       \
    BT_MS(50) /* then read first, or timers would treat unread packets as idle time */

/* ---- Driving the core; the caller holds the lock ---- */

static void on_packet(void *context, const bt_path *path, uint8_t *packet, size_t size,
                      bt_time now) {
    bt_client_receive(((baton *)context)->client, path, packet, size, now);
}

static void on_path_closed(void *context, const bt_path *path, bt_time now) {
    bt_client_handle_path_closed(((baton *)context)->client, path, now);
}

static bool is_virtual_time(const baton *net) {
    const bt_client_memory *memory = &net->transports.memory;
    return memory->link && !memory->link->is_real_time(memory->endpoint);
}

static void start_real_time(const baton *net) {
    const bt_client_memory *memory = &net->transports.memory;
    if (memory->link) memory->link->start_real_time(memory->endpoint);
}

/* A key derivation takes no virtual time, so that a run can be repeated. */
static void advance_bootstrap(baton *net, bt_time now) {
    bt_bootstrap_advance(&net->bootstrap, now);
    while (net->bootstrap.state == BT_BOOTSTRAP_DERIVING_KEYS && is_virtual_time(net)) {
        bt_os_poll(NULL, 0, bt_os_get_time() + BT_ASYNC_JOB_POLL_INTERVAL_US);
        bt_bootstrap_advance(&net->bootstrap, now);
    }
}

/* Returns true if more packets may be pending. */
static bool receive_packets(baton *net, bt_time now) {
    bt_prefetch(net, offsetof(baton, bootstrap.passwords));
    bt_client_prefetch(net->client);
    const bool has_more = bt_transport_set_receive(&net->transports, now);
    net->last_read_time = now;
    advance_bootstrap(net, now);
    return has_more;
}

/* `transmit` is bt_client_transmit, bt_client_end_poll or a flush. */
static void transmit_packets(baton *net, void (*transmit)(bt_client *client, bt_time now),
                             bt_time now) {
    if (now > net->last_read_time + MAX_READ_INTERVAL_US) receive_packets(net, now);
    else bt_bootstrap_advance(&net->bootstrap, now);
    transmit(net->client, now);
    if (bt_transport_set_is_exhausted(&net->transports) &&
        bt_client_get_status(net->client).phase == BATON_CONNECTING)
        bt_client_fail(net->client, BATON_SYSTEM_ERROR, NULL);
    bt_transport_set_flush(&net->transports, now);
}

void bt_handle_run_network(baton *net, bt_time now) {
    receive_packets(net, now);
    transmit_packets(net, bt_client_transmit, now);
}

/* Releases the lock until a socket is ready, a timer is due or `deadline` passes. Returns true if
 * the caller should receive. */
static bool wait_for_network(baton *net, bt_time now, bt_time deadline) {
    bt_os_watch watches[BT_MAX_WATCHES];
    const size_t count = net->bootstrap.lan
                             ? bt_lan_get_watches(net->bootstrap.lan, watches)
                             : bt_transport_set_get_watches(&net->transports, watches);
    const bt_time receive_deadline = bt_min_u64(bt_transport_set_get_deadline(&net->transports),
                                                bt_bootstrap_get_deadline(&net->bootstrap, now));
    deadline = bt_min_u64(deadline, bt_client_get_deadline(net->client));
    /* Other threads may move a deadline earlier. A bounded sleep saves each of their calls from
     * having to wake this thread. */
    if (net->lock) deadline = bt_min_u64(deadline, now + BT_STANDBY_US);
    bt_os_mutex_unlock(net->lock);
    const bt_client_memory *memory = &net->transports.memory;
    const bt_time wake_time = bt_min_u64(deadline, receive_deadline);
    if (memory->link) memory->link->wait_for_packet(memory->endpoint, wake_time);
    const bool is_ready = memory->link || bt_os_poll(watches, count, wake_time);
    bt_os_mutex_lock(net->lock);
    return is_ready || receive_deadline <= deadline;
}

/* Stays on standby while the game polls, so that no packet waits for a context switch. */
static void run_network_thread(void *argument) {
    baton *net = argument;
    bt_os_mutex_lock(net->lock);
    while (!net->is_closing) {
        const bt_time now = bt_handle_get_time(net);
        const bt_time takeover_time =
            (net->waiter_count ? now : net->last_poll_time) + BT_STANDBY_US;
        if (now >= takeover_time) {
            bt_handle_run_network(net, now);
            wait_for_network(net, now, BT_NEVER);
        } else {
            bt_os_mutex_unlock(net->lock);
            bt_os_poll(NULL, 0, takeover_time);
            bt_os_mutex_lock(net->lock);
        }
    }
    bt_os_mutex_unlock(net->lock);
}

/* ---- Opening and closing ---- */

static baton_result start_network_thread(baton *net) {
    net->lock = bt_os_mutex_new();
    if (net->lock && net->transports.memory.link) return BATON_OK; /* there is no socket to serve */
    if (net->lock) net->thread = bt_os_thread_start(run_network_thread, net);
    if (net->thread) return BATON_OK;
    bt_client_fail(net->client, BATON_SYSTEM_ERROR, NULL);
    return BATON_SYSTEM_ERROR;
}

static const bt_memory_handle *get_memory_relay(const baton_options *options) {
    const baton_extra_options *extra = options->extra;
    const bool has_field =
        extra && extra->size >= offsetof(baton_extra_options, relay) + sizeof(void *);
    return has_field ? (const bt_memory_handle *)extra->relay : NULL;
}

/* An in-memory relay has one transport, and needs no address. */
static baton_options adapt_to_memory_relay(baton_options options) {
    if (!options.url || !options.url[0]) options.url = BT_MEMORY_HOST;
    if (options.transport == BATON_TCP && options.sync == BATON_SYNC_IF_TCP)
        options.sync = BATON_SYNC_ON;
    if ((unsigned)options.transport <= BATON_TCP) options.transport = BATON_UDP;
    return options;
}

static baton_result open_handle(const baton_options *options, bt_client_mode mode, baton **handle) {
    static const baton_options empty; /* the core rejects it, and names the missing option */
    if (!handle) return BATON_BAD_ARGUMENT;
    *handle = NULL;
    if (!options) options = &empty;
    if (!bt_os_init()) return BATON_SYSTEM_ERROR;
    baton *net = calloc(1, sizeof *net);
    if (!net) return BATON_NO_MEMORY;

    bt_transport_set_open(&net->transports,
                          (bt_transport_listener){net, on_packet, on_path_closed});
    const bt_memory_handle *relay = get_memory_relay(options);
    const bool is_in_memory =
        relay && relay->link && relay->link->version == BT_MEMORY_LINK_VERSION;
    const baton_options adapted = relay ? adapt_to_memory_relay(*options) : *options;
    const bool has_transport =
        !is_in_memory || bt_transport_set_use_memory(&net->transports, relay);
    const bt_time now = bt_handle_get_time(net);
    const bt_client_io io = bt_transport_io_make(&net->transports);
    if (has_transport) net->client = bt_client_new(&adapted, mode, &io, now);
    if (!net->client) {
        bt_transport_set_close(&net->transports);
        free(net);
        return BATON_NO_MEMORY;
    }
    *handle = net;
    if (relay && !is_in_memory)
        bt_client_fail(net->client, BATON_BAD_ARGUMENT,
                       "options.extra->relay must be started with in_memory, by the same release "
                       "of libbaton-relay.");
    if (!relay && options->url && strstr(options->url, BT_MEMORY_HOST))
        bt_client_fail(net->client, BATON_BAD_URL,
                       "options.url names an in-memory relay, but options.extra->relay is NULL.");
    bt_misuse_init(&net->misuse, net->client, options);
    bt_bootstrap_start(&net->bootstrap, net->client, options, mode != BT_CLIENT_MODE_JOIN,
                       is_in_memory, now);
    transmit_packets(net, bt_client_transmit, now);
    const baton_result result = bt_client_get_result(net->client);
#ifdef __EMSCRIPTEN__
    bt_background_start(net);
    return result;
#endif
    return result == BATON_OK && options->network_thread ? start_network_thread(net) : result;
}

baton_result baton_host(const baton_options *options, baton **net) {
    return open_handle(options, BT_CLIENT_MODE_HOST, net);
}

baton_result baton_join(const baton_options *options, baton **net) {
    return open_handle(options, BT_CLIENT_MODE_JOIN, net);
}

baton_result baton_join_or_host(const baton_options *options, baton **net) {
    return open_handle(options, BT_CLIENT_MODE_JOIN_OR_HOST, net);
}

void baton_leave(baton *net) {
    if (!net) return;
    bt_os_mutex_lock(net->lock);
    bt_client_leave(net->client, bt_handle_get_time(net));
    bt_os_mutex_unlock(net->lock);
}

bool bt_handle_advance_leave(baton *net, bt_time now) {
    receive_packets(net, now);
    for (baton_event ignored_event; bt_client_poll(net->client, &ignored_event, now);) continue;
    transmit_packets(net, bt_client_flush, now);
    return bt_client_get_result(net->client) != BATON_OK;
}

static void leave_room(baton *net) {
    bt_time now = bt_handle_get_time(net);
    const bt_time deadline = now + BT_CLOSE_TIMEOUT_US;
    bt_client_begin_close(net->client, now);
    for (; now < deadline; now = bt_handle_get_time(net)) {
        if (bt_handle_advance_leave(net, now)) return;
        wait_for_network(net, now, bt_min_u64(deadline, bt_client_get_game_deadline(net->client)));
    }
}

void baton_close(baton *net) {
    if (!net) return;
    bt_os_mutex_lock(net->lock);
    net->is_closing = true;
    const bool is_in_handler = net->running_handler_count > 0; /* if so, baton_poll closes it */
#ifdef __EMSCRIPTEN__
    if (!is_in_handler) bt_background_close(net);
    return;
#endif
    if (!is_in_handler) leave_room(net);
    bt_os_mutex_unlock(net->lock);
    if (is_in_handler) return;

    if (net->thread) bt_os_thread_join(net->thread);
    bt_handle_free(net);
}

void bt_handle_free(baton *net) {
    bt_bootstrap_finish(&net->bootstrap);
    bt_misuse_clear(&net->misuse);
    bt_client_free(net->client);
    bt_transport_set_close(&net->transports);
    bt_os_mutex_free(net->lock);
    for (size_t i = 0; i < sizeof net->handlers / sizeof net->handlers[0]; i++)
        free(net->handlers[i]);
    free(net);
}

/* ---- The game loop ---- */

/* The first call of a frame reads the sockets. Later calls do so only after a full batch. */
static bool poll_event(baton *net, baton_event *event) {
    const bt_time now = bt_handle_get_time(net);
    net->last_poll_time = now;
    bool should_read = net->batch_count == 0 || now > net->last_read_time + MAX_READ_INTERVAL_US;
    for (;; should_read = true) {
        if (should_read && now >= net->next_read_time) {
            const bool has_more = receive_packets(net, now) && net->batch_count < POLL_MAX_BATCHES;
            net->next_read_time = has_more ? 0 : now + MAX_READ_INTERVAL_US;
            net->batch_count++;
        }
        if (bt_client_poll(net->client, event, now)) return true;
        if (now < net->next_read_time) break;
    }
    net->next_read_time = 0;
    net->batch_count = 0;
    transmit_packets(net, bt_client_end_poll, now);
    /* A game that uses virtual time advances it before its second frame. */
    if (net->has_polled) start_real_time(net);
    net->has_polled = true;
    return false;
}

/* Returns false if the event has no handler. Runs the handler without the lock. */
static bool run_handler(baton *net, const baton_event *event) {
    if (event->type != BATON_EVENT_MESSAGE) return false;
    const bt_handler *page = net->handlers[event->message.type / BT_HANDLER_PAGE_TYPES];
    if (!page) return false;
    const bt_handler handler = page[event->message.type % BT_HANDLER_PAGE_TYPES];
    if (!handler.function) return false;
    net->running_handler_count++;
    bt_os_mutex_unlock(net->lock);
    handler.function(net, event, handler.user);
    bt_os_mutex_lock(net->lock);
    net->running_handler_count--;
    return true;
}

bool baton_poll(baton *net, baton_event *event) {
    baton_event ignored_event;
    if (!net) return false;
    if (!event) event = &ignored_event;
    bt_os_mutex_lock(net->lock);
    bt_misuse_check_state_writes(&net->misuse);
    bool has_event = false;
    while (!has_event && !net->is_closing && poll_event(net, event))
        has_event = !run_handler(net, event);
    /* Messages may be numerous, and a snapshot packs the whole state. */
    if (!has_event || event->type != BATON_EVENT_MESSAGE)
        bt_misuse_take_state_snapshot(&net->misuse);
    const bool is_closed_by_handler = net->is_closing;
    bt_os_mutex_unlock(net->lock);
    if (is_closed_by_handler) baton_close(net);
    return has_event;
}

baton_result baton_on_message(baton *net, uint16_t type, baton_handler_fn *handler, void *user) {
    if (!net) return BATON_NOT_CONNECTED;
    bt_os_mutex_lock(net->lock);
    bt_handler **page = &net->handlers[type / BT_HANDLER_PAGE_TYPES];
    if (!*page) *page = calloc(BT_HANDLER_PAGE_TYPES, sizeof **page);
    if (*page) (*page)[type % BT_HANDLER_PAGE_TYPES] = (bt_handler){handler, user};
    const baton_result result = *page ? BATON_OK : BATON_NO_MEMORY;
    bt_os_mutex_unlock(net->lock);
    return result;
}

bool baton_tick(baton *net) {
    if (!net) return false;
    bt_os_mutex_lock(net->lock);
    const bt_time now = bt_handle_get_time(net);
    if (bt_client_should_flush_between_ticks(net->client, now)) {
        receive_packets(net, now);
        transmit_packets(net, bt_client_flush_between_ticks, now);
    }
    bt_misuse_check_state_writes(&net->misuse);
    const bool has_tick = bt_client_tick(net->client, now);
    bt_misuse_take_state_snapshot(&net->misuse);
    bt_os_mutex_unlock(net->lock);
    return has_tick;
}

void baton_flush(baton *net) {
    if (!net) return;
    bt_os_mutex_lock(net->lock);
    transmit_packets(net, bt_client_flush, bt_handle_get_time(net));
    bt_os_mutex_unlock(net->lock);
}

void baton_wait(baton *net, uint32_t timeout_ms) {
    if (!BT_OS_CAN_BLOCK) return;
    if (!net) {
        bt_os_poll(NULL, 0, bt_os_get_time() + BT_MS(timeout_ms));
        return;
    }
    if (timeout_ms > 0) start_real_time(net);
    if (is_virtual_time(net)) return;
    const bt_time deadline = bt_handle_get_time(net) + BT_MS(timeout_ms);
    bt_os_mutex_lock(net->lock);
    net->waiter_count++;
    bt_time now =
        bt_handle_get_time(net); /* under the lock, so that the core never sees time go back */
    while (now < bt_min_u64(deadline, bt_client_get_game_deadline(net->client))) {
        bt_client_mark_polled(net->client, now);
        transmit_packets(net, bt_client_transmit, now);
        const bool is_ready = wait_for_network(
            net, now, bt_min_u64(deadline, bt_client_get_game_deadline(net->client)));
        now = net->last_poll_time = net->last_read_time = bt_handle_get_time(net);
        net->next_read_time =
            is_ready && receive_packets(net, now) ? 0 : now + MIN_READ_INTERVAL_US;
    }
    bt_client_end_wait(net->client, now);
    net->waiter_count--;
    bt_os_mutex_unlock(net->lock);
}
