/* Queries every relay at once. It runs on a thread, since a game that polls once a frame would
 * round each measurement up to a frame. In a page, a timer polls it instead. */
#include "client/lib/relay_probe.h"

#include "client/lib/async_job.h"
#include "common/os/poll.h"
#include "common/os/system.h"

#include <float.h>
#include <stdlib.h>

/* How long the other relays get after the first response. A host needs only the nearest, which
 * may have lost a packet. A joiner needs the one that has its room, however far it is. */
#define HOST_GRACE_US BT_MS(150)
#define JOINER_GRACE_US BT_MS(1000)
#define PAGE_PAST_END UINT32_MAX /* costs the relay nothing, and yields an empty listing */

typedef struct measurement {
    baton_search *search; /* NULL once `result` is final */
    baton_result result;
    float round_trip_ms; /* FLT_MAX without a response */
} measurement;

struct bt_relay_probe {
    bt_async_job job;
    baton_search_options search_options;
    bt_time grace_us, deadline;
    bt_relay_list relays, ranked;
    measurement measurements[BT_MAX_RELAYS];
};

static void start_measurement(bt_relay_probe *probe, size_t index) {
    char url[BT_INVITE_TEXT_BYTES];
    bt_invite_format(&probe->relays.items[index], url, sizeof url);
    baton_search_options options = probe->search_options;
    options.url = url;
    measurement *m = &probe->measurements[index];
    m->round_trip_ms = FLT_MAX;
    m->result = baton_search_start(&options, &m->search);
}

static void poll_measurement(measurement *m) {
    baton_found found;
    if (!baton_search_poll(m->search, &found)) return;
    if (found.type == BATON_FOUND_END) m->result = found.reason;
    else m->round_trip_ms = found.round_trip_ms;
    baton_search_close(m->search);
    m->search = NULL;
}

/* Returns true if the probe must continue. */
static bool poll_measurements(bt_relay_probe *probe) {
    const bt_time now = bt_os_get_time();
    bool is_pending = false;
    for (size_t i = 0; i < probe->relays.count; i++) {
        measurement *m = &probe->measurements[i];
        poll_measurement(m);
        is_pending |= m->search != NULL;
        if (m->round_trip_ms < FLT_MAX)
            probe->deadline = bt_min_u64(probe->deadline, now + probe->grace_us);
    }
    return is_pending && now < probe->deadline;
}

/* A stable sort of the relays that have not failed. */
static void rank_relays(bt_relay_probe *probe) {
    const measurement *m = probe->measurements;
    for (size_t i = 0; i < probe->relays.count; i++) {
        if (m[i].result != BATON_OK) continue;
        size_t rank = 0;
        for (size_t other = 0; other < probe->relays.count; other++)
            rank += m[other].result == BATON_OK &&
                    (other < i ? m[other].round_trip_ms <= m[i].round_trip_ms
                               : m[other].round_trip_ms < m[i].round_trip_ms);
        probe->ranked.items[rank] = probe->relays.items[i];
        probe->ranked.count++;
    }
}

static void start_measurements(bt_relay_probe *probe) {
    for (size_t i = 0; i < probe->relays.count; i++) start_measurement(probe, i);
}

static baton_result finish_probe(bt_relay_probe *probe) {
    rank_relays(probe);
    return probe->ranked.count > 0 ? BATON_OK : probe->measurements[0].result;
}

static baton_result run_probe(void *context) {
    bt_relay_probe *probe = context;
    start_measurements(probe);
    /* The job is done before this function returns only if its owner has released it. */
    while (!bt_async_job_is_done(&probe->job) && poll_measurements(probe))
        bt_os_poll(NULL, 0, bt_os_get_time() + BT_ASYNC_JOB_POLL_INTERVAL_US);
    return finish_probe(probe);
}

static void destroy_probe(void *context) {
    bt_relay_probe *probe = context;
    for (size_t i = 0; i < probe->relays.count; i++)
        baton_search_close(probe->measurements[i].search);
    free(probe);
}

bt_relay_probe *bt_relay_probe_start(const bt_relay_list *relays, const baton_options *options,
                                     bool is_host) {
    bt_relay_probe *probe = calloc(1, sizeof *probe);
    if (!probe) return NULL;
    bt_async_job_init(&probe->job, probe, destroy_probe);
    probe->deadline = BT_NEVER;
    probe->relays = *relays;
    probe->grace_us = is_host ? HOST_GRACE_US : JOINER_GRACE_US;
    probe->search_options = (baton_search_options){.page = PAGE_PAST_END,
                                                   .transport = options->transport,
                                                   .family = options->family,
                                                   .timeout_ms = options->connect_timeout_ms};
    if (BT_OS_CAN_BLOCK) bt_async_job_start(&probe->job, run_probe);
    else start_measurements(probe);
    return probe;
}

const bt_relay_list *bt_relay_probe_poll(bt_relay_probe *probe, baton_result *result) {
    if (!BT_OS_CAN_BLOCK && !poll_measurements(probe))
        bt_async_job_complete(&probe->job, finish_probe(probe));
    if (!bt_async_job_is_done(&probe->job)) return NULL;
    *result = probe->job.result;
    return &probe->ranked;
}

void bt_relay_probe_free(bt_relay_probe *probe) {
    if (!probe) return;
    if (BT_OS_CAN_BLOCK) bt_async_job_release(&probe->job);
    else destroy_probe(probe);
}
