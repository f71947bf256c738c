/* Calls back from the page's event loop, also in a hidden tab, whose timers browsers throttle. */
#ifndef BT_EVENT_LOOP_H
#define BT_EVENT_LOOP_H

#include "common/base/types.h"

typedef enum bt_page_state {
    BT_PAGE_VISIBLE = 0,
    BT_PAGE_HIDDEN = 1,
    BT_PAGE_SUSPENDING = 2 /* further callbacks will be late, or never come */
} bt_page_state;

/* What runs the game's frames. */
typedef enum bt_frame_source {
    BT_FRAMES_FROM_GAME = 0,
    BT_FRAMES_FROM_EVENT_LOOP = 1, /* only before each callback, so its delay must cover ticks */
    BT_FRAMES_FROM_ANIMATION = 2   /* also in each animation frame, which then covers ticks */
} bt_frame_source;

/* Returns the microseconds within which it must run again. */
typedef uint32_t bt_event_loop_fn(void *owner, bt_page_state page_state,
                                  bt_frame_source frame_source);

/* Runs `callback` soon, and then after each delay, socket event of `owner` and change of
 * visibility. Before each call it runs a frame of the game: through Module.batonRunFrame(owner) if
 * that is set, or else, in a hidden tab, through Emscripten's main loop. While
 * Module.batonCallbacks.get(owner)('animation') is called regularly, packets wait for that call. */
void bt_event_loop_add(void *owner, bt_event_loop_fn *callback);
void bt_event_loop_remove(void *owner);

#endif
