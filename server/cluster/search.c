/* Responds to a list request with one page of the whole cluster's listed rooms. */
#include "server/cluster/search.h"

#include "server/cluster/room_index.h"

#include <stdlib.h>

/* Bounds the store's work for one page, so a page may be short without being the last. */
enum { PAGE_MAX_SCANS = 8 };

typedef struct search {
    bt_cluster_context *context;
    bt_list link;
    bt_session_handle session;
    bt_cluster_call call;
    uint32_t scan_count;
    bt_list_request request;
    bt_listing listing; /* next_page is the position from which to scan */
} search;

static void free_search(search *s) {
    bt_list_remove(&s->link);
    free(s);
}

static void finish_search(search *s, baton_result result, bt_time now) {
    bt_session *session = bt_cluster_find_session(s->context, s->session);
    if (session && result == BATON_OK)
        bt_netchan_send_control(&session->netchan,
                                &(bt_control){BT_CONTROL_LISTING, .listing = s->listing});
    if (session)
        bt_session_close(session, result == BATON_OK ? NULL : &(bt_closed){.reason = result}, now);
    free_search(s);
}

/* Returns false once the page is complete. */
static bool add_entries(search *s, const bt_store_reply *reply) {
    for (size_t i = 0; i < reply->entry_count; i++) {
        const bt_store_entry *entry = &reply->entries[i];
        bt_listed_room listed;
        s->listing.next_page = entry->score;
        if (bt_room_index_read_summary(s->context, entry, &listed) &&
            bt_list_request_matches(&s->request, listed.game, &listed.properties) &&
            !bt_listing_add_room(&s->listing, &listed))
            return false;
    }
    const bool has_more = reply->entry_count == BT_STORE_SCAN_MAX_ENTRIES;
    s->listing.next_page = has_more ? s->listing.next_page + 1 : 0;
    return s->listing.next_page && s->scan_count < PAGE_MAX_SCANS;
}

static void handle_entries(void *owner, const bt_store_reply *reply, bt_time now);

static void submit_scan(search *s, bt_time now) {
    const bt_store_request request = {
        BT_STORE_SCAN, bt_cluster_make_listing_key(s->context, s->request.game),
        .min_score = s->listing.next_page, .max_count = BT_STORE_SCAN_MAX_ENTRIES,
        .max_owner_age_ms = BT_LEASE_MS};
    s->scan_count++;
    if (!bt_cluster_submit(s->context, &request, &s->call, handle_entries, s))
        finish_search(s, BATON_STORE_UNAVAILABLE, now);
}

static void handle_entries(void *owner, const bt_store_reply *reply, bt_time now) {
    search *s = owner;
    if (reply && add_entries(s, reply)) submit_scan(s, now);
    else finish_search(s, reply ? BATON_OK : BATON_STORE_UNAVAILABLE, now);
}

void bt_search_table_init(bt_search_table *table, bt_cluster_context *context) {
    table->context = context;
    bt_list_init(&table->searches);
}

void bt_search_table_clear(bt_search_table *table) {
    for (bt_list *link = table->searches.next, *next; link != &table->searches; link = next) {
        next = link->next;
        free_search(BT_LIST_ITEM(link, search, link));
    }
}

void bt_search_table_add(bt_search_table *table, bt_session *session,
                         const bt_list_request *request, bt_time now) {
    search *s = calloc(1, sizeof *s);
    if (!s) {
        bt_session_close(session, &(bt_closed){.reason = BATON_RELAY_FULL}, now);
        return;
    }
    s->context = table->context;
    s->session = bt_cluster_defer_session(session);
    s->request = *request;
    s->listing.next_page = request->page;
    memcpy(s->listing.relay_name, session->context->settings.name, sizeof s->listing.relay_name);
    bt_list_append(&table->searches, &s->link);
    submit_scan(s, now);
}
