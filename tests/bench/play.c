/* One benchmark run. Prints "measuring" after the warm-up, then the results as JSON. */
#include "tests/bench/play.h"
#include "client/tool/command.h"
#include "tests/random.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

enum { LIBRARY_BATON, LIBRARY_ENET };
enum { MAX_CONNECTING = 128, IDLE_RATE_HZ = 5, DRAIN_MS = 300, PROBE_PHASE_CYCLE_FRAMES = 180 };

#define SPIN_NS (200 * NS_PER_US) /* shorter waits spin, since a sleep would overshoot */

settings config = {
    .game = BT_WORKLOAD_ARENA, .rooms = 1, .players = 16, .rate_hz = 60, .seconds = 3, .ports = ""};
results totals;
bool playing;
uint64_t measurement_start_ns = UINT64_MAX;

static const library *lib;
static room *rooms;
static member **timer_queue; /* min-heap on next_frame_ns */
static size_t timer_count;
static uint64_t allocations;

/* These wrappers count the allocations of both libraries and forward to glibc. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

__attribute__((visibility("default"))) void *calloc(size_t nmemb, size_t size) {
    allocations++;
    return __libc_calloc(nmemb, size);
}

__attribute__((visibility("default"))) void *realloc(void *ptr, size_t size) {
    allocations++;
    return __libc_realloc(ptr, size);
}

void exit_with_error(const char *message) {
    fprintf(stderr, "play: %s\n", message);
    exit(EXIT_FAILURE);
}

void *allocate_or_exit(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) exit_with_error("out of memory");
    return memory;
}

static uint64_t read_clock_ns(clockid_t clock) {
    struct timespec time;
    if (clock_gettime(clock, &time) != 0)
        exit_with_error("clock_gettime failed: the relay has exited");
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

uint64_t get_time_ns(void) {
    return read_clock_ns(CLOCK_MONOTONIC);
}

static uint64_t get_relay_cpu_ns(void) {
    clockid_t clock;
    if (clock_getcpuclockid(config.relay_pid, &clock) != 0)
        exit_with_error("--relay-pid is not a running process");
    return read_clock_ns(clock);
}

/* ---- Frames ---- */

static uint64_t get_period_ns(const member *m) {
    const int rate_hz = m->room->idle && m->connected ? IDLE_RATE_HZ : config.rate_hz;
    const uint64_t period = NS_PER_S / (uint64_t)rate_hz;
    /* A slightly longer period varies the probe's phase, so that it does not always follow the same
     * rooms. */
    return m->room->probe ? period + period / (PROBE_PHASE_CYCLE_FRAMES + (uint64_t)m->room->number)
                          : period;
}

static void timer_queue_add(member *m) {
    size_t i = timer_count++;
    for (; i > 0 && m->next_frame_ns < timer_queue[(i - 1) / 2]->next_frame_ns; i = (i - 1) / 2)
        timer_queue[i] = timer_queue[(i - 1) / 2];
    timer_queue[i] = m;
}

static void timer_queue_reschedule_first(void) {
    member *m = timer_queue[0];
    size_t i = 0;
    m->next_frame_ns +=
        ((get_time_ns() - m->next_frame_ns) / get_period_ns(m) + 1) * get_period_ns(m);
    for (size_t child = 1; child < timer_count; i = child, child = 2 * i + 1) {
        child += child + 1 < timer_count &&
                 timer_queue[child + 1]->next_frame_ns < timer_queue[child]->next_frame_ns;
        if (timer_queue[child]->next_frame_ns >= m->next_frame_ns) break;
        timer_queue[i] = timer_queue[child];
    }
    timer_queue[i] = m;
}

static void run_next_frame(void) {
    const uint64_t now = get_time_ns();
    if (timer_queue[0]->next_frame_ns <= now) {
        const bool on_link = timer_queue[0]->link != NULL;
        game_run_frame(lib, timer_queue[0]);
        timer_queue_reschedule_first();
        if (on_link) link_forward_datagrams(lib);
        return;
    }
    if (timer_queue[0]->next_frame_ns - now > SPIN_NS)
        nanosleep(&(struct timespec){0, SPIN_NS / 2}, NULL);
    if (config.probes == 0) link_forward_datagrams(lib);
}

static void run_for_ns(uint64_t duration_ns) {
    for (const uint64_t end = get_time_ns() + duration_ns; get_time_ns() < end;) run_next_frame();
}

/* ---- Rooms ---- */

static uint16_t get_room_port(int number) {
    char *next = NULL;
    uint16_t port = (uint16_t)strtoul(config.ports, &next, 10);
    for (; number > 0 && *next == ','; number--) port = (uint16_t)strtoul(next + 1, &next, 10);
    return port;
}

/* Connects member indexes `from` to `to` - 1 of each room, each at a random frame phase. */
static void open_members(int room_count, int from, int to) {
    static uint64_t seed = 1;
    size_t waited_for = timer_count;
    member **opened =
        allocate_or_exit(timer_count + (size_t)(room_count * to) + 1, sizeof(member *));
    for (room *r = rooms; r < rooms + room_count; r++) {
        for (member *m = r->members + from; m < r->members + to; m++) {
            *m = (member){
                .room = r, .index = (int)(m - r->members), .port = get_room_port(r->number)};
            if (r->probe || config.delay_ms > 0) link_open(m);
            m->next_frame_ns = get_time_ns() + random_below(&seed, (uint32_t)get_period_ns(m));
            m->messages_due = random_below(&seed, (uint32_t)config.rate_hz);
            lib->open(m);
            opened[timer_count] = m;
            timer_queue_add(m);
            for (; timer_count - waited_for > MAX_CONNECTING; waited_for++)
                while (!opened[waited_for]->connected) run_next_frame();
        }
    }
    for (; waited_for < timer_count; waited_for++)
        while (!opened[waited_for]->connected) run_next_frame();
    free((void *)opened);
}

static void connect_rooms(void) {
    const int room_count = config.rooms + config.idle_rooms;
    const int member_count = config.players + config.spectators;
    rooms = allocate_or_exit((size_t)room_count, sizeof *rooms);
    timer_queue = allocate_or_exit((size_t)room_count * (size_t)member_count, sizeof(member *));
    for (int i = 0; i < room_count; i++) {
        room *r = &rooms[i];
        r->number = i;
        r->probe = i < config.probes;
        r->idle = i >= config.rooms || config.churn;
        r->members = allocate_or_exit(r->idle ? 1 : (size_t)member_count, sizeof *r->members);
        if (i < config.rooms) game_start(r);
    }
    open_members(room_count, 0, 1);
    if (!config.churn) open_members(config.rooms, 1, member_count);
}

/* Repeatedly joins and leaves the first room with one player. */
static void churn_for_ns(uint64_t duration_ns) {
    for (const uint64_t end = get_time_ns() + duration_ns; get_time_ns() < end; totals.joins++) {
        member m = {.room = rooms, .index = 1, .port = get_room_port(0)};
        lib->open(&m);
        while (!m.connected) {
            game_run_frame(lib, &m);
            game_run_frame(lib, rooms->members);
        }
        lib->close(&m);
    }
}

/* ---- Main ---- */

static void parse_arguments(int argc, char **argv) {
    static const bt_subcommand command = {"play", "PORT[,PORT]...", "One run of the benchmark",
                                          NULL};
    settings *w = &config;
    const bt_option options[] = {
        {"library", "baton|enet", "", .choice = &w->library},
        {"game", "quiet|arena|noise|shorts|floats", "", .choice = &w->game},
        {"recording", "NAME", "instead of --game", .text = &w->recording_name},
        {"relay-pid", "PID", "whose CPU time is read", .integer = &w->relay_pid, .max = INT32_MAX},
        {"host-url", "URL", "of an embedded relay", .text = &w->host_url},
        {"rooms", "N", "", .integer = &w->rooms, .min = 1, .max = 1000},
        {"idle-rooms", "N", "with only a host", .integer = &w->idle_rooms, .max = 100000},
        {"players", "N", "", .integer = &w->players, .min = 2, .max = BATON_MAX_PLAYERS},
        {"spectators", "N", "", .integer = &w->spectators, .max = BATON_MAX_SPECTATORS},
        {"rate", "HZ", "", .integer = &w->rate_hz, .min = 1, .max = BT_TICK_RATE_MAX_HZ},
        {"warm-up", "S", "", .number = &w->warm_up_s, .max = 3600},
        {"seconds", "S", "", .number = &w->seconds, .max = 3600},
        {"delay", "MS", "each way", .integer = &w->delay_ms, .max = 1000},
        {"loss", "SHARE", "each way, with --delay", .number = &w->loss, .max = 1},
        {"messages", "N", "a second from each player", .integer = &w->messages_per_s, .max = 60},
        {"transfer", "BYTES", "sent repeatedly", .integer = &w->transfer_bytes, .min = 8,
         .max = BATON_MAX_MESSAGE},
        {"tcp", .help = "", .flag = &w->tcp},
        {"synchronised", .help = "", .flag = &w->synchronised},
        {"reliable-presses", .help = "on ENet", .flag = &w->reliable_presses},
        {"probes", "N", "rooms that time the relay", .integer = &w->probes, .max = 1000},
        {"churn", .help = "only join and leave", .flag = &w->churn},
        {0}};
    const bt_arguments arguments = bt_command_parse_arguments(&command, options, argc, argv);
    w->ports = arguments.url;
    if (w->recording_name) {
        w->game = GAME_RECORDED;
        w->recording = recording_load(w->recording_name, false);
        if (w->players != w->recording.players || w->rate_hz != w->recording.rate_hz)
            exit_with_error("--players and --rate must be those of --recording");
    }
    w->ipv6 = arguments.family == BATON_IPV6;
    lib = w->library == LIBRARY_ENET ? &enet_library : &baton_library;
}

/* `window` holds the counters at the end of the measurement. Presses and messages may arrive
 * later. */
static void write_report(const results *window, uint64_t wall_ns, uint64_t cpu_ns,
                         uint64_t allocated) {
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {{"wall_ns", wall_ns},
                  {"relay_cpu_ns", cpu_ns},
                  {"allocations", allocated},
                  {"ticks", window->ticks},
                  {"states", window->states},
                  {"joins", window->joins},
                  {"player_frames", window->player_frames},
                  {"player_ns", window->player_ns},
                  {"master_frames", window->master_frames},
                  {"master_ns", window->master_ns},
                  {"bytes_down", window->bytes_down},
                  {"datagrams_down", window->datagrams_down},
                  {"master_bytes_up", window->master_bytes_up},
                  {"states_wrong", totals.states_wrong},
                  {"presses_sent", totals.presses_sent},
                  {"presses_seen", totals.presses_seen},
                  {"messages_sent", totals.messages_sent},
                  {"messages_seen", totals.messages_seen}};
    bt_json json = {0};
    bt_json_open(&json, NULL, '{');
    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++)
        bt_json_write_unsigned(&json, counts[i].name, counts[i].value);
    samples_write(&json, "press", &totals.press_ns);
    samples_write(&json, "message", &totals.message_ns);
    samples_write(&json, "state_delay", &totals.state_delay_ns);
    samples_write(&json, "press_delay", &totals.press_delay_ns);
    bt_json_close(&json, '}');
}

/* After consecutive losses, ENet may wait seconds before it retransmits. */
static bool is_any_in_flight(void) {
    return totals.messages_seen < totals.messages_sent ||
           (config.loss > 0 && totals.presses_seen < totals.presses_sent);
}

int main(int argc, char **argv) {
    parse_arguments(argc, argv);
    prctl(PR_SET_TIMERSLACK, 1);
    connect_rooms();
    playing = true;
    run_for_ns((uint64_t)(config.warm_up_s * 1e9));
    puts("measuring");
    fflush(stdout);

    totals = (results){0};
    /* Allocate now, so that it is not counted as a library's allocation. */
    samples_reserve_capacity(&totals.press_ns);
    measurement_start_ns = get_time_ns();
    allocations = 0;
    const uint64_t start_cpu_ns = get_relay_cpu_ns();
    (config.churn ? churn_for_ns : run_for_ns)((uint64_t)(config.seconds * 1e9));
    const uint64_t wall_ns = get_time_ns() - measurement_start_ns,
                   cpu_ns = get_relay_cpu_ns() - start_cpu_ns;
    const uint64_t allocated = allocations;
    const results window = totals;

    playing = false;
    run_for_ns((DRAIN_MS + 20 * (uint64_t)config.delay_ms) * NS_PER_MS);
    for (uint64_t end = get_time_ns() + 30 * NS_PER_S; is_any_in_flight() && get_time_ns() < end;)
        run_next_frame();
    write_report(&window, wall_ns, cpu_ns, allocated);
}
