/* A cluster's messages to a client about other relays: redirects and fallback relays. */
#ifndef BT_REDIRECT_H
#define BT_REDIRECT_H

#include "baton_bytes.h"
#include "common/base/address.h"

enum {
    BT_RELAY_ENDPOINT_MAX_ADDRESSES = 2, /* one of each family */
    BT_WEBSOCKET_URL_MAX_BYTES = 255,
    BT_MAX_FALLBACK_RELAYS = 3,
    BT_CHECKPOINT_MAX_BYTES = 4096
};

/* How to reach one relay of a cluster. All of them have the same key. */
typedef struct bt_relay_endpoint {
    uint8_t address_count;
    bt_address addresses[BT_RELAY_ENDPOINT_MAX_ADDRESSES];
    char websocket_url[BT_WEBSOCKET_URL_MAX_BYTES + 1]; /* or "" */
} bt_relay_endpoint;

typedef struct bt_redirect {
    bt_relay_endpoint endpoint; /* without addresses: try the other known relays first */
    uint32_t context;           /* opaque; the client returns it in its next join request */
} bt_redirect;

/* Where a member resumes if its relay stops responding. */
typedef struct bt_fallback_list {
    uint8_t count;
    bt_relay_endpoint relays[BT_MAX_FALLBACK_RELAYS];
} bt_fallback_list;

void bt_relay_endpoint_write(baton_writer *w, const bt_relay_endpoint *endpoint);
void bt_relay_endpoint_read(baton_reader *r, bt_relay_endpoint *endpoint);
void bt_redirect_write(baton_writer *w, const bt_redirect *redirect);
void bt_redirect_read(baton_reader *r, bt_redirect *redirect);
void bt_fallback_list_write(baton_writer *w, const bt_fallback_list *list);
void bt_fallback_list_read(baton_reader *r, bt_fallback_list *list);

#endif
