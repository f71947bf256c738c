/* TCP listeners, and connections that carry length-prefixed packets. */
#include "common/os/tcp.h"

#include "common/os/native.h"

#include <stdlib.h>

/* The send buffers here and in the kernel are small, because a queued state arrives stale. */
enum {
    UNSENT_MAX_BYTES = 4 * BT_PREFIXED_PACKET_MAX_BYTES,
    KERNEL_UNSENT_MAX_BYTES = 48 * 1024, /* holds a synchronised room's largest window */
    KERNEL_BUFFER_BYTES = 128 * 1024,    /* used without TCP_NOTSENT_LOWAT */
    READ_BYTES = 16 * 1024
};

#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0
#endif

/* SO_REUSEADDR lets a restarted relay bind while old connections are in TIME_WAIT. Windows does not
 * need it, and there it would let two listeners share the port. */
bt_os_status bt_os_tcp_listen(const bt_address *local, bt_os_socket *listener) {
    const bt_os_status status = bt_os_socket_open(local, SOCK_STREAM, listener);
    if (status != BT_OS_OK) return status;
#ifndef _WIN32
    bt_os_socket_set_option(*listener, SOL_SOCKET, SO_REUSEADDR, 1);
#endif
    if (bt_os_socket_bind(*listener, local, true) &&
        listen((bt_native_socket)*listener, SOMAXCONN) == 0)
        return BT_OS_OK;
    return bt_os_socket_close_on_error(listener);
}

static void set_stream_options(bt_os_socket socket) {
    bt_os_socket_set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
#ifdef TCP_NOTSENT_LOWAT
    bt_os_socket_set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, KERNEL_UNSENT_MAX_BYTES);
#else
    bt_os_socket_set_option(socket, SOL_SOCKET, SO_SNDBUF, KERNEL_BUFFER_BYTES);
#endif
#ifdef SO_NOSIGPIPE
    bt_os_socket_set_option(socket, SOL_SOCKET, SO_NOSIGPIPE, 1);
#endif
}

bt_os_status bt_os_stream_accept(bt_os_socket listener, bt_os_stream *stream, bt_address *remote) {
    bt_native_address native = {0};
    socklen_t size = sizeof native;
    *stream = (bt_os_stream){
        .socket = (bt_os_socket)accept((bt_native_socket)listener, &native.any, &size)};
    if (stream->socket == BT_OS_NO_SOCKET) return bt_os_socket_get_error();
    if (!bt_os_socket_prepare(stream->socket)) return bt_os_socket_close_on_error(&stream->socket);
    set_stream_options(stream->socket);
    bt_os_from_native(&native.any, remote);
    return BT_OS_OK;
}

bt_os_status bt_os_stream_connect(const bt_address *remote, bt_os_stream *stream) {
    *stream = (bt_os_stream){0};
    const bt_os_status status = bt_os_socket_open(remote, SOCK_STREAM, &stream->socket);
    if (status != BT_OS_OK) return status;
    set_stream_options(stream->socket);
    return bt_os_socket_connect(stream->socket, remote)
               ? BT_OS_OK
               : bt_os_socket_close_on_error(&stream->socket);
}

void bt_os_stream_close(bt_os_stream *stream) {
    bt_os_socket_close(stream->socket);
    free(stream->unsent);
    *stream = (bt_os_stream){.socket = BT_OS_NO_SOCKET, .has_failed = true};
}

/* Call after send or recv fails. Some systems report ENOTCONN both during a connect and after it
 * has failed, so SO_ERROR decides. */
static bool is_error_fatal(const bt_os_stream *stream) {
    int error = 0;
    socklen_t size = sizeof error;
    if (BT_SOCKET_ERROR != BT_ERROR(ENOTCONN)) return bt_os_socket_get_error() != BT_OS_WOULD_BLOCK;
    getsockopt((bt_native_socket)stream->socket, SOL_SOCKET, SO_ERROR, (char *)&error, &size);
    return error != 0;
}

bt_os_status bt_os_stream_flush(bt_os_stream *stream) {
    if (stream->has_failed) return BT_OS_FAILED;
    if (stream->unsent_size == 0) return BT_OS_OK;
    const ptrdiff_t sent = send((bt_native_socket)stream->socket, (const char *)stream->unsent,
                                (bt_native_size)stream->unsent_size, MSG_NOSIGNAL);
    if (sent < 0) {
        stream->has_failed = is_error_fatal(stream);
        return stream->has_failed ? BT_OS_FAILED : BT_OS_WOULD_BLOCK;
    }
    stream->unsent_size -= (size_t)sent;
    memmove(stream->unsent, stream->unsent + sent, stream->unsent_size);
    return stream->unsent_size == 0 ? BT_OS_OK : BT_OS_WOULD_BLOCK;
}

static bool has_capacity(const bt_os_stream *stream, size_t size) {
    return stream->unsent_size + BT_LENGTH_PREFIX_BYTES + size <= UNSENT_MAX_BYTES;
}

bool bt_os_stream_queue(bt_os_stream *stream, const uint8_t *packet, size_t size) {
    if (!has_capacity(stream, size)) bt_os_stream_flush(stream);
    if (stream->has_failed || !has_capacity(stream, size)) return false;
    if (!stream->unsent) stream->unsent = malloc(UNSENT_MAX_BYTES);
    if (!stream->unsent) return false;

    baton_writer w = baton_writer_on(stream->unsent + stream->unsent_size,
                                     UNSENT_MAX_BYTES - stream->unsent_size);
    bt_length_prefix_write(&w, packet, size);
    stream->unsent_size += w.size;
    return true;
}

bt_os_status bt_os_stream_receive(bt_os_stream *stream, bt_packet_fn *deliver, void *context) {
    uint8_t bytes[READ_BYTES];
    const ptrdiff_t size = recv((bt_native_socket)stream->socket, (char *)bytes, sizeof bytes, 0);
    const bool ok = size > 0
                        ? bt_length_prefix_read(&stream->reader, (bt_span){bytes, (size_t)size},
                                                deliver, context)
                        : size < 0 && !is_error_fatal(stream);
    if (ok && size == READ_BYTES) return BT_OS_OK;
    stream->has_failed |= !ok;
    return stream->has_failed ? BT_OS_FAILED : BT_OS_WOULD_BLOCK;
}
