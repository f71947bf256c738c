/* Joins and leaves a relay at 127.0.0.1 at a constant rate, over UDP and TCP. Every tenth member
 * hosts a room, whose master migrates as members leave. Prints the join count and the longest join
 * time in milliseconds. */
#include "baton.h"
#include "common/os/system.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CONCURRENT_MEMBERS = 25, ROOM_MEMBERS = 10, TCP_INTERVAL = 4, SLEEP_US = 1000 };

typedef struct world {
    uint32_t ticks;
} world;

static const baton_var world_vars[] = {BATON_VAR(world, ticks, BATON_U32), BATON_END};

static void run_frames(baton *const members[CONCURRENT_MEMBERS]) {
    usleep(SLEEP_US);
    for (size_t i = 0; i < CONCURRENT_MEMBERS; i++) {
        for (baton_event event; members[i] && baton_poll(members[i], &event);)
            if (event.type == BATON_EVENT_CLOSED) errx(EXIT_FAILURE, "%s", baton_error(members[i]));
        while (members[i] && baton_tick(members[i])) ((world *)baton_common(members[i]))->ticks++;
        if (members[i]) baton_flush(members[i]);
    }
}

static baton *host_or_join(uint64_t number) {
    char room[BATON_MAX_NAME + 1];
    snprintf(room, sizeof room, "churn-%d-%" PRIu64, getpid(), number / ROOM_MEMBERS);
    const baton_options options = {.url = "127.0.0.1",
                                   .room = room,
                                   .game = "churn/1",
                                   .common = {sizeof(world), world_vars},
                                   .can_lead = true,
                                   .transport = number % TCP_INTERVAL == 1 ? BATON_TCP : BATON_UDP};
    baton *net;
    if ((number % ROOM_MEMBERS ? baton_join : baton_host)(&options, &net) != BATON_OK)
        errx(EXIT_FAILURE, "%s", baton_error(net));
    return net;
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: churn MEMBERS_PER_SECOND SECONDS");
    const uint64_t per_s = strtoull(argv[1], NULL, 10), seconds = strtoull(argv[2], NULL, 10);
    baton *members[CONCURRENT_MEMBERS] = {NULL};
    uint64_t count = 0;
    bt_time max_join_us = 0;
    for (const bt_time start = bt_os_get_time(); bt_os_get_time() - start < seconds * BT_SECOND_US;
         count++) {
        while (count * BT_SECOND_US > (bt_os_get_time() - start) * per_s) run_frames(members);
        baton **member = &members[count % CONCURRENT_MEMBERS];
        baton_close(*member);
        const bt_time join_start_time = bt_os_get_time();
        *member = host_or_join(count);
        while (baton_status_of(*member).phase == BATON_CONNECTING) run_frames(members);
        max_join_us = bt_max_u64(max_join_us, bt_os_get_time() - join_start_time);
    }
    for (size_t i = 0; i < CONCURRENT_MEMBERS; i++)
        baton_close(members[(count + i) % CONCURRENT_MEMBERS]);
    printf("%" PRIu64 " %" PRIu64 "\n", count, max_join_us / 1000);
    return EXIT_SUCCESS;
}
