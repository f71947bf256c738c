/* Adds the latency, jitter and packet loss that baton_simulate configures. */
#ifndef BT_NETWORK_SIMULATOR_H
#define BT_NETWORK_SIMULATOR_H

#include "common/netchan/path.h"
#include "common/wire/protocol.h"

typedef struct bt_network_simulator bt_network_simulator;

typedef struct bt_network_simulator_settings {
    uint32_t delay_us, jitter_us;
    float loss;
} bt_network_simulator_settings;

typedef struct bt_delayed_packet {
    bt_path path;
    bool is_outbound;
    size_t size;
    uint8_t data[BT_PACKET_MAX_BYTES];
} bt_delayed_packet;

/* Returns NULL if allocation fails. */
bt_network_simulator *bt_network_simulator_new(bt_random random);
/* Accepts NULL. */
void bt_network_simulator_free(bt_network_simulator *simulator);
void bt_network_simulator_configure(bt_network_simulator *simulator,
                                    bt_network_simulator_settings settings);

/* Returns true if it has queued or dropped `packet`, and false if the caller must deliver it. */
bool bt_network_simulator_intercept(bt_network_simulator *simulator, const bt_path *path,
                                    const bt_transport_info *transport, bool is_outbound,
                                    bt_span packet, bt_time now);
/* Removes the earliest packet that is due at `now`. Returns false if there is none. */
bool bt_network_simulator_pop_due(bt_network_simulator *simulator, bt_time now,
                                  bt_delayed_packet *packet);
bt_time bt_network_simulator_get_deadline(const bt_network_simulator *simulator);

#endif
