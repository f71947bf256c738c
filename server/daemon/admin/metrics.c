/* Exports the metrics as Prometheus text and as JSON. */
#include "server/daemon/admin/metrics.h"

#include "server/daemon/support/files.h"
#include "server/web/web.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NAME_BYTES = 64,
    SERIES_BYTES = 2 * NAME_BYTES + BT_GAME_LABEL_BYTES,
    NUMBER_BYTES = 32,
    MS_PER_S = 1000
};

typedef struct metrics_output {
    FILE *text;
    json_t *samples; /* may be NULL */
} metrics_output;

static const char *format_series(char series[SERIES_BYTES], const char *name, const char *label,
                                 const char *label_value) {
    snprintf(series, SERIES_BYTES, "%s{%s=\"%s\"}", name, label, label_value);
    return series;
}

static void write_integer(const metrics_output *out, const char *series, uint64_t value) {
    fprintf(out->text, "%s %" PRIu64 "\n", series, value);
    if (out->samples) json_object_set_new(out->samples, series, json_integer((json_int_t)value));
}

static void write_real(const metrics_output *out, const char *series, const char *format,
                       double value) {
    char number[NUMBER_BYTES];
    strfromd(number, sizeof number, format, value);
    fprintf(out->text, "%s %s\n", series, number);
    if (out->samples) json_object_set_new(out->samples, series, json_real(value));
}

static void write_header(const metrics_output *out, const char *name, const char *type,
                         const char *help) {
    fprintf(out->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_gauge(const metrics_output *out, const char *name, uint64_t value,
                        const char *help) {
    write_header(out, name, "gauge", help);
    write_integer(out, name, value);
}

static void write_counter(const metrics_output *out, const char *name, uint64_t value,
                          const char *help) {
    write_header(out, name, "counter", help);
    write_integer(out, name, value);
}

static void write_reason_sample(const metrics_output *out, const char *name, const char *reason,
                                uint64_t value) {
    char series[SERIES_BYTES];
    write_integer(out, format_series(series, name, "reason", reason), value);
}

/* Results `first` to `last` are exported even at 0, so that Prometheus sees their first increase.
 */
static void write_result_counter(const metrics_output *out, const char *name,
                                 const uint64_t *counts, baton_result first, baton_result last,
                                 const char *help) {
    write_header(out, name, "counter", help);
    for (baton_result reason = BATON_OK; reason < BATON_RESULT_MAX; reason++)
        if (counts[reason] || (reason >= first && reason <= last))
            write_reason_sample(out, name, baton_result_name(reason), counts[reason]);
}

static void write_load(const metrics_output *out, const bt_daemon_status *status,
                       const bt_relay_stats *relay) {
    const baton_result health = bt_daemon_status_check_health(status);
    write_gauge(out, "baton_healthy", health == BATON_OK, "1 if a new room would be accepted.");
    write_gauge(out, "baton_draining", health == BATON_RELAY_DRAINING, "1 while draining.");
    write_gauge(out, "baton_rooms", relay->rooms, "Rooms.");
    write_gauge(out, "baton_sessions", relay->sessions, "Members of all rooms.");
    write_gauge(out, "baton_handshakes", relay->handshakes,
                "Sessions that are joining a room or closing.");
    write_gauge(out, "baton_connections", status->io->connections, "TCP connections.");
    write_gauge(out, "baton_unfinished_connections", status->io->unfinished,
                "TCP connections that have not yet carried a member's packet.");
}

static void write_transports(const metrics_output *out, const bt_daemon_status *status) {
    static const char name[] = "baton_transport_sessions";
    static const char *const transports[] = {"udp", "tcp", "webrtc", "websocket"};
    write_header(out, name, "gauge", "Connected members, by transport.");
    for (size_t i = 0; i < sizeof transports / sizeof *transports; i++) {
        char series[SERIES_BYTES];
        write_integer(out, format_series(series, name, "transport", transports[i]),
                      bt_relay_count_sessions(status->relay, transports[i]));
    }
    write_gauge(out, "baton_webrtc_connections", status->web->webrtc_connections,
                "WebRTC connections.");
    write_gauge(out, "baton_webrtc_unfinished_connections", status->web->webrtc_unfinished,
                "WebRTC connections that have not yet carried a member's packet.");
}

static void write_traffic(const metrics_output *out, const bt_io_stats *io,
                          const bt_relay_stats *relay) {
    write_counter(out, "baton_received_packets_total", relay->packets_received,
                  "Packets received.");
    write_counter(out, "baton_sent_packets_total", relay->packets_sent, "Packets sent.");
    write_counter(out, "baton_received_bytes_total", relay->bytes_received,
                  "Bytes received, without IP, UDP and TCP headers.");
    write_counter(out, "baton_sent_bytes_total", relay->bytes_sent,
                  "Bytes sent, without IP, UDP and TCP headers.");
    write_counter(out, "baton_states_total", relay->states, "States published by masters.");
    write_counter(out, "baton_joins_total", relay->joins, "Members that joined a room.");
    write_counter(out, "baton_resumes_total", relay->resumes,
                  "Members that resumed with a ticket.");
    write_counter(out, "baton_takeovers_total", relay->takeovers, "Masters replaced.");
    write_counter(out, "baton_accepted_connections_total", io->accepted,
                  "TCP connections accepted.");
    write_counter(out, "baton_discovery_answers_total", io->discovery_answers,
                  "LAN discovery responses sent.");
}

static void write_drops_and_refusals(const metrics_output *out, const bt_daemon_status *status,
                                     const bt_relay_stats *relay) {
    static const char drops[] = "baton_drops_total";
    write_header(out, drops, "counter", "Packets and connections dropped.");
    for (bt_drop drop = 0; drop < BT_DROP_KINDS; drop++)
        write_reason_sample(out, drops, bt_drop_get_name(drop), relay->drops[drop]);
    for (bt_io_drop drop = 0; drop < BT_IO_DROP_KINDS; drop++)
        write_reason_sample(out, drops, bt_io_drop_get_name(drop), status->io->drops[drop]);
    for (bt_web_drop drop = 0; drop < BT_WEB_DROP_KINDS; drop++)
        write_reason_sample(out, drops, bt_web_drop_get_name(drop), status->web->drops[drop]);

    write_result_counter(out, "baton_refusals_total", relay->refusals, BATON_VERSION_DIFFERS,
                         BATON_TICKET_REFUSED,
                         "Attempts to host, join or resume that were refused.");
    write_result_counter(out, "baton_departures_total", status->departures, BATON_LEFT,
                         BATON_TOO_SLOW, "Members that left a room before it ended.");
}

static void write_cluster(const metrics_output *out, const bt_cluster_stats *cluster) {
    static const char events[] = "baton_cluster_events_total";
    write_gauge(out, "baton_store_up", cluster->is_store_up, "1 while the store responds.");
    write_counter(out, "baton_store_operations_total", cluster->store_operations,
                  "Operations sent to the store.");
    write_counter(out, "baton_store_refreshes_total", cluster->refreshes,
                  "Store operations that rewrote an unchanged room.");
    write_counter(out, "baton_store_failures_total", cluster->store_failures,
                  "Store operations that failed or timed out.");
    write_counter(out, "baton_redirects_total", cluster->redirects,
                  "Join requests sent on to another relay.");
    write_header(out, events, "counter", "Changes of a room's owner, and cluster conflicts.");
    for (bt_cluster_event event = 0; event < BT_CLUSTER_EVENT_KINDS; event++) {
        char series[SERIES_BYTES];
        write_integer(out, format_series(series, events, "event", bt_cluster_event_get_name(event)),
                      cluster->events[event]);
    }
}

static void write_limits(const metrics_output *out, const bt_settings *settings) {
    write_header(out, "baton_limit", "gauge",
                 "The effective [limits] settings; durations are in seconds.");
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        if (strcmp(setting->section, "limits") != 0) continue;
        const void *field = bt_settings_get_field(settings, setting);
        const uint32_t value =
            setting->type == &bt_value_boolean ? *(const bool *)field : *(const uint32_t *)field;
        char series[SERIES_BYTES];
        format_series(series, "baton_limit", "setting", setting->key);
        if (setting->type != &bt_value_duration) write_integer(out, series, value);
        else if (value % MS_PER_S == 0) write_integer(out, series, value / MS_PER_S);
        else write_real(out, series, "%.10g", bt_time_to_seconds(BT_MS(value)));
    }
}

static void write_histogram(const metrics_output *out, const char *name,
                            const bt_histogram *histogram, const char *help) {
    write_header(out, name, "histogram", help);
    char sample_name[NAME_BYTES];
    snprintf(sample_name, sizeof sample_name, "%s_bucket", name);
    uint64_t cumulative_count = 0;
    for (size_t bucket = 0; bucket <= BT_HISTOGRAM_BOUNDS; bucket++) {
        cumulative_count += histogram->counts[bucket];
        char bound[NUMBER_BYTES] = "+Inf", series[SERIES_BYTES];
        if (bucket < BT_HISTOGRAM_BOUNDS)
            snprintf(bound, sizeof bound, "%.6f",
                     (double)histogram->bounds[bucket] / BT_HISTOGRAM_SCALE);
        write_integer(out, format_series(series, sample_name, "le", bound), cumulative_count);
    }
    snprintf(sample_name, sizeof sample_name, "%s_sum", name);
    write_real(out, sample_name, "%.6f", (double)histogram->sum / BT_HISTOGRAM_SCALE);
    snprintf(sample_name, sizeof sample_name, "%s_count", name);
    write_integer(out, sample_name, cumulative_count);
}

static void write_histograms(const metrics_output *out, const bt_daemon_status *status) {
    write_histogram(out, "baton_loop_delay_seconds", &status->loop_delay,
                    "Duration of an event loop iteration, which bounds packet queueing delay.");
    write_histogram(out, "baton_round_trip_seconds", &status->sampler.round_trip,
                    "Smoothed round-trip time of each member, sampled every second.");
    write_histogram(out, "baton_packet_loss_ratio", &status->sampler.loss,
                    "Recent loss of each member's packets to the relay, sampled every second.");
}

/* `offset` is that of a field of bt_game_load. */
static void write_game_gauge(const metrics_output *out, const char *name,
                             const bt_game_table *table, size_t offset, const char *help) {
    write_header(out, name, "gauge", help);
    for (size_t i = 0; i <= table->game_count; i++) {
        const bool is_other = i == table->game_count;
        const bt_game_entry *entry = is_other ? &table->other : &table->games[i];
        char series[SERIES_BYTES];
        format_series(series, name, "game", is_other ? BT_OTHER_GAMES_LABEL : entry->label);
        write_integer(out, series, *(const uint32_t *)((const char *)&entry->load + offset));
    }
}

static void write_games(const metrics_output *out, const bt_game_table *table) {
    write_game_gauge(out, "baton_game_rooms", table, offsetof(bt_game_load, rooms),
                     "Rooms, by game.");
    write_game_gauge(out, "baton_game_players", table, offsetof(bt_game_load, players),
                     "Occupied slots, by game.");
    write_game_gauge(out, "baton_game_spectators", table, offsetof(bt_game_load, spectators),
                     "Spectators, by game.");
}

/* clock() would wrap within an hour on a 32-bit system. */
static void write_cpu_time(const metrics_output *out) {
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    write_header(out, "process_cpu_seconds_total", "counter", "CPU time used.");
    write_real(out, "process_cpu_seconds_total", "%.9f",
               (double)used.tv_sec + (double)used.tv_nsec / 1e9);
}

static void write_memory(const metrics_output *out) {
    char pages[256] = ""; /* "total resident ..." */
    if (bt_file_read(AT_FDCWD, "/proc/self/statm", pages, sizeof pages) < 0) return;
    const uint64_t resident = strtoull(pages + strcspn(pages, " "), NULL, 10);
    write_gauge(out, "process_resident_memory_bytes", resident * (uint64_t)getpagesize(),
                "Resident memory.");
}

static void write_process(const metrics_output *out, const bt_daemon_status *status) {
    write_header(out, "baton_build_info", "gauge", "The version of batond.");
    write_integer(out, "baton_build_info{version=\"" BATON_VERSION "\"}", 1);
    write_gauge(out, "baton_last_reload_failed", status->reload_failed,
                "1 if the last reload failed.");
    write_counter(out, "baton_record_failures_total", status->record_failures,
                  "Room records that could not be written.");
    write_counter(out, "baton_log_dropped_lines_total", status->log->dropped_count,
                  "Log lines dropped.");
    write_gauge(out, "process_start_time_seconds", (uint64_t)status->start_time,
                "Start time of batond, as Unix time.");
    write_cpu_time(out);
    write_memory(out);
}

char *bt_metrics_format(const bt_daemon_status *status, json_t *samples) {
    char *text = NULL;
    size_t size;
    const metrics_output *out = &(metrics_output){open_memstream(&text, &size), samples};
    if (!out->text) return NULL;
    const bt_relay_stats *relay = bt_relay_get_stats(status->relay);
    write_load(out, status, relay);
    write_transports(out, status);
    write_traffic(out, status->io, relay);
    write_drops_and_refusals(out, status, relay);
    if (status->cluster) write_cluster(out, bt_cluster_get_stats(status->cluster));
    write_limits(out, status->settings);
    write_games(out, &status->sampler.games);
    write_histograms(out, status);
    write_process(out, status);
    const bool succeeded = !ferror(out->text);
    if (fclose(out->text) == 0 && succeeded) return text;
    free(text);
    return NULL;
}
