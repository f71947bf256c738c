/* Encodes virtual players' input as a list of player ids and input reports without key events. */
#include "client/core/input/virtual_input.h"

#include <sodium.h>
#include <stdlib.h>

#define SEND_INTERVAL_US BT_MS(250)

void bt_virtual_input_clear(bt_virtual_input *virtual_input) {
    free(virtual_input->inherited);
    *virtual_input = (bt_virtual_input){0};
}

void bt_virtual_input_begin_session(bt_virtual_input *virtual_input) {
    memset(virtual_input->sent_hash, 0, sizeof virtual_input->sent_hash);
}

static void write_players(baton_writer *w, const bt_inputs *inputs) {
    for (size_t slot = 0; slot < BT_SLOTS; slot++) {
        const bt_roster_entry *entry = &inputs->membership->roster.members[slot];
        if (!entry->player_id || entry->incarnation) continue;
        bt_input_report report = {.key_state = inputs->local[slot].key_state,
                                  .analog = inputs->local[slot].analog};
        memset(report.analog.accumulators, 0, sizeof report.analog.accumulators);
        uint8_t buffer[BT_INPUT_REPORT_MAX_BYTES];
        baton_writer encoded = baton_writer_on(buffer, sizeof buffer);
        bt_input_report_write(&encoded, &report);
        baton_write_varint(w, entry->player_id);
        bt_span_write(w, (bt_span){buffer, encoded.size});
    }
}

bool bt_virtual_input_send(bt_virtual_input *virtual_input, const bt_inputs *inputs,
                           bt_netchan *netchan, bool is_urgent, bt_time now) {
    if (!inputs->membership->is_master || (!is_urgent && now < virtual_input->next_send_time))
        return true;
    virtual_input->next_send_time = now + SEND_INTERVAL_US;
    uint8_t buffer[BT_VIRTUAL_INPUT_MAX_BYTES], hash[sizeof virtual_input->sent_hash];
    baton_writer w = baton_writer_on(buffer, sizeof buffer);
    write_players(&w, inputs);
    if (w.size == 0) return true;
    crypto_generichash(hash, sizeof hash, buffer, w.size, NULL, 0);
    if (memcmp(hash, virtual_input->sent_hash, sizeof hash) == 0) return true;
    if (!bt_netchan_send_control(
            netchan, &(bt_control){BT_CONTROL_VIRTUAL_INPUT, .virtual_input = {buffer, w.size}}))
        return false;
    memcpy(virtual_input->sent_hash, hash, sizeof hash);
    return true;
}

void bt_virtual_input_store(bt_virtual_input *virtual_input, bt_span encoded) {
    bt_virtual_input_clear(virtual_input);
    virtual_input->inherited = encoded.size ? malloc(encoded.size) : NULL;
    if (!virtual_input->inherited) return;
    memcpy(virtual_input->inherited, encoded.data, encoded.size);
    virtual_input->inherited_size = encoded.size;
}

void bt_virtual_input_inherit(bt_virtual_input *virtual_input, bt_inputs *inputs) {
    baton_reader r = baton_reader_on(virtual_input->inherited, virtual_input->inherited_size);
    for (bt_input_report report; r.left > 0;) {
        const uint8_t slot = bt_roster_find(&inputs->membership->roster, baton_read_varint(&r));
        const bt_span encoded = bt_span_read(&r, BT_INPUT_REPORT_MAX_BYTES);
        if (r.failed || !bt_input_report_read(encoded, &report)) break;
        if (slot < BT_SLOTS) bt_inputs_restore_virtual(inputs, slot, &report);
    }
    bt_virtual_input_clear(virtual_input);
}
