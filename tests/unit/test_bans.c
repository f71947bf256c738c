/* The operator's ban list, against a linear search. */
#include "server/core/bans.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <stdio.h>

enum { LIST_COUNT = 300, MAX_BANS = 24, LOOKUP_COUNT = 200, ACCOUNT_COUNT = 30 };

/* Only the last byte varies, so ranges often nest and touch. */
static bt_range make_range(uint64_t *seed, uint32_t host_bits) {
    bt_range range = {bt_address_any(random_chance(seed, 0.5)),
                      (uint8_t)(BT_ADDRESS_BITS - host_bits)};
    range.address.ip[15] = (uint8_t)(random_below(seed, 256) >> host_bits << host_bits);
    return range;
}

static bool is_covered(const bt_ban *ban, const char *account, const bt_address *address) {
    return ban->account[0] ? strcmp(ban->account, account) == 0
                           : bt_range_contains(&ban->range, address);
}

static void make_account(uint64_t *seed, char account[BT_ACCOUNT_MAX_BYTES + 1]) {
    snprintf(account, BT_ACCOUNT_MAX_BYTES + 1, "%u", random_below(seed, ACCOUNT_COUNT));
}

TEST(sorted_list_covers_the_same_identities_as_a_linear_search) {
    uint64_t seed = 1;
    for (int list_index = 0; list_index < LIST_COUNT; list_index++) {
        bt_ban_list list = {0};
        for (uint32_t count = random_below(&seed, MAX_BANS); count > 0; count--) {
            bt_ban ban = {0};
            if (random_chance(&seed, 0.3)) make_account(&seed, ban.account);
            else if (random_chance(&seed, 0.02)) ban.range = (bt_range){0}; /* ::/0 */
            else ban.range = make_range(&seed, random_below(&seed, 8));
            ck_assert_int_eq(bt_ban_list_add(&list, &ban), BATON_OK);
        }
        bt_ban_list_sort(&list);
        for (int lookup = 0; lookup < LOOKUP_COUNT; lookup++) {
            char account[BT_ACCOUNT_MAX_BYTES + 1] = "";
            if (random_chance(&seed, 0.5)) make_account(&seed, account);
            const bt_address address = make_range(&seed, 0).address;
            bool expected = false;
            for (size_t i = 0; i < list.count; i++)
                expected |= is_covered(&list.bans[i], account, &address);
            ck_assert_int_eq(bt_ban_list_covers(&list, account, &address), expected);
        }
        bt_ban_list_clear(&list);
    }
}
