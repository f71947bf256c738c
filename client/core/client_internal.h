/* The definition of bt_client. Only the files directly in client/core include it. */
#ifndef BT_CLIENT_INTERNAL_H
#define BT_CLIENT_INTERNAL_H

#include "client/core/commands.h"
#include "client/core/input/inputs.h"
#include "client/core/input/virtual_input.h"
#include "client/core/messages/messages.h"
#include "client/core/net/connection.h"
#include "client/core/room/membership.h"
#include "client/core/room/metadata.h"
#include "client/core/room/roster_events.h"
#include "client/core/room/tick_timer.h"
#include "client/core/state/control_order.h"
#include "client/core/state/game_state.h"
#include "client/core/state/rate_meter.h"
#include "client/core/state/state_publisher.h"
#include "client/core/transmit.h"
#include "client/core/view/view.h"

/* The lifecycle as the game sees it. It only advances, and only in bt_client_poll and
 * bt_client_leave, so it lags behind bt_connection.state. */
typedef enum bt_client_phase {
    BT_CLIENT_CONNECTING, /* no roster has been applied */
    BT_CLIENT_IN_ROOM,
    BT_CLIENT_LEAVING,
    BT_CLIENT_DRAINING_EVENTS, /* the connection is closed; message events remain to be polled */
    BT_CLIENT_CLOSED           /* BATON_EVENT_CLOSED has been polled */
} bt_client_phase;

struct bt_client {
    bt_client_phase phase;
    bt_time last_poll_time;
    bool is_in_tick_loop;         /* the last bt_client_tick of this frame returned true */
    bt_time tick_loop_deadline;   /* no tick of that run starts later */
    bt_time tick_loop_flush_time; /* its start, or its last bt_client_flush_between_ticks */
    bt_time last_tick_call_time;
    bt_time min_tick_deadline; /* set by bt_client_end_wait; 0 after the next bt_client_tick */
    bool is_view_current;      /* bt_view_compute has run since the view's inputs changed */

    bt_client_io io;
    bt_client_config config;
    bt_membership membership;
    bt_connection connection;
    bt_transmitter transmitter;
    bt_tick_timer tick_timer;
    bt_game_state game_state;
    bt_state_publisher publisher;
    bt_rate_meter state_rate_meter;
    bt_view *view; /* NULL until joined */
    bt_messages *messages;
    bt_commands commands;
    bt_roster_events roster_events;
    bt_inputs inputs;
    bt_metadata metadata;
    bt_virtual_input virtual_input;
    bt_control_order control_order;
    bt_latencies_frame latencies; /* the newest from the relay */
};

static inline bool bt_client_is_in_room(const bt_client *client) {
    return client->phase == BT_CLIENT_IN_ROOM && client->connection.state != BT_CONNECTION_CLOSED;
}

/* Includes the local member's own INTERRUPTED or RESUMED event, which is queued only when
 * polled. */
static inline bool bt_client_has_roster_event(const bt_client *client) {
    const bt_connection *connection = &client->connection;
    return !bt_roster_events_is_empty(&client->roster_events) ||
           (client->membership.has_roster && connection->state != BT_CONNECTION_CLOSED &&
            client->roster_events.is_interrupted != bt_connection_is_interrupted(connection));
}

#endif
