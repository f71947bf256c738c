/* Derives the game's events from the difference between consecutive rosters. */
#include "client/core/room/roster_events.h"

typedef struct roster_change {
    const bt_roster *old_roster, *new_roster;
    uint8_t own_index;
    bool became_master;
    uint32_t last_id_in_state;
    bt_joins_seen joins_seen;  /* by earlier masters, if became_master */
    uint16_t unassigned_slots; /* whose private blocks a new master must initialize */
} roster_change;

static uint16_t get_slot_bit(int slot) {
    return (uint16_t)(1U << slot);
}

static bt_roster_event *push_event(bt_roster_events *events, baton_event_type type,
                                   const bt_roster *roster, uint8_t index) {
    const bt_roster_entry *entry = &roster->members[index];
    bt_roster_event *event = &events->queue[events->count++];
    *event = (bt_roster_event){type, .member_index = index, .player_id = entry->player_id};
    memcpy(event->name, entry->name, sizeof event->name);
    return event;
}

static void push_departure(bt_roster_events *events, const roster_change *change, uint8_t index) {
    const uint32_t old_id = change->old_roster->members[index].player_id;
    if (!old_id || old_id == change->new_roster->members[index].player_id ||
        index == BT_DEDICATED_INDEX)
        return;
    const baton_event_type type = index < BT_SLOTS ? BATON_EVENT_LEFT : BATON_EVENT_SPECTATOR_LEFT;
    push_event(events, type, change->old_roster, index)->reason =
        bt_roster_get_departure_reason(change->new_roster, old_id, BATON_LEFT);
}

/* JOINED, then DIED or REVIVED, for an occupied slot. */
static void push_player_events(bt_roster_events *events, const roster_change *change,
                               uint8_t slot) {
    const bt_roster *roster = change->new_roster;
    const bt_roster_entry *old_entry = &change->old_roster->members[slot];
    const bt_roster_entry *entry = &roster->members[slot];
    const bool is_new = entry->player_id != old_entry->player_id;
    const bool is_in_state = change->became_master && entry->player_id <= change->last_id_in_state;
    const bool is_initialized = is_in_state && !(change->unassigned_slots & get_slot_bit(slot));
    if (is_new || (change->became_master && !is_initialized)) {
        const bool replaces_virtual = is_new && !old_entry->incarnation &&
                                      bt_roster_get_departure_reason(roster, old_entry->player_id,
                                                                     BATON_LEFT) == BATON_REPLACED;
        push_event(events, BATON_EVENT_JOINED, roster, slot)->keeps_block =
            is_in_state || replaces_virtual;
    }

    /* A new round revives every player without a REVIVED event. */
    const bool was_alive = is_new || old_entry->alive || roster->round != change->old_roster->round;
    if (entry->alive != was_alive)
        push_event(events, entry->alive ? BATON_EVENT_REVIVED : BATON_EVENT_DIED, roster, slot)
            ->tick = is_new ? 0 : entry->alive_tick;
}

static void push_member_events(bt_roster_events *events, const roster_change *change,
                               uint8_t index) {
    const bt_roster *roster = change->new_roster;
    const bt_roster_entry *old_entry = &change->old_roster->members[index];
    const bt_roster_entry *entry = &roster->members[index];
    if (!entry->player_id) return;
    const bool is_new = entry->player_id != old_entry->player_id;
    const bool is_join_unseen =
        change->became_master && entry->player_id > change->joins_seen.player_id;
    const bool is_rejoin_unseen = change->became_master && entry->has_rejoined &&
                                  entry->incarnation > change->joins_seen.incarnation;
    if (!is_new && (entry->incarnation != old_entry->incarnation || is_rejoin_unseen))
        push_event(events, BATON_EVENT_REJOINED, roster, index);
    if (index >= BT_FIRST_SPECTATOR_INDEX) {
        if (is_new || is_join_unseen)
            push_event(events, BATON_EVENT_SPECTATOR_JOINED, roster, index);
        return;
    }
    if (index < BT_SLOTS) push_player_events(events, change, index);

    const bool was_interrupted = !is_new && old_entry->interrupted;
    if (index != change->own_index && entry->interrupted != was_interrupted)
        push_event(events, entry->interrupted ? BATON_EVENT_INTERRUPTED : BATON_EVENT_RESUMED,
                   roster, index);
}

static bool is_caused_by_command(const bt_roster_event *event, const bt_roster *roster) {
    if (event->type == BATON_EVENT_JOINED)
        return roster->members[event->member_index].incarnation == 0;
    return event->type == BATON_EVENT_MASTER || event->type == BATON_EVENT_LEFT ||
           event->type == BATON_EVENT_SPECTATOR_LEFT;
}

/* A later required_state means that the master has issued a command since the last roster. */
static void set_command_ticks(bt_roster_events *events, const bt_roster_update *update) {
    if (!bt_state_id_is_after(update->required_state, events->required_state)) return;
    events->required_state = update->required_state;
    for (size_t i = 0; i < events->count; i++)
        if (is_caused_by_command(&events->queue[i], &update->roster))
            events->queue[i].tick = update->required_state.tick;
}

void bt_roster_events_apply_roster(bt_roster_events *events, const bt_membership *membership,
                                   const bt_roster_update *update, bool became_master,
                                   uint32_t last_id_in_state, uint16_t unassigned_slots) {
    const bt_roster *roster = &update->roster;
    const roster_change change = {&membership->roster, roster,           membership->member_index,
                                  became_master,       last_id_in_state, update->joins_seen,
                                  unassigned_slots};
    events->next_index = events->count = 0;
    if (!membership->has_roster)
        push_event(events, BATON_EVENT_CONNECTED, roster, membership->member_index);
    else if (roster->epoch != membership->roster.epoch && roster->master_index != BT_NO_MEMBER)
        push_event(events, BATON_EVENT_MASTER, roster, roster->master_index);
    for (size_t i = 0; i < BT_MAX_MEMBERS; i++) push_departure(events, &change, (uint8_t)i);
    for (size_t i = 0; i < BT_MAX_MEMBERS; i++) push_member_events(events, &change, (uint8_t)i);
    if (membership->has_roster) set_command_ticks(events, update);
    else events->required_state = update->required_state;
    events->joins =
        (bt_joins_seen){bt_roster_get_max_player_id(roster), roster->newest_incarnation};

    if (roster->round != membership->roster.round) events->has_join_in_round = false;
    if (!became_master) return;
    events->reported_incarnation = update->joins_seen.incarnation;
    events->retained_slots = 0;
    for (int slot = 0; slot < BT_SLOTS; slot++)
        if (!roster->members[slot].player_id) events->vacated_slots |= get_slot_bit(slot);
}

void bt_roster_events_send_joins_seen(bt_roster_events *events, bt_netchan *netchan) {
    if (events->reported_incarnation != events->joins.incarnation &&
        bt_roster_events_is_empty(events) &&
        bt_netchan_send_control(netchan,
                                &(bt_control){BT_CONTROL_JOINS_SEEN, .joins_seen = events->joins}))
        events->reported_incarnation = events->joins.incarnation;
}

void bt_roster_events_begin_session(bt_roster_events *events) {
    events->reported_incarnation = 0;
}

void bt_roster_events_toggle_interrupted(bt_roster_events *events,
                                         const bt_membership *membership) {
    events->is_interrupted = !events->is_interrupted;
    events->next_index = events->count = 0;
    push_event(events, events->is_interrupted ? BATON_EVENT_INTERRUPTED : BATON_EVENT_RESUMED,
               &membership->roster, membership->member_index);
}

void bt_roster_events_store_token(bt_roster_events *events, const bt_token *token) {
    struct bt_stored_token *stored = &events->tokens[token->member_index];
    stored->player_id = token->player_id;
    stored->is_inherited = token->is_inherited;
    stored->size = (uint16_t)token->data.size;
    if (token->data.size) memcpy(stored->data, token->data.data, token->data.size);
}

/* Returns the slot's bit if its block must be zeroed, else 0. */
static uint16_t record_join(bt_roster_events *events, const bt_membership *membership,
                            const bt_roster_event *joined) {
    const uint16_t slot_bit = get_slot_bit(joined->member_index);
    const bool is_virtual = !membership->roster.members[joined->member_index].incarnation;
    const bool is_retained = is_virtual && (events->retained_slots & slot_bit);
    events->vacated_slots &= (uint16_t)~slot_bit;
    events->retained_slots &= (uint16_t)~slot_bit;
    events->has_join_in_round = true;
    if (joined->player_id > events->last_known_player_id)
        events->last_known_player_id = joined->player_id;
    return membership->is_master && !joined->keeps_block && !is_retained ? slot_bit : 0;
}

static bool carries_token(const bt_roster_event *event, const struct bt_stored_token *token) {
    return token->player_id == event->player_id &&
           (event->type == BATON_EVENT_JOINED || event->type == BATON_EVENT_SPECTATOR_JOINED ||
            (event->type == BATON_EVENT_REJOINED && !token->is_inherited));
}

uint16_t bt_roster_events_pop(bt_roster_events *events, const bt_membership *membership,
                              baton_event *event) {
    const bt_roster_event *next = &events->queue[events->next_index++];
    *event = (baton_event){
        next->type,      next->reason,       bt_member_index_to_slot(next->member_index),
        next->player_id, .text = next->name, .tick = next->tick};

    const struct bt_stored_token *token = &events->tokens[next->member_index];
    if (membership->is_master && carries_token(next, token)) {
        event->token = token->data;
        event->token_size = token->size;
    }
    if (next->type == BATON_EVENT_LEFT) events->vacated_slots |= get_slot_bit(next->member_index);
    return next->type == BATON_EVENT_JOINED ? record_join(events, membership, next) : 0;
}

uint16_t bt_roster_events_pop_vacated_slots(bt_roster_events *events) {
    const uint16_t slots = events->vacated_slots;
    events->vacated_slots = 0;
    return slots;
}

void bt_roster_events_retain_block(bt_roster_events *events, int slot) {
    const uint16_t vacated_bit = events->vacated_slots & get_slot_bit(slot);
    events->retained_slots |= vacated_bit;
    events->vacated_slots ^= vacated_bit;
}
