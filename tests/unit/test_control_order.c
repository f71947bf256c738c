/* The order of control messages and deferred rosters. */
#include "client/core/state/control_order.h"
#include "tests/harness.h"

/* A burst of joins in a large room queues many rosters before a new member's first keyframe. */
TEST(rosters_before_required_keyframe_share_one_timeout) {
    enum { ROSTER_COUNT = 10 };
    static const bt_membership membership = {.has_roster = true};
    static const bt_game_state state = {.membership = &membership};
    static const bt_control roster = {BT_CONTROL_ROSTER,
                                      .roster_update = {.required_state = {1, 1}}};
    static bt_control_order order;
    const bt_control_queue queue = {.oldest = &roster};
    bt_time now = BT_SECOND_US;
    int wait_count = 0;
    for (int i = 0; i < ROSTER_COUNT; i++) {
        for (; bt_control_order_get_step(&order, &state, queue, now) == BT_CONTROL_STEP_WAIT;
             wait_count++)
            now = bt_control_order_get_deadline(&order, &state, true);
        bt_control_order_defer_roster(&order, &roster.roster_update);
    }
    ck_assert_int_eq(wait_count, 1);
}
