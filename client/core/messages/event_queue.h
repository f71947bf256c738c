/* Message events waiting for the game, and requests waiting for a reply. */
#ifndef BT_EVENT_QUEUE_H
#define BT_EVENT_QUEUE_H

#include "client/core/messages/peer_packet.h"

/* An event and its body. UNDELIVERED is allocated in advance, so that reporting cannot fail. */
typedef struct bt_queued_event {
    struct bt_queued_event *next;
    baton_event event;
    bt_time deadline;                     /* requests only */
    uint32_t correlation_id;              /* requests only */
    bool is_local;                        /* caused by the local game, not by a peer */
    _Alignas(long double) uint8_t body[]; /* MSVC has no max_align_t in C */
} bt_queued_event;

typedef struct bt_event_queue {
    bt_queued_event *first, *last;
    bt_queued_event *current;  /* returned by the last poll; valid until the next */
    bt_queued_event *requests; /* sorted by deadline */
    size_t request_count;
    size_t bytes[2]; /* indexed by is_local, so that peers cannot block local sends */
} bt_event_queue;

/* The constructors return NULL if out of memory. Release an event that is not pushed
 * with free(). */
bt_queued_event *bt_queued_event_new(baton_event_type type, const bt_messages_roster *roster,
                                     unsigned member_index, size_t size);
/* A MESSAGE or REPLY event from `member_index`. The caller fills `body`. */
bt_queued_event *bt_queued_event_new_message(const bt_message_header *header, unsigned lane,
                                             bool is_unreliable, const bt_messages_roster *roster,
                                             unsigned member_index);
/* The REPLY event that reports the failure of a request to `member_index`. */
bt_queued_event *bt_queued_event_new_request(const baton_message *message, uint32_t correlation_id,
                                             bt_time deadline, const bt_messages_roster *roster,
                                             unsigned member_index);

void bt_event_queue_clear(bt_event_queue *queue);
bool bt_event_queue_is_full(const bt_event_queue *queue, bool is_local);
/* The push and add functions take ownership of `queued`. A reply that matches no pending request to
 * its sender is dropped. */
void bt_event_queue_push_message(bt_event_queue *queue, bt_queued_event *queued);
/* Pushes an event that reports a loss with `reason`. */
void bt_event_queue_push_failure(bt_event_queue *queue, bt_queued_event *queued,
                                 baton_result reason);
void bt_event_queue_push_undelivered(bt_event_queue *queue, bt_queued_event *queued,
                                     uint32_t message_id, baton_result reason);
/* For a sender that has left. Does nothing if out of memory. */
void bt_event_queue_push_missed(bt_event_queue *queue, int slot, uint32_t player_id,
                                baton_result reason);
/* `request` is pushed with BATON_NO_REPLY unless a reply arrives before its deadline. */
void bt_event_queue_add_request(bt_event_queue *queue, bt_queued_event *request,
                                uint32_t message_id);
void bt_event_queue_fail_requests(bt_event_queue *queue, uint32_t player_id, baton_result reason);
bool bt_event_queue_poll(bt_event_queue *queue, baton_event *event, bt_time now);
bt_time bt_event_queue_get_deadline(const bt_event_queue *queue);

#endif
