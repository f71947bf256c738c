/* The simulated network: link impairments, UDP datagrams and TCP connections. */
#include "common/wire/packet.h"
#include "tests/sim/sim_internal.h"

#include <string.h>

enum {
    IP_AND_UDP_HEADER_BYTES = 28,
    SOCKET_BUFFER_PACKETS = 256,
    TCP_WINDOW_BYTES = 65536,
    TCP_RETRANSMIT_MS = 200,
    REORDER_MAX_MS = 60
};

typedef struct tcp_stream {
    sim_connection *connection;
    sim_queue queue;
    size_t unread_bytes;
    bt_time retry_at;
} tcp_stream;

struct sim_connection {
    sim_connection *next;
    sim_member *member;
    sim_relay *relay;
    bt_path path;
    uint32_t relay_incarnation; /* of the relay that accepted it, or 0 */
    bool member_closed, relay_closed, orphaned;
    tcp_stream uplink, downlink;
};

bt_address sim_make_address(bool ipv6, uint32_t number, uint16_t port) {
    const uint8_t a = (uint8_t)(number >> 16), b = (uint8_t)(number >> 8), c = (uint8_t)number;
    if (!ipv6) return (bt_address){.ip = {[10] = 0xFF, 0xFF, 10, a, b, c}, .port = port};
    if (number <= SIM_MAX_RELAYS) return (bt_address){.ip = {0xFD, [15] = c}, .port = port};
    return (bt_address){.ip = {0xFD, [5] = a, b, c, [15] = 1}, .port = port}; /* one /64 each */
}

static void push_packet(sim_queue *queue, sim_packet *packet) {
    packet->next = NULL;
    *(queue->count++ ? &queue->tail->next : &queue->head) = packet;
    queue->tail = packet;
}

static sim_packet *pop_packet(sim_queue *queue) {
    sim_packet *packet = queue->head;
    if (!packet) return NULL;
    queue->head = packet->next;
    queue->count--;
    return packet;
}

static void clear_queue(sim_queue *queue) {
    while (queue->head) sim_free_memory(pop_packet(queue));
}

static sim_packet *new_packet(sim_member *member, sim_relay *relay, const bt_path *path,
                              bt_span bytes) {
    sim_packet *packet = sim_realloc(NULL, sizeof *packet + bytes.size);
    *packet = (sim_packet){.member = member,
                           .relay = relay,
                           .path = *path,
                           .is_response = member->received_from_relay,
                           .size = bytes.size};
    if (bytes.size) memcpy(packet->data, bytes.data, bytes.size);
    return packet;
}

static const bt_address *get_member_address(const sim_member *member,
                                            const bt_address *same_family) {
    return bt_address_is_ipv4(same_family) ? &member->ipv4 : &member->ipv6;
}

static bool has_address(const sim_member *member, const bt_address *address) {
    return bt_address_equal(get_member_address(member, address), address);
}

/* ---- Links ---- */

static bool is_unreachable(const sim_member *member, const sim_relay *relay) {
    return member->unreachable_relays >> (relay - member->world->relays) & 1;
}

/* Counts a packet. Returns false if packet_filter or ipv6_blocked drops it. */
static bool admit_packet(sim_member *member, bool is_uplink, const bt_path *path, bt_span packet) {
    sim_world *world = member->world;
    SIM_CHECK(world, packet.size <= BT_PACKET_MAX_BYTES,
              "promise 7: packet size %zu exceeds BT_PACKET_MAX_BYTES", packet.size);
    sim_traffic *traffic = is_uplink ? &member->sent : &member->received;
    traffic->packets++;
    traffic->bytes += packet.size;
    if (world->packet_filter && !world->packet_filter(member, is_uplink, packet)) return false;
    return bt_address_is_ipv4(&path->remote) || !member->ipv6_blocked;
}

static bt_time random_delay_us(sim_world *world, uint32_t ms) {
    return ms ? random_below(&world->network_seed, ms * 1000) : 0;
}

static bool random_event(sim_world *world, double probability) {
    return probability > 0 && random_chance(&world->network_seed, probability);
}

/* Returns the arrival time of a packet sent now, or BT_NEVER if the bottleneck queue is full. */
static bt_time compute_arrival_time(sim_member *member, bool is_uplink, size_t size,
                                    bool may_drop) {
    sim_world *world = member->world;
    const sim_link *link = is_uplink ? &member->uplink : &member->downlink;
    sim_traffic *traffic = is_uplink ? &member->sent : &member->received;
    bt_time departure = world->now;
    if (link->bytes_per_s) {
        departure = bt_max_u64(departure, traffic->busy_until);
        const uint64_t queued_bytes = (departure - world->now) * link->bytes_per_s / BT_MS(1000);
        if (may_drop && link->queue_bytes && queued_bytes + size > link->queue_bytes) {
            traffic->overflows++;
            return BT_NEVER;
        }
        departure += (size + IP_AND_UDP_HEADER_BYTES) * BT_MS(1000) / link->bytes_per_s;
        traffic->busy_until = departure;
    }
    const bt_time at = departure + BT_MS(link->delay_ms) + random_delay_us(world, link->jitter_ms);
    return traffic->last_arrival = bt_max_u64(traffic->last_arrival, at);
}

/* ---- UDP ---- */

static void deliver_to_relay(void *context) {
    sim_packet *packet = context;
    sim_member *member = packet->member;
    if (!packet->connection && has_address(member, &packet->path.remote)) {
        member->amplification_budget_bytes += packet->size;
        member->address_validated |= packet->is_response;
    }
    if (packet->relay->core)
        bt_relay_receive(packet->relay->core, &packet->path, packet->data, packet->size,
                         member->world->now);
    sim_free_memory(packet);
}

static void deliver_to_member(void *context) {
    sim_packet *packet = context;
    sim_member *member = packet->member;
    const bool has_capacity =
        packet->connection || member->receive_queue.count < SOCKET_BUFFER_PACKETS;
    if (!has_capacity || !has_address(member, &packet->path.remote)) {
        sim_free_memory(packet);
        return;
    }
    push_packet(&member->receive_queue, packet);
    sim_notify_readable(member);
}

static void schedule_delivery(bt_time at, bool is_uplink, sim_packet *packet) {
    sim_schedule_timer(packet->member->world,
                       (sim_timer){.at = at,
                                   .callback = is_uplink ? deliver_to_relay : deliver_to_member,
                                   .context = packet,
                                   .destroy = sim_free_memory});
}

static void send_datagram(sim_member *member, sim_relay *relay, bool is_uplink, const bt_path *path,
                          bt_span bytes) {
    sim_world *world = member->world;
    const sim_link *link = is_uplink ? &member->uplink : &member->downlink;
    if (!admit_packet(member, is_uplink, path, bytes) || link->is_partitioned ||
        is_unreachable(member, relay) || member->udp_blocked ||
        (link->max_datagram_bytes && bytes.size > link->max_datagram_bytes))
        return;
    const bt_time at = compute_arrival_time(member, is_uplink, bytes.size, true);
    if (at == BT_NEVER || random_event(world, link->loss)) return;
    /* By design, modifying a handshake_init or cookie_reply can fail the connection attempt. */
    const bool is_authenticated = bytes.size && bytes.data[0] != BT_PACKET_HANDSHAKE_INIT &&
                                  bytes.data[0] != BT_PACKET_COOKIE_REPLY;
    if (is_authenticated && random_event(world, link->tamper)) {
        sim_packet *corrupted = new_packet(member, relay, path, bytes);
        const uint32_t bit = random_below(&world->network_seed, 8 * (uint32_t)bytes.size);
        bt_bitset_assign(corrupted->data, bit, !bt_bitset_test(corrupted->data, bit));
        schedule_delivery(at, is_uplink, corrupted);
    }
    const int copy_count = random_event(world, link->duplicate) ? 2 : 1;
    for (int copy = 0; copy < copy_count; copy++) {
        const bool is_delayed = copy > 0 || random_event(world, link->reorder);
        schedule_delivery(at + (is_delayed ? random_delay_us(world, REORDER_MAX_MS) : 0), is_uplink,
                          new_packet(member, relay, path, bytes));
    }
}

/* ---- TCP ---- */

static void deliver_stream(void *context);

static void write_stream(tcp_stream *stream, bt_span bytes) {
    sim_connection *connection = stream->connection;
    sim_member *member = connection->member;
    sim_world *world = member->world;
    const bool is_uplink = stream == &connection->uplink;
    if (bytes.size && stream->unread_bytes + bytes.size > TCP_WINDOW_BYTES) {
        (is_uplink ? &member->sent : &member->received)->overflows++;
        return;
    }
    sim_packet *packet = new_packet(member, connection->relay, &connection->path, bytes);
    packet->connection = connection;
    packet->at = compute_arrival_time(member, is_uplink, bytes.size, false);
    if (random_event(world, (is_uplink ? &member->uplink : &member->downlink)->loss))
        packet->at +=
            BT_MS(member->uplink.delay_ms + member->downlink.delay_ms) + random_delay_us(world, 40);
    if (is_uplink && !connection->relay_incarnation && !stream->queue.head) /* TCP handshake */
        packet->at += BT_MS(member->uplink.delay_ms + member->downlink.delay_ms);
    stream->unread_bytes += bytes.size;
    push_packet(&stream->queue, packet);
    sim_schedule_timer(
        world, (sim_timer){.at = packet->at, .callback = deliver_stream, .context = stream});
}

static void close_at_relay(sim_connection *connection) {
    if (connection->relay_closed) return;
    connection->relay_closed = true;
    write_stream(&connection->downlink, (bt_span){0});
}

static void deliver_stream_packet(sim_packet *packet) {
    sim_connection *connection = packet->connection;
    connection->uplink.unread_bytes -= packet->size;
    if (!connection->relay_incarnation)
        connection->relay_incarnation = connection->relay->incarnation;
    if (!connection->relay->core || !packet->size) close_at_relay(connection);
    if (connection->relay_closed) sim_free_memory(packet);
    else deliver_to_relay(packet);
}

/* Delivers the stream's due packets in order. */
static void deliver_stream(void *context) {
    tcp_stream *stream = context;
    sim_connection *connection = stream->connection;
    sim_member *member = connection->member;
    sim_world *world = member->world;
    const bool is_uplink = stream == &connection->uplink;
    while (stream->queue.head && stream->queue.head->at <= world->now &&
           stream->retry_at <= world->now && !connection->orphaned) {
        if (member->uplink.is_partitioned || member->downlink.is_partitioned ||
            is_unreachable(member, connection->relay)) {
            stream->retry_at = world->now + BT_MS(TCP_RETRANSMIT_MS);
            sim_schedule_timer(
                world,
                (sim_timer){.at = stream->retry_at, .callback = deliver_stream, .context = stream});
        } else if (is_uplink) {
            deliver_stream_packet(pop_packet(&stream->queue));
        } else {
            deliver_to_member(pop_packet(&stream->queue));
        }
    }
}

static sim_connection *get_or_open_connection(sim_member *member, sim_relay *relay,
                                              const bt_path *path) {
    for (sim_connection *candidate = member->connections; candidate; candidate = candidate->next)
        if (!candidate->member_closed && bt_address_equal(&candidate->path.local, &path->local))
            return candidate;
    sim_connection *created = sim_realloc(NULL, sizeof *created);
    *created = (sim_connection){.next = member->connections,
                                .member = member,
                                .relay = relay,
                                .path = *path,
                                .uplink.connection = created,
                                .downlink.connection = created};
    created->path.transport_index = 1; /* TCP, in the relay's transport table */
    created->path.connection_id =
        ++member->world->connection_count * SIM_MAX_MEMBERS + (uint64_t)member->index;
    return member->connections = created;
}

void sim_close_member_path(sim_member *member, const bt_path *client_path) {
    for (sim_connection *candidate = member->connections; candidate; candidate = candidate->next) {
        if (candidate->member_closed) continue;
        if (client_path && !(client_path->transport_index &&
                             bt_address_equal(&candidate->path.local, &client_path->remote)))
            continue;
        candidate->member_closed = true;
        write_stream(&candidate->uplink, (bt_span){0});
    }
}

void sim_close_relay_path(sim_relay *relay, uint64_t connection) {
    for (int i = 0; i < relay->world->member_count; i++)
        for (sim_connection *candidate = relay->world->members[i]->connections; candidate;
             candidate = candidate->next)
            if (connection ? candidate->path.connection_id == connection
                           : candidate->relay == relay && candidate->relay_incarnation)
                close_at_relay(candidate);
}

void sim_reset_tcp(sim_member *member) {
    sim_trace(member->world, "member %d: TCP is reset", member->index);
    for (sim_connection *candidate = member->connections; candidate; candidate = candidate->next) {
        clear_queue(&candidate->uplink.queue);
        clear_queue(&candidate->downlink.queue);
        candidate->relay_closed = false;
        close_at_relay(candidate);
    }
}

/* ---- Common to UDP and TCP ---- */

void sim_send(sim_member *member, const bt_path *client_path, const uint8_t *packet, size_t size) {
    const bt_path path = {.remote = *get_member_address(member, &client_path->remote),
                          .local = client_path->remote};
    const bt_span bytes = {packet, size};
    for (int i = 0; i < member->world->relay_count; i++) {
        sim_relay *relay = &member->world->relays[i];
        if (!bt_address_equal(&relay->ipv4, &path.local) &&
            !bt_address_equal(&relay->ipv6, &path.local))
            continue;
        if (!client_path->transport_index) send_datagram(member, relay, true, &path, bytes);
        else if (admit_packet(member, true, &path, bytes))
            write_stream(&get_or_open_connection(member, relay, &path)->uplink, bytes);
    }
}

/* An address is unvalidated until the relay receives a response to a packet that it sent there. */
static void consume_amplification_budget(sim_member *member, size_t size) {
    SIM_CHECK(member->world, size <= member->amplification_budget_bytes,
              "promise 7: unvalidated member %d was sent %zu bytes, above its budget of %zu",
              member->index, size, (size_t)member->amplification_budget_bytes);
    member->amplification_budget_bytes -= size;
}

void sim_send_to_member(sim_relay *relay, const bt_path *path, const uint8_t *packet, size_t size) {
    sim_member *member = relay->world->members[path->remote.port % SIM_MAX_MEMBERS];
    const bt_span bytes = {packet, size};
    if (!path->connection_id) {
        if (!member->address_validated && has_address(member, &path->remote))
            consume_amplification_budget(member, size);
        send_datagram(member, relay, false, path, bytes);
        return;
    }
    for (sim_connection *candidate = member->connections; candidate; candidate = candidate->next)
        if (candidate->path.connection_id == path->connection_id && !candidate->relay_closed &&
            admit_packet(member, false, path, bytes))
            write_stream(&candidate->downlink, bytes);
}

sim_packet *sim_read_packet(sim_member *member) {
    for (sim_packet *packet;
         !member->not_reading && (packet = pop_packet(&member->receive_queue));) {
        sim_connection *connection = packet->connection;
        if (!connection) {
            member->received_from_relay |= has_address(member, &packet->path.remote);
            return packet;
        }
        connection->downlink.unread_bytes -= packet->size;
        if (!connection->member_closed) {
            connection->member_closed = packet->size == 0;
            return packet;
        }
        sim_free_memory(packet);
    }
    return NULL;
}

void sim_set_link(sim_member *member, sim_link link) {
    member->uplink = member->downlink = link;
}

void sim_set_partitioned(sim_member *member, bool is_partitioned) {
    sim_trace(member->world, "member %d: link %s", member->index,
              is_partitioned ? "partitioned" : "restored");
    member->uplink.is_partitioned = member->downlink.is_partitioned = is_partitioned;
}

void sim_change_address(sim_member *member, bool new_ip) {
    sim_trace(member->world, "member %d: new %s", member->index, new_ip ? "address" : "port");
    member->ipv4.port = member->ipv6.port = (uint16_t)(member->ipv4.port + SIM_MAX_MEMBERS);
    if (new_ip) {
        member->ipv4.ip[13]++;
        member->ipv6.ip[5]++;
    }
    member->received_from_relay = member->address_validated = false;
    member->amplification_budget_bytes = 0;
    for (sim_connection *candidate = member->connections; candidate; candidate = candidate->next)
        candidate->orphaned = true;
}

void sim_free_sockets(sim_member *member) {
    clear_queue(&member->receive_queue);
    while (member->connections) {
        sim_connection *connection = member->connections;
        member->connections = connection->next;
        clear_queue(&connection->uplink.queue);
        clear_queue(&connection->downlink.queue);
        sim_free_memory(connection);
    }
}
