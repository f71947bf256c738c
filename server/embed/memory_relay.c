/* A relay with no socket or thread. It also supplies its clients' clock and random numbers. */
#include "server/embed/memory_relay.h"

#include "common/os/poll.h"
#include "common/os/system.h"
#include "common/os/thread.h"

#include <stdlib.h>

enum { RECEIVE_QUEUE_BYTES = 1 << 20 }; /* per endpoint; further packets are dropped */

#define START_TIME_US BT_SECOND_US
/* Real time pauses when no client calls for this long, so that no member times out meanwhile. */
#define MAX_REAL_GAP_US BT_MS(250)
/* Another thread's packets do not end a sleep, so it is short if there are several endpoints. */
#define SHARED_SLEEP_US BT_MS(2)
#define MIN_VIRTUAL_WAIT_US BT_MS(1)

typedef enum clock_mode {
    CLOCK_MODE_UNDECIDED, /* stopped, so that clients created before the first advance repeat too */
    CLOCK_MODE_REAL,
    CLOCK_MODE_VIRTUAL
} clock_mode;

struct bt_memory_endpoint {
    bt_memory_relay *relay;
    bt_memory_endpoint *next;
    bt_path path; /* from the relay's side; remote.port identifies the endpoint */
    size_t read_offset, write_offset;
    uint8_t queue[RECEIVE_QUEUE_BYTES]; /* packets, each after its uint16_t size */
};

struct bt_memory_relay {
    bt_os_mutex *lock; /* guards all other fields, and the endpoints */
    bt_relay *core;
    bt_memory_endpoint *endpoints;
    uint16_t last_port;
    bool is_stopped;
    clock_mode clock_mode;
    bt_time now, last_real_time;
    uint64_t random_state;
};

/* ---- The core's services; the caller holds the lock ---- */

/* SplitMix64. The keys that it yields are predictable, but no packet leaves the process. */
static void fill_relay_random(void *context, void *bytes, size_t size) {
    bt_memory_relay *relay = context;
    for (size_t i = 0; i < size; i++) {
        uint64_t bits = relay->random_state += 0x9E3779B97F4A7C15U;
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
        ((uint8_t *)bytes)[i] = (uint8_t)(bits >> 56);
    }
}

static bt_memory_endpoint *find_endpoint(const bt_memory_relay *relay, uint16_t port) {
    bt_memory_endpoint *endpoint = relay->endpoints;
    while (endpoint && endpoint->path.remote.port != port) endpoint = endpoint->next;
    return endpoint;
}

static void queue_packet(void *context, const bt_path *path, bt_span packet) {
    bt_memory_endpoint *endpoint = find_endpoint(context, path->remote.port);
    const uint16_t size = (uint16_t)packet.size;
    if (!endpoint || endpoint->write_offset + sizeof size + size > RECEIVE_QUEUE_BYTES) return;
    memcpy(endpoint->queue + endpoint->write_offset, &size, sizeof size);
    memcpy(endpoint->queue + endpoint->write_offset + sizeof size, packet.data, size);
    endpoint->write_offset += sizeof size + size;
}

/* ---- The clock; the caller holds the lock ---- */

static void run_timers_until(bt_memory_relay *relay, bt_time end_time) {
    for (bt_time deadline; (deadline = bt_relay_get_deadline(relay->core)) <= end_time;) {
        relay->now = bt_max_u64(relay->now, deadline);
        bt_relay_advance(relay->core, relay->now);
    }
    relay->now = end_time;
}

static void update_clock(bt_memory_relay *relay) {
    if (relay->clock_mode != CLOCK_MODE_REAL) return;
    const bt_time real_time = bt_os_get_time();
    run_timers_until(relay,
                     relay->now + bt_min_u64(real_time - relay->last_real_time, MAX_REAL_GAP_US));
    relay->last_real_time = real_time;
}

/* ---- Lifecycle ---- */

static void free_relay(bt_memory_relay *relay) {
    bt_relay_free(relay->core);
    bt_os_mutex_free(relay->lock);
    free(relay);
}

static void unlock_and_free_if_unused(bt_memory_relay *relay) {
    const bool is_unused = relay->is_stopped && !relay->endpoints;
    bt_os_mutex_unlock(relay->lock);
    if (is_unused) free_relay(relay);
}

/* ---- bt_memory_link ---- */

static bt_memory_endpoint *open_endpoint(bt_memory_relay *relay) {
    bt_memory_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint) return NULL;
    bt_os_mutex_lock(relay->lock);
    do relay->last_port++;
    while (find_endpoint(relay, relay->last_port));
    endpoint->relay = relay;
    endpoint->path.remote = bt_address_loopback(true);
    endpoint->path.remote.port = relay->last_port;
    endpoint->next = relay->endpoints;
    relay->endpoints = endpoint;
    bt_os_mutex_unlock(relay->lock);
    return endpoint;
}

static void close_endpoint(bt_memory_endpoint *endpoint) {
    bt_memory_relay *relay = endpoint->relay;
    bt_os_mutex_lock(relay->lock);
    bt_memory_endpoint **position = &relay->endpoints;
    while (*position != endpoint) position = &(*position)->next;
    *position = endpoint->next;
    free(endpoint);
    unlock_and_free_if_unused(relay);
}

static void send_packet(bt_memory_endpoint *endpoint, bt_span packet) {
    bt_memory_relay *relay = endpoint->relay;
    uint8_t copy[BT_PACKET_MAX_BYTES]; /* the core decrypts in place */
    memcpy(copy, packet.data, packet.size);
    bt_os_mutex_lock(relay->lock);
    bt_relay_receive(relay->core, &endpoint->path, copy, packet.size, relay->now);
    run_timers_until(relay, relay->now);
    bt_os_mutex_unlock(relay->lock);
}

static size_t receive_packet(bt_memory_endpoint *endpoint, uint8_t packet[BT_PACKET_MAX_BYTES]) {
    uint16_t size = 0;
    bt_os_mutex_lock(endpoint->relay->lock);
    if (endpoint->read_offset < endpoint->write_offset) {
        memcpy(&size, endpoint->queue + endpoint->read_offset, sizeof size);
        memcpy(packet, endpoint->queue + endpoint->read_offset + sizeof size, size);
        endpoint->read_offset += sizeof size + size;
    }
    if (endpoint->read_offset == endpoint->write_offset)
        endpoint->read_offset = endpoint->write_offset = 0;
    bt_os_mutex_unlock(endpoint->relay->lock);
    return size;
}

static void fill_random(void *endpoint, void *bytes, size_t size) {
    bt_memory_relay *relay = ((bt_memory_endpoint *)endpoint)->relay;
    bt_os_mutex_lock(relay->lock);
    fill_relay_random(relay, bytes, size);
    bt_os_mutex_unlock(relay->lock);
}

static bt_time get_time(bt_memory_endpoint *endpoint) {
    bt_memory_relay *relay = endpoint->relay;
    bt_os_mutex_lock(relay->lock);
    update_clock(relay);
    const bt_time now = relay->now;
    bt_os_mutex_unlock(relay->lock);
    return now;
}

static void start_real_time(bt_memory_endpoint *endpoint) {
    bt_memory_relay *relay = endpoint->relay;
    bt_os_mutex_lock(relay->lock);
    if (relay->clock_mode == CLOCK_MODE_UNDECIDED) {
        relay->clock_mode = CLOCK_MODE_REAL;
        relay->last_real_time = bt_os_get_time();
    }
    bt_os_mutex_unlock(relay->lock);
}

static bool is_real_time(bt_memory_endpoint *endpoint) {
    bt_os_mutex_lock(endpoint->relay->lock);
    const bool is_real = endpoint->relay->clock_mode == CLOCK_MODE_REAL;
    bt_os_mutex_unlock(endpoint->relay->lock);
    return is_real;
}

static void wait_for_packet(bt_memory_endpoint *endpoint, bt_time deadline) {
    bt_memory_relay *relay = endpoint->relay;
    bt_time wake_time = 0; /* on the system's clock */
    bt_os_mutex_lock(relay->lock);
    if (endpoint->write_offset == 0) {
        deadline = bt_max_u64(relay->now, bt_min_u64(deadline, bt_relay_get_deadline(relay->core)));
        const bt_time duration_us = bt_min_u64(
            deadline - relay->now, relay->endpoints->next ? SHARED_SLEEP_US : MAX_REAL_GAP_US / 2);
        if (relay->clock_mode == CLOCK_MODE_REAL) wake_time = relay->last_real_time + duration_us;
        else run_timers_until(relay, relay->now + bt_max_u64(duration_us, MIN_VIRTUAL_WAIT_US));
    }
    bt_os_mutex_unlock(relay->lock);
    if (wake_time) bt_os_poll(NULL, 0, wake_time);
}

/* ---- The owner's calls ---- */

bt_memory_handle bt_memory_relay_start(const bt_relay_settings *settings, uint64_t seed) {
    static const bt_memory_link link = {
        BT_MEMORY_LINK_VERSION, open_endpoint,  close_endpoint, send_packet,
        receive_packet,         fill_random,    get_time,       start_real_time,
        is_real_time,           wait_for_packet};
    static const bt_transport_info transport = {.name = "memory",
                                                .max_packet_bytes = BT_PACKET_MAX_BYTES};
    static const bt_transport_info *const transports[] = {&transport};
    bt_memory_relay *relay = malloc(sizeof *relay);
    if (!relay) return (bt_memory_handle){0};
    *relay =
        (bt_memory_relay){.lock = bt_os_mutex_new(), .now = START_TIME_US, .random_state = seed};

    uint8_t secret_key[BT_KEY_BYTES];
    fill_relay_random(relay, secret_key, sizeof secret_key);
    const bt_relay_io io = {.context = relay,
                            .random = {fill_relay_random, relay},
                            .transports = transports,
                            .send_packet = queue_packet};
    relay->core = bt_relay_new(secret_key, settings, &io);
    if (relay->lock && relay->core) return (bt_memory_handle){&link, relay};
    free_relay(relay);
    return (bt_memory_handle){0};
}

void bt_memory_relay_stop(bt_memory_relay *relay) {
    bt_os_mutex_lock(relay->lock);
    relay->is_stopped = true;
    bt_relay_stop(relay->core, relay->now);
    run_timers_until(relay, relay->now);
    unlock_and_free_if_unused(relay);
}

void bt_memory_relay_advance_time(bt_memory_relay *relay, bt_time duration_us) {
    bt_os_mutex_lock(relay->lock);
    relay->clock_mode = CLOCK_MODE_VIRTUAL;
    run_timers_until(relay, relay->now + duration_us);
    bt_os_mutex_unlock(relay->lock);
}
