/* Idle timers: interruption, timeout, and takeover from an idle master. */
#ifndef BT_LIVENESS_H
#define BT_LIVENESS_H

#include "server/core/room.h"

/* Call for every authenticated packet from the member. */
void bt_liveness_record_packet(bt_member *member, bt_time now);
/* Packets pass in both directions: the member has joined, or reports that it receives them. */
void bt_liveness_record_contact(bt_member *member, bt_time now);
/* The member reports that it has received nothing for BT_INTERRUPTION_TIMEOUT_US. */
void bt_liveness_record_downlink_failure(bt_member *member, bt_time now);
/* The member reports that its game last polled idle_ms ago. */
void bt_liveness_record_poll(bt_member *member, uint32_t idle_ms, bt_time now);
/* Call when the member has a new incarnation. */
void bt_liveness_reset_poll_time(bt_member *member);
/* Handles every expired timer, and schedules the next check. */
void bt_liveness_check_timeouts(bt_room *room, bt_time now);

#endif
