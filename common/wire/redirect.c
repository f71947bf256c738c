/* Encodes and decodes endpoints, redirects and fallback lists. */
#include "common/wire/redirect.h"

#include "common/wire/extension.h"

void bt_relay_endpoint_write(baton_writer *w, const bt_relay_endpoint *endpoint) {
    baton_write_u8(w, endpoint->address_count);
    for (size_t i = 0; i < endpoint->address_count; i++) {
        baton_write_bytes(w, endpoint->addresses[i].ip, sizeof endpoint->addresses[i].ip);
        baton_write_u16(w, endpoint->addresses[i].port);
    }
    baton_write_text(w, endpoint->websocket_url);
    bt_extension_end_block(w);
}

void bt_relay_endpoint_read(baton_reader *r, bt_relay_endpoint *endpoint) {
    *endpoint = (bt_relay_endpoint){0};
    const uint8_t address_count = baton_read_u8(r);
    r->failed |= address_count > BT_RELAY_ENDPOINT_MAX_ADDRESSES;
    while (!r->failed && endpoint->address_count < address_count) {
        bt_address *address = &endpoint->addresses[endpoint->address_count++];
        baton_read_bytes(r, address->ip, sizeof address->ip);
        address->port = baton_read_u16(r);
        r->failed |= address->port == 0 || bt_address_is_any(address);
    }
    baton_read_text(r, endpoint->websocket_url, sizeof endpoint->websocket_url);
    bt_extension_read_block(r, BT_WITH_EXTENSIONS);
}

void bt_redirect_write(baton_writer *w, const bt_redirect *redirect) {
    bt_relay_endpoint_write(w, &redirect->endpoint);
    baton_write_varint(w, redirect->context);
}

void bt_redirect_read(baton_reader *r, bt_redirect *redirect) {
    bt_relay_endpoint_read(r, &redirect->endpoint);
    redirect->context = baton_read_varint(r);
}

void bt_fallback_list_write(baton_writer *w, const bt_fallback_list *list) {
    baton_write_u8(w, list->count);
    for (size_t i = 0; i < list->count; i++) bt_relay_endpoint_write(w, &list->relays[i]);
}

/* Relays beyond BT_MAX_FALLBACK_RELAYS are trailing bytes. */
void bt_fallback_list_read(baton_reader *r, bt_fallback_list *list) {
    list->count = (uint8_t)bt_min_u64(baton_read_u8(r), BT_MAX_FALLBACK_RELAYS);
    for (size_t i = 0; i < list->count; i++) bt_relay_endpoint_read(r, &list->relays[i]);
}
