/* Writes room records to the record store, and retries each failed write until one succeeds. */
#ifndef BT_RECORD_RETRY_H
#define BT_RECORD_RETRY_H

#include "common/base/hash_table.h"
#include "common/base/list.h"
#include "server/daemon/record_store.h"

#include <ev.h>

typedef struct bt_record_retry {
    bt_record_store *store;
    struct ev_loop *loop;
    ev_timer timer; /* runs while `queue` is not empty */
    bt_list queue;  /* the newest unwritten record of each room */
    bt_hash_table by_room_id;
} bt_record_retry;

/* `store` and `loop` must outlive `retry`, which must not move. */
void bt_record_retry_init(bt_record_retry *retry, bt_record_store *store, struct ev_loop *loop);
/* As bt_record_store_write_record. After a failure it retries with a copy of `record`. */
bool bt_record_retry_write(bt_record_retry *retry, uint64_t room_id, bt_span record);
/* Tries each unwritten record once more, and frees it. Accepts a zeroed `retry`. */
void bt_record_retry_close(bt_record_retry *retry);

#endif
