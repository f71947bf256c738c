/* Floods a relay's WebRTC transport on 127.0.0.1 from many loopback addresses: STUN requests,
 * ClientHellos without cookies, junk DTLS records, real handshakes, and junk SCTP chunks inside the
 * connections that open. Prints the datagram count, and fails if no connection opened. */
#include "common/os/system.h"
#include "tests/random.h"
#include "tests/system/webrtc_client.h"
#include "tests/web_messages.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Each client sends TURNS_PER_CONNECTION batches, and then reconnects. */
enum { SOURCES = 64, CLIENTS = 256, TURNS_PER_CONNECTION = 8, BATCH = 12, JUNK_MAX_BYTES = 400 };

static void open_client(webrtc_client *client, size_t index) {
    *client = (webrtc_client){
        .local = bt_address_from_ipv4((uint8_t[]){127, 1, 0, (uint8_t)(1 + index % SOURCES)}),
        .relay = bt_address_loopback(true)};
    client->relay.port = BT_DEFAULT_PORT;
    webrtc_client_open(client);
}

static void send_sctp_junk(const webrtc_client *client, uint64_t *seed) {
    static const uint8_t types[] = {SCTP_DATA, SCTP_SACK, SCTP_HEARTBEAT, SCTP_FORWARD_TSN};
    uint8_t junk[JUNK_MAX_BYTES], bytes[BT_PACKET_MAX_BYTES];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    const bt_span value = {junk, random_below(seed, sizeof junk)};
    random_fill(seed, junk, value.size);
    write_sctp_header(&w, client->sctp.remote_tag);
    write_sctp_chunk(&w, types[random_below(seed, sizeof types)], 0, NULL, 0, value);
    write_sctp_data(&w, (uint32_t)random_below(seed, 8), (uint8_t)random_below(seed, 8), value);
    gnutls_record_send(client->session, bytes, w.size);
}

/* `socket` has no connection. */
static size_t send_unvalidated_batch(bt_os_socket socket, const bt_address *relay, uint64_t *seed) {
    static bt_os_datagram batch[BATCH];
    for (size_t i = 0; i < BATCH; i++) {
        baton_writer w = baton_writer_on(batch[i].data, sizeof batch[i].data);
        if (i % 3 == 0) write_stun_request(&w, BT_WEBRTC_ICE_UFRAG ":peer", 56);
        else write_dtls_hello(&w, 1500, (uint32_t)random_below(seed, JUNK_MAX_BYTES));
        if (i % 3 == 2) random_fill(seed, w.data + 1, w.size - 1);
        batch[i].remote = *relay;
        batch[i].size = w.size;
    }
    const size_t sent = bt_os_udp_send_batch(socket, batch, BATCH);
    static bt_os_datagram responses[BATCH];
    bt_os_udp_receive(socket, responses, BATCH);
    return sent;
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: web_flood DATAGRAMS_PER_SECOND SECONDS");
    const uint64_t per_s = strtoull(argv[1], NULL, 10), seconds = strtoull(argv[2], NULL, 10);
    static webrtc_client clients[CLIENTS];
    bt_os_socket sockets[SOURCES];
    for (size_t i = 0; i < CLIENTS; i++) {
        open_client(&clients[i], i);
        bt_address source = clients[i].local;
        source.port = 0;
        if (i < SOURCES && bt_os_udp_open(&source, 0, &sockets[i]) != BT_OS_OK)
            err(EXIT_FAILURE, "socket");
    }

    uint64_t seed = 1, sent = 0, sctp_count = 0, turn = 0;
    const bt_time start = bt_os_get_time();
    for (bt_time elapsed_us; (elapsed_us = bt_os_get_time() - start) < seconds * BT_SECOND_US;) {
        if (sent * BT_SECOND_US > elapsed_us * per_s) {
            usleep(1000);
            continue;
        }
        const size_t index = turn % CLIENTS;
        webrtc_client *client = &clients[index];
        sent += send_unvalidated_batch(sockets[index % SOURCES], &client->relay, &seed);
        webrtc_client_poll(client);
        for (int i = 0; i < BATCH && client->state == WEBRTC_OPEN; i++, sent++, sctp_count++)
            send_sctp_junk(client, &seed);
        if ((turn++ / CLIENTS + index) % TURNS_PER_CONNECTION == 0) {
            webrtc_client_close(client);
            open_client(client, index);
        }
    }
    if (sctp_count == 0) errx(EXIT_FAILURE, "no data channel opened");
    printf("%" PRIu64 "\n", sent);
    return EXIT_SUCCESS;
}
