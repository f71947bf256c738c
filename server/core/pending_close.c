/* Encodes a removed member's remaining control messages, and delivers them on any session. */
#include "server/core/pending_close.h"

#include "server/core/catch_up.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

/* Above this total, the pending closes that are nearest to their expiry are freed. */
enum { TABLE_MAX_BYTES = 64 << 20 };

/* A client that is changing sessions can discard messages that it has acknowledged. */
#define LINGER_US BT_MS(5000)

typedef struct encoded_message {
    struct encoded_message *next;
    bt_state_id state; /* of a keyframe; else generation 0 */
    size_t size;
    uint8_t data[];
} encoded_message;

typedef struct pending_close {
    uint64_t key;
    uint64_t instance_id;
    bt_timer timer;
    bt_time timeout_us; /* without progress */
    size_t total_bytes;
    encoded_message *first, **last_link; /* the first is the join_accept for a resume */
} pending_close;

_Static_assert(sizeof((bt_pending_close_table *)0)->hash_key == crypto_shorthash_KEYBYTES,
               "hash_key must have the size of a crypto_shorthash key");

/* Never returns 0. Tickets with the same keyed 64-bit hash are treated as equal. */
static uint64_t hash_ticket(const bt_pending_close_table *table, uint64_t room_id,
                            const uint8_t secret[BT_SECRET_BYTES]) {
    uint8_t input[sizeof room_id + BT_SECRET_BYTES];
    uint64_t key;
    memcpy(input, &room_id, sizeof room_id);
    memcpy(input + sizeof room_id, secret, BT_SECRET_BYTES);
    crypto_shorthash((uint8_t *)&key, input, sizeof input, table->hash_key);
    sodium_memzero(input, sizeof input);
    return key ? key : 1;
}

/* ---- Lifecycle ---- */

static void free_close(pending_close *pending) {
    while (pending->first) {
        encoded_message *message = pending->first;
        pending->first = message->next;
        free(message);
    }
    free(pending);
}

static void remove_close(bt_pending_close_table *table, pending_close *pending) {
    bt_hash_table_remove(&table->by_ticket, pending->key);
    bt_timer_heap_remove(&table->timers, &pending->timer);
    table->total_bytes -= pending->total_bytes;
    free_close(pending);
}

static bool insert_close(bt_pending_close_table *table, pending_close *pending, bt_time expiry) {
    pending_close *old = bt_hash_table_find(&table->by_ticket, pending->key);
    if (old) remove_close(table, old);
    while (table->timers.count > 0 && table->total_bytes + pending->total_bytes > TABLE_MAX_BYTES)
        remove_close(table, bt_timer_heap_get_expired(&table->timers, BT_NEVER));
    if (!bt_timer_heap_add(&table->timers, &pending->timer, pending)) return false;
    if (!bt_hash_table_add(&table->by_ticket, pending->key, pending)) {
        bt_timer_heap_remove(&table->timers, &pending->timer);
        return false;
    }
    bt_timer_heap_set(&table->timers, &pending->timer, expiry);
    table->total_bytes += pending->total_bytes;
    return true;
}

void bt_pending_close_table_init(bt_pending_close_table *table, const bt_random *random) {
    random->fill(random->context, table->hash_key, sizeof table->hash_key);
}

void bt_pending_close_table_advance(bt_pending_close_table *table, bt_time now) {
    for (pending_close *pending; (pending = bt_timer_heap_get_expired(&table->timers, now));)
        remove_close(table, pending);
}

void bt_pending_close_table_clear(bt_pending_close_table *table) {
    bt_pending_close_table_advance(table, BT_NEVER);
    bt_timer_heap_clear(&table->timers);
    bt_hash_table_clear(&table->by_ticket);
}

/* ---- Encoding ---- */

static bool append_message(pending_close *pending, const bt_control *message) {
    uint8_t buffer[BT_CONTROL_WITH_STATE_MAX_BYTES];
    baton_writer w = baton_writer_on(buffer, sizeof buffer);
    bt_control_write(&w, message);
    encoded_message *encoded = w.failed ? NULL : malloc(sizeof *encoded + w.size);
    if (!encoded) return false;
    *encoded = (encoded_message){.size = w.size};
    if (message->type == BT_CONTROL_KEYFRAME)
        encoded->state = bt_keyframe_get_id(&message->keyframe);
    memcpy(encoded->data, buffer, w.size);
    *pending->last_link = encoded;
    pending->last_link = &encoded->next;
    pending->total_bytes += sizeof *encoded + w.size;
    return true;
}

static bool append_join_accept(pending_close *pending, const bt_member *member) {
    const bt_room *room = member->room;
    bt_control message = {BT_CONTROL_JOIN_ACCEPT,
                          .join_accept = {.room_id = room->id,
                                          .player_id = bt_member_get_entry(member)->player_id,
                                          .member_index = member->index,
                                          .settings = room->settings}};
    memcpy(message.join_accept.code, room->code, sizeof room->code);
    return append_message(pending, &message);
}

/* Starts from what the member has acknowledged, since the rest may be lost with its session. A
 * successor gets no roster, which would make it master of a room that has ended, and so no
 * private rows either. */
static bool append_catch_up(pending_close *pending, const bt_member *member, bt_time now) {
    bt_catch_up_cursor cursor = member->acked;
    bt_control message;
    while (!bt_catch_up_is_ahead(member) &&
           bt_catch_up_next(member, BT_CATCH_UP_NEWEST, &cursor, &message, now)) {
        const bool is_promotion = message.type == BT_CONTROL_PRIVATE_ROWS ||
                                  (message.type == BT_CONTROL_ROSTER &&
                                   message.roster_update.roster.master_index == member->index);
        if (!is_promotion && !append_message(pending, &message)) return false;
    }
    return true;
}

static bool append_closed(pending_close *pending, baton_result reason, const char *text) {
    bt_control message = {BT_CONTROL_CLOSED, .closed = {.reason = reason}};
    snprintf(message.closed.text, sizeof message.closed.text, "%s", text);
    return append_message(pending, &message);
}

/* ---- Delivery ---- */

/* Returns true if it queued a message. */
static bool queue_messages(const pending_close *pending, bt_session *session) {
    struct bt_close_delivery *delivery = &session->close_delivery;
    const encoded_message *message = pending->first;
    bool has_queued = false;
    for (size_t i = 0; message && i < delivery->next_index; i++) message = message->next;
    for (; message; message = message->next, delivery->next_index++) {
        if (message->state.generation &&
            !bt_state_id_is_after(message->state, delivery->known_state))
            continue;
        if (!bt_session_has_stream_capacity(session) ||
            !bt_control_stream_push(&session->netchan.stream,
                                    (bt_span){message->data, message->size}))
            break;
        has_queued = true;
    }
    delivery->is_queued = message == NULL;
    return has_queued;
}

void bt_pending_close_add(const bt_member *member, baton_result reason, const char *text,
                          bt_time now) {
    const bt_room *room = member->room;
    bt_pending_close_table *table = room->env.pending_closes;
    pending_close *pending = malloc(sizeof *pending);
    if (!pending) return;
    *pending = (pending_close){hash_ticket(table, room->id, member->secret), member->instance_id,
                               .total_bytes = sizeof *pending, .last_link = &pending->first};
    pending->timeout_us = BT_MS(room->settings.timeout_ms);
    if (!append_join_accept(pending, member) || !append_catch_up(pending, member, now) ||
        !append_closed(pending, reason, text) ||
        !insert_close(table, pending, now + pending->timeout_us)) {
        free_close(pending);
        return;
    }
    bt_session *session = member->session;
    if (!session) return;
    session->close_delivery = (struct bt_close_delivery){
        pending->key, .next_index = 1, .known_state = session->replication.cursor.state};
    queue_messages(pending, session);
}

bool bt_pending_close_resume(bt_pending_close_table *table, bt_session *session,
                             const bt_join_request *request, bt_time now) {
    if (request->mode != BT_JOIN_RESUME) return false;
    const pending_close *pending = bt_hash_table_find(
        &table->by_ticket, hash_ticket(table, request->ticket.room_id, request->ticket.secret));
    if (!pending || pending->instance_id != request->instance_id) return false;
    session->close_delivery = (struct bt_close_delivery){
        pending->key, .known_state = {request->generation, request->received_tick}};
    queue_messages(pending, session);
    bt_session_close(session, NULL, now);
    return true;
}

void bt_pending_close_continue(bt_pending_close_table *table, bt_session *session, bt_time now) {
    const uint64_t key = session->close_delivery.key;
    pending_close *pending = key ? bt_hash_table_find(&table->by_ticket, key) : NULL;
    if (!pending) return;
    struct bt_close_delivery *delivery = &session->close_delivery;
    queue_messages(pending, session);
    if (delivery->is_queued && session->netchan.stream.out.size == 0) {
        bt_timer_heap_set(&table->timers, &pending->timer,
                          bt_min_u64(pending->timer.at, now + LINGER_US));
        return;
    }
    /* Large states may take longer than the timeout, and closing the session again restarts its
     * expiry. */
    if (delivery->acked_offset != session->netchan.stream.out.offset)
        bt_timer_heap_set(&table->timers, &pending->timer, now + pending->timeout_us);
    delivery->acked_offset = session->netchan.stream.out.offset;
    bt_session_close(session, NULL, now);
}
