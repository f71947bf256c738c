/* Rate limits, and counts of members and rooms, for each source address and account. */
#ifndef BT_ADDRESS_LIMITS_H
#define BT_ADDRESS_LIMITS_H

#include "common/base/hash_table.h"
#include "common/base/token_bucket.h"
#include "server/core/relay.h"

enum { BT_ADDRESS_RATE_ENTRIES = 4096, BT_UNKNOWN_CODE_ENTRIES = 1024 };

/* A transport's TLS or DTLS handshakes have their own fair share and total rate, so that neither
 * kind starves the other. */
typedef enum bt_handshake_kind {
    BT_HANDSHAKE_NOISE,
    BT_HANDSHAKE_TLS,
    BT_HANDSHAKE_KINDS
} bt_handshake_kind;

/* Its CPU time, in Noise handshakes. */
static inline uint64_t bt_handshake_kind_get_cost(bt_handshake_kind kind) {
    return kind == BT_HANDSHAKE_TLS ? 8 : 1;
}

/* The number of members or rooms of one address prefix or account. */
typedef struct bt_member_count bt_member_count;

/* The counts that include one room. Each may be NULL. */
typedef struct bt_room_charge {
    bt_member_count *address, *account;
} bt_room_charge;

typedef struct bt_address_limits {
    const bt_relay_limits *config;
    uint8_t hash_key[16];
    bt_hash_table member_counts;
    /* A direct-mapped cache, so that unauthenticated peers allocate no memory. An evicted address
     * starts again with full buckets. */
    struct bt_address_rates {
        uint64_t key;
        bt_token_bucket handshakes, fair_share_handshakes[BT_HANDSHAKE_KINDS], failed_attempts;
    } rates[BT_ADDRESS_RATE_ENTRIES];
    /* A direct-mapped cache of the unknown room codes that each address has been charged for. */
    struct bt_unknown_code {
        uint64_t key;
        bt_time expiry;
    } unknown_codes[BT_UNKNOWN_CODE_ENTRIES];
} bt_address_limits;

/* `config` must outlive `limits`. */
void bt_address_limits_init(bt_address_limits *limits, const bt_relay_limits *config,
                            const bt_random *random);
void bt_address_limits_clear(bt_address_limits *limits);

/* False if `address` exceeds handshakes_per_address_per_s. */
bool bt_address_limits_consume_handshake(bt_address_limits *limits, const bt_address *address,
                                         bt_time now);
/* False if `address` exceeds its fair share, which is a tenth of that rate. */
bool bt_address_limits_consume_fair_share(bt_address_limits *limits, bt_handshake_kind kind,
                                          const bt_address *address, bt_time now);
/* False if `address` exceeds failed_attempts_per_address_per_min. */
bool bt_address_limits_allow_attempt(bt_address_limits *limits, const bt_address *address,
                                     bt_time now);
void bt_address_limits_record_failed_attempt(bt_address_limits *limits, const bt_address *address,
                                             bt_time now);
/* Counts as a failed attempt once a minute for each code. Repeating a code is no new guess, and
 * happens for every player whose room is on another relay of the same host name. */
void bt_address_limits_record_unknown_code(bt_address_limits *limits, const bt_address *address,
                                           const char *code, bt_time now);

/* False if `address` has reached sessions_per_address. */
bool bt_address_limits_has_capacity(const bt_address_limits *limits, const bt_address *address);
/* NULL if `address` is exempt or allocation fails. */
bt_member_count *bt_address_limits_add_member(bt_address_limits *limits, const bt_address *address);
/* `count` may be NULL. */
void bt_address_limits_remove_member(bt_address_limits *limits, bt_member_count *count);

/* False if `identity` has reached rooms_per_address or rooms_per_account. */
bool bt_address_limits_allow_room(const bt_address_limits *limits, const bt_identity *identity);
/* Moves a room's `charge` to `identity`, or releases it if `identity` is NULL. */
void bt_address_limits_charge_room(bt_address_limits *limits, bt_room_charge *charge,
                                   const bt_identity *identity);

#endif
