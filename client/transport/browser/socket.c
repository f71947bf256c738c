/* A page's WebSockets and WebRTC data channels. The JavaScript is inline, so that a game links
 * libbaton.a with no further flags. */
#include "client/transport/browser/socket.h"

#include "common/wire/web.h"

#include <emscripten.h>
#include <string.h>

enum { MAX_UNREAD_PACKETS = 1024 };
/* Closing a peer connection discards what its channel has not yet sent. */
enum { WEBRTC_LINGER_MS = 100 };

/* clang-format off */
EM_JS(bt_browser_socket, bt_js_create_socket,
      (const void *owner, size_t max_packet_bytes, size_t max_packets), {
    const sockets = Module.batonSockets || (Module.batonSockets = new Map());
    const CONNECTING = 0, OPEN = 1, CLOSED = 2; /* bt_browser_socket_state */
    let id = 1;
    while (sockets.has(id)) id++;
    const notify = cause => {
        const run = Module['batonCallbacks'] && Module['batonCallbacks'].get(owner);
        if (run && sockets.get(id) === socket) run(cause);
    };
    const socket = {
        state: CONNECTING,
        packets: [],
        bufferedBound: 0, /* at least bufferedAmount, which is slow to read */
        views: [], /* of sent packets, by size: `send` is faster with a view that it has seen */
        isMemoryShared: !(HEAPU8.buffer instanceof ArrayBuffer),
        close() {},
        fail() {
            socket.state = CLOSED;
            queueMicrotask(notify);
        },
        attach(channel) {
            socket.channel = channel;
            channel.binaryType = 'arraybuffer';
            channel.onclose = socket.fail;
            channel.onopen = () => {
                socket.state = OPEN;
                notify();
            };
            channel.onmessage = ({data}) => {
                if (data.byteLength > 0 && data.byteLength <= max_packet_bytes &&
                    socket.packets.length < max_packets)
                    socket.packets.push(data);
                notify('packet');
            };
        }
    };
    sockets.set(id, socket);
    return id;
})

EM_JS(void, bt_js_connect_webrtc,
      (bt_browser_socket id, const char *answer, size_t answer_size, int stream_id, int linger_ms), {
    const socket = Module.batonSockets.get(id);
    const sdp = new TextDecoder().decode(HEAPU8.slice(answer, answer + answer_size));
    const connect = async () => {
        const peer = new RTCPeerConnection();
        socket.close = () => setTimeout(() => peer.close(), linger_ms);
        peer.onconnectionstatechange = () => peer.connectionState === 'failed' && socket.fail();
        socket.attach(peer.createDataChannel(
            'baton', {negotiated: true, id: stream_id, ordered: false, maxRetransmits: 0}));
        await peer.setLocalDescription();
        const mid = peer.localDescription.sdp.match('a=mid:([!-~]+)')[1];
        await peer.setRemoteDescription({type: 'answer', sdp: sdp.replaceAll('$MID', mid)});
    };
    connect().catch(socket.fail);
})

EM_JS(void, bt_js_connect_websocket,
      (bt_browser_socket id, const char *url, size_t url_size, const char *protocol,
       size_t protocol_size), {
    const socket = Module.batonSockets.get(id);
    const decode = (text, size) => new TextDecoder().decode(HEAPU8.slice(text, text + size));
    try {
        socket.attach(new WebSocket(decode(url, url_size), decode(protocol, protocol_size)));
        socket.close = () => socket.channel.close();
    } catch (error) {
        socket.fail(); /* as for a ws: URL in an https page */
    }
})

EM_JS(void, bt_js_close_socket, (bt_browser_socket id), {
    Module.batonSockets.get(id).close();
    Module.batonSockets.delete(id);
})

EM_JS(bt_browser_socket_state, bt_js_get_socket_state, (bt_browser_socket id), {
    const OPEN = 1, socket = Module.batonSockets.get(id);
    return socket.packets.length > 0 ? OPEN : socket.state;
})

EM_JS(bool, bt_js_send_packet,
      (bt_browser_socket id, const uint8_t *packet, size_t size, size_t max_buffered_bytes), {
    const OPEN = 1, socket = Module.batonSockets.get(id);
    if (socket.state !== OPEN) return false;
    if (socket.bufferedBound > max_buffered_bytes) socket.bufferedBound = socket.channel.bufferedAmount;
    if (socket.bufferedBound > max_buffered_bytes) return false;
    socket.bufferedBound += size;
    try {
        /* send copies the bytes, but rejects a view of shared memory. */
        let bytes = socket.views[size];
        if (!bytes || bytes.byteOffset !== packet) /* byteOffset is 0 once the memory has grown */
            bytes = socket.views[size] = HEAPU8.subarray(packet, packet + size);
        socket.channel.send(socket.isMemoryShared ? bytes.slice() : bytes);
        return true;
    } catch (error) {
        return false; /* the channel is closing, and its close event follows */
    }
})

EM_JS(size_t, bt_js_receive_packet, (bt_browser_socket id, uint8_t *packet), {
    const data = Module.batonSockets.get(id).packets.shift();
    if (!data) return 0;
    HEAPU8.set(new Uint8Array(data), packet);
    return data.byteLength;
})
/* clang-format on */

bt_browser_socket bt_browser_socket_open_webrtc(const void *owner, const char *answer) {
    const bt_browser_socket socket =
        bt_js_create_socket(owner, BT_PACKET_MAX_BYTES, MAX_UNREAD_PACKETS);
    bt_js_connect_webrtc(socket, answer, strlen(answer), BT_WEBRTC_STREAM_ID, WEBRTC_LINGER_MS);
    return socket;
}

bt_browser_socket bt_browser_socket_open_websocket(const void *owner, const char *url) {
    const bt_browser_socket socket =
        bt_js_create_socket(owner, BT_PACKET_MAX_BYTES, MAX_UNREAD_PACKETS);
    bt_js_connect_websocket(socket, url, strlen(url), BT_WEBSOCKET_SUBPROTOCOL,
                            strlen(BT_WEBSOCKET_SUBPROTOCOL));
    return socket;
}

void bt_browser_socket_close(bt_browser_socket socket) {
    bt_js_close_socket(socket);
}

bt_browser_socket_state bt_browser_socket_get_state(bt_browser_socket socket) {
    return bt_js_get_socket_state(socket);
}

bool bt_browser_socket_send(bt_browser_socket socket, const uint8_t *packet, size_t size,
                            size_t max_buffered_bytes) {
    return bt_js_send_packet(socket, packet, size, max_buffered_bytes);
}

size_t bt_browser_socket_receive(bt_browser_socket socket, uint8_t packet[BT_PACKET_MAX_BYTES]) {
    return bt_js_receive_packet(socket, packet);
}
