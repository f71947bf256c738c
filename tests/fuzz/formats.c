/* Fuzzes TCP framing, discovery packets and urls: accepted input must survive a round trip. */
#include "common/wire/discovery.h"
#include "common/wire/invite.h"
#include "common/wire/length_prefix.h"
#include "tests/fuzz/fuzz.h"
#include "tests/harness.h"

#include <stdlib.h>

/* ---- Framing: for any segmentation, re-encoding the packets reproduces the stream ---- */

static void reencode_packet(void *writer, uint8_t *packet, size_t size) {
    FUZZ_CHECK(size >= 1 && size <= BT_PACKET_MAX_BYTES);
    bt_length_prefix_write(writer, packet, size);
}

static void run_framing(bt_span script) {
    uint8_t stream[FUZZ_INPUT_MAX_BYTES], framed[FUZZ_INPUT_MAX_BYTES];
    baton_writer input = baton_writer_on(stream, sizeof stream);
    baton_writer output = baton_writer_on(framed, sizeof framed);
    bt_length_prefix_reader reader = {0};
    bool is_valid = true;
    for (fuzz_step step; is_valid && fuzz_next_step(&script, &step);) {
        baton_write_bytes(&input, step.bytes.data, step.bytes.size);
        is_valid = bt_length_prefix_read(&reader, step.bytes, reencode_packet, &output);
    }
    FUZZ_CHECK(output.size <= input.size && memcmp(stream, framed, output.size) == 0);
    FUZZ_CHECK(!is_valid || output.size + reader.size == input.size);
}

static void seed_framing(fuzz_input_fn *emit) {
    static const uint8_t packet[BT_PACKET_MAX_BYTES];
    uint8_t stream[2 * BT_PREFIXED_PACKET_MAX_BYTES], script[FUZZ_INPUT_MAX_BYTES];
    baton_writer w = baton_writer_on(stream, sizeof stream);
    bt_length_prefix_write(&w, packet, 1);
    bt_length_prefix_write(&w, packet, sizeof packet);
    for (size_t split = 0; split < 6; split++) {
        baton_writer steps = baton_writer_on(script, sizeof script);
        fuzz_write_step(&steps, (fuzz_step){.bytes = {stream, split}});
        fuzz_write_step(&steps, (fuzz_step){.bytes = {stream + split, w.size - split}});
        emit((bt_span){script, steps.size});
    }
}

const fuzz_target fuzz_framing = {"framing", run_framing, seed_framing};

/* ---- Discovery ---- */

static void run_discovery(bt_span input) {
    uint8_t packet[BT_PACKET_MAX_BYTES], round_trip[BT_PACKET_MAX_BYTES];
    bt_discovery_query query, decoded_query;
    bt_discovery_response response;
    if (bt_discovery_query_decode(input, &query)) {
        FUZZ_CHECK(input.size >= BT_PACKET_MAX_BYTES); /* so no response is larger */
        FUZZ_CHECK(bt_discovery_query_decode(
            (bt_span){packet, bt_discovery_query_encode(&query, packet)}, &decoded_query));
        FUZZ_CHECK(query.nonce == decoded_query.nonce &&
                   strcmp(query.request.game, decoded_query.request.game) == 0);
    }
    if (bt_discovery_response_decode(input, &response)) {
        const size_t size = bt_discovery_response_encode(&response, packet);
        FUZZ_CHECK(bt_discovery_response_decode((bt_span){packet, size}, &response));
        FUZZ_CHECK(bt_discovery_response_encode(&response, round_trip) == size &&
                   memcmp(packet, round_trip, size) == 0);
    }
}

static void seed_discovery(fuzz_input_fn *emit) {
    uint8_t packet[BT_PACKET_MAX_BYTES];
    emit((bt_span){packet, bt_discovery_query_encode(
                               &(bt_discovery_query){1, {"fuzz/1", 2, {4, "k\0v"}}}, packet)});
    bt_discovery_response response = {.port = BT_DEFAULT_PORT};
    for (size_t i = 0; i < COUNT_OF(response.listing.rooms); i++) {
        strcpy(response.listing.rooms[response.listing.count++].code, "ROOM");
        emit((bt_span){packet, bt_discovery_response_encode(&response, packet)});
    }
}

const fuzz_target fuzz_discovery = {"discovery", run_discovery, seed_discovery};

/* ---- Invites, tickets and hosting urls ---- */

static void run_invite(bt_span input) {
    char *text = strndup((const char *)input.data, input.size);
    char written[2 * BT_TICKET_TEXT_BYTES];
    bt_invite invite, round_trip;
    if (!bt_invite_parse(text, BT_DEFAULT_PORT, &invite)) {
        bt_invite_format(&invite, written, sizeof written);
        FUZZ_CHECK(strlen(written) < (invite.kind ? BT_TICKET_TEXT_BYTES : BT_INVITE_TEXT_BYTES));
        FUZZ_CHECK(!bt_invite_parse(written, 1, &round_trip));
        FUZZ_CHECK(strcmp(invite.host, round_trip.host) == 0 &&
                   strcmp(invite.room, round_trip.room) == 0);
        FUZZ_CHECK(invite.port == round_trip.port && invite.pinned == round_trip.pinned);
        FUZZ_CHECK(memcmp(invite.ticket.secret, round_trip.ticket.secret, BT_SECRET_BYTES) == 0);
    }
    free(text);
}

#define HEX32 "000102030405060708090a0b0c0d0e0f"

static void seed_invite(fuzz_input_fn *emit) {
    static const char *const urls[] = {"relay.example/room",
                                       " <BATON://192.0.2.1:99/Room_1/#" HEX32 "> ",
                                       "2001:db8::1",
                                       "[fe80::1%25eth0]:1/X",
                                       "baton-host://[::1]:2#" HEX32 "/" HEX32 HEX32,
                                       "baton-ticket://a:3/B#" HEX32
                                       "/01010203040506070809000000" HEX32};
    fuzz_emit_texts(emit, urls, COUNT_OF(urls));
}

const fuzz_target fuzz_invite = {"invite", run_invite, seed_invite};
