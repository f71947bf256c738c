/* Forwards peer packets between members in virtual time, and verifies the delivered messages. */
#include "tests/unit/message_fixture.h"

#include "tests/random.h"

#include <check.h>
#include <malloc.h>
#include <stdlib.h>

enum {
    STEP_US = 500,
    FRAME_US = 16667,
    CHECKED_TYPE = 60000,
    OVERHEAD_BYTES = 60, /* IP, UDP, packet protection and frame header */
    STATE_BYTES = 200,
    PATTERN_SHIFTS = 251
};

typedef struct fixture_packet {
    struct fixture_packet *previous, *next;
    bt_time due, queue_delay;
    unsigned from;
    bool is_state;
    bt_outgoing_peer_packet peer_packet;
} fixture_packet;

/* Check's assertions make a system call even when they pass. */
#define REQUIRE(f, condition)                                                                      \
    ((condition) ? (void)0 : ck_abort_msg("%s, at %.3f s", #condition, (double)(f)->now / 1e6))

const fixture_link fast_link = {.delay = BT_MS(5)};
const fixture_link limited_link = {.delay = BT_MS(20), .bits_per_second = 10 * MBIT};
const fixture_link lossy_link = {.delay = BT_MS(10), .jitter = BT_MS(20), .loss = 0.25};

fixture_heap heap_stats;

/* A small quarantine lets ASan reuse pages; otherwise page faults dominate the run time. */
const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return "quarantine_size_mb=8";
}

void *__real_malloc(size_t size);
void __real_free(void *memory);

void *__wrap_malloc(size_t size);
void *__wrap_malloc(size_t size) {
    heap_stats.allocations++;
    void *memory =
        random_chance(&heap_stats.seed, heap_stats.failure_rate) ? NULL : __real_malloc(size);
    heap_stats.bytes += (ptrdiff_t)malloc_usable_size(memory);
    return memory;
}

void *__wrap_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) {
    void *memory = __wrap_malloc(count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void __wrap_free(void *memory);
void __wrap_free(void *memory) {
    heap_stats.bytes -= (ptrdiff_t)malloc_usable_size(memory);
    __real_free(memory);
}

static const uint8_t *get_body(uint32_t sequence) {
    static uint8_t pattern[BATON_MAX_MESSAGE + PATTERN_SHIFTS];
    static uint64_t seed;
    if (!seed) random_fill(&seed, pattern, sizeof pattern);
    return pattern + sequence % PATTERN_SHIFTS;
}

static void enqueue_packet(message_fixture *f, fixture_link *link, const fixture_packet *original,
                           bt_time at) {
    const size_t bytes = original->peer_packet.size + OVERHEAD_BYTES;
    const bt_time start = bt_max_u64(at, link->busy_until);
    link->bytes += bytes;
    if (link->queue_limit && start - at > link->queue_limit) return;
    link->busy_until =
        start + (link->bits_per_second ? bytes * 8000000 / link->bits_per_second : 0);
    if (random_chance(&f->seed, link->loss)) return;

    fixture_packet *packet = __real_malloc(sizeof *packet);
    *packet = *original;
    packet->queue_delay += start - at;
    packet->due = link->busy_until + link->delay + random_below(&f->seed, (uint32_t)link->jitter);
    packet->next = NULL;
    for (packet->previous = link->last; packet->previous && packet->previous->due > packet->due;
         packet->previous = packet->previous->previous)
        packet->next = packet->previous;
    *(packet->previous ? &packet->previous->next : &link->first) = packet;
    *(packet->next ? &packet->next->previous : &link->last) = packet;
}

static fixture_packet *pop_due_packet(fixture_link *link, bt_time now) {
    fixture_packet *packet = link->first;
    if (!packet || packet->due > now) return NULL;
    link->first = packet->next;
    *(link->first ? &link->first->previous : &link->last) = NULL;
    return packet;
}

static void read_events(message_fixture *f, fixture_member *member) {
    for (baton_event event; bt_messages_poll(member->messages, &event, f->now);) {
        const baton_message *message = &event.message;
        if (event.type != BATON_EVENT_MESSAGE || message->type != CHECKED_TYPE) {
            REQUIRE(f, member->event_count < FIXTURE_MAX_EVENTS);
            member->events[member->event_count++] = event;
            continue;
        }
        const unsigned from = event.player_id - fixture_get_player_id(0);
        REQUIRE(f, event.tick > member->last_sequence[from][message->channel]);
        REQUIRE(f, message->object == message->size);
        REQUIRE(f, memcmp(message->data, get_body(event.tick), message->size) == 0);
        member->last_sequence[from][message->channel] = event.tick;
        member->received[from][message->channel]++;
        member->message_count++;
        member->bytes += message->size;
    }
}

static void run_frame(message_fixture *f, unsigned member_index) {
    fixture_member *member = &f->members[member_index];
    const ptrdiff_t heap_before = heap_stats.bytes;
    for (fixture_packet *packet; (packet = pop_due_packet(&member->down, f->now));
         __real_free(packet)) {
        const bt_outgoing_peer_packet *peer_packet = &packet->peer_packet;
        if (packet->is_state) {
            if (f->delay_count < FIXTURE_MAX_DELAYS)
                f->delays[f->delay_count++] = packet->queue_delay;
            continue;
        }
        if (!peer_packet->is_ack) member->segment_bytes += peer_packet->size;
        bt_messages_receive(member->messages, (uint8_t)packet->from, peer_packet->is_ack,
                            (bt_span){peer_packet->data, peer_packet->size}, f->now);
    }
    if (!member->skips_poll) read_events(f, member);
    member->heap += heap_stats.bytes - heap_before;
    if (member->heap > member->peak_heap) member->peak_heap = member->heap;
    if (member_index == 0 && f->now >= f->next_state) {
        f->next_state = f->now + FRAME_US - STEP_US;
        const fixture_packet state = {.is_state = true,
                                      .peer_packet = {.to = {{2}}, .size = STATE_BYTES}};
        enqueue_packet(f, &member->up, &state, f->now);
    }
    const bool is_due = bt_messages_get_deadline(member->messages) <= f->now;
    for (fixture_packet packet = {.from = member_index};
         bt_messages_next_packet(member->messages, &packet.peer_packet, f->now);) {
        REQUIRE(f, is_due && !bt_bitset_test(packet.peer_packet.to.bits, member_index));
        REQUIRE(f, !packet.peer_packet.is_ack || packet.peer_packet.size <= BT_PEER_ACK_MAX_BYTES);
        enqueue_packet(f, &member->up, &packet, f->now);
    }
    REQUIRE(f, bt_messages_get_deadline(member->messages) > f->now);
}

void fixture_step(message_fixture *f) {
    f->now += STEP_US;
    for (unsigned member_index = 0; member_index < FIXTURE_MEMBERS; member_index++)
        for (fixture_packet *packet;
             (packet = pop_due_packet(&f->members[member_index].up, f->now)); __real_free(packet))
            for (unsigned to = 0; to < FIXTURE_MEMBERS; to++)
                if (f->members[to].messages && bt_bitset_test(packet->peer_packet.to.bits, to))
                    enqueue_packet(f, &f->members[to].down, packet, packet->due);
    for (unsigned member_index = 0; member_index < FIXTURE_MEMBERS; member_index++) {
        fixture_member *member = &f->members[member_index];
        if (!member->messages || f->now < member->next_frame) continue;
        member->next_frame = bt_max_u64(member->next_frame + member->frame_interval, f->now);
        if (!member->is_stalled) run_frame(f, member_index);
    }
}

void fixture_run(message_fixture *f, uint32_t duration_ms) {
    for (const bt_time end = f->now + BT_MS(duration_ms); f->now < end;) fixture_step(f);
}

void fixture_wait_until_acked(message_fixture *f, uint32_t timeout_ms) {
    const bt_time end = f->now + BT_MS(timeout_ms);
    for (unsigned member_index = 0; member_index < FIXTURE_MEMBERS; member_index++)
        while (f->members[member_index].messages &&
               bt_messages_is_draining(f->members[member_index].messages, f->now, 1, f->now)) {
            REQUIRE(f, f->now < end);
            fixture_step(f);
        }
    fixture_run(f, 60); /* one more frame for every member */
}

static void apply_roster(message_fixture *f) {
    for (unsigned member_index = 0; member_index < FIXTURE_MEMBERS; member_index++) {
        if (!f->members[member_index].messages) continue;
        read_events(f, &f->members[member_index]);
        f->roster.own_index = (uint8_t)member_index;
        bt_messages_set_roster(f->members[member_index].messages, &f->roster);
    }
}

static void reset_member(message_fixture *f, unsigned member_index) {
    fixture_member *member = &f->members[member_index];
    bt_messages_free(member->messages);
    for (fixture_packet *packet; (packet = pop_due_packet(&member->up, BT_NEVER));)
        __real_free(packet);
    for (fixture_packet *packet; (packet = pop_due_packet(&member->down, BT_NEVER));)
        __real_free(packet);
    *member = (fixture_member){.sequence = member->sequence};
    for (unsigned other = 0; other < FIXTURE_MEMBERS; other++) {
        memset(f->members[other].sent[member_index], 0, sizeof member->sent[0]);
        memset(f->members[other].received[member_index], 0, sizeof member->received[0]);
        /* Drop packets to or from the previous incarnation. */
        for (fixture_packet *p = f->members[other].up.first; p; p = p->next)
            bt_bitset_assign(p->peer_packet.to.bits, member_index, false);
        for (fixture_packet *p = f->members[other].down.first; p; p = p->next)
            if (p->from == member_index) p->peer_packet.size = 0;
    }
}

void fixture_add_member(message_fixture *f, unsigned member_index, fixture_link link) {
    reset_member(f, member_index);
    fixture_member *member = &f->members[member_index];
    member->messages = bt_messages_new();
    member->up = member->down = link;
    member->frame_interval = FRAME_US;
    member->next_frame = f->now + random_below(&f->seed, FRAME_US);
    f->roster.members[member_index] = (bt_messages_member){fixture_get_player_id(member_index),
                                                           ++f->last_incarnation, BATON_REPLACED};
    apply_roster(f);
}

void fixture_remove_member(message_fixture *f, unsigned member_index, baton_result reason) {
    reset_member(f, member_index);
    f->roster.members[member_index] = (bt_messages_member){.left_reason = reason};
    apply_roster(f);
}

message_fixture *fixture_new(unsigned players, fixture_link link, uint64_t seed) {
    message_fixture *f = calloc(1, sizeof *f);
    f->seed = seed;
    f->now = UINT32_MAX - BT_MS(300); /* timestamps wrap in every test */
    for (unsigned member_index = 0; member_index < players; member_index++)
        fixture_add_member(f, member_index, link);
    return f;
}

void fixture_free(message_fixture *f) {
    for (unsigned member_index = 0; member_index < FIXTURE_MEMBERS; member_index++)
        reset_member(f, member_index);
    free(f);
}

baton_result fixture_send(message_fixture *f, unsigned from, uint32_t to, int channel,
                          size_t size) {
    fixture_member *member = &f->members[from];
    const baton_message message = {.to = to,
                                   .type = CHECKED_TYPE,
                                   .data = get_body(member->sequence + 1),
                                   .size = size,
                                   .object = size,
                                   .channel = channel};
    const baton_result result =
        bt_messages_send(member->messages, &message, member->sequence + 1, NULL, f->now);
    if (result != BATON_OK) return result;
    member->sequence++;
    for (unsigned member_index = 0; member_index < FIXTURE_MEMBERS; member_index++)
        if (f->members[member_index].messages &&
            (to == BATON_EVERYONE || to == fixture_get_player_id(member_index)))
            member->sent[member_index][channel]++;
    return BATON_OK;
}

void fixture_send_ok(message_fixture *f, unsigned from, uint32_t to, int channel, size_t size) {
    ck_assert_int_eq(fixture_send(f, from, to, channel, size), BATON_OK);
}

unsigned fixture_wait_for_messages(message_fixture *f, unsigned member_index, size_t count) {
    const bt_time start_time = f->now;
    while (f->members[member_index].message_count < count && f->now < start_time + BT_MS(60000))
        fixture_step(f);
    ck_assert_uint_ge(f->members[member_index].message_count, count);
    return (unsigned)((f->now - start_time) / 1000);
}

const baton_event *fixture_expect_single_event(const message_fixture *f, unsigned member_index,
                                               baton_event_type type, unsigned peer_index,
                                               baton_result reason) {
    const baton_event *event = &f->members[member_index].events[0];
    ck_assert_uint_eq(f->members[member_index].event_count, 1);
    ck_assert_int_eq(event->type, type);
    ck_assert_uint_eq(event->player_id, fixture_get_player_id(peer_index));
    ck_assert_int_eq(event->reason, reason);
    return event;
}

void fixture_verify_and_free(message_fixture *f, uint32_t timeout_ms) {
    fixture_wait_until_acked(f, timeout_ms);
    for (unsigned from = 0; from < FIXTURE_MEMBERS; from++)
        for (unsigned to = 0; to < FIXTURE_MEMBERS; to++)
            REQUIRE(f, memcmp(f->members[from].sent[to], f->members[to].received[from],
                              sizeof f->members[0].sent[0]) == 0);
    fixture_free(f);
}

static int compare_times(const void *a, const void *b) {
    const bt_time x = *(const bt_time *)a, y = *(const bt_time *)b;
    return (x > y) - (x < y);
}

bt_time fixture_get_delay_p99(message_fixture *f) {
    REQUIRE(f, f->delay_count > 0);
    qsort(f->delays, f->delay_count, sizeof f->delays[0], compare_times);
    return f->delays[f->delay_count * 99 / 100];
}
