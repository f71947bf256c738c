/* The queue of room records whose write or deletion has failed. */
#include "server/daemon/record_retry.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_INTERVAL_S 0.05

enum { RETRY_BATCH_RECORDS = 64 }; /* bounds the time for which one retry blocks the event loop */

typedef struct pending_record {
    bt_list link;
    uint64_t room_id;
    size_t size;
    uint8_t data[];
} pending_record;

static void remove_record(bt_record_retry *retry, pending_record *pending) {
    bt_hash_table_remove(&retry->by_room_id, pending->room_id);
    bt_list_remove(&pending->link);
    sodium_memzero(pending->data, pending->size);
    free(pending);
}

static void add_record(bt_record_retry *retry, uint64_t room_id, bt_span record) {
    pending_record *pending = malloc(sizeof *pending + record.size);
    if (!pending || !bt_hash_table_add(&retry->by_room_id, room_id, pending)) {
        free(pending);
        return;
    }
    pending->room_id = room_id;
    pending->size = record.size;
    if (record.size) memcpy(pending->data, record.data, record.size);
    bt_list_append(&retry->queue, &pending->link);
    if (!ev_is_active(&retry->timer)) ev_timer_again(retry->loop, &retry->timer);
}

static bool write_pending(const bt_record_retry *retry, const pending_record *pending) {
    return bt_record_store_write_record(retry->store, pending->room_id,
                                        (bt_span){pending->data, pending->size});
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    bt_record_retry *retry = watcher->data;
    bt_list *next = retry->queue.next;
    for (int i = 0; i < RETRY_BATCH_RECORDS && next != &retry->queue; i++) {
        pending_record *pending = BT_LIST_ITEM(next, pending_record, link);
        next = next->next;
        if (!write_pending(retry, pending)) {
            /* The next retry starts with another record, which may be smaller. */
            bt_list_remove(&pending->link);
            bt_list_append(&retry->queue, &pending->link);
            return;
        }
        remove_record(retry, pending);
    }
    if (bt_list_is_empty(&retry->queue)) ev_timer_stop(loop, watcher);
}

void bt_record_retry_init(bt_record_retry *retry, bt_record_store *store, struct ev_loop *loop) {
    *retry = (bt_record_retry){.store = store, .loop = loop};
    bt_list_init(&retry->queue);
    ev_timer_init(&retry->timer, on_timer, 0, RETRY_INTERVAL_S);
    retry->timer.data = retry;
}

bool bt_record_retry_write(bt_record_retry *retry, uint64_t room_id, bt_span record) {
    pending_record *superseded = bt_hash_table_find(&retry->by_room_id, room_id);
    if (superseded) remove_record(retry, superseded);
    if (bt_record_store_write_record(retry->store, room_id, record)) return true;
    const int saved_errno = errno;
    add_record(retry, room_id, record);
    errno = saved_errno;
    return false;
}

void bt_record_retry_close(bt_record_retry *retry) {
    if (!retry->loop) return;
    ev_timer_stop(retry->loop, &retry->timer);
    for (bt_list *next = retry->queue.next; next != &retry->queue;) {
        pending_record *pending = BT_LIST_ITEM(next, pending_record, link);
        next = next->next;
        write_pending(retry, pending);
        remove_record(retry, pending);
    }
    bt_hash_table_clear(&retry->by_room_id);
}
