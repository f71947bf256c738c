/* In a page, replaces the network thread and the wait in baton_close. */
#include "client/lib/browser/event_loop.h"
#include "client/lib/handle.h"
#include "common/os/system.h"

#define HAND_OVER_IDLE_US BT_MS(150) /* without a poll, in a hidden tab */
#define MAX_DELAY_US BT_MS(100)

static void hand_over(baton *net) {
    net->background.has_handed_over = bt_client_hand_over_to_next(net->client) == BATON_OK;
    if (net->background.has_handed_over) baton_flush(net);
}

/* A master whose frames have stopped would freeze the match for the takeover time. */
static void check_master(baton *net, bt_page_state page_state, bt_time now) {
    const bool has_stopped =
        page_state == BT_PAGE_SUSPENDING ||
        (page_state == BT_PAGE_HIDDEN && now >= net->last_poll_time + HAND_OVER_IDLE_US);
    if (!has_stopped || !bt_client_is_master(net->client)) net->background.has_handed_over = false;
    else if (!net->background.has_handed_over) hand_over(net);
}

/* Returns false if it has freed `net`. */
static bool advance_close(baton *net, bt_time now) {
    if (now < net->background.close_deadline && !bt_handle_advance_leave(net, now)) return true;
    bt_event_loop_remove(net);
    bt_handle_free(net);
    return false;
}

static uint32_t run_callback(void *owner, bt_page_state page_state, bt_frame_source frame_source) {
    baton *net = owner;
    const bt_time now = bt_os_get_time();
    /* A handshake that waited for frames would take longer. */
    const bool is_standby =
        now < net->last_poll_time + BT_STANDBY_US && bt_client_get_slot_count(net->client) > 0;
    bt_time deadline = now + MAX_DELAY_US;
    if (net->is_closing) {
        if (!advance_close(net, now)) return 0;
        deadline = bt_min_u64(deadline, net->background.close_deadline);
    } else {
        if (!is_standby) bt_handle_run_network(net, now);
        check_master(net, page_state, now);
        if (is_standby && frame_source == BT_FRAMES_FROM_GAME) return MAX_DELAY_US;
    }
    if (net->is_closing || frame_source == BT_FRAMES_FROM_EVENT_LOOP)
        deadline = bt_min_u64(deadline, bt_client_get_game_deadline(net->client));
    deadline = bt_min_u64(deadline, bt_client_get_deadline(net->client));
    deadline = bt_min_u64(deadline, bt_transport_set_get_deadline(&net->transports));
    deadline = bt_min_u64(deadline, bt_bootstrap_get_deadline(&net->bootstrap, now));
    return (uint32_t)(bt_max_u64(deadline, now) - now);
}

void bt_background_start(baton *net) {
    bt_event_loop_add(net, run_callback);
}

void bt_background_close(baton *net) {
    const bt_time now = bt_os_get_time();
    net->background.close_deadline = now + BT_CLOSE_TIMEOUT_US;
    bt_client_remove_callbacks(net->client);
    bt_client_begin_close(net->client, now);
    advance_close(net, now);
}
