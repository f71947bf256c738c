/* Entry point of the demo: a circles match with child processes that the player can kill. */
#include "demo.h"

#include <err.h>
#include <libgen.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>

static volatile sig_atomic_t interrupted;

static void handle_sigint(int signal_number) {
    interrupted = signal_number;
}

/* Returns the index of the bot that is master, or -1. */
static int find_master_bot(baton *net) {
    const baton_slot master = baton_slot_of(net, baton_status_of(net).master_slot);
    for (int bot = 0; bot < BOT_COUNT; bot++)
        if (strcmp(master.name, bot_names[bot]) == 0) return bot;
    return -1;
}

bool demo_kill_master(struct demo *demo) {
    const int bot = find_master_bot(demo->game.net);
    if (bot < 0 || demo->children.bots[bot] == 0) return false;
    chat_log_add_line(&demo->game.chat_log, "kill -9 %d: %s, the master", demo->children.bots[bot],
                      bot_names[bot]);
    children_kill_process(&demo->children.bots[bot]);
    return true;
}

void demo_kill_relay(struct demo *demo) {
    const pid_t killed = demo->children.relay;
    children_kill_process(&demo->children.relay);
    children_start_relay(&demo->children);
    chat_log_add_line(&demo->game.chat_log, "kill -9 %d: the relay, restarted as %d", killed,
                      demo->children.relay);
}

bool demo_run_frame(struct demo *demo) {
    baton *net = demo->game.net;
    if (!net_run_frame(&demo->game)) return false;
    /* Bots join after the local player, or the match would start without it. A killed master
     * restarts only after host migration. */
    for (int bot = 0; bot < BOT_COUNT; bot++)
        if (baton_slots(net) > 0 && demo->children.bots[bot] == 0 && bot != find_master_bot(net))
            children_start_bot(&demo->children, bot);
    return true;
}

static bool play_on_screen(struct demo *demo) {
    signal(SIGINT, handle_sigint);
    screen_open();
    while (!demo->game.controls.quit && demo_run_frame(demo)) {
        screen_draw(&demo->game, "m kill the master\nr kill the relay");
        baton_wait(demo->game.net, FRAME_MS);
        const int key = screen_read_keys(&demo->game);
        if (key == 'm') demo_kill_master(demo);
        if (key == 'r') demo_kill_relay(demo);
        if (interrupted) demo->game.controls.quit = true;
    }
    screen_close();
    return demo->game.controls.quit;
}

int main(int argc, char **argv) {
    if (argc != 1) errx(2, "takes no arguments");
    const bool on_screen = screen_is_available();
    struct demo demo = {.children = {.program_directory = dirname(argv[0]),
                                     .round_seconds = on_screen ? "30" : "4"},
                        .game = {.controls.tap = NO_TAP, .chat_log.echo = !on_screen}};
    setlocale(LC_CTYPE, "");
    children_start(&demo.children);

    baton_options options = net_make_options(demo.children.url, "Guest");
    options.can_lead = false; /* the master must be a child process */
    const bool succeeded = baton_join(&options, &demo.game.net) == BATON_OK &&
                           (on_screen ? play_on_screen(&demo) : script_run(&demo));

    if (baton_error(demo.game.net)[0]) warnx("%s", baton_error(demo.game.net));
    baton_close(demo.game.net);
    children_stop(&demo.children);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
