/* The local member's view of its room: settings, own identity, roster and role. */
#include "client/core/room/membership.h"

#include "baton.h"

void bt_membership_init(bt_membership *membership, const bt_join_accept *accept) {
    membership->settings = accept->settings;
    membership->member_index = accept->member_index;
    membership->player_id = accept->player_id;
}

bool bt_membership_is_valid_roster(const bt_membership *membership, const bt_roster *roster) {
    const bt_roster_entry *own_entry = &roster->members[membership->member_index];
    return bt_roster_fits(roster, &membership->settings) &&
           own_entry->player_id == membership->player_id && own_entry->incarnation != 0 &&
           roster->round >= membership->roster.round &&
           roster->generation >= membership->roster.generation;
}

void bt_membership_set_roster(bt_membership *membership, const bt_roster *roster) {
    membership->roster = *roster;
    membership->has_roster = true;
}

void bt_membership_set_master(bt_membership *membership, bool is_master) {
    membership->is_master = is_master;
}

int bt_membership_get_slot_count(const bt_membership *membership) {
    return membership->has_roster ? membership->settings.max_players : 0;
}

int bt_membership_get_own_slot(const bt_membership *membership) {
    return membership->has_roster ? bt_member_index_to_slot(membership->member_index) : -1;
}

const bt_roster_entry *bt_membership_get_slot_entry(const bt_membership *membership, int slot) {
    if (slot == BATON_SELF) slot = bt_membership_get_own_slot(membership);
    if (slot < 0 || slot >= bt_membership_get_slot_count(membership)) return NULL;
    return &membership->roster.members[slot];
}

int bt_member_index_to_slot(uint8_t member_index) {
    return member_index < BT_SLOTS ? member_index : -1;
}

uint16_t bt_membership_get_occupied_slots(const bt_membership *membership) {
    uint16_t mask = 0;
    for (size_t slot = 0; slot < BT_SLOTS; slot++)
        if (membership->roster.members[slot].player_id) mask |= (uint16_t)(1U << slot);
    return mask;
}
