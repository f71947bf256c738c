/* Promise 3: a reliable message arrives once and in order, unless one of its two members
 * leaves the room. Then the sender gets UNDELIVERED, and the recipient MISSED. */
#include "tests/sim/invariant_checker.h"
#include "tests/sim/sim_internal.h"

#include <string.h>

enum { HEADER_BYTES = sizeof(uint32_t) + sizeof CHECKER_SECRET, SHORT_BYTES = 40 };

static uint32_t get_member_bit(const checked_member *checked) {
    return checked ? 1U << checked->index : 0;
}

static uint8_t *new_body(uint32_t message_index, uint32_t size) {
    uint8_t *body = sim_realloc(NULL, size);
    memcpy(body, &message_index, sizeof message_index);
    memcpy(body + sizeof message_index, CHECKER_SECRET, sizeof CHECKER_SECRET);
    for (uint32_t offset = HEADER_BYTES; offset < size; offset++)
        body[offset] = (uint8_t)(message_index + offset + offset / 251);
    return body;
}

/* Returns a random destination from the sender's roster, and sets the masks of `record`. */
static uint32_t choose_destination(checked_member *checked, checker_message *record) {
    invariant_checker *checker = checked->checker;
    const uint32_t choice =
        random_below(&checker->world->seed, (uint32_t)checker->options.max_players + 2);
    if (choice == 0) {
        for (int slot = 0; slot < checker->options.max_players; slot++)
            record->required_mask |=
                get_member_bit(checker_find_member(checker, checked->roster[slot]));
        record->allowed_mask = UINT32_MAX;
        return BATON_EVERYONE;
    }
    const uint32_t to =
        choice == 1 ? sim_get_status(checked->member).master_id : checked->roster[choice - 2];
    record->allowed_mask = record->required_mask = get_member_bit(checker_find_member(checker, to));
    return choice == 1 ? BATON_MASTER : to;
}

void checker_send_messages(checked_member *checked) {
    invariant_checker *checker = checked->checker;
    uint64_t *seed = &checker->world->seed;
    const double elapsed_s = (double)(checker->world->now - checked->last_frame_at) / 1e6;
    if (checked->options.spectate || !random_chance(seed, checker->messages_per_s * elapsed_s))
        return;

    checker_message record = {.sender = checked->index,
                              .sender_incarnation =
                                  checker_get_incarnation(checked, checked->player_id),
                              .sent_at = checker->world->now,
                              .channel = (int)random_below(seed, BATON_CHANNELS),
                              .unreliable = random_chance(seed, 0.1)};
    const bool is_long = !record.unreliable && random_chance(seed, 0.1);
    record.size =
        HEADER_BYTES + random_below(seed, is_long ? checker->max_message_bytes : SHORT_BYTES);
    const uint32_t to = choose_destination(checked, &record);
    if (!record.allowed_mask) return;
    if (record.unreliable) record.required_mask = 0;

    uint8_t *body = new_body(checker->message_count, record.size);
    const baton_message message = {.to = to,
                                   .data = body,
                                   .size = record.size,
                                   .channel = record.channel,
                                   .unreliable = record.unreliable};
    if (!bt_client_send(checked->member->client, &message, &record.id,
                        sim_get_clock(checked->member))) {
        checker->messages =
            sim_grow_array(checker->messages, checker->message_count, sizeof record);
        sim_trace(checker->world, "member %d: sends message %u, id %u, %u bytes to %d",
                  checked->member->index, checker->message_count, record.id, record.size, (int)to);
        checker->messages[checker->message_count++] = record;
    }
    sim_free_memory(body);
}

static void check_received_message(checked_member *checked, const baton_event *event) {
    invariant_checker *checker = checked->checker;
    uint32_t message_index = UINT32_MAX;
    if (event->message.size >= sizeof message_index)
        memcpy(&message_index, event->message.data, sizeof message_index);
    CHECKER_ASSERT(checked, message_index < checker->message_count,
                   "promise 3 or 4: received a message that was not sent in this room");
    checker_message *record = &checker->messages[message_index];

    uint8_t *body = new_body(message_index, record->size);
    const bool is_intact =
        event->message.size == record->size && !memcmp(body, event->message.data, record->size);
    sim_free_memory(body);
    CHECKER_ASSERT(checked, is_intact, "promise 3: message %u is corrupted", message_index);
    CHECKER_ASSERT(checked, event->player_id == checker->members[record->sender].player_id,
                   "promise 4: message %u has the wrong sender, player %u", message_index,
                   event->player_id);
    CHECKER_ASSERT(checked, record->allowed_mask & get_member_bit(checked),
                   "promise 4: message %u was addressed to another member", message_index);
    CHECKER_ASSERT(checked, !(record->received_mask & get_member_bit(checked)),
                   "promise 3: message %u was delivered twice", message_index);
    record->received_mask |= get_member_bit(checked);
    sim_trace(checker->world, "member %d: reads message %u", checked->member->index, message_index);
    if (record->unreliable) return;

    uint32_t *next = &checked->next_message[record->sender][record->channel];
    CHECKER_ASSERT(checked, message_index >= *next,
                   "promise 3: message %u was delivered after message %u", message_index,
                   *next - 1);
    *next = message_index + 1;
}

static void handle_undelivered(const checked_member *checked, const baton_event *event) {
    invariant_checker *checker = checked->checker;
    const checked_member *recipient = checker_find_member(checker, event->player_id);
    const bool has_sender_left = bt_client_get_result(checked->member->client) != BATON_OK;
    CHECKER_ASSERT(checked,
                   has_sender_left || !recipient || recipient->options.spectate ||
                       recipient->may_be_removed || event->reason == BATON_REPLACED,
                   "promise 3: messages for player %u, which is in the room, were discarded: %s",
                   event->player_id, baton_result_name(event->reason));
    for (uint32_t i = 0; i < checker->message_count; i++) {
        checker_message *record = &checker->messages[i];
        if (record->sender != checked->index || record->id < event->id) continue;
        record->reported_mask |= record->required_mask & get_member_bit(recipient);
        record->required_mask &= ~get_member_bit(recipient);
    }
}

void checker_handle_message_event(checked_member *checked, const baton_event *event) {
    if (event->type == BATON_EVENT_MESSAGE) check_received_message(checked, event);
    if (event->type == BATON_EVENT_UNDELIVERED) handle_undelivered(checked, event);
    invariant_checker *checker = checked->checker;
    for (int i = 0; i < checker->member_count; i++)
        if (!checked->first_incarnations[i] && checker->members[i].player_id)
            checked->first_incarnations[i] =
                checker_get_incarnation(checked, checker->members[i].player_id);
    if (event->type != BATON_EVENT_MISSED) return;
    for (uint32_t i = 0; i < checker->message_count; i++)
        if (checker->members[checker->messages[i].sender].player_id == event->player_id)
            checker->messages[i].reported_mask &= ~get_member_bit(checked);
}

static bool lacks_missed_event(const checked_member *recipient, const checker_message *record) {
    const checked_member *sender = &recipient->checker->members[record->sender];
    if (!(record->reported_mask & ~record->received_mask & get_member_bit(recipient)) ||
        !checker_is_in_room(recipient))
        return false;
    /* A process that joined after the sending process was gone has no one to learn it from. */
    const uint32_t first_incarnation = recipient->first_incarnations[record->sender];
    if (!first_incarnation || first_incarnation > record->sender_incarnation) return false;
    /* A sender that the relay has removed goes on sending until it finds out. */
    const sim_event *missed =
        sim_find_player_event(recipient->member, BATON_EVENT_MISSED, sender->player_id);
    return !missed || (missed->at < record->sent_at && checker_is_in_room(sender));
}

int checker_find_outstanding_message(const invariant_checker *checker) {
    for (uint32_t i = 0; i < checker->message_count; i++) {
        const checker_message *record = &checker->messages[i];
        if (record->required_mask & ~record->received_mask) return (int)i;
        for (int j = 0; record->reported_mask && j < checker->member_count; j++)
            if (lacks_missed_event(&checker->members[j], record)) return (int)i;
    }
    return -1;
}
