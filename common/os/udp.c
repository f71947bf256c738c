/* Opens UDP sockets, and sends single and broadcast datagrams. */
#include "common/os/udp.h"

#include "common/os/native.h"

#include <string.h>

/* The kernel may grant less. It must hold the part of a large message that arrives in one frame. */
enum { CLIENT_BUFFER_BYTES = 1 << 20 };
enum { MIN_BUFFER_BYTES = 64 << 10 };
enum { REUSE_PORT = 1 << 8 }; /* a bt_os_udp_open option private to this file */

static bool enable_packet_info(bt_os_socket socket, bool ipv4) {
#ifdef _WIN32
    if (!ipv4) return bt_os_socket_set_option(socket, IPPROTO_IPV6, IPV6_PKTINFO, 1);
#else
    if (!ipv4) return bt_os_socket_set_option(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
#endif
#ifdef IP_PKTINFO
    return bt_os_socket_set_option(socket, IPPROTO_IP, IP_PKTINFO, 1);
#else
    return bt_os_socket_set_option(socket, IPPROTO_IP, IP_RECVDSTADDR, 1) &&
           bt_os_socket_set_option(socket, IPPROTO_IP, IP_RECVIF, 1);
#endif
}

/* The BSDs need SO_REUSEPORT. On Linux that would exclude relays run by other users. */
static bool share_port(bt_os_socket socket) {
#if defined(SO_REUSEPORT) && !defined(__linux__)
    return bt_os_socket_set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1);
#else
    return bt_os_socket_set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
#endif
}

/* Linux caps a size that is too large, but FreeBSD and macOS reject it. */
static void set_buffer_size(bt_os_socket socket, int option, int max_bytes) {
    for (int bytes = max_bytes; bytes >= MIN_BUFFER_BYTES; bytes /= 2)
        if (bt_os_socket_set_option(socket, SOL_SOCKET, option, bytes)) return;
}

bt_os_status bt_os_udp_open(const bt_address *local, unsigned options, bt_os_socket *socket) {
    const bt_os_status status = bt_os_socket_open(local, SOCK_DGRAM, socket);
    if (status != BT_OS_OK) return status;
    const int buffer_bytes =
        options & BT_OS_UDP_SERVER ? BT_OS_UDP_SERVER_BUFFER_BYTES : CLIENT_BUFFER_BYTES;
    set_buffer_size(*socket, SO_RCVBUF, buffer_bytes);
    set_buffer_size(*socket, SO_SNDBUF, buffer_bytes);
    bool ready = true;
    if (options & BT_OS_UDP_PACKET_INFO)
        ready &= enable_packet_info(*socket, bt_address_is_ipv4(local));
    if (options & BT_OS_UDP_SHARED) ready &= share_port(*socket);
#ifdef __linux__
    if (options & REUSE_PORT)
        ready &= bt_os_socket_set_option(*socket, SOL_SOCKET, SO_REUSEPORT, 1);
#endif
    if (options & BT_OS_UDP_BROADCAST)
        ready &= bt_os_socket_set_option(*socket, SOL_SOCKET, SO_BROADCAST, 1);
    if (ready && bt_os_socket_bind(*socket, local, options & BT_OS_UDP_SERVER)) return BT_OS_OK;
    return bt_os_socket_close_on_error(socket);
}

#ifdef __linux__
/* The kernel's ABI, declared here because musl has no <linux/filter.h> or <linux/sock_diag.h>. */
typedef struct bpf_instruction {
    uint16_t opcode;
    uint8_t jump_if_true, jump_if_false;
    uint32_t operand;
} bpf_instruction;

typedef struct bpf_program {
    unsigned short instruction_count;
    const bpf_instruction *instructions;
} bpf_program;

enum { BPF_LOAD_BYTE = 0x30, BPF_LOAD_SIZE = 0x80, BPF_RETURN = 0x06 };
enum { BPF_JUMP_IF_EQUAL = 0x15, BPF_JUMP_IF_AT_LEAST = 0x35 };
enum { INSTRUCTIONS_PER_PATTERN = 5 };
enum { MEMINFO_DROPS_INDEX = 8 };
#endif

/* `socket` was bound without SO_REUSEPORT, so a second relay still fails to bind the port. */
bt_os_status bt_os_udp_open_steered(bt_os_socket socket, unsigned options,
                                    const bt_os_datagram_pattern *patterns, size_t pattern_count,
                                    bt_os_socket *steered) {
    *steered = BT_OS_NO_SOCKET;
#ifdef __linux__
    /* The program returns a socket's index in the order of binding, so the default is 0. */
    bpf_instruction instructions[BT_OS_MAX_DATAGRAM_PATTERNS * INSTRUCTIONS_PER_PATTERN + 1];
    bpf_program program = {0, instructions};
    for (uint32_t i = 0; i < pattern_count; i++) {
        const bpf_instruction test[INSTRUCTIONS_PER_PATTERN] = {
            {BPF_LOAD_BYTE, 0, 0, 0},
            {BPF_JUMP_IF_EQUAL, 0, 3, patterns[i].first_byte},
            {BPF_LOAD_SIZE, 0, 0, 0},
            {patterns[i].size ? BPF_JUMP_IF_EQUAL : BPF_JUMP_IF_AT_LEAST, 0, 1, patterns[i].size},
            {BPF_RETURN, 0, 0, i + 1}};
        memcpy(instructions + program.instruction_count, test, sizeof test);
        program.instruction_count += INSTRUCTIONS_PER_PATTERN;
    }
    instructions[program.instruction_count++] = (bpf_instruction){BPF_RETURN, 0, 0, 0};
    bt_address local;
    if (bt_os_socket_get_address(socket, &local) &&
        bt_os_socket_set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1) &&
        bt_os_udp_open(&local, options | REUSE_PORT, steered) == BT_OS_OK &&
        setsockopt((int)*steered, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program) ==
            0)
        return BT_OS_OK;
    return bt_os_socket_close_on_error(steered);
#else
    (void)socket, (void)options, (void)patterns, (void)pattern_count;
    return BT_OS_FAILED;
#endif
}

/* SO_MEMINFO gives the counter of SO_RXQ_OVFL without a control message on every datagram. */
uint32_t bt_os_udp_count_kernel_drops(bt_os_socket socket) {
#ifdef __linux__
    uint32_t info[MEMINFO_DROPS_INDEX + 1] = {0};
    getsockopt((int)socket, SOL_SOCKET, SO_MEMINFO, info, &(socklen_t){sizeof info});
    return info[MEMINFO_DROPS_INDEX];
#else
    (void)socket;
    return 0;
#endif
}

static uint32_t get_buffer_bytes(bt_os_socket socket, int option) {
    int size = 0;
    getsockopt((bt_native_socket)socket, SOL_SOCKET, option, (char *)&size,
               &(socklen_t){sizeof size});
#ifdef __linux__
    size /= 2; /* Linux doubles the granted size, for its own bookkeeping */
#endif
    return (uint32_t)size;
}

bt_os_buffer_sizes bt_os_udp_get_buffer_sizes(bt_os_socket socket) {
    return (bt_os_buffer_sizes){get_buffer_bytes(socket, SO_RCVBUF),
                                get_buffer_bytes(socket, SO_SNDBUF)};
}

bool bt_os_udp_send(bt_os_socket socket, const bt_address *remote, const uint8_t *packet,
                    size_t size) {
    bt_native_address native;
    const socklen_t native_size = bt_os_to_native(remote, &native);
    return sendto((bt_native_socket)socket, (const char *)packet, (bt_native_size)size, 0,
                  &native.any, native_size) >= 0;
}

/* A subnet's broadcast address, unlike 255.255.255.255, needs no default route. IPv6 uses the
 * all-nodes multicast group, which needs no join when an interface comes up. */
static bt_address get_broadcast_address(const bt_os_interface *info, uint16_t port) {
    bt_address broadcast = {.ip = {0xFF, 0x02, [15] = 1}, .scope = info->index};
    if (bt_address_is_ipv4(&info->range.address)) {
        broadcast = info->range.address;
        for (unsigned bit = info->range.prefix_bits; bit < BT_ADDRESS_BITS; bit++)
            broadcast.ip[bit / 8] |= (uint8_t)(0x80U >> bit % 8);
    }
    broadcast.port = port;
    return broadcast;
}

void bt_os_udp_broadcast(bt_os_socket socket, const bt_os_interface *interfaces, size_t count,
                         uint16_t port, bt_span packet) {
    bt_address local, targets[BT_OS_MAX_INTERFACES];
    if (!bt_os_socket_get_address(socket, &local)) return;
    for (size_t i = 0; i < count; i++) {
        size_t first = 0; /* sends once per interface, even if it has several addresses */
        targets[i] = get_broadcast_address(&interfaces[i], port);
        while (!bt_address_equal(&targets[first], &targets[i])) first++;
        if (first == i && bt_address_is_ipv4(&targets[i]) == bt_address_is_ipv4(&local))
            bt_os_udp_send(socket, &targets[i], packet.data, packet.size);
    }
}

bool bt_os_udp_get_source_address(const bt_address *peer, bt_address *source) {
    bt_os_socket socket;
    if (bt_os_socket_open(peer, SOCK_DGRAM, &socket) != BT_OS_OK) return false;
    const bool found =
        bt_os_socket_connect(socket, peer) && bt_os_socket_get_address(socket, source);
    bt_os_socket_close(socket);
    source->port = 0;
    return found;
}
