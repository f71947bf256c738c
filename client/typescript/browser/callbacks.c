/* The C side of the TypeScript package: the callbacks that it gives libbaton, and a bulk query. */
#include "baton.h"

#include <emscripten.h>

EM_JS(void, bt_js_run_step, (const baton_step *step), { Module.batonRunStep(step); })
EM_JS(void, bt_js_log_line, (const char *line, void *user), { Module.batonLogLine(line, user); })

EMSCRIPTEN_KEEPALIVE baton_predict_fn *bt_get_predict_callback(void);
EMSCRIPTEN_KEEPALIVE baton_log_fn *bt_get_log_callback(void);
EMSCRIPTEN_KEEPALIVE uint32_t bt_get_occupied_slots(baton *net);

static void run_step(const baton_step *step) {
    bt_js_run_step(step);
}

static void log_line(const char *line, void *user) {
    bt_js_log_line(line, user);
}

baton_predict_fn *bt_get_predict_callback(void) {
    return run_step;
}

baton_log_fn *bt_get_log_callback(void) {
    return log_line;
}

/* Returns one bit for each slot. */
uint32_t bt_get_occupied_slots(baton *net) {
    uint32_t mask = 0;
    for (int slot = 0; slot < BATON_MAX_PLAYERS; slot++)
        if (baton_slot_of(net, slot).kind != BATON_EMPTY) mask |= 1U << slot;
    return mask;
}
