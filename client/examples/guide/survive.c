/* Host migration: kill the master, close it, or press `h` to hand over. */
#include "loop.h"

static void handle_event(baton *net, const baton_event *event) {
    if (event->type == BATON_EVENT_LEFT && event->reason != BATON_REPLACED && baton_is_master(net))
        baton_set_virtual(net, event->slot, true); /* a bot takes over the block */
}

static void run_frame(baton *net) {
    const baton_status status = baton_status_of(net);
    if (engine_key_pressed('h')) baton_hand_over(net, status.slot + 1);
    engine_draw("master %d ", status.master_slot);
}

int main(int argc, char **argv) {
    baton_options options = make_walk_options();
    options.can_lead = true;
    options.takeover_ms = 1500;
    return run_game_loop(host_or_join(argc, argv, options),
                         (struct callbacks){.handle_event = handle_event, .run_frame = run_frame});
}
