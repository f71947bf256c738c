/* Schedules the client's outgoing packets and fills them with frames. */
#ifndef BT_CLIENT_TRANSMIT_H
#define BT_CLIENT_TRANSMIT_H

#include "common/wire/frame.h"

typedef struct bt_transmitter {
    bt_ack_frame last_ack;
    bt_time last_ack_time;
    bool awaits_response; /* last_ack.requests_response is set, and no packet has arrived since */
    bool has_flushed;     /* since bt_client_end_poll; predicts a flush after the next poll */
    bool is_path_response_due;
    uint64_t path_challenge;
} bt_transmitter;

/* Makes an ack frame due immediately. */
void bt_transmitter_begin_session(bt_transmitter *transmitter);
/* Call it for each authenticated packet. */
void bt_transmitter_record_response(bt_transmitter *transmitter);
void bt_transmitter_record_flush(bt_transmitter *transmitter);
void bt_transmitter_queue_path_response(bt_transmitter *transmitter, uint64_t challenge);

#endif
