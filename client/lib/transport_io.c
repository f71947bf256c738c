/* Adapts a bt_transport_set to the bt_client_io that a core sends through. */
#include "client/lib/transport_io.h"

_Static_assert((int)BT_TRANSPORT_SET_SIZE <= BT_MAX_CLIENT_TRANSPORTS,
               "bt_client_io.transports must hold every transport");
_Static_assert(BT_CLIENT_TCP_MAX_CONNECTIONS >= BT_MAX_ADDRESSES + 2,
               "TCP needs a connection per address, one for the session and one that is closing");

static void send_packet(void *set, const bt_path *path, const uint8_t *packet, size_t size) {
    bt_transport_set_send_packet(set, path, (bt_span){packet, size});
}

static void close_path(void *set, const bt_path *path) {
    bt_transport_set_close_path(set, path);
}

static bool is_same_machine(void *set, const bt_path *path) {
    return bt_transport_set_is_same_machine(set, path);
}

#ifdef __EMSCRIPTEN__
static void set_relay_names(void *context, const bt_invite *target,
                            const bt_relay_endpoint *redirect, const bt_fallback_list *fallbacks) {
    bt_transport_set *set = context;
    bt_locator_init(&set->locator, target, redirect, fallbacks);
}
#endif

bt_client_io bt_transport_io_make(bt_transport_set *set) {
    bt_client_io io = {.context = set,
                       .random = bt_transport_set_get_random_source(set),
                       .send_packet = send_packet,
                       .close_path = close_path,
                       .is_same_machine = is_same_machine};
#ifdef __EMSCRIPTEN__
    io.set_relay_names = set_relay_names;
#endif
    for (size_t i = 0; i < BT_TRANSPORT_SET_SIZE; i++) io.transports[i] = set->transports[i].info;
    return io;
}
