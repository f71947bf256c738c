/* The name and the message of each baton_result. */
#include "baton_result.h"

#include <stddef.h>

#ifdef __EMSCRIPTEN__
#define BROWSER_ADVICE                                                                             \
    " A browser needs the relay's [web] enabled or, for a host name, [web] listen."
#else
#define BROWSER_ADVICE ""
#endif

typedef struct result_strings {
    const char *name, *text;
} result_strings;

/* clang-format off */
static const result_strings results[] = {
    [BATON_OK] = {"ok",
        "Success."},
    [BATON_BAD_ARGUMENT] = {"bad_argument",
        "Invalid argument: an argument or option is missing or out of range. See baton.h."},
    [BATON_BAD_URL] = {"bad_url",
        "Invalid URL: expected host[:port][/room] or a complete invite."},
    [BATON_BAD_LAYOUT] = {"bad_layout",
        "Invalid layout: a variable does not match its struct, or the state is too large. "
        "See baton_error."},
    [BATON_NO_MEMORY] = {"no_memory",
        "Out of memory: an allocation failed."},
    [BATON_SYSTEM_ERROR] = {"system_error",
        "Cannot create a socket or a thread. Check the network and the open file limit."},
    [BATON_PORT_IN_USE] = {"port_in_use",
        "The port is in use. Stop the process that is bound to it, or choose another port."},
    [BATON_UNKNOWN_ADDRESS] = {"unknown_address",
        "Cannot resolve the relay's host name. Check the name and the network connection."},
    [BATON_NO_ANSWER] = {"no_answer",
        "No response from the relay. Check its address, that it is running, and that firewalls "
        "allow its port." BROWSER_ADVICE},
    [BATON_WRONG_KEY] = {"wrong_key",
        "The relay's key does not match the pinned fingerprint, so the relay may be impersonated. "
        "Get a new invite."},
    [BATON_VERSION_DIFFERS] = {"version_differs",
        "Protocol version mismatch. Update the game or the relay, whichever is older."},
    [BATON_RELAY_FULL] = {"relay_full",
        "The relay is at capacity. Retry later, or use another relay."},
    [BATON_STORE_UNAVAILABLE] = {"store_unavailable",
        "The relay cannot reach its cluster's store, so it cannot find or create a room. Retry "
        "later."},
    [BATON_RELAY_DRAINING] = {"relay_draining",
        "The relay is draining and accepts no new rooms. Use another relay."},
    [BATON_RATE_LIMITED] = {"rate_limited",
        "Rate limit exceeded for your address. Retry in a minute."},
    [BATON_ADDRESS_FULL] = {"address_full",
        "Session limit reached for your address. Close a session, or raise the relay's "
        "`sessions_per_address`."},
    [BATON_HOSTING_DENIED] = {"hosting_denied",
        "Your address is not allowed to create rooms. The relay's operator can add it to the "
        "`hosting` setting."},
    [BATON_WRONG_RELAY_PASSWORD] = {"wrong_relay_password",
        "The relay password is missing or incorrect. It is required to create a room."},
    [BATON_NAME_TAKEN] = {"name_taken",
        "The room name is in use. Join that room, or choose another name."},
    [BATON_NO_SUCH_ROOM] = {"no_such_room",
        "No room has this code. Check the code, or get a new invite."},
    [BATON_WRONG_PASSWORD] = {"wrong_password",
        "The room password is missing or incorrect, or the room has none."},
    [BATON_ROOM_FULL] = {"room_full",
        "The room is full. Retry when a player has left."},
    [BATON_ROOM_LOCKED] = {"room_locked",
        "The room is locked. Only its master can unlock it."},
    [BATON_ALREADY_STARTED] = {"already_started",
        "The match has started, and the room does not allow late joins. Retry when it is back in "
        "the lobby."},
    [BATON_NO_SPECTATORS] = {"no_spectators",
        "The room has reached its spectator limit, which its host sets."},
    [BATON_GAME_DIFFERS] = {"game_differs",
        "The room's game name or version differs from options.game. Run the same game as the "
        "host."},
    [BATON_LAYOUT_DIFFERS] = {"layout_differs",
        "The room's layout differs from this build's. Run the same build as the host."},
    [BATON_TICKET_REFUSED] = {"ticket_refused",
        "The ticket is no longer valid. Join with an invite."},
    [BATON_LEFT] = {"left",
        "The player left the room, and can join again with an invite."},
    [BATON_KICKED] = {"kicked",
        "The player was kicked from the room."},
    [BATON_TIMED_OUT] = {"timed_out",
        "The connection timed out. Check the network and join again."},
    [BATON_TOO_SLOW] = {"too_slow",
        "The player stalled a synchronised room, or stopped reading messages. Call baton_poll "
        "every frame."},
    [BATON_REPLACED] = {"replaced",
        "The slot was taken over: by another process with the same ticket, or by a human "
        "replacing a virtual player."},
    [BATON_ROOM_ENDED] = {"room_ended",
        "The room has ended. Host or join another room."},
    [BATON_MASTER_LEFT] = {"master_left",
        "The master left, and no member could take over. Set can_lead to enable host migration."},
    [BATON_RELAY_STOPPED] = {"relay_stopped",
        "The relay has shut down. Use another relay."},
    [BATON_CLOSED_BY_OPERATOR] = {"closed_by_operator",
        "The relay's operator closed the room."},
    [BATON_PROTOCOL_ERROR] = {"protocol_error",
        "The peer violated the protocol. Update the game and the relay, and report a bug if it "
        "recurs."},
    [BATON_TOO_FEW_PLAYERS] = {"too_few_players",
        "The room has fewer than min_players. Wait for more players, or set fill_virtual."},
    [BATON_NOT_CONNECTED] = {"not_connected",
        "The handle is not in a room. This call is valid between BATON_EVENT_CONNECTED and "
        "BATON_EVENT_CLOSED."},
    [BATON_NOT_MASTER] = {"not_master",
        "Only the master may make this call. Check baton_is_master."},
    [BATON_NO_SUCH_PLAYER] = {"no_such_player",
        "The player id is not in the room. Check baton_slot_of."},
    [BATON_CANNOT_LEAD] = {"cannot_lead",
        "The player cannot become master. Both the player and the host must set can_lead."},
    [BATON_WRONG_PHASE] = {"wrong_phase",
        "This call is not valid in the room's current phase. Check baton_status_of."},
    [BATON_SLOT_TAKEN] = {"slot_taken",
        "The slot is occupied by a human player. Choose an empty slot."},
    [BATON_ONLY_WATCHING] = {"only_watching",
        "This call is not available to spectators. Join as a player."},
    [BATON_QUEUE_FULL] = {"queue_full",
        "The send queue is full. Call baton_poll and baton_flush, then retry."},
    [BATON_TOO_LARGE] = {"too_large",
        "The data exceeds the size limit in baton.h. Send it in smaller parts."},
    [BATON_NO_REPLY] = {"no_reply",
        "The request timed out. Retry, or increase its timeout."},
    [BATON_AUTH_REFUSED] = {"auth_refused",
        "The auth token is missing or invalid. Get one from the game's backend."},
    [BATON_AUTH_EXPIRED] = {"auth_expired",
        "The auth token has expired. Get a new one from the game's backend."},
    [BATON_BANNED] = {"banned",
        "The account or address is banned from this room or relay."},
    [BATON_STATE_TOO_LARGE] = {"state_too_large",
        "The state exceeds this relay's max_state_bytes. Shrink it, or use another relay."},
    [BATON_TOO_MANY_ROOMS] = {"too_many_rooms",
        "Room limit reached for your address or account. Close a room, or raise the relay's "
        "`rooms_per_address` or `rooms_per_account`."},
};
/* clang-format on */

static result_strings get_strings(baton_result result) {
    if ((size_t)result < sizeof results / sizeof results[0]) return results[result];
    return (result_strings){"unknown", "Unknown result code from a newer relay. Update the game."};
}

const char *baton_result_name(baton_result result) {
    return get_strings(result).name;
}

const char *baton_result_text(baton_result result) {
    return get_strings(result).text;
}
