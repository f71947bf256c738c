/* The network graph: recent latency, state rate and bandwidth. */
#ifndef GRAPH_H
#define GRAPH_H

#include "canvas.h"

enum { GRAPH_SAMPLES = 66 };

struct graph {
    struct sample {
        uint64_t at_ms, bytes_sent, bytes_received, states;
        float round_trip_ms;
    } samples[GRAPH_SAMPLES]; /* the newest last */
};

void graph_sample(struct graph *graph, baton *net, uint64_t now_ms);
void graph_draw(const struct graph *graph, const struct canvas *canvas, baton *net);

#endif
