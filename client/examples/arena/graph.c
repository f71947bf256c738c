/* The network graph: recent latency, state rate and bandwidth. */
#include "graph.h"

enum {
    SAMPLE_MS = 100,
    SAMPLES_PER_SECOND = 1000 / SAMPLE_MS,
    BAR_WIDTH = 2,
    BAR_HEIGHT = 12,
    FULL_BAR_MS = 250,
    MARGIN = 4,
    WIDTH = (GRAPH_SAMPLES - 1) * BAR_WIDTH + 2 * MARGIN,
    HEIGHT = 3 * LINE_HEIGHT + 2 * BAR_HEIGHT + 3 * MARGIN,
    LEFT = MAP_WIDTH - WIDTH - MARGIN,
    TOP = MAP_HEIGHT - HEIGHT - MARGIN
};

void graph_sample(struct graph *graph, baton *net, uint64_t now_ms) {
    struct sample *newest = &graph->samples[GRAPH_SAMPLES - 1];
    if (now_ms / SAMPLE_MS == newest->at_ms / SAMPLE_MS) return;
    const baton_status status = baton_status_of(net);
    memmove(graph->samples, graph->samples + 1, sizeof graph->samples - sizeof *newest);
    /* A master receives no states, so count those that it produces. */
    const uint64_t states = baton_is_master(net) ? baton_state_tick(net) : status.states_received;
    *newest = (struct sample){now_ms, status.bytes_sent, status.bytes_received, states,
                              status.round_trip_ms};
}

static float get_rate(uint64_t from, uint64_t to, uint64_t ms) {
    return to > from && ms > 0 ? (float)(to - from) * 1000 / (float)ms : 0;
}

static void draw_bar(const struct canvas *canvas, int sample, int top, float fraction,
                     uint32_t colour) {
    const int height = (int)ceilf(fminf(fraction, 1) * BAR_HEIGHT);
    canvas_fill_rect(canvas,
                     (SDL_Rect){LEFT + MARGIN + (sample - 1) * BAR_WIDTH, top + BAR_HEIGHT - height,
                                BAR_WIDTH - 1, height},
                     colour);
}

void graph_draw(const struct graph *graph, const struct canvas *canvas, baton *net) {
    const struct sample *now = &graph->samples[GRAPH_SAMPLES - 1], *then = now - SAMPLES_PER_SECOND;
    const uint64_t ms = now->at_ms - then->at_ms;
    const int x = LEFT + MARGIN, trip_top = TOP + MARGIN,
              states_top = trip_top + LINE_HEIGHT + BAR_HEIGHT + 3;
    canvas_fill_rect(canvas, (SDL_Rect){LEFT, TOP, WIDTH, HEIGHT}, SHADE);
    canvas_print(canvas, x, trip_top, WHITE, "%.0f ms, %.0f%% lost", now->round_trip_ms,
                 100 * baton_status_of(net).loss);
    canvas_print(canvas, x, states_top, WHITE, "%.0f states/s",
                 get_rate(then->states, now->states, ms));
    canvas_print(canvas, x, states_top + LINE_HEIGHT + BAR_HEIGHT + 3, GREY,
                 "kB/s in %.1f out %.1f",
                 get_rate(then->bytes_received, now->bytes_received, ms) / 1000,
                 get_rate(then->bytes_sent, now->bytes_sent, ms) / 1000);

    for (int i = 1; i < GRAPH_SAMPLES; i++) {
        const struct sample *sample = &graph->samples[i], *before = sample - 1;
        const float states =
            get_rate(before->states, sample->states, sample->at_ms - before->at_ms);
        draw_bar(canvas, i, trip_top + LINE_HEIGHT, sample->round_trip_ms / FULL_BAR_MS,
                 0x3FA9F5FF);
        draw_bar(canvas, i, states_top + LINE_HEIGHT, states / TICK_RATE_HZ, 0x5FD068FF);
    }
}
