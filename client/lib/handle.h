/* The public handle: a client core with its transports, lock, network thread and handlers. */
#ifndef BT_HANDLE_H
#define BT_HANDLE_H

#include "client/lib/bootstrap.h"
#include "client/lib/misuse.h"
#include "common/os/thread.h"

#ifdef __EMSCRIPTEN__
#include "client/lib/browser/background.h"
#endif

#define BT_STANDBY_US BT_MS(20) /* without a poll, before the network thread takes over */

enum { BT_HANDLER_PAGE_TYPES = 256 };

typedef struct bt_handler {
    baton_handler_fn *function;
    void *user;
} bt_handler;

struct baton {
    bt_os_mutex *lock; /* guards all other fields; NULL without options.network_thread */
    bt_client *client;

    bt_time last_read_time; /* of the sockets */
    bt_time next_read_time; /* baton_poll does not read before it */
    unsigned batch_count;   /* read since baton_poll last returned false */

    bt_os_thread *thread;
    bt_time last_poll_time; /* of baton_poll or baton_wait */
    unsigned waiter_count;  /* threads in baton_wait */
    bool is_closing;
    bool has_polled;
#ifdef __EMSCRIPTEN__
    bt_background background;
#endif

    bt_misuse misuse;
    bt_transport_set transports;
    bt_bootstrap bootstrap;

    unsigned running_handler_count;
    bt_handler *handlers[(UINT16_MAX + 1) / BT_HANDLER_PAGE_TYPES]; /* pages, by message type */
};

/* Use it instead of bt_os_get_time: an in-memory relay has its own clock. */
static inline bt_time bt_handle_get_time(const baton *net) {
    return bt_transport_set_get_time(&net->transports);
}

/* Receives and transmits in place of a game that is not polling. */
void bt_handle_run_network(baton *net, bt_time now);
/* One iteration of baton_close's loop. Returns true once the client has closed. */
bool bt_handle_advance_leave(baton *net, bt_time now);
void bt_handle_free(baton *net);

#endif
