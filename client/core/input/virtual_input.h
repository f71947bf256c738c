/* Passes the input that the master holds for its virtual players to its successor, through the
 * relay. */
#ifndef BT_VIRTUAL_INPUT_H
#define BT_VIRTUAL_INPUT_H

#include "client/core/input/inputs.h"

/* Zero-initialize it. */
typedef struct bt_virtual_input {
    bt_time next_send_time;
    uint8_t sent_hash[16]; /* of what the relay has; zero if it has nothing */
    uint8_t *inherited;    /* from the relay, until this member becomes master; or NULL */
    size_t inherited_size;
} bt_virtual_input;

void bt_virtual_input_clear(bt_virtual_input *virtual_input);
/* The relay may have restarted, and lost what it was sent. */
void bt_virtual_input_begin_session(bt_virtual_input *virtual_input);
/* On the master, queues the input if it has changed: at a limited rate, unless `is_urgent`. Returns
 * false if the control stream has no capacity for it. */
bool bt_virtual_input_send(bt_virtual_input *virtual_input, const bt_inputs *inputs,
                           bt_netchan *netchan, bool is_urgent, bt_time now);
/* Handles BT_CONTROL_VIRTUAL_INPUT. Inherits nothing if allocation fails. */
void bt_virtual_input_store(bt_virtual_input *virtual_input, bt_span encoded);
/* Call when this member has become master, and its roster is current. */
void bt_virtual_input_inherit(bt_virtual_input *virtual_input, bt_inputs *inputs);

#endif
