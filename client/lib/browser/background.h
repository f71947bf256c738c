/* In a page, replaces the network thread and the wait in baton_close. */
#ifndef BT_BACKGROUND_H
#define BT_BACKGROUND_H

#include "baton.h"
#include "common/base/types.h"

typedef struct bt_background {
    bt_time close_deadline; /* 0 until bt_background_close */
    bool has_handed_over;   /* since this member last became master */
} bt_background;

void bt_background_start(baton *net);
/* Leaves the room and then frees `net`. None of the game's callbacks runs after this call. */
void bt_background_close(baton *net);

#endif
