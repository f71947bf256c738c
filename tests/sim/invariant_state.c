/* Promises 1 and 4: each state is complete, comes from the epoch's only master, and is never older
 * than the previous one. */
#include "tests/sim/invariant_checker.h"
#include "tests/sim/sim_internal.h"

#include <string.h>

checker_common *checker_get_common(const checked_member *checked) {
    return bt_client_get_block(checked->member->client, BATON_COMMON);
}

static uint64_t hash_words(uint64_t hash, const void *bytes, size_t size) {
    for (size_t index = 0; index < size; index += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const uint8_t *)bytes + index, sizeof word);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 29;
    }
    return hash;
}

/* Returns 0 for an all-zero state. */
uint64_t checker_hash_state(const checked_member *checked) {
    const invariant_checker *checker = checked->checker;
    uint64_t hash = hash_words(0, checker_get_common(checked),
                               offsetof(checker_common, noise) + checker->noise_bytes);
    for (int slot = 0; slot < checker->options.max_players; slot++)
        hash = hash_words(hash, bt_client_get_block(checked->member->client, slot),
                          sizeof(checker_player));
    return hash;
}

static uint64_t *find_bucket(uint64_t *set, size_t capacity, uint64_t hash) {
    size_t index = hash & (capacity - 1);
    while (set[index] && set[index] != hash) index = (index + 1) & (capacity - 1);
    return &set[index];
}

static void add_published_hash(invariant_checker *checker, uint64_t hash) {
    if (2 * checker->published_count >= checker->published_capacity) {
        const size_t capacity =
            checker->published_capacity ? 4 * checker->published_capacity : 1024;
        uint64_t *set =
            memset(sim_realloc(NULL, capacity * sizeof *set), 0, capacity * sizeof *set);
        for (size_t i = 0; i < checker->published_capacity; i++)
            if (checker->published[i])
                *find_bucket(set, capacity, checker->published[i]) = checker->published[i];
        sim_free_memory(checker->published);
        checker->published = set;
        checker->published_capacity = capacity;
    }
    *find_bucket(checker->published, checker->published_capacity, hash) = hash;
    checker->published_count++;
}

static bool was_published(const invariant_checker *checker, uint64_t hash) {
    return !hash || (checker->published &&
                     *find_bucket(checker->published, checker->published_capacity, hash));
}

static void check_single_master(checked_member *checked, uint32_t epoch) {
    invariant_checker *checker = checked->checker;
    if (epoch > checker->newest_epoch || !checker->newest_master) {
        checker->newest_epoch = epoch;
        checker->newest_master = checked->member;
    }
    CHECKER_ASSERT(checked,
                   epoch < checker->newest_epoch || checker->newest_master == checked->member,
                   "promise 4: a second master in epoch %u", epoch);
}

static void record_seen_state(checked_member *checked, uint64_t hash) {
    const checker_common *common = checker_get_common(checked);
    const bt_time now = checked->checker->world->now;
    if (checked->seen_at)
        checked->max_state_gap_us = bt_max_u64(checked->max_state_gap_us, now - checked->seen_at);
    checked->seen_at = now;
    checked->seen_hash = hash;
    checked->local_write_hash = hash;
    checked->seen_epoch = common->epoch;
    checked->seen_sequence = common->sequence;
}

static uint64_t get_private_hash(const sim_member *member, uint64_t hash) {
    return hash + 1 + (uint64_t)member->index;
}

uint32_t checker_get_relay_epoch(invariant_checker *checker) {
    const sim_relay *relay = checker->world->relay;
    if (!relay->core || checker->takeovers == relay->log_event_counts[BT_LOG_EVENT_NEW_MASTER])
        return checker->relay_epoch;
    checker->takeovers = relay->log_event_counts[BT_LOG_EVENT_NEW_MASTER];
    bt_room_info room;
    for (uint32_t cursor = 0; bt_relay_next_room(relay->core, &cursor, &room);)
        if (!strcmp(room.code, checker->options.room)) checker->relay_epoch = room.epoch;
    return checker->relay_epoch;
}

/* Records the master's state as published. After the relay has demoted that master, the state is
 * valid only for the master itself, unless a restarted relay recovers it from there. */
static void record_master_state(checked_member *master) {
    const uint64_t hash = checker_hash_state(master);
    checker_record_master_tick(master);
    if (hash == master->seen_hash) return;
    const uint32_t epoch = sim_get_status(master->member).epoch;
    check_single_master(master, epoch);
    if (epoch >= checker_get_relay_epoch(master->checker))
        add_published_hash(master->checker, hash);
    add_published_hash(master->checker, get_private_hash(master->member, hash));
    record_seen_state(master, hash);
}

void checker_write_state(checked_member *checked, bool first_of_round) {
    invariant_checker *checker = checked->checker;
    checker_common *common = checker_get_common(checked);
    common->epoch = sim_get_status(checked->member).epoch;
    common->sequence = ++checker->sequence;
    if (first_of_round) {
        common->round = checker_get_round(checked);
        common->round_sequence = common->sequence;
    }
    strcpy(common->secret, CHECKER_SECRET);
    if (checker->noise_changes >= checker->noise_bytes) {
        for (uint32_t index = 0; index < checker->noise_bytes; index += sizeof(uint64_t))
            memcpy(common->noise + index, &(uint64_t){random_next(&checker->world->seed)},
                   sizeof(uint64_t));
    } else {
        for (uint32_t i = 0; i < checker->noise_changes; i++)
            common->noise[random_below(&checker->world->seed, checker->noise_bytes)]++;
    }
    const int slot = (int)(common->sequence % (uint32_t)checker->options.max_players);
    if (checked->roster[slot])
        ((checker_player *)bt_client_get_block(checked->member->client, slot))->sequence =
            common->sequence;
    record_master_state(checked);
}

static void update_min_state(checked_member *checked) {
    checked->min_epoch = checked->seen_epoch;
    checked->min_sequence = checked->seen_sequence;
}

/* A restarted relay may recover a state that only a demoted master had. */
static bool is_state_allowed(const checked_member *checked, uint64_t hash) {
    const invariant_checker *checker = checked->checker;
    if (was_published(checker, hash) ||
        was_published(checker, get_private_hash(checked->member, hash)))
        return true;
    for (int i = 0; checker->recovery_count && i < checker->world->member_count; i++)
        if (was_published(checker, get_private_hash(checker->world->members[i], hash))) return true;
    return false;
}

static void check_received_state(checked_member *checked) {
    invariant_checker *checker = checked->checker;
    const uint64_t hash = checker_hash_state(checked);
    if (hash == checked->seen_hash || hash == checked->local_write_hash) return;
    const checker_common *common = checker_get_common(checked);
    /* A demoted master that could publish nothing reverts to the state that it inherited. */
    const bool is_reverted =
        checked->continuity.was_master && common->step_count == checked->continuity.step_count;
    CHECKER_ASSERT(checked, is_state_allowed(checked, hash),
                   "promise 1 or 4: no master published this state (epoch %u, sequence %u)",
                   common->epoch, common->sequence);
    CHECKER_ASSERT(checked,
                   is_reverted || (common->epoch != checked->min_epoch
                                       ? common->epoch > checked->min_epoch
                                       : common->sequence >= checked->min_sequence),
                   "promise 1: state regressed from epoch %u, sequence %u to epoch %u, sequence %u",
                   checked->min_epoch, checked->min_sequence, common->epoch, common->sequence);
    record_seen_state(checked, hash);
    update_min_state(checked);
    checker_check_continuity(checked);
    if (common->sequence <= checker->relayed_sequence ||
        was_published(checker, get_private_hash(checked->member, hash)))
        return;
    checker->relayed_sequence = common->sequence;
    checker->relayed_epoch = common->epoch;
}

void checker_check_state(checked_member *checked) {
    if (bt_client_is_master(checked->member->client)) record_master_state(checked);
    else check_received_state(checked);
    checker_check_continuity(checked);
}

/* Checks a new master's initial state. During a recovery, checker_check_continuity does. */
static void check_inherited_state(checked_member *checked) {
    invariant_checker *checker = checked->checker;
    const uint32_t epoch = sim_get_status(checked->member).epoch;
    const uint64_t hash = checker_hash_state(checked);
    const checker_common *common = checker_get_common(checked);
    CHECKER_ASSERT(checked,
                   is_state_allowed(checked, hash) || !checker_get_common(checked)->secret[0],
                   "promise 4: the new master has a state that no master published");
    const bool relay_has_state = !checker_is_recovering(checker) && checker->relayed_epoch < epoch;
    CHECKER_ASSERT(checked, !relay_has_state || common->sequence >= checker->relayed_sequence,
                   "promise 5: the new master has sequence %u, but a player received %u",
                   common->sequence, checker->relayed_sequence);
    checker_check_continuity(checked);
    checker_write_state(checked, false);
}

static void handle_round_start(checked_member *checked) {
    if (bt_client_is_master(checked->member->client)) checker_write_state(checked, true);
    else check_received_state(checked);
}

/* Promise 4: some master sees every member's join token. */
static void record_token(const checked_member *checked, const baton_event *event) {
    if (event->token_size == 0) return;
    CHECKER_ASSERT(checked, bt_client_is_master(checked->member->client),
                   "promise 4: a non-master got a token");
    const checker_token *token = event->token;
    for (int i = 0; i < checked->checker->member_count; i++) {
        checked_member *owner = &checked->checker->members[i];
        owner->is_token_seen |=
            event->token_size == sizeof *token && !memcmp(token, &owner->token, sizeof *token);
    }
}

void checker_handle_state_event(checked_member *checked, const baton_event *event) {
    switch (event->type) {
    case BATON_EVENT_CONNECTED:
        checked->seen_hash = checked->local_write_hash = 0;
        checked->seen_epoch = checked->seen_sequence = 0;
        update_min_state(checked);
        checked->sequence_when_connected = checked->checker->sequence;
        break;
    case BATON_EVENT_STARTED:
    case BATON_EVENT_LOBBY: handle_round_start(checked); break;
    case BATON_EVENT_CLOSED:
        if (checked->member->event_count > 1 && !checked->continuity.was_master)
            check_received_state(checked);
        break;
    case BATON_EVENT_MASTER:
        if (event->player_id == checked->player_id) check_inherited_state(checked);
        break;
    default: break;
    }
    record_token(checked, event);
    checker_check_continuity_event(checked, event);
}

void checker_tick_state(checked_member *checked) {
    const invariant_checker *checker = checked->checker;
    if (!bt_client_is_master(checked->member->client)) {
        check_received_state(checked);
        if (checker->options.sync == BATON_SYNC_ON && sim_get_slot(checked->member) >= 0)
            checker_check_lockstep_tick(checked);
    } else if (checker->master_writes) {
        checker_get_common(checked)->step_count++;
        checker_write_state(checked, false);
        checker_generate_death(checked);
    } else record_master_state(checked);
}

void checker_end_frame(checked_member *checked) {
    if (bt_client_is_master(checked->member->client)) {
        update_min_state(checked);
        checker_record_master_tick(checked);
        return;
    }
    if (!checked->checker->non_masters_write || checked->member->frames % 8) return;
    checker_get_common(checked)->secret[0]++;
    ((checker_player *)bt_client_get_block(checked->member->client, 0))->presses++;
    checked->local_write_hash = checker_hash_state(checked);
}
