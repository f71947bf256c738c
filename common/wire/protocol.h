/* The sizes, limits and timeouts that the client and the relay must agree on. */
#ifndef BT_PROTOCOL_H
#define BT_PROTOCOL_H

#include "common/base/room_code.h"
#include "common/base/types.h"
#include "common/crypto/sizes.h"

enum {
    BT_PROTOCOL_VERSION = 2,
    BT_DEFAULT_PORT = 24816,
    BT_DEFAULT_DISCOVERY_PORT = 24817,

    BT_COOKIE_BYTES = 16,
    BT_FINGERPRINT_BYTES = 16,
    BT_SECRET_BYTES = 16, /* in a ticket */
    BT_LAYOUT_HASH_BYTES = 16,

    BT_PACKET_MAX_BYTES = 1232, /* the UDP payload of the minimum IPv6 MTU */
    BT_PACKET_MIN_BYTES = 508,  /* that of IPv4's 576 bytes; every path is assumed to carry it */
    BT_DATA_HEADER_BYTES = 9,
    BT_RELAY_DATA_HEADER_BYTES = 2,
    BT_BODY_MAX_BYTES = BT_PACKET_MAX_BYTES - BT_DATA_HEADER_BYTES - BT_TAG_BYTES,
    BT_STATE_MAX_BYTES = 1152,
    BT_LARGE_STATE_MAX_BYTES = 16384,
    BT_PRIVATE_OWNER_BYTES = 4, /* precedes each private block, and is not counted in the limits */
    BT_PACKED_STATE_MAX_BYTES = BT_LARGE_STATE_MAX_BYTES + 16 * BT_PRIVATE_OWNER_BYTES,
    BT_PRIVATE_DATA_MAX_BYTES = BT_PACKED_STATE_MAX_BYTES + 8, /* in a state frame */
    BT_FRAME_OVERHEAD_MAX_BYTES = 256, /* of a state frame, beyond its state */
    BT_FRAGMENTS_MAX = 48,             /* of one frame, without parity */
    BT_LAYOUT_MAX_BYTES = 4096,
    BT_INPUT_REPORT_MAX_BYTES = 640,
    BT_VIRTUAL_INPUT_MAX_BYTES = 4096, /* all virtual players together */
    BT_PEER_PACKET_MAX_BYTES = 1180,
    BT_PEER_ACK_MAX_BYTES = 128,
    BT_CONTROL_MAX_BYTES = 8704, /* without any state that it holds */
    BT_CONTROL_WITH_STATE_MAX_BYTES = BT_CONTROL_MAX_BYTES + BT_PACKED_STATE_MAX_BYTES,
    BT_NAME_MAX_BYTES = BT_ROOM_CODE_MAX_BYTES, /* room codes, game names and player names */
    BT_HOST_MAX_BYTES = 253,
    BT_TEXT_MAX_BYTES = 127,
    BT_TOKEN_MAX_BYTES = 256,
    BT_AUTH_TOKEN_MAX_BYTES = 2048,
    BT_ACCOUNT_MAX_BYTES = 128,
    BT_MATCH_KEY_MAX_BYTES = 64,
    BT_PROPERTIES_MAX_BYTES = 512, /* of one room or player, encoded */

    /* Member indexes: the player slots, then a dedicated master, then the spectators. */
    BT_SLOTS = 16,
    BT_DEDICATED_INDEX = BT_SLOTS,
    BT_FIRST_SPECTATOR_INDEX = BT_DEDICATED_INDEX + 1,
    BT_SPECTATORS = 64,
    BT_MAX_MEMBERS = BT_FIRST_SPECTATOR_INDEX + BT_SPECTATORS,
    BT_NO_MEMBER = 255,
    BT_FIRST_PLAYER_ID = 100, /* so that a slot number is never a valid player id */

    BT_TICK_RATE_MAX_HZ = 240,
    BT_SYNC_WINDOW_MAX_TICKS = 32,
    BT_TAKEOVER_MIN_MS = 500,
    BT_TIMEOUT_MIN_MS = 1000,
    BT_PAUSE_MAX_MS = 300000
};

/* Handshake packets and close reasons are retransmitted at this interval, for this duration. */
#define BT_RETRANSMIT_INTERVAL_US BT_MS(100)
#define BT_RETRANSMIT_DURATION_US BT_MS(2000)
/* The longest retransmit timeout of a leaving member. It is under 50 ms at 60 frames a second. */
#define BT_LEAVE_RETRANSMIT_US BT_MS(30)
/* Just under one frame at 60 Hz. */
#define BT_INPUT_RETRANSMIT_US BT_MS(15)
/* Idle time after which a player's keys are released. */
#define BT_KEY_RELEASE_TIMEOUT_US BT_MS(450)
/* Idle time after which a member is marked interrupted. */
#define BT_INTERRUPTION_TIMEOUT_US BT_MS(1000)

#endif
