/* Test fixture: several bt_messages instances, connected by a model of the relay and of each
 * member's uplink and downlink. */
#ifndef TESTS_MESSAGE_FIXTURE_H
#define TESTS_MESSAGE_FIXTURE_H

#include "client/core/messages/peer_packet.h"

enum {
    FIXTURE_MEMBERS = BT_FIRST_SPECTATOR_INDEX + 1,
    FIXTURE_MAX_EVENTS = 64,
    FIXTURE_MAX_DELAYS = 8192
};
enum { MIB = BATON_MAX_MESSAGE, FIXTURE_SPECTATOR = BT_FIRST_SPECTATOR_INDEX };

#define MBIT 1000000ULL

typedef struct fixture_link {
    uint64_t bits_per_second; /* 0 for no limit */
    bt_time delay, jitter;
    bt_time queue_limit; /* 0 for none */
    double loss;
    bt_time busy_until;
    uint64_t bytes;
    struct fixture_packet *first, *last;
} fixture_link;

extern const fixture_link fast_link, limited_link, lossy_link;

typedef struct fixture_member {
    bt_messages *messages;
    fixture_link up, down;
    bt_time frame_interval, next_frame; /* an interval of 0 models a network thread */
    bool is_stalled;                    /* neither receives, polls nor sends */
    bool skips_poll;                    /* receives and sends, but polls no events */

    /* Counts of fixture_send messages, by the peer's member index and channel. */
    uint32_t sent[FIXTURE_MEMBERS][BATON_CHANNELS], received[FIXTURE_MEMBERS][BATON_CHANNELS];
    uint32_t sequence, last_sequence[FIXTURE_MEMBERS][BATON_CHANNELS];
    size_t message_count, bytes, segment_bytes;
    ptrdiff_t heap, peak_heap;              /* held by the receiver after each frame */
    baton_event events[FIXTURE_MAX_EVENTS]; /* all except fixture_send messages */
    size_t event_count;
} fixture_member;

typedef struct message_fixture {
    uint64_t seed;
    bt_time now;
    bt_messages_roster roster;
    uint32_t last_incarnation;
    fixture_member members[FIXTURE_MEMBERS];
    /* Queueing delay of each state from member 0 to member 1. Zero `delay_count` to restart. */
    size_t delay_count;
    bt_time delays[FIXTURE_MAX_DELAYS], next_state;
} message_fixture;

/* Heap statistics and fault injection, through the linker's --wrap option. */
typedef struct fixture_heap {
    ptrdiff_t bytes;
    size_t allocations;
    double failure_rate;
    uint64_t seed;
} fixture_heap;

extern fixture_heap heap_stats;

static inline uint32_t fixture_get_player_id(unsigned member_index) {
    return 100 + member_index;
}

/* Member 0 is the master. All members run at 60 Hz with random phases, and use `link` in both
 * directions. */
message_fixture *fixture_new(unsigned players, fixture_link link, uint64_t seed);
void fixture_free(message_fixture *f);
/* Starts a new incarnation at `member_index`. */
void fixture_add_member(message_fixture *f, unsigned member_index, fixture_link link);
void fixture_remove_member(message_fixture *f, unsigned member_index, baton_result reason);

/* Sends a message whose recipients verify its body, order and single delivery. */
baton_result fixture_send(message_fixture *f, unsigned from, uint32_t to, int channel, size_t size);
void fixture_send_ok(message_fixture *f, unsigned from, uint32_t to, int channel, size_t size);
void fixture_step(message_fixture *f);
void fixture_run(message_fixture *f, uint32_t duration_ms);
/* Runs until all members are fully acknowledged. Fails after `timeout_ms`. */
void fixture_wait_until_acked(message_fixture *f, uint32_t timeout_ms);
/* Runs until the member has received `count` messages. Returns the elapsed milliseconds. */
unsigned fixture_wait_for_messages(message_fixture *f, unsigned member_index, size_t count);
/* Waits for all acks, asserts that every fixture_send message was delivered, and frees
 * the fixture. */
void fixture_verify_and_free(message_fixture *f, uint32_t timeout_ms);
/* Asserts that the member has exactly one event, about `peer_index`, and returns it. */
const baton_event *fixture_expect_single_event(const message_fixture *f, unsigned member_index,
                                               baton_event_type type, unsigned peer_index,
                                               baton_result reason);
bt_time fixture_get_delay_p99(message_fixture *f);

#endif
