/* Rejoining after a crash with a ticket: `ticket RELAY/ROOM`. */
#include "loop.h"

#include <stdio.h>
#include <sys/stat.h>

static const char ticket_file[] = "walk.ticket";
static bool is_ticket_spent;

static void handle_event(baton *net, const baton_event *event) {
    if (event->type == BATON_EVENT_CLOSED) /* any other reason may leave the ticket valid */
        is_ticket_spent = event->reason == BATON_ROOM_ENDED || event->reason == BATON_KICKED ||
                          event->reason == BATON_TICKET_REFUSED;
    if (event->type != BATON_EVENT_CONNECTED) return;
    is_ticket_spent = true; /* once the player quits */
    umask(077);             /* whoever holds the ticket can take the slot */
    FILE *file = fopen(ticket_file, "w");
    if (!file) return;
    fputs(baton_ticket(net), file);
    fclose(file);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    baton_options options = make_walk_options();
    char ticket[512];
    FILE *file = fopen(ticket_file, "r");
    options.url = file && fgets(ticket, sizeof ticket, file) ? ticket : argv[1];
    if (file) fclose(file);

    baton *net;
    baton_join(&options, &net);
    const int status = run_game_loop(net, (struct callbacks){.handle_event = handle_event});
    if (is_ticket_spent) remove(ticket_file);
    return status;
}
