/* Queues events for the game, and matches replies to requests. */
#include "client/core/messages/event_queue.h"

#include <stdlib.h>

enum { QUEUE_MAX_BYTES = 4 << 20 };

static bt_queued_event *new_event(baton_event_type type, int slot, uint32_t player_id,
                                  size_t size) {
    bt_queued_event *queued = malloc(sizeof *queued + size + 1);
    if (!queued) return NULL;
    *queued = (bt_queued_event){.event = {.type = type,
                                          .slot = slot,
                                          .player_id = player_id,
                                          .text = "",
                                          .message = {.data = queued->body, .size = size}}};
    queued->body[size] = 0; /* terminates a body that is read as a string */
    return queued;
}

bt_queued_event *bt_queued_event_new(baton_event_type type, const bt_messages_roster *roster,
                                     unsigned member_index, size_t size) {
    return new_event(type, member_index < BT_SLOTS ? (int)member_index : -1,
                     roster->members[member_index].player_id, size);
}

bt_queued_event *bt_queued_event_new_message(const bt_message_header *header, unsigned lane,
                                             bool is_unreliable, const bt_messages_roster *roster,
                                             unsigned member_index) {
    bt_queued_event *queued =
        bt_queued_event_new(header->is_reply ? BATON_EVENT_REPLY : BATON_EVENT_MESSAGE, roster,
                            member_index, header->size);
    if (!queued) return NULL;
    baton_message *message = &queued->event.message;
    message->to =
        bt_lane_is_broadcast(lane) ? BATON_EVERYONE : roster->members[roster->own_index].player_id;
    message->type = header->type;
    message->object = header->object;
    message->channel = (int)(lane / 2);
    message->unreliable = is_unreliable;
    queued->event.tick = header->tick;
    queued->event.id = header->correlation_id;
    queued->is_local = member_index == roster->own_index;
    return queued;
}

bt_queued_event *bt_queued_event_new_request(const baton_message *message, uint32_t correlation_id,
                                             bt_time deadline, const bt_messages_roster *roster,
                                             unsigned member_index) {
    bt_queued_event *request = bt_queued_event_new(BATON_EVENT_REPLY, roster, member_index, 0);
    if (!request) return NULL;
    request->correlation_id = correlation_id;
    request->deadline = deadline;
    request->is_local = true;
    request->event.message.type = message->type;
    request->event.message.object = message->object;
    return request;
}

static void free_events(bt_queued_event *queued) {
    for (bt_queued_event *next; queued; queued = next) {
        next = queued->next;
        free(queued);
    }
}

void bt_event_queue_clear(bt_event_queue *queue) {
    free_events(queue->first);
    free_events(queue->requests);
    free(queue->current);
}

bool bt_event_queue_is_full(const bt_event_queue *queue, bool is_local) {
    return queue->bytes[is_local] >= QUEUE_MAX_BYTES;
}

static size_t get_event_bytes(const bt_queued_event *queued) {
    return sizeof *queued + queued->event.message.size;
}

static void append_event(bt_event_queue *queue, bt_queued_event *queued) {
    queued->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = queued;
    queue->last = queued;
    queue->bytes[queued->is_local] += get_event_bytes(queued);
}

static bt_queued_event *remove_request(bt_event_queue *queue, bt_queued_event **link) {
    bt_queued_event *request = *link;
    *link = request->next;
    queue->request_count--;
    return request;
}

/* Removes the request that `reply` matches, and sets reply->id to that request's message id. */
static bool match_reply(bt_event_queue *queue, baton_event *reply) {
    for (bt_queued_event **link = &queue->requests; *link; link = &(*link)->next) {
        if ((*link)->correlation_id != reply->id || (*link)->event.player_id != reply->player_id)
            continue;
        reply->id = (*link)->event.id;
        free(remove_request(queue, link));
        return true;
    }
    return false;
}

void bt_event_queue_push_message(bt_event_queue *queue, bt_queued_event *queued) {
    if (queued->event.type != BATON_EVENT_REPLY || match_reply(queue, &queued->event))
        append_event(queue, queued);
    else free(queued);
}

void bt_event_queue_add_request(bt_event_queue *queue, bt_queued_event *request,
                                uint32_t message_id) {
    request->event.id = message_id;
    bt_queued_event **link = &queue->requests;
    while (*link && (*link)->deadline <= request->deadline) link = &(*link)->next;
    request->next = *link;
    *link = request;
    queue->request_count++;
}

void bt_event_queue_push_failure(bt_event_queue *queue, bt_queued_event *queued,
                                 baton_result reason) {
    queued->event.reason = reason;
    append_event(queue, queued);
}

void bt_event_queue_push_undelivered(bt_event_queue *queue, bt_queued_event *queued,
                                     uint32_t message_id, baton_result reason) {
    queued->event.id = message_id;
    queued->is_local = true;
    bt_event_queue_push_failure(queue, queued, reason);
}

void bt_event_queue_push_missed(bt_event_queue *queue, int slot, uint32_t player_id,
                                baton_result reason) {
    bt_queued_event *queued = new_event(BATON_EVENT_MISSED, slot, player_id, 0);
    if (queued) bt_event_queue_push_failure(queue, queued, reason);
}

void bt_event_queue_fail_requests(bt_event_queue *queue, uint32_t player_id, baton_result reason) {
    for (bt_queued_event **link = &queue->requests; *link;) {
        if ((*link)->event.player_id == player_id)
            bt_event_queue_push_failure(queue, remove_request(queue, link), reason);
        else link = &(*link)->next;
    }
}

bool bt_event_queue_poll(bt_event_queue *queue, baton_event *event, bt_time now) {
    if (queue->requests && queue->requests->deadline <= now)
        bt_event_queue_push_failure(queue, remove_request(queue, &queue->requests), BATON_NO_REPLY);
    free(queue->current);
    queue->current = queue->first;
    if (!queue->current) return false;
    queue->first = queue->current->next;
    queue->bytes[queue->current->is_local] -= get_event_bytes(queue->current);
    *event = queue->current->event;
    return true;
}

bt_time bt_event_queue_get_deadline(const bt_event_queue *queue) {
    if (queue->first) return 0;
    return queue->requests ? queue->requests->deadline : BT_NEVER;
}
