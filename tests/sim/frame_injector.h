/* Injects arbitrary frames into a member's session, encrypted with the session's keys. If
 * is_uplink, the member sends to relay 0; otherwise relay 0 sends to the member. */
#ifndef TESTS_FRAME_INJECTOR_H
#define TESTS_FRAME_INJECTOR_H

#include "common/netchan/packet_builder.h"
#include "tests/sim/sim.h"

/* Returns the sender's netchan, or NULL without a session. The inject functions then do nothing. */
bt_netchan *sim_get_netchan(sim_member *member, bool is_uplink);

/* Truncates `body` to BT_BODY_MAX_BYTES. */
void sim_inject_body(sim_member *member, bool is_uplink, bt_span body);
void sim_inject_frame(sim_member *member, bool is_uplink, const bt_frame *frame);
/* These append to the sender's control stream. */
void sim_inject_message(sim_member *member, bool is_uplink, bt_span message);
void sim_inject_control(sim_member *member, bool is_uplink, const bt_control *message);

/* For a packet_filter: returns the body of a data packet that the sender has just encrypted, or a
 * NULL span for any other packet. */
bt_span sim_decrypt_packet(sim_member *member, bool is_uplink, bt_span packet,
                           uint8_t buffer[BT_PACKET_MAX_BYTES]);

#endif
