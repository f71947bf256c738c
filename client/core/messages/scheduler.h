/* Decides which recipient and lane sends the next reliable packet, and when. */
#ifndef BT_SCHEDULER_H
#define BT_SCHEDULER_H

#include "client/core/messages/retransmit_queue.h"

typedef struct bt_scheduler {
    unsigned queue_index; /* round-robin position */
    bt_time last_timestamp;
    bt_time deadline; /* nothing can be sent earlier */
} bt_scheduler;

typedef struct bt_queue_list {
    bt_retransmit_queue *const *items;
    unsigned count;
} bt_queue_list;

void bt_scheduler_init(bt_scheduler *scheduler);
/* Call after a queue has received segments or an ack. */
void bt_scheduler_wake(bt_scheduler *scheduler);
/* Writes the next INIT or segment. If none may be sent now, sets `deadline` and returns false. */
bool bt_scheduler_write_packet(bt_scheduler *scheduler, bt_queue_list queues,
                               bt_outgoing_peer_packet *out, bt_time now);

#endif
