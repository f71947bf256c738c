/* Routes a core's packets to and from its transports, through the optional network simulator. */
#include "client/transport/transport_set.h"

#include "common/os/system.h"

enum { UDP_INDEX, TCP_INDEX };

#define ADDRESS_CACHE_US BT_MS(1000)

static const bt_client_transport *get_transport(const bt_transport_set *set, const bt_path *path) {
    return &set->transports[path->transport_index];
}

/* Returns true if the simulator has delayed or dropped the packet. */
static bool intercept_packet(bt_transport_set *set, const bt_path *path, bool is_outbound,
                             bt_span packet) {
    return set->simulator &&
           bt_network_simulator_intercept(set->simulator, path, get_transport(set, path)->info,
                                          is_outbound, packet, bt_transport_set_get_time(set));
}

static void deliver_due_packets(bt_transport_set *set, bt_time now) {
    if (!set->simulator) return;
    for (bt_delayed_packet packet; bt_network_simulator_pop_due(set->simulator, now, &packet);) {
        const bt_client_transport *transport = get_transport(set, &packet.path);
        if (packet.is_outbound)
            transport->ops->base.send_packet(transport->self, &packet.path,
                                             (bt_span){packet.data, packet.size});
        else
            set->listener.on_packet(set->listener.context, &packet.path, packet.data, packet.size,
                                    now);
    }
}

/* ---- Sending ---- */

void bt_transport_set_send_packet(bt_transport_set *set, const bt_path *path, bt_span packet) {
    const bt_client_transport *transport = get_transport(set, path);
    set->packets_sent++;
    set->open_status = transport->ops->open_path(transport->self, path);
    if (!intercept_packet(set, path, true, packet))
        transport->ops->base.send_packet(transport->self, path, packet);
}

void bt_transport_set_close_path(bt_transport_set *set, const bt_path *path) {
    const bt_client_transport *transport = get_transport(set, path);
    transport->ops->base.close_path(transport->self, path);
}

void bt_transport_set_flush(bt_transport_set *set, bt_time now) {
    deliver_due_packets(set, now);
    set->flush_deadline = BT_NEVER;
    for (size_t i = 0; i < BT_TRANSPORT_SET_SIZE; i++) {
        const bt_client_transport *transport = &set->transports[i];
        const bt_time deadline = transport->ops->base.flush_output(transport->self, now);
        set->flush_deadline = bt_min_u64(set->flush_deadline, deadline);
    }
}

/* ---- Receiving ---- */

static void on_packet(void *context, const bt_path *path, uint8_t *packet, size_t size,
                      bt_time now) {
    bt_transport_set *set = context;
    if (size > 0 && !intercept_packet(set, path, false, (bt_span){packet, size}))
        set->listener.on_packet(set->listener.context, path, packet, size, now);
}

static void on_path_closed(void *context, const bt_path *path, bt_time now) {
    const bt_transport_set *set = context;
    if (set->listener.on_path_closed)
        set->listener.on_path_closed(set->listener.context, path, now);
}

bool bt_transport_set_receive(bt_transport_set *set, bt_time now) {
    const bt_transport_listener listener = {set, on_packet, on_path_closed};
    bool has_more = false;
    deliver_due_packets(set, now);
    for (size_t i = 0; i < BT_TRANSPORT_SET_SIZE; i++)
        has_more |=
            set->transports[i].ops->receive_packets(set->transports[i].self, &listener, now);
    return has_more;
}

size_t bt_transport_set_get_watches(const bt_transport_set *set,
                                    bt_os_watch watches[BT_MAX_WATCHES]) {
    size_t count = 0;
    for (size_t i = 0; i < BT_TRANSPORT_SET_SIZE; i++)
        if (set->transports[i].ops->get_watches)
            count += set->transports[i].ops->get_watches(set->transports[i].self, watches + count);
    return count;
}

bt_time bt_transport_set_get_deadline(const bt_transport_set *set) {
    if (!set->simulator) return set->flush_deadline;
    return bt_min_u64(set->flush_deadline, bt_network_simulator_get_deadline(set->simulator));
}

/* ---- Lifecycle and queries ---- */

void bt_transport_set_open(bt_transport_set *set, bt_transport_listener listener) {
    *set = (bt_transport_set){.listener = listener, .flush_deadline = BT_NEVER};
#ifdef __EMSCRIPTEN__
    set->transports[UDP_INDEX] =
        bt_browser_transport_init(&set->webrtc, false, &set->locator, listener.context);
    set->transports[TCP_INDEX] =
        bt_browser_transport_init(&set->websocket, true, &set->locator, listener.context);
#else
    set->transports[UDP_INDEX] = bt_client_udp_init(&set->udp, UDP_INDEX, &set->packets_sent);
    set->transports[TCP_INDEX] = bt_client_tcp_init(&set->tcp);
#endif
}

bool bt_transport_set_use_memory(bt_transport_set *set, const bt_memory_handle *relay) {
    return bt_client_memory_open(&set->memory, relay, &set->transports[UDP_INDEX]);
}

bt_time bt_transport_set_get_time(const bt_transport_set *set) {
    return set->memory.link ? set->memory.link->get_time(set->memory.endpoint) : bt_os_get_time();
}

bt_random bt_transport_set_get_random_source(const bt_transport_set *set) {
    return set->memory.link ? (bt_random){set->memory.link->fill_random, set->memory.endpoint}
                            : bt_os_get_random_source();
}

void bt_transport_set_close(bt_transport_set *set) {
    for (size_t i = 0; i < BT_TRANSPORT_SET_SIZE; i++)
        set->transports[i].ops->base.destroy(set->transports[i].self);
    bt_network_simulator_free(set->simulator);
}

bool bt_transport_set_is_exhausted(const bt_transport_set *set) {
    if (set->open_status != BT_OS_EXHAUSTED) return false;
    bt_os_watch watches[BT_MAX_WATCHES];
    for (size_t i = bt_transport_set_get_watches(set, watches); i-- > 0;)
        if (watches[i].socket != BT_OS_NO_SOCKET) return false;
    return true;
}

static bool get_local_address(const bt_transport_set *set, const bt_path *path,
                              bt_address *address) {
    const bt_client_transport *transport = get_transport(set, path);
    return transport->ops->get_local_address &&
           transport->ops->get_local_address(transport->self, path, address);
}

void bt_transport_set_format_local_address(bt_transport_set *set, const bt_path *path, bt_time now,
                                           char text[BT_ADDRESS_TEXT_BYTES]) {
    if (now >= set->cache_deadline || !bt_path_equal(path, &set->cached_path)) {
        bt_address address;
        if (get_local_address(set, path, &address))
            bt_address_format(&address, set->cached_address);
        else set->cached_address[0] = '\0';
        set->cached_path = *path;
        set->cache_deadline = now + ADDRESS_CACHE_US;
    }
    memcpy(text, set->cached_address, sizeof set->cached_address);
}

bool bt_transport_set_is_same_machine(bt_transport_set *set, const bt_path *path) {
    bt_address local;
    return get_local_address(set, path, &local) &&
           memcmp(local.ip, path->remote.ip, sizeof local.ip) == 0;
}

bool bt_transport_set_simulate(bt_transport_set *set, bt_network_simulator_settings settings) {
    if (!set->simulator)
        set->simulator = bt_network_simulator_new(bt_transport_set_get_random_source(set));
    if (set->simulator) bt_network_simulator_configure(set->simulator, settings);
    return set->simulator != NULL;
}
