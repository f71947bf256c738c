/* Entry point of circles: parses the arguments, then hosts or joins. */
#include "baton_relay.h"
#include "circles.h"

#include <err.h>
#include <getopt.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { TICKET_BYTES = 512, MAX_ROUND_SECONDS = 3600, EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: circles host [RELAY]    host on this machine for the LAN, or on a batond\n"
    "       circles join [INVITE]   join a game on the LAN, or the one named\n"
    "  --name NAME      the player's name\n"
    "  --round SECONDS  the length of a round, when hosting\n"
    "  --ticket FILE    store a ticket in FILE, and rejoin with it after a crash\n"
    "With no terminal, a bot plays for you and the chat log is printed.\n";

struct arguments {
    bool hosting;
    const char *url, *name, *ticket_file;
    uint16_t round_seconds;
};

static volatile sig_atomic_t stop_requested;

static void request_stop(int signal_number) {
    stop_requested = signal_number;
}

static uint16_t parse_seconds(const char *text) {
    char *end;
    const long seconds = strtol(text, &end, 10);
    if (*end || seconds < 1 || seconds > MAX_ROUND_SECONDS)
        errx(EXIT_USAGE, "--round must be 1 to %d seconds, but is '%s'", MAX_ROUND_SECONDS, text);
    return (uint16_t)seconds;
}

static struct arguments parse_arguments(int argc, char **argv) {
    static const struct option flags[] = {{"name", required_argument, NULL, 'n'},
                                          {"round", required_argument, NULL, 'r'},
                                          {"ticket", required_argument, NULL, 't'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct arguments arguments = {.name = getenv("USER")};
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'n': arguments.name = optarg; break;
        case 'r': arguments.round_seconds = parse_seconds(optarg); break;
        case 't': arguments.ticket_file = optarg; break;
        case 'h': fputs(usage, stdout); exit(EXIT_SUCCESS);
        default: fputs(usage, stderr); exit(EXIT_USAGE);
        }
    }
    const char *command = optind < argc ? argv[optind] : "";
    arguments.hosting = strcmp(command, "host") == 0;
    if ((!arguments.hosting && strcmp(command, "join") != 0) || argc - optind > 2) {
        fputs(usage, stderr);
        exit(EXIT_USAGE);
    }
    arguments.url = argv[optind + 1];
    return arguments;
}

static bool load_ticket(const char *path, char ticket[TICKET_BYTES]) {
    FILE *file = path ? fopen(path, "r") : NULL;
    if (!file) return false;
    ticket[fread(ticket, 1, TICKET_BYTES - 1, file)] = '\0';
    fclose(file);
    if (ticket[0] && !strstr(ticket, "baton-ticket:"))
        errx(EXIT_USAGE, "--ticket file %s does not contain a ticket", path);
    return ticket[0];
}

static bool save_ticket(const char *path, const char *ticket) {
    umask(S_IRWXG | S_IRWXO); /* the ticket is a secret */
    FILE *file = fopen(path, "w");
    if (!file) return false;
    const bool is_private = fchmod(fileno(file), S_IRUSR | S_IWUSR) == 0; /* it may have existed */
    if (is_private) fputs(ticket, file);
    return fclose(file) == 0 && is_private;
}

/* A ticket stays valid while the relay is unreachable, and for the process that replaced this one.
 */
static bool is_ticket_spent(const struct game *game) {
    const baton_result reason = game->close_reason;
    if (baton_ticket(game->net)[0]) return reason != BATON_REPLACED && reason != BATON_TIMED_OUT;
    return reason == BATON_ROOM_ENDED || reason == BATON_TICKET_REFUSED || reason == BATON_KICKED ||
           reason == BATON_WRONG_KEY;
}

/* Sets *relay if this process also runs the relay. */
static baton_result host_or_join(const struct arguments *arguments, baton **net,
                                 baton_relay **relay) {
    baton_options options = net_make_options(arguments->url, arguments->name);
    char ticket[TICKET_BYTES];
    if (load_ticket(arguments->ticket_file, ticket)) {
        options.url = ticket;
        return baton_join(&options, net);
    }
    if (!arguments->hosting) return baton_join(&options, net);
    if (!options.url) {
        const baton_relay_options lan = {.discovery = true, .name = arguments->name};
        const baton_result result = baton_relay_start(&lan, relay);
        if (result != BATON_OK) errx(EXIT_FAILURE, "%s", baton_result_text(result));
        options.url = baton_relay_url(*relay);
        options.listed = true;
    }
    return baton_host(&options, net);
}

static void run_game(struct game *game, const char *ticket_file) {
    const bool on_screen = screen_is_available();
    if (on_screen) screen_open();
    else game->chat_log.echo = true;
    while (!stop_requested && !game->controls.quit && net_run_frame(game)) {
        if (ticket_file && baton_ticket(game->net)[0]) {
            if (!save_ticket(ticket_file, baton_ticket(game->net)))
                chat_log_add_line(&game->chat_log, "Cannot write %s", ticket_file);
            ticket_file = NULL;
        }
        if (on_screen) screen_draw(game, "");
        baton_wait(game->net, FRAME_MS);
        if (on_screen) screen_read_keys(game);
        else bot_set_input(game);
    }
    if (on_screen) screen_close();
}

int main(int argc, char **argv) {
    const struct arguments arguments = parse_arguments(argc, argv);
    struct game game = {.controls.tap = NO_TAP, .round_seconds = arguments.round_seconds};
    baton_relay *relay = NULL;
    setlocale(LC_CTYPE, "");
    signal(SIGINT, request_stop);
    signal(SIGTERM, request_stop);
    signal(SIGHUP, request_stop);

    if (host_or_join(&arguments, &game.net, &relay) == BATON_OK) {
        run_game(&game, arguments.ticket_file);
        if (arguments.ticket_file && is_ticket_spent(&game)) remove(arguments.ticket_file);
    }

    const bool failed = baton_error(game.net)[0];
    if (failed) warnx("%s", baton_error(game.net));
    baton_close(game.net);
    baton_relay_stop(relay);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
