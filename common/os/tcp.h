/* TCP listeners, and connections that carry length-prefixed packets. */
#ifndef BT_OS_TCP_H
#define BT_OS_TCP_H

#include "common/os/socket.h"
#include "common/wire/length_prefix.h"

/* Callers may read `socket`, `has_failed` and `unsent_size`. */
typedef struct bt_os_stream {
    bt_os_socket socket;
    bool has_failed;
    uint8_t *unsent; /* allocated on first use, so that idle pending connections are cheap */
    size_t unsent_size;
    bt_length_prefix_reader reader;
} bt_os_stream;

/* `local` need not be assigned to an interface yet. */
bt_os_status bt_os_tcp_listen(const bt_address *local, bt_os_socket *listener);
/* If accept or connect fails, `stream` needs no closing. */
bt_os_status bt_os_stream_accept(bt_os_socket listener, bt_os_stream *stream, bt_address *remote);
/* Does not block. Packets may be queued while it connects. A refused connection is reported later
 * as BT_OS_FAILED. */
bt_os_status bt_os_stream_connect(const bt_address *remote, bt_os_stream *stream);
void bt_os_stream_close(bt_os_stream *stream);

/* Queues `packet` for bt_os_stream_flush. Returns false, dropping the whole packet, if the send
 * buffer is full. The protocol recovers as from any packet loss, with newer data. */
bool bt_os_stream_queue(bt_os_stream *stream, const uint8_t *packet, size_t size);
/* Returns BT_OS_OK if the queue is empty, BT_OS_WOULD_BLOCK if it must be called again when the
 * socket is writable, or BT_OS_FAILED. Makes no system call if nothing is queued. */
bt_os_status bt_os_stream_flush(bt_os_stream *stream);
/* Reads once, and calls `deliver` for each complete packet. `deliver` may queue packets, but must
 * not close the stream. Returns BT_OS_OK if more data may be available, BT_OS_WOULD_BLOCK if not,
 * or BT_OS_FAILED. */
bt_os_status bt_os_stream_receive(bt_os_stream *stream, bt_packet_fn *deliver, void *context);

#endif
