/* Hidden information: the master deals each of two players a hand that the other never receives. */
#include "loop.h"

#include <err.h>
#include <sys/random.h>

enum { DECK_SIZE = 52, HAND_SIZE = 5 };

struct hand {
    uint8_t cards[HAND_SIZE];
};

static const baton_var hand_vars[] = {BATON_ARRAY(struct hand, cards, BATON_U8), BATON_END};

static void shuffle_deck(uint8_t deck[DECK_SIZE]) {
    uint32_t random_values[DECK_SIZE] = {0};
    if (getentropy(random_values, sizeof random_values) != 0) err(1, "getentropy");
    for (uint32_t i = 0; i < DECK_SIZE; i++) {
        const uint32_t other = random_values[i] % (i + 1);
        deck[i] = deck[other];
        deck[other] = (uint8_t)(i + 1);
    }
}

static void handle_event(baton *net, const baton_event *event) {
    if (event->type != BATON_EVENT_STARTED || !baton_is_master(net)) return;
    uint8_t deck[DECK_SIZE] = {0};
    shuffle_deck(deck);
    for (int slot = 0; slot < baton_slots(net); slot++) {
        struct hand *hand = baton_get_private_player(net, slot);
        for (int i = 0; i < HAND_SIZE; i++) hand->cards[i] = deck[slot * HAND_SIZE + i];
    }
}

static void run_frame(baton *net) {
    if (baton_status_of(net).phase != BATON_PLAYING) return;
    const struct hand *hand = baton_get_private_player(net, BATON_SELF);
    engine_draw("hand ");
    for (int i = 0; i < HAND_SIZE; i++) engine_draw("%d ", hand->cards[i]);
}

int main(int argc, char **argv) {
    baton_options options = make_walk_options();
    options.private_player = (baton_block){sizeof(struct hand), hand_vars};
    options.max_players = 2; /* the match starts when the room is full */
    return run_game_loop(host_or_join(argc, argv, options),
                         (struct callbacks){.handle_event = handle_event, .run_frame = run_frame});
}
