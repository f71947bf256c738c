/* Deterministic simulator: runs the client and relay cores over a seeded network in virtual time.
 *
 *     sim_world *world = sim_new(seed);              starts one relay
 *     baton_options options = sim_get_default_options();
 *     sim_member *host = sim_host_and_wait(world, &options), *player = sim_join(world, &options);
 *     player->uplink.loss = 0.2;
 *     SIM_EXPECT_EVENT(player, 2000, BATON_EVENT_CONNECTED);
 *     sim_free(world);
 *
 * Every world checks the packet size limit, that an unvalidated address receives no more bytes than
 * it sent, and that no core busy-loops on an expired deadline. SIM_TRACE=1 prints a trace. */
#ifndef TESTS_SIM_H
#define TESTS_SIM_H

#include "client/core/client.h"
#include "client/core/net/room_query.h"
#include "server/core/relay.h"
#include "tests/harness.h"
#include "tests/random.h"

enum { SIM_MAX_RELAYS = 4, SIM_MAX_MEMBERS = 1024 };

#define SIM_RELAY_IPV4 "10.0.0.1" /* relay 0; relay 1 is 10.0.0.2, and so on */
#define SIM_RELAY_IPV6 "[fd00::1]"
#define SIM_RELAY_NAME "relay.test" /* resolves to both addresses, IPv6 first */
#define SIM_ROOM "ROOM"

typedef struct sim_world sim_world;
typedef struct sim_cluster sim_cluster;
typedef struct sim_member sim_member;
typedef struct sim_packet sim_packet;
typedef struct sim_connection sim_connection;

/* One direction between a member and the relays; may be changed at any time. Over TCP, a loss adds
 * a retransmission delay, and a partition blocks the stream. */
typedef struct sim_link {
    uint32_t delay_ms, jitter_ms;    /* jitter does not reorder packets */
    double loss, reorder, duplicate; /* per-packet probabilities */
    double tamper; /* probability that a copy with one flipped bit arrives first */
    uint32_t bytes_per_s, queue_bytes; /* a bottleneck, IP headers included; 0 for none */
    bool is_partitioned;
    uint32_t max_datagram_bytes; /* larger UDP payloads are silently dropped; 0 for no limit */
} sim_link;

/* Counters and queueing state for one link direction. */
typedef struct sim_traffic {
    uint64_t packets, bytes; /* without IP, UDP or TCP headers */
    uint64_t overflows;      /* dropped at the bottleneck or by a full TCP window */
    bt_time busy_until, last_arrival;
} sim_traffic;

/* Game callbacks; each may be NULL. Frame order: receive, poll (on_event), on_frame, tick
 * (on_tick), flush, on_draw. */
typedef struct sim_game {
    void (*on_event)(sim_member *member, const baton_event *event);
    void (*on_frame)(sim_member *member);
    void (*on_tick)(sim_member *member);
    void (*on_draw)(sim_member *member);
} sim_game;

typedef struct sim_event {
    bt_time at;
    baton_event_type type;
    baton_result reason;
    int slot;
    uint32_t player_id;
    char text[BT_TEXT_MAX_BYTES + 1];
} sim_event;

typedef struct sim_queue {
    sim_packet *head, *tail;
    size_t count;
} sim_queue;

enum { SIM_EVENT_DRIVEN = 0 }; /* frame_hz of a game that blocks in baton_wait */

struct sim_member {
    sim_world *world;
    int index;
    bt_client *client;         /* NULL after a crash */
    bt_room_query *room_query; /* set only by sim_query_rooms */

    /* Writable by tests. */
    sim_game game;
    void *user;
    sim_link uplink, downlink;
    uint32_t frame_hz, frame_jitter_us;
    uint32_t tick_cost_us; /* the duration of each tick while the member is master */
    int32_t clock_ppm;     /* clock drift; set before the first frame, see sim_get_clock */
    bool udp_blocked, ipv6_blocked;
    unsigned unreachable_relays; /* a partition, as a bit mask over relay indexes */
    bool not_reading;            /* sends, but does not read its sockets */
    bt_address ipv4, ipv6;       /* to share a NAT, set `ip` (not `port`) before the first frame */
    const char *host_override;   /* host to connect to instead of the url's */

    /* Read-only for tests. */
    sim_traffic sent, received;
    uint64_t frames, ticks;
    sim_event *events; /* all but MESSAGE and REPLY */
    size_t event_count;
    bool closed; /* received CLOSED; runs no more frames */

    /* Private to the simulator. */
    bool network_thread, is_in_tick, connect_started, received_from_relay, address_validated;
    baton_family family;
    const char *password, *relay_password;
    bt_invite query_target;
    uint64_t seed, amplification_budget_bytes;
    bt_time frame_at, nominal_frame_ns, wake_at, stalled_until, frame_start_at, tick_end_at;
    sim_queue receive_queue;
    sim_connection *connections;
};

typedef struct sim_record {
    uint64_t room_id;
    uint8_t *data;
    size_t size;
} sim_record;

typedef struct sim_relay {
    sim_world *world;
    bt_relay *core;             /* NULL while the relay is down */
    bt_relay_settings settings; /* applied at each start and by sim_configure_relay */
    uint8_t secret_key[BT_KEY_BYTES];
    bt_address ipv4, ipv6;
    bool has_name; /* SIM_RELAY_NAME resolves to it; initially true for relay 0 only */
    sim_record *records;
    size_t record_count;
    bool is_storage_read_only;    /* records keep their old content */
    size_t rejected_record_count; /* at the last start */
    uint64_t log_event_counts[BT_LOG_EVENT_REFUSED + 1];
    bt_time killed_at, started_at;
    uint32_t incarnation;
    uint64_t seed;
} sim_relay;

struct sim_world {
    bt_time now;
    uint64_t seed;                            /* RNG state for the test's own use */
    sim_relay *relay, relays[SIM_MAX_RELAYS]; /* `relay` points to relays[0] */
    sim_member *members[SIM_MAX_MEMBERS];
    int relay_count, member_count;
    sim_cluster *cluster; /* see store.h; NULL for lone relays */

    /* Defaults for new members: 10 ms each way, 60 Hz, a random frame phase. */
    sim_link link;
    sim_game game;
    uint32_t frame_hz;

    void *user;
    void (*after_step)(sim_world *world);
    /* Called for each packet that enters a link. Returns false to drop it. */
    bool (*packet_filter)(sim_member *member, bool is_uplink, bt_span packet);
    const char *repro_hint; /* appended to failure messages */
    bool tracing;

    /* Private to the simulator. */
    uint64_t initial_seed, network_seed, connection_count;
    struct sim_timer *timers;
    size_t timer_count, timer_capacity;
    uint64_t next_timer_sequence;
    unsigned steps_at_current_time;
};

/* ---- World ---- */

sim_world *sim_new(uint64_t seed);
void sim_free(sim_world *world);
/* Runs the next timer or relay deadline. If none is due by `until`, advances the clock to `until`
 * and returns false. */
bool sim_step(sim_world *world, bt_time until);
void sim_run(sim_world *world, uint32_t duration_ms);

/* Fails the test with a message that includes the seed and the virtual time. */
_Noreturn void sim_fail(const sim_world *world, const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void sim_trace(const sim_world *world, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* An assertion for callbacks and long loops, where ck_assert would cost a system call per check. */
#define SIM_CHECK(world, condition, ...)                                                           \
    ((condition) ? (void)0 : sim_fail(world, __FILE__, __LINE__, __VA_ARGS__))

/* Runs until `condition` holds. Fails after timeout_ms. */
#define SIM_WAIT_UNTIL(world, timeout_ms, condition)                                               \
    for (const bt_time sim_deadline = (world)->now + BT_MS(timeout_ms); !(condition);)             \
    SIM_CHECK(world, sim_step(world, sim_deadline) || (condition),                                 \
              "timed out after %u ms waiting for: %s", (unsigned)(timeout_ms), #condition)

/* Defines a test with the parameters `world` and `variant`. The seed is SIM_SEED + variant. */
#define SIM_TEST_EACH(name, variant_count)                                                         \
    static void run_##name(sim_world *world, int variant);                                         \
    TEST_EACH(name, variant_count) {                                                               \
        sim_run_test(run_##name, _i);                                                              \
    }                                                                                              \
    static void run_##name(sim_world *world, int variant __attribute__((unused)))
#define SIM_TEST(name) SIM_TEST_EACH(name, 1)
void sim_run_test(void (*test)(sim_world *world, int variant), int variant);
/* Returns default_value if the environment variable is unset. */
uint64_t sim_get_env_number(const char *variable, uint64_t default_value);

/* ---- Relays ---- */

sim_relay *sim_add_relay(sim_world *world);
void sim_kill_relay(sim_relay *relay);
/* Starts the relay with its previous key and restores its stored room records. */
void sim_start_relay(sim_relay *relay);
void sim_discard_records(sim_relay *relay);
void sim_configure_relay(sim_relay *relay);
void sim_set_relay_password(sim_relay *relay, const char *password);

/* ---- Members ---- */

typedef struct sim_player {
    int16_t x, y;
} sim_player;

typedef struct sim_common {
    uint32_t count;
    char banner[16];
} sim_common;

/* Options for SIM_ROOM on relay 0 with the two blocks above; all others are defaults. */
baton_options sim_get_default_options(void);
/* Password strings must outlive the member, which connects in its first frame. */
sim_member *sim_host(sim_world *world, const baton_options *options);
sim_member *sim_join(sim_world *world, const baton_options *options);
sim_member *sim_join_or_host(sim_world *world, const baton_options *options);
/* As above, then runs until the member receives CONNECTED. */
sim_member *sim_host_and_wait(sim_world *world, const baton_options *options);
sim_member *sim_join_and_wait(sim_world *world, const baton_options *options);
/* Fills members[0..count) in slot order, host first, and runs until each has the full roster. */
void sim_fill_room(sim_world *world, const baton_options *options, sim_member **members, int count);
/* As above, then starts the match if necessary and runs until each receives STARTED. */
void sim_start_match(sim_world *world, const baton_options *options, sim_member **members,
                     int count);
sim_member *sim_query_rooms(sim_world *world, const baton_search_options *options);
/* Adds a network endpoint without a client, for use with sim_send. */
sim_member *sim_add_raw_peer(sim_world *world);

/* Returns the member's local time: world->now, scaled by clock_ppm. */
bt_time sim_get_clock(const sim_member *member);
/* Schedules the member's next frame at `at`, which sets its frame phase. */
void sim_set_next_frame(sim_member *member, bt_time at);
/* Suspends the game loop for duration_ms. A network thread keeps running. */
void sim_stall(sim_member *member, uint32_t duration_ms);
/* Frees the client without a graceful close. Must not be called from the member's callbacks. */
void sim_crash(sim_member *member);
/* As baton_leave and baton_close. */
void sim_leave(sim_member *member);
void sim_close(sim_member *member);

/* Returns the member's newest event of `type`, or NULL. */
const sim_event *sim_find_event(const sim_member *member, baton_event_type type);
const sim_event *sim_find_player_event(const sim_member *member, baton_event_type type,
                                       uint32_t player_id);
size_t sim_count_events(const sim_member *member, baton_event_type type);
uint32_t sim_get_player_id(const sim_member *member);
int sim_get_slot(const sim_member *member);
baton_status sim_get_status(const sim_member *member);
sim_common *sim_get_common(const sim_member *member);
/* These run until the member receives the event, and fail after timeout_ms. */
#define SIM_EXPECT_EVENT(member, timeout_ms, type)                                                 \
    SIM_WAIT_UNTIL((member)->world, timeout_ms, sim_find_event(member, type))
#define SIM_EXPECT_PLAYER_EVENT(member, timeout_ms, type, id)                                      \
    SIM_WAIT_UNTIL((member)->world, timeout_ms, sim_find_player_event(member, type, id))
#define SIM_EXPECT_CLOSE(member, timeout_ms, reason)                                               \
    sim_expect_close(member, timeout_ms, reason, __FILE__, __LINE__)
void sim_expect_close(sim_member *member, uint32_t timeout_ms, baton_result reason,
                      const char *file, int line);

/* ---- Network ---- */

void sim_set_link(sim_member *member, sim_link link);
void sim_set_partitioned(sim_member *member, bool is_partitioned);
/* Changes the port, and the IP address if new_ip. Open TCP connections stop delivering. */
void sim_change_address(sim_member *member, bool new_ip);
/* Resets the member's TCP connections and drops the data in flight. */
void sim_reset_tcp(sim_member *member);
void sim_send(sim_member *member, const bt_path *path, const uint8_t *packet, size_t size);
/* The transport table of a simulated client: index 0 is UDP, and 1 is TCP. */
extern const bt_transport_info sim_client_udp, sim_client_tcp;

/* ---- Heap: counts malloc, calloc and realloc, excluding the simulator's own memory ---- */

int64_t sim_get_heap_bytes(void);
uint64_t sim_get_allocation_count(void);
/* Fails the allocation that raises sim_get_allocation_count() to `number`; 0 fails none. */
void sim_fail_allocation(uint64_t number);

#endif
