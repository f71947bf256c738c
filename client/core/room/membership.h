/* The local member's view of its room: settings, own identity, roster and role. */
#ifndef BT_MEMBERSHIP_H
#define BT_MEMBERSHIP_H

#include "common/wire/control.h"

typedef struct bt_membership {
    /* Set by the first join, and constant from then on. */
    bt_room_settings settings;
    uint8_t member_index;
    uint32_t player_id;

    /* These change only while the game polls, so they can lag behind the network. */
    bool has_roster;
    bool is_master;
    bt_roster roster;
} bt_membership;

void bt_membership_init(bt_membership *membership, const bt_join_accept *accept);
/* False if `roster` contradicts the settings or the local identity, or precedes the current one. */
bool bt_membership_is_valid_roster(const bt_membership *membership, const bt_roster *roster);
void bt_membership_set_roster(bt_membership *membership, const bt_roster *roster);
void bt_membership_set_master(bt_membership *membership, bool is_master);

/* 0 before the first roster. */
int bt_membership_get_slot_count(const bt_membership *membership);
/* -1 before the first roster, and for a spectator or a dedicated master. */
int bt_membership_get_own_slot(const bt_membership *membership);
/* `slot` may be BATON_SELF. Returns NULL if the room has no such slot. */
const bt_roster_entry *bt_membership_get_slot_entry(const bt_membership *membership, int slot);
/* The player slot of a member index, or -1 if it has none. */
int bt_member_index_to_slot(uint8_t member_index);
/* One bit for each slot that has a human or virtual player. */
uint16_t bt_membership_get_occupied_slots(const bt_membership *membership);

#endif
