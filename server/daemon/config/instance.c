/* Derives the settings of a machine's further relays from those of its first. */
#include "server/daemon/config/instance.h"

#include <string.h>

enum {
    INDEX_MAX = 1023,
    PORT_STRIDE = 10 /* adjacent ports, as 24816 and 24818 for metrics, then never collide */
};

static bool add_port_offset(uint16_t *port, uint32_t offset, bt_error *error) {
    if (*port + offset > UINT16_MAX)
        return bt_error_set(error, "port %u plus %u exceeds %d", *port, offset, UINT16_MAX);
    if (*port) *port = (uint16_t)(*port + offset);
    return true;
}

static bool add_port_offsets(bt_settings *settings, uint32_t offset, bt_error *error) {
    uint16_t port = (uint16_t)settings->port;
    if (!add_port_offset(&port, offset, error)) return false;
    settings->port = port;
    for (size_t i = 0; i < settings->web.listen.count; i++)
        if (!add_port_offset(&settings->web.listen.addresses[i].port, offset, error)) return false;
    return add_port_offset(&settings->metrics_listen.port, offset, error) &&
           add_port_offset(&settings->public_address.port, offset, error) &&
           add_port_offset(&settings->advertise.port, offset, error);
}

static bool derive_settings(uint32_t index, bt_settings *settings, bt_error *error) {
    if (!settings->store[0])
        return bt_error_set(error, "instances share rooms through a store: set store under "
                                   "[cluster], such as redis://127.0.0.1");
    const bt_setting *public_url = bt_settings_find("web", "public_url", error);
    if (settings->web.public_url[0] &&
        bt_settings_get_source(settings, public_url) == BT_SOURCE_FILE)
        return bt_error_set(error, "[web] public_url leads to instance 0: give each instance its "
                                   "own in BATON_WEB_PUBLIC_URL");
    settings->discovery = false;
    memset(settings->control_socket, 0, sizeof settings->control_socket);
    return add_port_offsets(settings, index * PORT_STRIDE, error);
}

bool bt_instance_apply(const char *index_text, bt_settings *settings, bt_error *error) {
    uint32_t index = 0;
    if (index_text && !bt_value_parse_unsigned(index_text, INDEX_MAX, &index))
        return bt_error_set(error, BT_INSTANCE_VARIABLE ": expected an integer from 0 to %d",
                            INDEX_MAX);
    return index == 0 || derive_settings(index, settings, error) ||
           bt_error_set(error, BT_INSTANCE_VARIABLE " = %u: %s", index, error->text);
}
