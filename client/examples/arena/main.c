/* Entry point of arena, a top-down shooter for 16 players: arguments and main loop. */
#include "controls.h"
#include "hud.h"
#include "menu.h"
#include "scene.h"

#include <getopt.h>
#include <locale.h>
#include <stdio.h>

#ifdef __EMSCRIPTEN__
#include <emscripten.h>
#endif

enum { MIN_FRAME_MS = 4 /* for a display with no vertical sync */, EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: arena [--name NAME]                 open the menu\n"
    "       arena [--name NAME] host [RELAY]    host here for the LAN, or on a batond\n"
    "       arena [--name NAME] join [INVITE]   join a game on the LAN, or the one named\n";

struct app {
    const char *name;
    bool quit;
    struct canvas canvas;
    struct menu menu;
    struct match match;
    struct hud hud;
};

static void leave_match(struct app *app, const char *error_text) {
    SDL_strlcpy(app->menu.error, error_text, sizeof app->menu.error);
    match_leave(&app->match);
    app->hud = (struct hud){0};
}

static void host_or_join(struct app *app, enum menu_choice choice, const char *url) {
    if (choice == MENU_NONE) return;
    menu_stop_searching(&app->menu);
    const baton_result result = choice == MENU_HOST ? match_host(&app->match, app->name, url)
                                                    : match_join(&app->match, app->name, url);
    if (result != BATON_OK)
        leave_match(app, app->match.net ? baton_error(app->match.net) : baton_result_text(result));
}

static void handle_event(struct app *app, const SDL_Event *event) {
    const bool escape =
        event->type == SDL_KEYDOWN && event->key.keysym.sym == SDLK_ESCAPE && !event->key.repeat;
    controls_watch_gamepads(event);
    if (event->type == SDL_QUIT || (escape && !app->match.net)) {
        app->quit = true;
    } else if (!app->match.net) {
        const char *invite = NULL;
        const enum menu_choice choice = menu_handle_event(&app->menu, event, &invite);
        host_or_join(app, choice, invite);
    } else if (!hud_handle_event(&app->hud, &app->match, event)) {
        if (escape) leave_match(app, "");
        else controls_send(app->match.net, event);
    }
}

static void draw_frame(struct app *app) {
    const struct canvas *canvas = &app->canvas;
    SDL_ShowCursor(!app->match.net);
    SDL_SetRenderDrawColor(canvas->renderer, 0, 0, 0, SDL_ALPHA_OPAQUE);
    SDL_RenderClear(canvas->renderer);
    scene_draw_map(canvas);
    if (app->match.net) {
        hud_draw_back(&app->hud, canvas, &app->match);
        scene_draw_match(canvas, app->match.net);
        hud_draw_front(&app->hud, canvas, app->match.net);
    } else {
        menu_draw(&app->menu, canvas);
    }
    SDL_RenderPresent(canvas->renderer);
}

static void run_frame(struct app *app) {
    for (SDL_Event event; SDL_PollEvent(&event);) handle_event(app, &event);
    if (!app->match.net) menu_search(&app->menu);
    else if (!match_run_frame(&app->match)) leave_match(app, baton_error(app->match.net));
    if (!(SDL_GetWindowFlags(app->canvas.window) & SDL_WINDOW_HIDDEN)) draw_frame(app);
}

#ifdef __EMSCRIPTEN__
/* The page, ../web/page.ts, replaces the menu. */
EM_JS(void, report_connected, (const char *invite), { Module.onConnected(UTF8ToString(invite)); })
EM_JS(void, report_closed, (const char *error), { Module.onClosed(UTF8ToString(error)); })

static void run_page_frame(void *argument) {
    struct app *app = argument;
    const bool was_connected = baton_slots(app->match.net) > 0;
    run_frame(app);
    if (!was_connected && baton_slots(app->match.net) > 0)
        report_connected(baton_invite(app->match.net));
    if (app->match.net) return;
    emscripten_cancel_main_loop();
    SDL_Quit();
    report_closed(app->menu.error);
}

/* Returns to the page's event loop, and never to its caller. */
static void run_main_loop(struct app *app) {
    emscripten_set_main_loop_arg(run_page_frame, app, 0, true);
}
#else
static void run_main_loop(struct app *app) {
    while (!app->quit) {
        const uint64_t began_ms = SDL_GetTicks64();
        run_frame(app);
        if (SDL_GetTicks64() - began_ms < MIN_FRAME_MS) SDL_Delay(MIN_FRAME_MS);
    }
}
#endif

static enum menu_choice parse_arguments(int argc, char **argv, const char **name,
                                        const char **url) {
    static const struct option flags[] = {
        {"name", required_argument, NULL, 'n'}, {"help", no_argument, NULL, 'h'}, {0}};
    int flag;
    while ((flag = getopt_long(argc, argv, "h", flags, NULL)) == 'n') *name = optarg;
    if (flag == -1 && optind == argc) return MENU_NONE;
    if (flag == -1 && argc - optind <= 2) {
        *url = argv[optind + 1];
        if (strcmp(argv[optind], "host") == 0) return MENU_HOST;
        if (strcmp(argv[optind], "join") == 0) return MENU_JOIN;
    }
    fputs(usage, flag == 'h' ? stdout : stderr);
    exit(flag == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
}

int main(int argc, char **argv) {
    static struct app app; /* in a page, it outlives main */
    app.name = getenv("USER");
    const char *url = NULL;
    const enum menu_choice choice = parse_arguments(argc, argv, &app.name, &url);
    setlocale(LC_CTYPE, "");
    if (SDL_Init(SDL_INIT_VIDEO | SDL_INIT_GAMECONTROLLER) != 0 || !canvas_open(&app.canvas)) {
        fprintf(stderr, "arena: %s\n", SDL_GetError());
        return EXIT_FAILURE;
    }
    host_or_join(&app, choice, url);
    run_main_loop(&app);
    match_leave(&app.match);
    menu_stop_searching(&app.menu);
    canvas_close(&app.canvas);
    SDL_Quit();
    return EXIT_SUCCESS;
}
