/* An operator's queries of the whole cluster: its relays, and the relay that has a room. */
#include "server/cluster/query.h"

#include "common/base/room_code.h"

#include <stdlib.h>

enum { MAX_RELAYS = 4096, DOWN_RELAY_LISTED_MS = 60000 };

struct bt_query {
    bt_query_table *table;
    bt_list link;
    bt_cluster_call call;
    bool is_released;
    bt_query_result response;
};

static void free_query(bt_query *query) {
    bt_list_remove(&query->link);
    free(query->response.relays);
    free(query);
}

void bt_query_table_init(bt_query_table *table, bt_ownership *ownership) {
    table->ownership = ownership;
    bt_list_init(&table->queries);
}

void bt_query_table_clear(bt_query_table *table) {
    for (bt_list *link = table->queries.next, *next; link != &table->queries; link = next) {
        next = link->next;
        free_query(BT_LIST_ITEM(link, bt_query, link));
    }
}

static void add_owner(bt_query *query, const bt_store_entry *entry) {
    const bt_cluster_context *context = query->table->ownership->context;
    bt_query_result *response = &query->response;
    bt_relay_report report = {.lease_age_ms = entry->owner_age_ms,
                              .is_self = entry->owner == context->relay_id};
    if (!bt_lease_read_owner(context, entry, &report.lease)) return;
    bt_relay_report *relays =
        realloc(response->relays, (response->relay_count + 1) * sizeof report);
    if (!relays) {
        response->result = BATON_NO_MEMORY;
        return;
    }
    response->relays = relays;
    relays[response->relay_count++] = report;
}

static void handle_reply(void *owner, const bt_store_reply *reply, bt_time now);

static void submit_request(bt_query *query, const bt_store_request *request) {
    if (!bt_cluster_submit(query->table->ownership->context, request, &query->call, handle_reply,
                           query))
        query->response.result = BATON_STORE_UNAVAILABLE;
}

static void request_relays(bt_query *query, uint32_t min_position) {
    submit_request(query, &(bt_store_request){BT_STORE_SCAN, BT_RELAYS_BY_POSITION_KEY,
                                              .min_score = min_position,
                                              .max_count = BT_STORE_SCAN_MAX_ENTRIES,
                                              .max_owner_age_ms = DOWN_RELAY_LISTED_MS});
}

static void handle_relays(bt_query *query, const bt_store_reply *reply) {
    for (size_t i = 0; i < reply->entry_count; i++) add_owner(query, &reply->entries[i]);
    if (reply->entry_count < BT_STORE_SCAN_MAX_ENTRIES) return;
    const uint32_t last_position = reply->entries[reply->entry_count - 1].score;
    if (last_position < UINT32_MAX && query->response.relay_count < MAX_RELAYS)
        request_relays(query, last_position + 1);
}

static void handle_room(bt_query *query, const bt_store_reply *reply) {
    const bt_store_entry *entry = reply->entry_count ? reply->entries : NULL;
    if (entry && bt_checkpoint_classify_entry(query->table->ownership->context, entry,
                                              &query->table->ownership->buffer,
                                              &query->response.room) == BT_ENTRY_LIVE)
        add_owner(query, entry);
    else query->response.result = BATON_NO_SUCH_ROOM;
}

static void handle_reply(void *owner, const bt_store_reply *reply, bt_time now) {
    (void)now;
    bt_query *query = owner;
    if (query->is_released) free_query(query);
    else if (!reply) query->response.result = BATON_STORE_UNAVAILABLE;
    else if (query->response.is_room) handle_room(query, reply);
    else handle_relays(query, reply);
}

bt_query *bt_query_start(bt_query_table *table, const char *code) {
    bt_query *query = calloc(1, sizeof *query);
    if (!query) return NULL;
    query->table = table;
    query->response.is_room = code != NULL;
    bt_list_append(&table->queries, &query->link);
    if (!code) request_relays(query, 0);
    else if (!bt_room_code_is_valid(code)) query->response.result = BATON_NO_SUCH_ROOM;
    else
        submit_request(query,
                       &(bt_store_request){BT_STORE_GET, .key = bt_cluster_make_room_key(
                                                             table->ownership->context, code)});
    return query;
}

const bt_query_result *bt_query_get_result(const bt_query *query) {
    return query->call.is_pending ? NULL : &query->response;
}

void bt_query_release(bt_query *query) {
    if (query && query->call.is_pending) query->is_released = true;
    else if (query) free_query(query);
}
