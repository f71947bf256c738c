/* A UDP proxy between a member and the relay that delays, drops and counts datagrams. Arrival times
 * are kernel timestamps, so they do not depend on this process's load. */
#include "tests/bench/play.h"
#include "tests/random.h"

#include <arpa/inet.h>
#include <sys/epoll.h>
#include <time.h>

enum {
    HEADER_BYTES = 28, /* IPv4 and UDP */
    DATAGRAM_MAX_BYTES = 1472,
    IN_FLIGHT_MAX = 1 << 15,
    BUFFER_BYTES = 1 << 22,
    STATE_MIN_BYTES = 60 /* most arena states reach this size, and few other datagrams */
};

struct link_end {
    int socket;
    member *member;
    link_end *other;
    bool faces_relay;
    struct sockaddr_in peer;
    bool press_is_next;
    uint64_t state_timed_ns; /* send time of the last state whose delay was sampled */
};

typedef struct datagram {
    link_end *exit;
    uint64_t due_ns;
    size_t size;
    uint8_t data[DATAGRAM_MAX_BYTES];
} datagram;

static int poller;
static datagram *in_flight; /* ring buffer, oldest first */
static size_t first, count;
static uint64_t loss_seed = 1;

static struct sockaddr_in make_loopback_address(uint16_t port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static uint16_t open_end(link_end *end) {
    struct sockaddr_in address = make_loopback_address(0);
    socklen_t size = sizeof address;
    end->socket = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    if (bind(end->socket, (struct sockaddr *)&address, size) != 0 ||
        getsockname(end->socket, (struct sockaddr *)&address, &size) != 0 ||
        setsockopt(end->socket, SOL_SOCKET, SO_TIMESTAMPNS, &(int){1}, sizeof(int)) != 0 ||
        setsockopt(end->socket, SOL_SOCKET, SO_RCVBUF, &(int){BUFFER_BYTES}, sizeof(int)) != 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, end->socket, &(struct epoll_event){EPOLLIN, {end}}) != 0)
        exit_with_error("cannot open a link");
    return ntohs(address.sin_port);
}

void link_open(member *m) {
    if (!in_flight) {
        in_flight = allocate_or_exit(IN_FLIGHT_MAX, sizeof *in_flight);
        poller = epoll_create1(0);
    }
    link_end *ends = allocate_or_exit(2, sizeof *ends);
    ends[0] = (link_end){.member = m, .other = &ends[1]};
    ends[1] = (link_end){
        .member = m, .other = ends, .faces_relay = true, .peer = make_loopback_address(m->port)};
    open_end(&ends[1]);
    m->port = open_end(&ends[0]);
    m->link = ends;
}

void link_mark_press(const member *m) {
    m->link->other->press_is_next = true;
}

/* Kernel timestamps use CLOCK_REALTIME. */
static uint64_t get_arrival_ns(const struct msghdr *message) {
    struct timespec timestamp, wall;
    memcpy(&timestamp, CMSG_DATA((const struct cmsghdr *)message->msg_control), sizeof timestamp);
    clock_gettime(CLOCK_REALTIME, &wall);
    const int64_t age_ns =
        (wall.tv_sec - timestamp.tv_sec) * (int64_t)NS_PER_S + wall.tv_nsec - timestamp.tv_nsec;
    return get_time_ns() - (uint64_t)age_ns;
}

/* Probe rooms have no mouse input, so Baton's next datagram to the master carries the press. ENet's
 * may carry another player's input, which can only lower its measured delay. */
static void record_from_relay(link_end *end, size_t size, uint64_t at_ns) {
    room *r = end->member->room;
    if (end->member->index == 0) {
        if (r->press_sent_ns == 0 || at_ns < r->press_sent_ns) return;
        samples_add(&totals.press_delay_ns, at_ns - r->press_sent_ns);
        r->press_sent_ns = 0;
        return;
    }
    totals.bytes_down += HEADER_BYTES + size;
    totals.datagrams_down++;
    if (size < STATE_MIN_BYTES || r->state_sent_ns == end->state_timed_ns ||
        at_ns < r->state_sent_ns)
        return;
    samples_add(&totals.state_delay_ns, at_ns - r->state_sent_ns);
    end->state_timed_ns = r->state_sent_ns;
}

static void record_to_relay(link_end *end, size_t size) {
    room *r = end->member->room;
    if (end->member->index == 0) totals.master_bytes_up += HEADER_BYTES + size;
    if (!r->probe) return;
    if (end->member->index == 0 && size >= STATE_MIN_BYTES) r->state_sent_ns = get_time_ns();
    if (end->press_is_next && r->press_sent_ns == 0) r->press_sent_ns = get_time_ns();
    end->press_is_next = false;
}

static bool receive_datagram(link_end *end) {
    if (count == IN_FLIGHT_MAX) exit_with_error("datagrams in flight exceed IN_FLIGHT_MAX");
    datagram *d = &in_flight[(first + count) % IN_FLIGHT_MAX];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
    struct iovec bytes = {d->data, sizeof d->data};
    struct msghdr message = {&end->peer, sizeof end->peer, &bytes, 1, control, sizeof control, 0};
    const ssize_t size = recvmsg(end->socket, &message, 0);
    if (size < 0) return false;
    const uint64_t at_ns = get_arrival_ns(&message);
    if (end->faces_relay) record_from_relay(end, (size_t)size, at_ns);
    d->exit = end->other;
    d->due_ns = at_ns + (uint64_t)config.delay_ms * NS_PER_MS;
    d->size = (size_t)size;
    count += !random_chance(&loss_seed, config.loss);
    return true;
}

void link_forward_datagrams(const library *lib) {
    if (!in_flight) return;
    struct epoll_event ready[64];
    for (int i = epoll_wait(poller, ready, 64, 0); i-- > 0;)
        while (receive_datagram(ready[i].data.ptr)) continue;

    for (; count > 0 && in_flight[first].due_ns <= get_time_ns(); count--) {
        const datagram *d = &in_flight[first];
        link_end *exit = d->exit;
        first = (first + 1) % IN_FLIGHT_MAX;
        if (exit->faces_relay) record_to_relay(exit, d->size);
        sendto(exit->socket, d->data, d->size, 0, (struct sockaddr *)&exit->peer,
               sizeof exit->peer);
        if (!exit->faces_relay && exit->member->index == 0 && config.loss > 0)
            lib->receive(exit->member);
    }
}
