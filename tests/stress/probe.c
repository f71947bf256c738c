/* Runs one full room on a relay at 127.0.0.1, and prints the expected and received state counts.
 * The bots cannot measure this: a frame exposes only the newer of two states that arrive within
 * it. */
#include "baton.h"
#include "common/os/system.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { WAIT_MS = 5, DRAIN_MS = 100 };

typedef struct world {
    uint32_t ticks;
} world;

static const baton_var world_vars[] = {BATON_VAR(world, ticks, BATON_U32), BATON_END};

static baton *members[BATON_MAX_PLAYERS];

/* Returns the number of states published: one per frame in which the master ticks. */
static uint64_t run_for_ms(uint64_t duration_ms, bool master_ticks) {
    uint64_t published = 0;
    for (const bt_time end = bt_os_get_time() + BT_MS(duration_ms); bt_os_get_time() < end;) {
        baton_wait(members[0], WAIT_MS);
        for (size_t i = 0; i < BATON_MAX_PLAYERS && members[i]; i++) {
            for (baton_event event; baton_poll(members[i], &event);)
                if (event.type == BATON_EVENT_CLOSED)
                    errx(EXIT_FAILURE, "%s", baton_error(members[i]));
            world *w = baton_common(members[i]);
            const uint32_t before = w->ticks;
            while ((i > 0 || master_ticks) && baton_tick(members[i])) w->ticks += i == 0;
            published += w->ticks != before;
            baton_flush(members[i]);
        }
    }
    return published;
}

/* Waits for the states in flight first. */
static uint64_t count_states_received(void) {
    uint64_t count = 0;
    run_for_ms(DRAIN_MS, false);
    for (size_t i = 1; i < BATON_MAX_PLAYERS; i++)
        count += baton_status_of(members[i]).states_received;
    return count;
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: probe SECONDS");
    const baton_options options = {.url = "127.0.0.1/probe",
                                   .game = "probe/1",
                                   .common = {sizeof(world), world_vars},
                                   .transport = BATON_UDP,
                                   .manual_start = true};
    for (size_t i = 0; i < BATON_MAX_PLAYERS; i++) {
        if ((i ? baton_join : baton_host)(&options, &members[i]) != BATON_OK)
            errx(EXIT_FAILURE, "%s", baton_error(members[i]));
        while (baton_status_of(members[i]).phase == BATON_CONNECTING) run_for_ms(WAIT_MS, true);
    }
    const uint64_t before = count_states_received();
    const uint64_t expected =
        run_for_ms(1000 * strtoull(argv[1], NULL, 10), true) * (BATON_MAX_PLAYERS - 1);
    printf("%" PRIu64 " %" PRIu64 "\n", expected, count_states_received() - before);
    for (size_t i = BATON_MAX_PLAYERS; i-- > 0;) baton_close(members[i]);
    return EXIT_SUCCESS;
}
