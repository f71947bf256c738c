/* Applies the per-address limits. An IPv6 /64 counts as one address. */
#include "server/core/address_limits.h"

#include <sodium.h>
#include <stdlib.h>

#define HANDSHAKE_BURST_US BT_MS(4000) /* many players behind one NAT may join at once */
#define MINUTE_US BT_MS(60000)

enum { FAIR_SHARE_COST = 10 };

/* Added to a hash, so that the three kinds of count share one table. Members have offset 0. */
enum { ADDRESS_ROOMS_KEY_OFFSET = 1, ACCOUNT_ROOMS_KEY_OFFSET = 2 };

struct bt_member_count {
    uint64_t key;
    uint32_t members;
};

void bt_address_limits_init(bt_address_limits *limits, const bt_relay_limits *config,
                            const bt_random *random) {
    limits->config = config;
    random->fill(random->context, limits->hash_key, sizeof limits->hash_key);
}

void bt_address_limits_clear(bt_address_limits *limits) {
    bt_hash_table_clear(&limits->member_counts);
}

static bool is_exempt(const bt_address_limits *limits, const bt_address *address) {
    return !limits->config->limit_loopback && bt_address_is_loopback(address);
}

static uint64_t hash_address(const bt_address_limits *limits, const bt_address *address) {
    uint64_t key;
    const bt_address prefix = bt_address_get_limit_prefix(address);
    crypto_shorthash((uint8_t *)&key, prefix.ip, sizeof prefix.ip, limits->hash_key);
    return key;
}

static struct bt_address_rates *get_rates(bt_address_limits *limits, const bt_address *address) {
    const uint64_t key = hash_address(limits, address);
    struct bt_address_rates *rates = &limits->rates[key % BT_ADDRESS_RATE_ENTRIES];
    if (rates->key != key) *rates = (struct bt_address_rates){.key = key};
    return rates;
}

bool bt_address_limits_consume_handshake(bt_address_limits *limits, const bt_address *address,
                                         bt_time now) {
    return is_exempt(limits, address) ||
           bt_token_bucket_try_consume(&get_rates(limits, address)->handshakes, 1,
                                       limits->config->handshakes_per_address_per_s,
                                       HANDSHAKE_BURST_US, now);
}

bool bt_address_limits_consume_fair_share(bt_address_limits *limits, bt_handshake_kind kind,
                                          const bt_address *address, bt_time now) {
    return is_exempt(limits, address) ||
           bt_token_bucket_try_consume(&get_rates(limits, address)->fair_share_handshakes[kind],
                                       FAIR_SHARE_COST * bt_handshake_kind_get_cost(kind),
                                       limits->config->handshakes_per_address_per_s, BT_SECOND_US,
                                       now);
}

bool bt_address_limits_allow_attempt(bt_address_limits *limits, const bt_address *address,
                                     bt_time now) {
    return is_exempt(limits, address) ||
           bt_token_bucket_has_tokens(&get_rates(limits, address)->failed_attempts, MINUTE_US, now);
}

void bt_address_limits_record_failed_attempt(bt_address_limits *limits, const bt_address *address,
                                             bt_time now) {
    if (is_exempt(limits, address)) return;
    bt_token_bucket_consume(&get_rates(limits, address)->failed_attempts, 1,
                            limits->config->failed_attempts_per_address_per_min, MINUTE_US, now);
}

void bt_address_limits_record_unknown_code(bt_address_limits *limits, const bt_address *address,
                                           const char *code, bt_time now) {
    char normalized_code[BT_NAME_MAX_BYTES + 1];
    uint64_t key;
    bt_room_code_normalize(code, normalized_code);
    crypto_shorthash((uint8_t *)&key, (const uint8_t *)normalized_code, strlen(normalized_code),
                     limits->hash_key);
    key ^= hash_address(limits, address);
    struct bt_unknown_code *entry = &limits->unknown_codes[key % BT_UNKNOWN_CODE_ENTRIES];
    if (entry->key == key && now < entry->expiry) return;
    *entry = (struct bt_unknown_code){key, now + MINUTE_US};
    bt_address_limits_record_failed_attempt(limits, address, now);
}

static bool is_count_below(const bt_address_limits *limits, uint64_t key, uint32_t limit) {
    const bt_member_count *count = bt_hash_table_find(&limits->member_counts, key);
    return !count || count->members < limit;
}

bool bt_address_limits_has_capacity(const bt_address_limits *limits, const bt_address *address) {
    return is_count_below(limits, hash_address(limits, address),
                          limits->config->sessions_per_address) ||
           is_exempt(limits, address);
}

static bt_member_count *increment_count(bt_address_limits *limits, uint64_t key) {
    bt_member_count *count = bt_hash_table_find(&limits->member_counts, key);
    if (!count) {
        count = malloc(sizeof *count);
        if (!count || !bt_hash_table_add(&limits->member_counts, key, count)) {
            free(count);
            return NULL;
        }
        *count = (bt_member_count){.key = key};
    }
    count->members++;
    return count;
}

bt_member_count *bt_address_limits_add_member(bt_address_limits *limits,
                                              const bt_address *address) {
    return is_exempt(limits, address) ? NULL
                                      : increment_count(limits, hash_address(limits, address));
}

void bt_address_limits_remove_member(bt_address_limits *limits, bt_member_count *count) {
    if (!count || --count->members > 0) return;
    bt_hash_table_remove(&limits->member_counts, count->key);
    free(count);
}

static uint64_t get_address_rooms_key(const bt_address_limits *limits, const bt_address *address) {
    return hash_address(limits, address) + ADDRESS_ROOMS_KEY_OFFSET;
}

static uint64_t get_account_rooms_key(const bt_address_limits *limits, const char *account) {
    uint64_t key;
    crypto_shorthash((uint8_t *)&key, (const uint8_t *)account, strlen(account), limits->hash_key);
    return key + ACCOUNT_ROOMS_KEY_OFFSET;
}

bool bt_address_limits_allow_room(const bt_address_limits *limits, const bt_identity *identity) {
    return (is_exempt(limits, &identity->address) ||
            is_count_below(limits, get_address_rooms_key(limits, &identity->address),
                           limits->config->rooms_per_address)) &&
           is_count_below(limits, get_account_rooms_key(limits, identity->account),
                          limits->config->rooms_per_account);
}

void bt_address_limits_charge_room(bt_address_limits *limits, bt_room_charge *charge,
                                   const bt_identity *identity) {
    bt_address_limits_remove_member(limits, charge->address);
    bt_address_limits_remove_member(limits, charge->account);
    *charge = (bt_room_charge){0};
    if (identity && !is_exempt(limits, &identity->address))
        charge->address =
            increment_count(limits, get_address_rooms_key(limits, &identity->address));
    if (identity && identity->account[0])
        charge->account = increment_count(limits, get_account_rooms_key(limits, identity->account));
}
