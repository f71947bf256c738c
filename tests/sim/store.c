/* The simulated store: the operations of store.h in memory, behind links that delay and fail. */
#include "tests/sim/store.h"

#include "tests/sim/sim_internal.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_DELAY_US = 250 };

/* One request, and then its reply, in flight. */
typedef struct exchange {
    sim_store_link *link;
    uint32_t connection_number;
    sim_store_entry request;
    bt_store_reply reply;
    uint8_t *reply_bytes;
} exchange;

/* ---- Servers ---- */

static bt_span copy_span(uint8_t **cursor, bt_span span) {
    const bt_span copy = {*cursor, span.size};
    if (span.size) memcpy(*cursor, span.data, span.size);
    *cursor += span.size;
    return copy;
}

static sim_store_entry copy_request(const bt_store_request *request, bt_time now) {
    sim_store_entry entry = {*request, now,
                             sim_realloc(NULL, request->summary.size + request->value.size + 1)};
    uint8_t *cursor = entry.bytes;
    entry.write.summary = copy_span(&cursor, request->summary);
    entry.write.value = copy_span(&cursor, request->value);
    return entry;
}

static void add_entry(sim_store_server *server, sim_store_entry entry) {
    server->entries = sim_realloc(server->entries, (server->entry_count + 1) * sizeof entry);
    server->entries[server->entry_count++] = entry;
}

static void remove_entry(sim_store_server *server, sim_store_entry *entry) {
    sim_free_memory(entry->bytes);
    *entry = server->entries[--server->entry_count];
}

static sim_store_entry *find_entry(const sim_store_server *server, bt_store_key key) {
    for (size_t i = 0; i < server->entry_count; i++)
        if (server->entries[i].write.key == key) return &server->entries[i];
    return NULL;
}

static bt_store_entry describe_entry(const sim_store_server *server, const sim_store_entry *entry,
                                     bt_time now) {
    const sim_store_entry *owner = find_entry(server, entry->write.owner);
    return (bt_store_entry){entry->write.key,
                            entry->write.owner,
                            entry->write.token,
                            .age_ms = (uint32_t)((now - entry->write_time) / BT_MS(1)),
                            .owner_age_ms = owner ? (uint32_t)((now - owner->write_time) / BT_MS(1))
                                                  : BT_STORE_AGE_UNKNOWN,
                            .summary = entry->write.summary,
                            .owner_summary = owner ? owner->write.summary : (bt_span){0}};
}

static int compare_scores(const void *a, const void *b) {
    const bt_store_entry *left = a, *right = b;
    if (left->score != right->score) return left->score < right->score ? -1 : 1;
    return left->key < right->key ? -1 : left->key > right->key;
}

static void scan_index(sim_store_server *server, const bt_store_request *request,
                       bt_store_reply *reply, bt_time now) {
    bt_store_entry *rows = sim_realloc(NULL, (server->entry_count + 1) * sizeof *rows);
    size_t row_count = 0;
    for (size_t i = 0; i < server->entry_count; i++) {
        bt_store_request *write = &server->entries[i].write;
        for (size_t j = 0; j < write->index_count; j++) {
            if (write->indexes[j].key != request->key ||
                write->indexes[j].score < request->min_score)
                continue;
            rows[row_count] = describe_entry(server, &server->entries[i], now);
            rows[row_count].score = write->indexes[j].score;
            if (rows[row_count].owner_age_ms <= request->max_owner_age_ms) row_count++;
            else write->indexes[j] = write->indexes[--write->index_count];
            break;
        }
    }
    qsort(rows, row_count, sizeof *rows, compare_scores);
    reply->entry_count = (size_t)bt_min_u64(row_count, request->max_count);
    memcpy(reply->entries, rows, reply->entry_count * sizeof *rows);
    sim_free_memory(rows);
}

static void copy_reply_spans(exchange *x) {
    size_t size = 1;
    for (size_t i = 0; i < x->reply.entry_count; i++) {
        const bt_store_entry *entry = &x->reply.entries[i];
        size += entry->summary.size + entry->owner_summary.size + entry->value.size;
    }
    uint8_t *cursor = x->reply_bytes = sim_realloc(NULL, size);
    for (size_t i = 0; i < x->reply.entry_count; i++) {
        bt_store_entry *entry = &x->reply.entries[i];
        entry->summary = copy_span(&cursor, entry->summary);
        entry->owner_summary = copy_span(&cursor, entry->owner_summary);
        entry->value = copy_span(&cursor, entry->value);
    }
}

static void execute_request(sim_store_server *server, exchange *x, bt_time now) {
    const bt_store_request *request = &x->request.write;
    for (size_t i = server->entry_count; i-- > 0;)
        if (now >= server->entries[i].write_time + BT_MS(server->entries[i].write.ttl_ms))
            remove_entry(server, &server->entries[i]);
    if (!server->creation_time) server->creation_time = now;
    x->reply.connection_number = x->connection_number;
    x->reply.store_age_ms = (uint32_t)((now - server->creation_time) / BT_MS(1));

    const bool is_put = request->operation == BT_STORE_PUT;
    sim_store_entry *old = NULL;
    if (request->operation == BT_STORE_SCAN) scan_index(server, request, &x->reply, now);
    else old = find_entry(server, request->key);
    const bool matches = !old || old->write.token == request->expected_token ||
                         (is_put && old->write.token == request->token);
    if (old) x->reply.entries[x->reply.entry_count++] = describe_entry(server, old, now);
    if (!matches) x->reply.entries[0].value = old->write.value;
    copy_reply_spans(x);
    x->reply.is_applied = is_put && matches;
    if (!x->reply.is_applied) return;
    if (old) remove_entry(server, old);
    add_entry(server, copy_request(request, now));
}

static void clear_server(sim_store_server *server) {
    while (server->entry_count) remove_entry(server, server->entries);
    sim_free_memory(server->entries);
    *server = (sim_store_server){.is_down = server->is_down};
}

/* ---- Links ---- */

static bt_store_call *pop_call(sim_store_link *link) {
    bt_list *node = link->pending_calls.next;
    bt_list_remove(node);
    return BT_LIST_ITEM(node, bt_store_call, link);
}

static void break_connection(sim_store_link *link) {
    link->is_connected = false;
    link->connection_number++;
    /* A completion may submit again, on a new connection. */
    const bt_list *last = link->pending_calls.previous;
    for (bool is_done = bt_list_is_empty(&link->pending_calls); !is_done;) {
        is_done = link->pending_calls.next == last;
        bt_store_call *call = pop_call(link);
        call->complete(call, NULL, link->cluster->world->now);
    }
}

static void free_exchange(void *context) {
    exchange *x = context;
    sim_free_memory(x->request.bytes);
    sim_free_memory(x->reply_bytes);
    sim_free_memory(x);
}

static void schedule_step(exchange *x, bt_time delay_us, void (*callback)(void *context)) {
    sim_world *world = x->link->cluster->world;
    sim_schedule_timer(world, (sim_timer){world->now + delay_us, .callback = callback, .context = x,
                                          .destroy = free_exchange});
}

static void time_out_exchange(void *context) {
    exchange *x = context;
    if (x->connection_number == x->link->connection_number) break_connection(x->link);
    free_exchange(x);
}

/* False if the exchange has ended. As on TCP, nothing follows a loss on its connection. */
static bool cross_link(exchange *x) {
    sim_store_link *link = x->link;
    if (x->connection_number != link->connection_number) {
        free_exchange(x);
        return false;
    }
    const bool is_moved = link->server_index != link->connected_index;
    link->is_connected &= !link->is_partitioned && !is_moved;
    if (!link->is_connected)
        schedule_step(x, is_moved ? 0 : BT_MS(SIM_STORE_TIMEOUT_MS), time_out_exchange);
    return link->is_connected;
}

static void deliver_reply(void *context) {
    exchange *x = context;
    sim_cluster *cluster = x->link->cluster;
    if (!cross_link(x)) return;
    if (cluster->filter_reply) cluster->filter_reply(cluster, &x->reply);
    bt_store_call *call = pop_call(x->link);
    call->complete(call, &x->reply, cluster->world->now);
    free_exchange(x);
}

static void deliver_request(void *context) {
    exchange *x = context;
    sim_cluster *cluster = x->link->cluster;
    if (!cross_link(x)) return;
    execute_request(&cluster->servers[x->link->connected_index], x, cluster->world->now);
    schedule_step(x, x->link->delay_us, deliver_reply);
}

static bool submit_request(void *context, const bt_store_request *request, bt_store_call *call) {
    sim_store_link *link = context;
    if (!link->is_connected && bt_list_is_empty(&link->pending_calls)) {
        if (link->is_partitioned || link->cluster->servers[link->server_index].is_down)
            return false;
        link->is_connected = true;
        link->connected_index = link->server_index;
    }
    if (!link->is_connected) return false;
    exchange *x = sim_realloc(NULL, sizeof *x);
    *x = (exchange){link, link->connection_number, .request = copy_request(request, 0)};
    bt_list_append(&link->pending_calls, &call->link);
    schedule_step(x, link->delay_us, deliver_request);
    return true;
}

/* ---- The cluster ---- */

static sim_store_link *get_link(const sim_relay *relay) {
    return &relay->world->cluster->links[relay - relay->world->relays];
}

static void log_event(void *context, bt_cluster_event event, const char *code) {
    const sim_relay *relay = context;
    sim_trace(relay->world, "relay %d: %s %s", (int)(relay - relay->world->relays),
              bt_cluster_event_get_name(event), code);
}

void sim_cluster_attach_relay(sim_relay *relay) {
    sim_store_link *link = get_link(relay);
    const bt_cluster_options options = {{2, .addresses = {relay->ipv4, relay->ipv6}},
                                        {link, submit_request},
                                        .context = relay,
                                        .log_event = log_event};
    link->layer = bt_cluster_new(relay->core, &options);
    SIM_CHECK(relay->world, link->layer, "bt_cluster_new failed");
}

void sim_cluster_detach_relay(sim_relay *relay) {
    sim_store_link *link = get_link(relay);
    bt_list_init(&link->pending_calls);
    break_connection(link);
    bt_cluster_free(link->layer);
    link->layer = NULL;
}

sim_cluster *sim_cluster_new(sim_world *world, int relay_count) {
    sim_kill_relay(world->relay);
    sim_cluster *cluster = world->cluster = sim_realloc(NULL, sizeof *cluster);
    *cluster = (sim_cluster){.world = world};
    for (int i = 0; i < SIM_MAX_RELAYS; i++) {
        cluster->links[i] = (sim_store_link){
            .delay_us = DEFAULT_DELAY_US, .cluster = cluster, .connection_number = 1};
        bt_list_init(&cluster->links[i].pending_calls);
    }
    sim_start_relay(world->relay);
    while (world->relay_count < relay_count) sim_add_relay(world);
    sim_run(world, BT_LEASE_MS + BT_LEASE_RENEWAL_MS);
    return cluster;
}

void sim_cluster_free(sim_cluster *cluster) {
    for (size_t i = 0; i < SIM_STORE_SERVERS; i++) clear_server(&cluster->servers[i]);
    sim_free_memory(cluster);
}

static void break_connections(sim_cluster *cluster, size_t server_index) {
    for (int i = 0; i < cluster->world->relay_count; i++)
        if (cluster->links[i].connected_index == server_index) break_connection(&cluster->links[i]);
}

void sim_store_set_down(sim_cluster *cluster, size_t server_index, bool is_down) {
    sim_trace(cluster->world, "store %zu: %s", server_index, is_down ? "down" : "up");
    cluster->servers[server_index].is_down = is_down;
    break_connections(cluster, server_index);
}

void sim_store_flush(sim_cluster *cluster, size_t server_index) {
    sim_trace(cluster->world, "store %zu: flushed", server_index);
    clear_server(&cluster->servers[server_index]);
}

void sim_store_copy(sim_cluster *cluster, size_t from_index, size_t to_index) {
    const sim_store_server *from = &cluster->servers[from_index];
    sim_store_server *to = &cluster->servers[to_index];
    clear_server(to);
    to->creation_time = from->creation_time;
    for (size_t i = 0; i < from->entry_count; i++)
        add_entry(to, copy_request(&from->entries[i].write, from->entries[i].write_time));
    break_connections(cluster, to_index);
}

void sim_store_fail_over(sim_cluster *cluster, size_t server_index) {
    sim_trace(cluster->world, "store %zu: primary", server_index);
    for (int i = 0; i < cluster->world->relay_count; i++)
        cluster->links[i].server_index = server_index;
}

const bt_cluster_stats *sim_cluster_get_stats(const sim_cluster *cluster, int relay_index) {
    return bt_cluster_get_stats(cluster->links[relay_index].layer);
}
