/* The interface through which libbaton reaches an in-memory relay of libbaton-relay.
 *
 * Neither library links the other, so a baton_relay begins with a pointer to these functions. */
#ifndef BT_MEMORY_LINK_H
#define BT_MEMORY_LINK_H

#include "common/wire/protocol.h"

/* The host in an in-memory relay's invites. RFC 6761 ensures that it never resolves. */
#define BT_MEMORY_HOST "in-memory.invalid"

/* The two libraries may be of different releases. Raise it with any change to bt_memory_link. */
enum { BT_MEMORY_LINK_VERSION = 1 };

typedef struct bt_memory_relay bt_memory_relay;
typedef struct bt_memory_endpoint bt_memory_endpoint;

/* All of these are thread-safe. An endpoint stays valid after baton_relay_stop. */
typedef struct bt_memory_link {
    uint32_t version;
    /* Returns NULL if out of memory. */
    bt_memory_endpoint *(*open_endpoint)(bt_memory_relay *relay);
    void (*close_endpoint)(bt_memory_endpoint *endpoint);
    /* The relay handles the packet before this returns. */
    void (*send_packet)(bt_memory_endpoint *endpoint, bt_span packet);
    /* Returns the size of the next packet from the relay, or 0. */
    size_t (*receive_packet)(bt_memory_endpoint *endpoint, uint8_t packet[BT_PACKET_MAX_BYTES]);
    /* A bt_random.fill, whose context is the endpoint. */
    void (*fill_random)(void *endpoint, void *bytes, size_t size);

    bt_time (*get_time)(bt_memory_endpoint *endpoint);
    /* Lets the clock follow real time, unless baton_relay_advance_time has been called. */
    void (*start_real_time)(bt_memory_endpoint *endpoint);
    bool (*is_real_time)(bt_memory_endpoint *endpoint);
    /* Lets time pass, at most until `deadline` or the next packet. */
    void (*wait_for_packet)(bt_memory_endpoint *endpoint, bt_time deadline);
} bt_memory_link;

/* The first member of struct baton_relay. Both are NULL unless the relay is in_memory. */
typedef struct bt_memory_handle {
    const bt_memory_link *link;
    bt_memory_relay *relay;
} bt_memory_handle;

#endif
