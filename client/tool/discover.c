/* baton discover: lists the relays on the LAN, or one relay, with their listed rooms. */
#include "client/tool/command.h"
#include "client/tool/output.h"

enum { WAIT_MS = 100, DIGITS = 4 };

typedef struct listing {
    bool as_json;
    bt_json json;
    int relay_count, room_count;
} listing;

static void end_relay(listing *list) {
    if (!list->as_json || list->relay_count == 0) return;
    bt_json_close(&list->json, ']');
    bt_json_close(&list->json, '}');
}

static void print_relay(listing *list, const baton_found *relay) {
    end_relay(list);
    list->relay_count++;
    if (!list->as_json) {
        printf("relay \"%s\"  %.1f ms  %s\n", BT_ESCAPE(relay->relay), relay->round_trip_ms,
               BT_ESCAPE(relay->invite));
        return;
    }
    bt_json_open(&list->json, NULL, '{');
    bt_json_write_text(&list->json, "name", relay->relay);
    bt_json_write_text(&list->json, "invite", relay->invite);
    bt_json_write_number(&list->json, "round_trip_ms", relay->round_trip_ms, DIGITS);
    bt_json_open(&list->json, "rooms", '[');
}

static void print_room(listing *list, const baton_found *room) {
    list->room_count++;
    if (!list->as_json) {
        printf("  %-12s %-16s %2d/%-2d %-7s %-6s %-8s %s\n", BT_ESCAPE(room->room),
               BT_ESCAPE(room->game), room->players, room->max_players,
               bt_output_get_phase_name(room->phase), room->open ? "open" : "closed",
               room->needs_password ? "password" : "", BT_ESCAPE(room->invite));
        return;
    }
    bt_json_open(&list->json, NULL, '{');
    bt_json_write_text(&list->json, "code", room->room);
    bt_json_write_text(&list->json, "game", room->game);
    bt_json_write_signed(&list->json, "players", room->players);
    bt_json_write_signed(&list->json, "max_players", room->max_players);
    bt_json_write_text(&list->json, "phase", bt_output_get_phase_name(room->phase));
    bt_json_write_bool(&list->json, "open", room->open);
    bt_json_write_bool(&list->json, "needs_password", room->needs_password);
    bt_json_write_text(&list->json, "invite", room->invite);
    bt_json_close(&list->json, '}');
}

/* Prints one page and advances options->page, which becomes 0 after the last page. */
static baton_result print_page(listing *list, baton_search_options *options) {
    baton_search *search = NULL;
    const baton_result started = baton_search_start(options, &search);
    if (started != BATON_OK) return started;
    baton_found found = {0};
    while (found.type != BATON_FOUND_END) {
        if (!baton_search_poll(search, &found)) baton_search_wait(search, WAIT_MS);
        else if (found.type == BATON_FOUND_ROOM) print_room(list, &found);
        else if (found.type == BATON_FOUND_RELAY && options->page == 0) print_relay(list, &found);
    }
    baton_search_close(search);
    options->page = found.next_page > options->page ? found.next_page : 0;
    return found.reason;
}

static int run_discover(int argc, char **argv) {
    baton_search_options search = {0};
    int port = 0;
    double timeout_s = 0;
    const bt_option options[] = {
        {"game", "NAME", "only the rooms of this game", .text = &search.game},
        {"port", "PORT", "the LAN's discovery port (24817)", .integer = &port, .min = 1,
         .max = UINT16_MAX},
        {"timeout", "S", "seconds to wait (1 on the LAN, else 5)", .number = &timeout_s,
         .min = 0.01, .max = 60},
        {0}};
    const bt_arguments arguments =
        bt_command_parse_arguments(&bt_discover_command, options, argc, argv);
    search.url = arguments.url;
    search.family = arguments.family;
    search.discovery_port = (uint16_t)port;
    search.timeout_ms = (uint32_t)(timeout_s * 1e3);

    listing list = {.as_json = arguments.json};
    if (list.as_json) {
        bt_json_open(&list.json, NULL, '{');
        bt_json_open(&list.json, "relays", '[');
    }
    baton_result result = print_page(&list, &search);
    while (result == BATON_OK && search.page != 0) result = print_page(&list, &search);
    end_relay(&list);

    const char *message = baton_result_text(result);
    if (result == BATON_OK && list.relay_count == 0) {
        result = BATON_NO_ANSWER;
        message = "No relay on the LAN responded. Either none has discovery enabled, or a firewall "
                  "on this machine drops responses to broadcasts.";
    }
    if (list.as_json) {
        bt_json_close(&list.json, ']');
        bt_json_write_error(&list.json, result, message);
        bt_json_close(&list.json, '}');
    } else if (result != BATON_OK) {
        bt_command_print_error(&bt_discover_command, result, message);
    } else if (list.room_count == 0) {
        puts("No room is listed.");
    }
    return result == BATON_OK ? BT_EXIT_OK : BT_EXIT_FAILED;
}

const bt_subcommand bt_discover_command = {
    "discover", "[URL]", "List the relays and rooms on the LAN, or one relay's", run_discover};
