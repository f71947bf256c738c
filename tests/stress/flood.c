/* Floods a relay on 127.0.0.1 from many loopback addresses with equal parts of random data,
 * handshake_init packets, and handshake_init packets with valid cookies. Prints the datagram
 * count. */
#include "common/os/system.h"
#include "common/wire/packet.h"
#include "tests/random.h"

#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SOURCES = 64, THIRD = 16, BATCH = 3 * THIRD, FIRST_SOURCE = 0x7F010001 };

typedef struct batch {
    uint8_t packets[BATCH][BT_PACKET_MAX_BYTES];
    struct iovec parts[BATCH];
    struct mmsghdr messages[BATCH];
} batch;

static struct sockaddr_in make_address(uint32_t ip, uint16_t port) {
    return (struct sockaddr_in){AF_INET, htons(port), .sin_addr = {htonl(ip)}};
}

static int open_source(uint32_t ip) {
    const struct sockaddr_in source = make_address(ip, 0);
    const struct sockaddr_in relay = make_address(INADDR_LOOPBACK, BT_DEFAULT_PORT);
    const int udp = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    if (udp < 0 || bind(udp, (const struct sockaddr *)&source, sizeof source) != 0 ||
        connect(udp, (const struct sockaddr *)&relay, sizeof relay) != 0)
        err(EXIT_FAILURE, "socket");
    return udp;
}

static void prepare_batch(batch *b) {
    for (size_t i = 0; i < BATCH; i++) {
        b->parts[i] = (struct iovec){b->packets[i], BT_PACKET_MAX_BYTES};
        b->messages[i].msg_hdr = (struct msghdr){.msg_iov = &b->parts[i], .msg_iovlen = 1};
    }
}

/* The key is the echo bytes padded with zeros, so a cookie reply can be used without stored
 * state. */
static void put_handshake_init(batch *b, size_t index, const void *echo, const uint8_t *cookie) {
    uint8_t key[BT_KEY_BYTES] = {0};
    const bt_packet init = {BT_PACKET_HANDSHAKE_INIT, BT_PROTOCOL_VERSION, key, .cookie = cookie};
    memcpy(key, echo, BT_ECHO_BYTES);
    b->parts[index].iov_len = bt_packet_write(&init, b->packets[index]);
}

static void send_batch(int udp, uint64_t *seed, uint64_t *sent) {
    static const uint8_t no_cookie[BT_COOKIE_BYTES];
    static batch in, out;
    prepare_batch(&in);
    prepare_batch(&out);
    size_t count = 0;
    const int reply_count = recvmmsg(udp, in.messages, BATCH, 0, NULL);
    for (int i = 0; i < reply_count && count < THIRD; i++) {
        bt_packet reply;
        if (bt_packet_read(in.packets[i], in.messages[i].msg_len, &reply) &&
            reply.type == BT_PACKET_COOKIE_REPLY)
            put_handshake_init(&out, count++, reply.ephemeral, reply.cookie);
    }
    while (count < BATCH - THIRD)
        put_handshake_init(&out, count++, &(uint64_t){random_next(seed)}, no_cookie);
    for (; count < BATCH; count++) {
        random_fill(seed, out.packets[count], BT_DATA_HEADER_BYTES);
        out.packets[count][0] %= BT_PACKET_UNKNOWN_SESSION + 2;
        out.parts[count].iov_len = random_below(seed, BT_PACKET_MAX_BYTES + 1);
    }
    const int sent_count = sendmmsg(udp, out.messages, BATCH, 0);
    if (sent_count < 0) err(EXIT_FAILURE, "send");
    *sent += (uint64_t)sent_count;
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: flood DATAGRAMS_PER_SECOND SECONDS");
    const uint64_t per_s = strtoull(argv[1], NULL, 10), seconds = strtoull(argv[2], NULL, 10);
    int sources[SOURCES];
    for (uint32_t i = 0; i < SOURCES; i++) sources[i] = open_source(FIRST_SOURCE + i);

    uint64_t seed = 1, sent = 0, batch_count = 0;
    const bt_time start = bt_os_get_time();
    for (bt_time elapsed_us; (elapsed_us = bt_os_get_time() - start) < seconds * BT_SECOND_US;) {
        if (sent * BT_SECOND_US > elapsed_us * per_s) usleep(1000);
        else send_batch(sources[batch_count++ % SOURCES], &seed, &sent);
    }
    printf("%" PRIu64 "\n", sent);
    return EXIT_SUCCESS;
}
