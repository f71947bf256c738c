/* The platformer's rules and game loop. */
#include "tests/sim/platformer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARMUP_MS = 3000, HOLD_MIN_MS = 60, HOLD_RANGE_MS = 380, DRIFT_PPM = 200 };

const sim_link platformer_lossy_link = {.delay_ms = 28, .jitter_ms = 20, .loss = 0.03};

static const baton_var shot_vars[] = {BATON_VAR(struct shot, x, BATON_F32 | BATON_LINEAR),
                                      BATON_VAR(struct shot, ticks_left, BATON_U8),
                                      BATON_VAR(struct shot, serial, BATON_U8 | BATON_JUMP),
                                      BATON_END};
static const baton_var player_vars[] = {BATON_VAR(struct player, x, BATON_F32 | BATON_LINEAR),
                                        BATON_VAR(struct player, raw, BATON_F32),
                                        BATON_STRUCT(struct player, shot, shot_vars),
                                        BATON_VAR(struct player, life, BATON_U8 | BATON_JUMP),
                                        BATON_VAR(struct player, is_riding, BATON_BOOL),
                                        BATON_VAR(struct player, is_solid, BATON_BOOL),
                                        BATON_END};
static const baton_var world_vars[] = {
    BATON_VAR(struct world, platform_x, BATON_F32 | BATON_LINEAR), BATON_END};

static void move_player(void *block, const baton_input *input, const void *common, void *user) {
    struct player *player = block;
    (void)common, (void)user;
    const float heading =
        (float)(bt_bitset_test(input->held, KEY_RIGHT) - bt_bitset_test(input->held, KEY_LEFT)) +
        (float)input->axes[0] / INT16_MAX;
    player->x += heading * (1 + player->extra_speed);
    player->raw += heading * (1 + player->extra_speed);
}

static float get_platform_x(uint32_t tick) {
    return (float)abs((int)(tick % (2 * PLATFORM_RANGE)) - PLATFORM_RANGE);
}

static void step_player(const baton_step *step, int slot) {
    struct player *player = step->players[slot];
    move_player(player, step->inputs[slot], step->common, NULL);
    for (int i = 0; i < step->slots; i++) {
        const struct player *other = step->players[i];
        if (i != slot && other->is_solid && fabsf(player->x - other->x) < BODY_WIDTH)
            player->x = other->x + copysignf(BODY_WIDTH, player->x - other->x);
    }
    if (player->shot.ticks_left > 0) player->shot.x++, player->shot.ticks_left--;
    if (!bt_bitset_test(step->inputs[slot]->pressed, KEY_LAUNCH)) return;
    player->shot = (struct shot){player->x, SHOT_TICKS, (uint8_t)(player->shot.serial + 1)};
    if (!step->is_replay && slot == step->local_slot) ((participant *)step->user)->sound_count++;
}

static void step_game(const baton_step *step) {
    struct world *world = step->common;
    const float platform_step = get_platform_x(step->tick) - world->platform_x;
    world->platform_x += platform_step;
    for (int slot = 0; slot < step->slots; slot++) {
        struct player *player = step->players[slot];
        if (player->is_riding) player->x += platform_step;
        if (step->inputs[slot]) step_player(step, slot);
    }
}

static void run_tick(sim_member *member) {
    participant *self = member->user;
    baton_step step;
    if (!bt_client_make_step(member->client, &step)) return;
    if (self->game->options.predict) bt_client_run_step(member->client, &step);
    else step_game(&step);
    if (self->game->after_step) self->game->after_step(self);
}

static void store_log_line(const char *line, void *user) {
    participant *self = user;
    if (!strstr(line, "predict")) return;
    self->misprediction_count += strstr(line, "misprediction") != NULL;
    snprintf(self->log_line, sizeof self->log_line, "%s", line);
}

void platformer_init(platformer *game, sim_world *world, int rate_variant, prediction_mode mode) {
    *game = (platformer){.world = world, .options = sim_get_default_options()};
    baton_options *options = &game->options;
    options->player = (baton_block){sizeof(struct player), player_vars};
    options->common = (baton_block){sizeof(struct world), world_vars};
    options->max_players = MEMBER_COUNT + 1;
    options->tick_rate = rate_variant / 2 == 0 ? 20 : 60;
    options->state_rate = rate_variant / 2 == 2 ? 20 : 0;
    options->move = mode == WITH_MOVE ? move_player : NULL;
    options->predict = mode == WITH_PREDICT ? step_game : NULL;
    options->can_lead = true;
    options->log = store_log_line;
    options->log_level = BATON_LOG_MISPREDICTIONS;
    world->link = platformer_lossy_link;
    world->frame_hz = rate_variant % 2 ? 144 : 60;
}

void platformer_start(platformer *game) {
    for (int i = 0; i < MEMBER_COUNT; i++) {
        participant *self = &game->participants[i];
        game->options.user = self;
        sim_member *member = (i ? sim_join : sim_host)(game->world, &game->options);
        *self = (participant){.game = game, .member = member};
        member->user = self;
        member->clock_ppm = i == PLAYER ? DRIFT_PPM : 0;
        member->frame_jitter_us = 1000;
        SIM_EXPECT_EVENT(member, 5000, BATON_EVENT_CONNECTED);
        member->game = (sim_game){.on_tick = run_tick, .on_draw = platformer_draw};
    }
    sim_run(game->world, WARMUP_MS);
}

struct player *platformer_get_player(const participant *reader, int slot) {
    return bt_client_get_block(reader->member->client, slot);
}

const void *platformer_get_view(const participant *reader, int slot) {
    return bt_client_get_view(reader->member->client, slot, sim_get_clock(reader->member));
}

void platformer_walk_randomly(sim_member *member) {
    participant *self = member->user;
    uint64_t *seed = &member->world->seed;
    if (member->world->now < self->turn_time) return;
    self->turn_time = member->world->now + BT_MS(HOLD_MIN_MS + random_below(seed, HOLD_RANGE_MS));
    self->heading = (int)random_below(seed, 3) - 1;
    bt_client_set_key(member->client, BATON_SELF, KEY_LEFT, self->heading < 0);
    bt_client_set_key(member->client, BATON_SELF, KEY_RIGHT, self->heading > 0);
}

void platformer_draw(sim_member *member) {
    participant *self = member->user;
    for (int slot = 0; slot < MEMBER_COUNT; slot++)
        self->drawn[slot] = *(const struct player *)platformer_get_view(self, slot);
    self->drawn_world = *(const struct world *)platformer_get_view(self, BATON_COMMON);
}
