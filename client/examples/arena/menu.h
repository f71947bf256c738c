/* The main menu: host, choose a room on the LAN, or enter an invite. */
#ifndef MENU_H
#define MENU_H

#include "canvas.h"

enum { MENU_ROOMS = 8, INVITE_BYTES = sizeof((baton_found){0}.invite), MENU_ERROR_BYTES = 256 };

struct rooms {
    baton_found found[MENU_ROOMS];
    int count;
};

struct menu {
    baton_search *search;
    struct rooms shown, pending; /* from the previous search, and from the current one */
    int row;                     /* hosting, the invite, then the rooms */
    char invite[INVITE_BYTES];
    char error[MENU_ERROR_BYTES];
};

enum menu_choice { MENU_NONE, MENU_HOST, MENU_JOIN };

/* For MENU_JOIN, sets *invite. */
enum menu_choice menu_handle_event(struct menu *menu, const SDL_Event *event, const char **invite);
/* Call every frame: repeats the LAN search until menu_stop_searching. */
void menu_search(struct menu *menu);
void menu_stop_searching(struct menu *menu);
void menu_draw(const struct menu *menu, const struct canvas *canvas);

#endif
