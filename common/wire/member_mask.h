/* A set of member indexes, for use with bt_bitset_test and bt_bitset_assign. */
#ifndef BT_MEMBER_MASK_H
#define BT_MEMBER_MASK_H

#include "common/wire/protocol.h"

typedef struct bt_member_mask {
    uint8_t bits[(BT_MAX_MEMBERS + 7) / 8];
} bt_member_mask;

#endif
