/* Identifies the quick-match rooms that are interchangeable for a player. */
#include "server/core/match_pool.h"

#include <sodium.h>

bt_match_pool bt_match_pool_compute(const bt_room_settings *settings, bt_span layout) {
    bt_match_pool pool;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof pool.hash);
    /* The terminating zeros delimit the two texts. */
    crypto_generichash_update(&state, (const uint8_t *)settings->game, strlen(settings->game) + 1);
    crypto_generichash_update(&state, (const uint8_t *)settings->match_key,
                              strlen(settings->match_key) + 1);
    crypto_generichash_update(&state, layout.data, layout.size);
    crypto_generichash_final(&state, pool.hash, sizeof pool.hash);
    return pool;
}
