/* Batched UDP send and receive, with each datagram's local address. */
#include "common/os/native.h"
#include "common/os/udp.h"

#include <string.h>
#ifndef IP_PKTINFO
#include <net/if_dl.h>
#endif

enum {
    CONTROL_BYTES = 128,   /* fits in_pktinfo, in6_pktinfo, or FreeBSD's in_addr and sockaddr_dl */
    DATAGRAMS_PER_CALL = 8 /* an entry's setup costs a tenth of a system call; most go unused */
};

/* Winsock has the same structures under other names. */
#ifdef _WIN32
typedef WSAMSG message;
typedef WSABUF buffer;
typedef WSACMSGHDR control_header;
#define CONTROL_BUFFER(header) ((header)->Control.buf)
#define CONTROL_SIZE(header) ((header)->Control.len)
#define CONTROL(macro) WSA_CMSG_##macro
#define IPV4_SOURCE ipi_addr
#else
typedef struct msghdr message;
typedef struct iovec buffer;
typedef struct cmsghdr control_header;
#define CONTROL_BUFFER(header) ((header)->msg_control)
#define CONTROL_SIZE(header) ((header)->msg_controllen)
#define CONTROL(macro) CMSG_##macro
#define IPV4_SOURCE ipi_spec_dst
#endif

#ifdef __linux__
typedef struct mmsghdr transfer;
#else
typedef struct transfer {
    message msg_hdr;
    unsigned msg_len;
} transfer;
#endif

/* The buffers that one message header points to, except the payload. */
typedef struct message_storage {
    bt_native_address remote;
    buffer data;
    _Alignas(control_header) char control[CONTROL_BYTES];
} message_storage;

/* receive_messages and send_messages return the count transferred before the first failure. */
#ifdef _WIN32
static message make_message(message_storage *storage, socklen_t remote_size, const uint8_t *data,
                            size_t size) {
    storage->data = (buffer){(ULONG)size, (char *)data};
    return (message){
        &storage->remote.any, remote_size, &storage->data, 1, {CONTROL_BYTES, storage->control}, 0};
}

static bool is_truncated(const message *m) {
    return m->dwFlags & MSG_TRUNC;
}

/* Winsock reports an oversized datagram, and an ICMP port-unreachable for an earlier send, as
 * errors. Both become empty datagrams, so that receiving continues. */
static size_t receive_messages(bt_os_socket socket, transfer *transfers, size_t count) {
    GUID id = WSAID_WSARECVMSG;
    LPFN_WSARECVMSG receive;
    DWORD size;
    size_t transferred = 0;
    if (WSAIoctl((SOCKET)socket, SIO_GET_EXTENSION_FUNCTION_POINTER, &id, sizeof id, &receive,
                 sizeof receive, &size, NULL, NULL) != 0)
        return 0;
    for (; transferred < count; transferred++) {
        if (receive((SOCKET)socket, &transfers[transferred].msg_hdr, &size, NULL, NULL) != 0) {
            const int error = WSAGetLastError();
            if (error != WSAEMSGSIZE && error != WSAECONNRESET && error != WSAENETRESET) break;
            transfers[transferred].msg_hdr.dwFlags = MSG_TRUNC;
        }
        transfers[transferred].msg_len = size;
    }
    return transferred;
}

static size_t send_messages(bt_os_socket socket, transfer *transfers, size_t count) {
    DWORD size;
    size_t transferred = 0;
    while (transferred < count &&
           WSASendMsg((SOCKET)socket, &transfers[transferred].msg_hdr, 0, &size, NULL, NULL) == 0)
        transferred++;
    return transferred;
}

#else
static message make_message(message_storage *storage, socklen_t remote_size, const uint8_t *data,
                            size_t size) {
    storage->data = (buffer){.iov_base = (void *)data, .iov_len = size};
    return (message){.msg_name = &storage->remote,
                     .msg_namelen = remote_size,
                     .msg_iov = &storage->data,
                     .msg_iovlen = 1,
                     .msg_control = storage->control,
                     .msg_controllen = CONTROL_BYTES};
}

static bool is_truncated(const message *m) {
    return m->msg_flags & MSG_TRUNC;
}

static size_t receive_messages(bt_os_socket socket, transfer *transfers, size_t count) {
#ifdef __linux__
    const int transferred = recvmmsg((int)socket, transfers, (unsigned)count, 0, NULL);
    return transferred < 0 ? 0 : (size_t)transferred;
#else
    size_t transferred = 0;
    for (ssize_t size; transferred < count; transfers[transferred++].msg_len = (unsigned)size)
        if ((size = recvmsg((int)socket, &transfers[transferred].msg_hdr, 0)) < 0) break;
    return transferred;
#endif
}

static size_t send_messages(bt_os_socket socket, transfer *transfers, size_t count) {
#ifdef __linux__
    const int transferred = sendmmsg((int)socket, transfers, (unsigned)count, 0);
    return transferred < 0 ? 0 : (size_t)transferred;
#else
    size_t transferred = 0;
    while (transferred < count && sendmsg((int)socket, &transfers[transferred].msg_hdr, 0) >= 0)
        transferred++;
    return transferred;
#endif
}
#endif

/* Packet info is the only ancillary data that is enabled on a socket. */
static void read_packet_info(message *m, bt_os_datagram *datagram) {
    control_header *header = CONTROL(FIRSTHDR)(m);
    datagram->local = (bt_address){0};
    datagram->interface_index = 0;
    if (!header) return;
    if (header->cmsg_level == IPPROTO_IPV6) {
        struct in6_pktinfo info;
        memcpy(&info, CONTROL(DATA)(header), sizeof info);
        memcpy(datagram->local.ip, &info.ipi6_addr, sizeof datagram->local.ip);
        datagram->interface_index = (uint32_t)info.ipi6_ifindex;
        if (bt_address_is_link_local(&datagram->local))
            datagram->local.scope = datagram->interface_index;
        return;
    }
#ifdef IP_PKTINFO
    struct in_pktinfo info;
    memcpy(&info, CONTROL(DATA)(header), sizeof info);
    datagram->local = bt_address_from_ipv4((const uint8_t *)&info.ipi_addr);
    datagram->interface_index = (uint32_t)info.ipi_ifindex;
#else
    for (; header; header = CMSG_NXTHDR(m, header)) {
        if (header->cmsg_type == IP_RECVDSTADDR)
            datagram->local = bt_address_from_ipv4(CMSG_DATA(header));
        else if (header->cmsg_type == IP_RECVIF)
            datagram->interface_index =
                ((const struct sockaddr_dl *)(const void *)CMSG_DATA(header))->sdl_index;
    }
#endif
}

static void write_control(message *m, message_storage *storage, int level, int type,
                          const void *info, size_t size) {
    CONTROL_SIZE(m) = (unsigned)CONTROL(SPACE)(size);
    control_header *header = (control_header *)storage->control;
    memset(storage->control, 0, sizeof storage->control);
    *header =
        (control_header){.cmsg_len = CONTROL(LEN)(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CONTROL(DATA)(header), info, size);
}

static void write_packet_info(message *m, message_storage *storage, const bt_address *local) {
    if (bt_address_is_any(local)) {
        CONTROL_BUFFER(m) = NULL; /* Windows, macOS and FreeBSD reject a buffer of size 0 */
        CONTROL_SIZE(m) = 0;
        return;
    }
    if (!bt_address_is_ipv4(local)) {
        struct in6_pktinfo info = {.ipi6_ifindex = local->scope};
        memcpy(&info.ipi6_addr, local->ip, sizeof local->ip);
        write_control(m, storage, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
        return;
    }
#ifdef IP_PKTINFO
    struct in_pktinfo info = {0};
    memcpy(&info.IPV4_SOURCE, local->ip + BT_IPV4_OFFSET_BYTES, BT_IPV4_BYTES);
    write_control(m, storage, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
#else
    write_control(m, storage, IPPROTO_IP, IP_SENDSRCADDR, local->ip + BT_IPV4_OFFSET_BYTES,
                  BT_IPV4_BYTES);
#endif
}

static size_t receive_batch(bt_os_socket socket, bt_os_datagram *datagrams, size_t capacity,
                            size_t max_bytes) {
    message_storage storage[DATAGRAMS_PER_CALL];
    transfer transfers[DATAGRAMS_PER_CALL];
    for (size_t i = 0; i < capacity; i++)
        transfers[i].msg_hdr =
            make_message(&storage[i], sizeof storage[i].remote, datagrams[i].data, max_bytes);

    const size_t count = receive_messages(socket, transfers, capacity);
    for (size_t i = 0; i < count; i++) {
        if (is_truncated(&transfers[i].msg_hdr)) {
            memset(&datagrams[i], 0, offsetof(bt_os_datagram, data));
            continue;
        }
        datagrams[i].size = transfers[i].msg_len;
        bt_os_from_native(&storage[i].remote.any, &datagrams[i].remote);
        read_packet_info(&transfers[i].msg_hdr, &datagrams[i]);
    }
    return count;
}

size_t bt_os_udp_receive_up_to(bt_os_socket socket, bt_os_datagram *datagrams, size_t capacity,
                               size_t max_bytes) {
    size_t count = 0;
    for (size_t received = DATAGRAMS_PER_CALL; received == DATAGRAMS_PER_CALL && count < capacity;
         count += received)
        received =
            receive_batch(socket, datagrams + count,
                          (size_t)bt_min_u64(capacity - count, DATAGRAMS_PER_CALL), max_bytes);
    return count;
}

size_t bt_os_udp_receive(bt_os_socket socket, bt_os_datagram *datagrams, size_t capacity) {
    return bt_os_udp_receive_up_to(socket, datagrams, capacity, BT_PACKET_MAX_BYTES);
}

size_t bt_os_udp_send_batch(bt_os_socket socket, const bt_os_datagram *datagrams, size_t count) {
    message_storage storage[BT_OS_BATCH_DATAGRAMS];
    transfer transfers[BT_OS_BATCH_DATAGRAMS];
    if (count > BT_OS_BATCH_DATAGRAMS) count = BT_OS_BATCH_DATAGRAMS;
    for (size_t i = 0; i < count; i++) {
        const socklen_t remote_size = bt_os_to_native(&datagrams[i].remote, &storage[i].remote);
        transfers[i].msg_hdr =
            make_message(&storage[i], remote_size, datagrams[i].data, datagrams[i].size);
        write_packet_info(&transfers[i].msg_hdr, &storage[i], &datagrams[i].local);
    }

    size_t sent = 0;
    for (size_t next = 0; next < count; next++) { /* next++ skips the datagram that failed */
        const size_t transferred = send_messages(socket, transfers + next, count - next);
        sent += transferred;
        next += transferred;
    }
    return sent;
}
