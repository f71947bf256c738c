/* Why a call failed or a stay in a room ended. The numbers travel on the wire and never change. */
#ifndef BATON_RESULT_H
#define BATON_RESULT_H

#define BATON_VERSION "0.2.0"

#if defined(_WIN32) && defined(BATON_BUILD_DLL)
#define BATON_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32) && !defined(BT_STANDARD_C)
#define BATON_API __attribute__((visibility("default")))
#else
#define BATON_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum baton_result {
    BATON_OK = 0,

    /* This machine */
    BATON_BAD_ARGUMENT = 1,
    BATON_BAD_URL = 2,
    BATON_BAD_LAYOUT = 3,
    BATON_NO_MEMORY = 4,
    BATON_SYSTEM_ERROR = 5,
    BATON_PORT_IN_USE = 6,

    /* Reaching a relay */
    BATON_UNKNOWN_ADDRESS = 7,
    BATON_NO_ANSWER = 8,
    BATON_WRONG_KEY = 9,
    BATON_VERSION_DIFFERS = 10,
    BATON_RELAY_FULL = 11,
    BATON_RELAY_DRAINING = 12,
    BATON_RATE_LIMITED = 13,
    BATON_ADDRESS_FULL = 14,

    /* Entering a room */
    BATON_HOSTING_DENIED = 15,
    BATON_WRONG_RELAY_PASSWORD = 16,
    BATON_NAME_TAKEN = 17,
    BATON_NO_SUCH_ROOM = 18,
    BATON_WRONG_PASSWORD = 19,
    BATON_ROOM_FULL = 20,
    BATON_ROOM_LOCKED = 21,
    BATON_ALREADY_STARTED = 22,
    BATON_NO_SPECTATORS = 23,
    BATON_GAME_DIFFERS = 24,
    BATON_LAYOUT_DIFFERS = 25,
    BATON_TICKET_REFUSED = 26,

    /* Leaving it */
    BATON_LEFT = 27,
    BATON_KICKED = 28,
    BATON_TIMED_OUT = 29,
    BATON_TOO_SLOW = 30,
    BATON_REPLACED = 31,
    BATON_ROOM_ENDED = 32,
    BATON_MASTER_LEFT = 33,
    BATON_RELAY_STOPPED = 34,
    BATON_CLOSED_BY_OPERATOR = 35,
    BATON_PROTOCOL_ERROR = 36,
    BATON_TOO_FEW_PLAYERS = 37,

    /* Calls made in a room */
    BATON_NOT_CONNECTED = 38,
    BATON_NOT_MASTER = 39,
    BATON_NO_SUCH_PLAYER = 40,
    BATON_CANNOT_LEAD = 41,
    BATON_WRONG_PHASE = 42,
    BATON_SLOT_TAKEN = 43,
    BATON_ONLY_WATCHING = 44,
    BATON_QUEUE_FULL = 45,
    BATON_TOO_LARGE = 46,
    BATON_NO_REPLY = 47,

    /* Accounts, bans and quotas */
    BATON_AUTH_REFUSED = 48,
    BATON_AUTH_EXPIRED = 49,
    BATON_BANNED = 50,
    BATON_TOO_MANY_ROOMS = 51,

    /* A cluster of relays */
    BATON_STORE_UNAVAILABLE = 52,

    BATON_STATE_TOO_LARGE = 53,

    BATON_RESULT_MAX = 255 /* a newer relay may give a reason that this header lacks */
} baton_result;

/* A word for scripts, such as "room_full". */
BATON_API const char *baton_result_name(baton_result result);
/* A sentence for people, which says what to do. */
BATON_API const char *baton_result_text(baton_result result);

#ifdef __cplusplus
}
#endif

#endif
