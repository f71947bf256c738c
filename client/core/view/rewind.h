/* Lag compensation: reconstructs, at the master, the world that a player's screen showed. */
#ifndef BT_REWIND_H
#define BT_REWIND_H

#include "client/core/view/state_buffer.h"
#include "client/core/view/view_config.h"
#include "common/wire/view_stamp.h"

/* Time in the master's own input buffer does not count toward max_rewind_ms, up to this much. */
enum { BT_REWIND_BUFFER_MAX_MS = 100 };

typedef struct bt_viewpoint {
    bt_view_stamp stamp;      /* untrusted; if not set, the previous tick is shown */
    uint32_t stamp_age_ticks; /* since the input that carried the stamp */
    double buffered_ticks;    /* the delay of the player's input buffer */
} bt_viewpoint;

typedef struct bt_rewind_request {
    uint32_t tick; /* that the master is simulating */
    int viewer_slot;
    const baton_input *input; /* the viewer's, in that tick */
    bt_viewpoint viewpoint;
    uint16_t occupied_slots;
} bt_rewind_request;

typedef struct bt_rewinder {
    const bt_view_config *config;
    const bt_world_format *format;
    const bt_world_scratch *scratch;
    uint8_t *worlds;       /* one result per viewer, then working memory */
    uint32_t tick;         /* of the cached results */
    uint16_t cached_slots; /* bit mask */
} bt_rewinder;

/* The arguments must outlive `rewinder`. Returns false if out of memory. */
bool bt_rewinder_init(bt_rewinder *rewinder, const bt_view_config *config,
                      const bt_world_format *format, const bt_world_scratch *scratch);
void bt_rewinder_clear(bt_rewinder *rewinder);
/* Call it when the buffered states change. */
void bt_rewinder_invalidate(bt_rewinder *rewinder);
/* `states` is not empty. Each viewer's world has its own, stable address. */
const uint8_t *bt_rewinder_get_world(bt_rewinder *rewinder, const bt_state_buffer *states,
                                     const bt_rewind_request *request);

#endif
