/* Adds the latency, jitter and packet loss that baton_simulate configures. */
#include "client/transport/network_simulator.h"

#include "baton_bytes.h"

#include <stdlib.h>
#include <string.h>

enum { CAPACITY_PACKETS = 2048 }; /* further packets are tail-dropped */

#define RETRANSMIT_DELAY_US BT_MS(200) /* what a loss costs on a reliable transport */

typedef struct queue_entry {
    struct queue_entry *next;
    bt_time delivery_time;
    bt_delayed_packet packet;
} queue_entry;

struct bt_network_simulator {
    bt_network_simulator_settings settings;
    bt_random random;
    bt_time last_reliable_delivery_time[2]; /* indexed by is_outbound */
    queue_entry *queue;                     /* sorted by delivery_time */
    queue_entry *free_list;
    size_t used_count; /* entries from this index on were never written, so are not resident */
    queue_entry entries[CAPACITY_PACKETS];
};

bt_network_simulator *bt_network_simulator_new(bt_random random) {
    bt_network_simulator *simulator = calloc(1, sizeof *simulator);
    if (simulator) simulator->random = random;
    return simulator;
}

void bt_network_simulator_free(bt_network_simulator *simulator) {
    free(simulator);
}

void bt_network_simulator_configure(bt_network_simulator *simulator,
                                    bt_network_simulator_settings settings) {
    simulator->settings = settings;
}

/* Returns BT_NEVER for a dropped packet. */
static bt_time sample_delivery_time(bt_network_simulator *simulator, bool is_reliable,
                                    bool is_outbound, bt_time now) {
    const bt_network_simulator_settings *settings = &simulator->settings;
    uint8_t bytes[2 * sizeof(uint32_t)];
    simulator->random.fill(simulator->random.context, bytes, sizeof bytes);
    baton_reader samples = baton_reader_on(bytes, sizeof bytes);
    const bool is_lost = baton_read_u32(&samples) < (double)settings->loss * 0x1p32;
    const bt_time jitter_us = (uint64_t)baton_read_u32(&samples) * (settings->jitter_us + 1) >> 32;
    const bt_time delivery_time = now + settings->delay_us + jitter_us;
    if (!is_reliable) return is_lost ? BT_NEVER : delivery_time;
    /* Head-of-line blocking: later packets wait for the retransmission. */
    bt_time *last_time = &simulator->last_reliable_delivery_time[is_outbound];
    *last_time = bt_max_u64(*last_time, delivery_time + (is_lost ? RETRANSMIT_DELAY_US : 0));
    return settings->loss < 1 ? *last_time : BT_NEVER;
}

static queue_entry *allocate_entry(bt_network_simulator *simulator) {
    queue_entry *entry = simulator->free_list;
    if (entry) simulator->free_list = entry->next;
    else if (simulator->used_count < CAPACITY_PACKETS)
        entry = &simulator->entries[simulator->used_count++];
    return entry;
}

bool bt_network_simulator_intercept(bt_network_simulator *simulator, const bt_path *path,
                                    const bt_transport_info *transport, bool is_outbound,
                                    bt_span packet, bt_time now) {
    const bt_network_simulator_settings *settings = &simulator->settings;
    if (!simulator->queue && !settings->delay_us && !settings->jitter_us && settings->loss <= 0)
        return false;
    const bt_time delivery_time =
        sample_delivery_time(simulator, transport->is_reliable, is_outbound, now);
    queue_entry *entry = delivery_time == BT_NEVER ? NULL : allocate_entry(simulator);
    if (!entry) return true;

    queue_entry **position = &simulator->queue;
    while (*position && (*position)->delivery_time <= delivery_time) position = &(*position)->next;
    *entry = (queue_entry){
        *position, delivery_time, {.path = *path, .is_outbound = is_outbound, .size = packet.size}};
    memcpy(entry->packet.data, packet.data, packet.size);
    *position = entry;
    return true;
}

bool bt_network_simulator_pop_due(bt_network_simulator *simulator, bt_time now,
                                  bt_delayed_packet *packet) {
    queue_entry *head = simulator->queue;
    if (!head || head->delivery_time > now) return false;
    *packet = head->packet;
    simulator->queue = head->next;
    head->next = simulator->free_list;
    simulator->free_list = head;
    return true;
}

bt_time bt_network_simulator_get_deadline(const bt_network_simulator *simulator) {
    return simulator->queue ? simulator->queue->delivery_time : BT_NEVER;
}
