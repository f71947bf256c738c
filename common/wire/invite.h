/* Parses and formats Baton URLs: an address, an invite, a ticket, or an embedded relay's URL.
 *
 *     [baton://]host[:port][/ROOM][#fingerprint]
 *     baton-ticket://host:port/ROOM#fingerprint/ticket
 *     baton-host://host:port#fingerprint/key
 */
#ifndef BT_INVITE_H
#define BT_INVITE_H

#include "common/wire/protocol.h"

enum { BT_INVITE_TEXT_BYTES = 384, BT_TICKET_TEXT_BYTES = 448 };

typedef enum bt_invite_kind { BT_INVITE_PLAIN, BT_INVITE_TICKET, BT_INVITE_HOSTING } bt_invite_kind;

typedef struct bt_ticket {
    uint64_t room_id;
    uint32_t player_id;
    uint8_t secret[BT_SECRET_BYTES];
} bt_ticket;

typedef struct bt_invite {
    bt_invite_kind kind;
    char host[BT_HOST_MAX_BYTES + 1]; /* a name, or an address without brackets */
    uint16_t port;
    char room[BT_NAME_MAX_BYTES + 1]; /* or "" */
    bool pinned;
    uint8_t fingerprint[BT_FINGERPRINT_BYTES];
    bt_ticket ticket;                  /* BT_INVITE_TICKET */
    uint8_t hosting_key[BT_KEY_BYTES]; /* BT_INVITE_HOSTING: replaces the relay password's key */
} bt_invite;

/* Returns NULL on success, or a static error message. A missing port becomes `default_port`. */
const char *bt_invite_parse(const char *text, uint16_t default_port, bt_invite *invite);
void bt_invite_format(const bt_invite *invite, char *text, size_t capacity);

/* The first 128 bits of the key's SHA-256. */
void bt_compute_fingerprint(const uint8_t public_key[BT_KEY_BYTES],
                            uint8_t out[BT_FINGERPRINT_BYTES]);

#endif
