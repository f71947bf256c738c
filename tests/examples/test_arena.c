/* Tests arena without a window: a host and a guest in one process. */
#include "client/examples/arena/controls.h"
#include "client/examples/arena/match.h"
#include "tests/harness.h"

enum { TIMEOUT_MS = 30000, GUEST_SLOT = 6, STANDING_TICKS = 60, STANDING_FRAME_TICKS = 30 };

static baton_relay *relay;
static struct match host, guest;

static void play_frame(void) {
    for (SDL_Event event; SDL_PollEvent(&event);) {
        controls_watch_gamepads(&event);
        controls_send(guest.net, &event);
    }
    ck_assert_msg(match_run_frame(&host), "%s", baton_error(host.net));
    ck_assert_msg(!guest.net || match_run_frame(&guest), "%s", baton_error(guest.net));
    baton_wait(host.net, 4);
}

#define PLAY_UNTIL(condition)                                                                      \
    for (const Uint64 deadline_ms = SDL_GetTicks64() + TIMEOUT_MS; !(condition); play_frame())     \
    ck_assert_msg(SDL_GetTicks64() < deadline_ms, "timed out waiting for %s", #condition)

static int count_bots(void) {
    int bots = 0;
    for (int slot = 0; slot < SLOTS; slot++)
        bots += baton_slot_of(host.net, slot).kind == BATON_VIRTUAL;
    return bots;
}

/* Starts a match without bots, and returns the guest's standing fighter in the guest's state. */
static const struct fighter *start_match(void) {
    SDL_SetHint(SDL_HINT_JOYSTICK_ALLOW_BACKGROUND_EVENTS, "1");
    ck_assert_int_eq(SDL_Init(SDL_INIT_GAMECONTROLLER), 0);
    ck_assert_int_eq(baton_relay_start(&(baton_relay_options){.listen = "127.0.0.1"}, &relay),
                     BATON_OK);
    ck_assert_int_eq(match_host(&host, "Ada", baton_relay_url(relay)), BATON_OK);
    PLAY_UNTIL(baton_status_of(host.net).phase == BATON_PLAYING);
    ck_assert_int_eq(count_bots(), GUEST_SLOT - 1);
    ck_assert_int_eq(match_join(&guest, "Bram", baton_invite(host.net)), BATON_OK);
    PLAY_UNTIL(baton_status_of(guest.net).slot == GUEST_SLOT);
    for (int left = GUEST_SLOT - 2; left >= 0; left--) {
        match_remove_bot(&host);
        PLAY_UNTIL(count_bots() == left);
    }
    const struct fighter *fighter = baton_player(guest.net, GUEST_SLOT);
    PLAY_UNTIL(fighter->health > 0 && fighter->animation == STANDING);
    return fighter;
}

static void end_match(void) {
    match_leave(&guest);
    match_leave(&host);
    baton_relay_stop(relay);
    SDL_Quit();
}

TEST(gamepad_axes_move_aim_and_fire) {
    const struct fighter *fighter = start_match();
    const float x = fighter->x;
    SDL_Joystick *pad = SDL_JoystickOpen(SDL_JoystickAttachVirtual(
        SDL_JOYSTICK_TYPE_GAMECONTROLLER, SDL_CONTROLLER_AXIS_MAX, SDL_CONTROLLER_BUTTON_MAX, 0));
    ck_assert_ptr_nonnull(pad);
    play_frame();
    SDL_JoystickSetVirtualAxis(pad, SDL_CONTROLLER_AXIS_LEFTX, INT16_MAX);
    PLAY_UNTIL(fighter->x > x && fighter->animation == RUNNING);
    SDL_JoystickSetVirtualAxis(pad, SDL_CONTROLLER_AXIS_RIGHTY, INT16_MAX);
    PLAY_UNTIL(fighter->aim == 0x4000);
    ck_assert_int_eq(fighter->reload_ticks, 0);
    SDL_JoystickSetVirtualAxis(pad, SDL_CONTROLLER_AXIS_TRIGGERRIGHT, INT16_MAX);
    PLAY_UNTIL(fighter->reload_ticks > 0);
    SDL_JoystickClose(pad);
    end_match();
}

TEST(prediction_moves_local_fighter_before_master_responds) {
    const struct fighter *fighter = start_match();
    const uint32_t start_tick = baton_state_tick(guest.net) + TICK_RATE_HZ / 4;
    PLAY_UNTIL(baton_state_tick(guest.net) > start_tick);
    const float x = fighter->x;
    baton_set_key(guest.net, BATON_SELF, KEY_RIGHT, true);
    const struct fighter *view = baton_view_player(guest.net, GUEST_SLOT);
    for (int frame = 0; frame < TICK_RATE_HZ && view->x <= x; frame++) { /* the host does not run */
        baton_wait(guest.net, 16);
        match_run_frame(&guest);
        view = baton_view_player(guest.net, GUEST_SLOT);
    }
    ck_assert_float_gt(view->x, x);
    ck_assert_float_eq(fighter->x, x);
    end_match();
}

TEST(own_shot_is_drawn_on_frame_of_press) {
    start_match();
    const struct world *view = baton_view_common(guest.net);
    const struct shot *shot = &view->shots[(size_t)GUEST_SLOT * SHOTS_PER_FIGHTER];
    ck_assert_int_eq(shot->ticks_left, 0);
    baton_set_key(guest.net, BATON_SELF, KEY_FIRE, true);
    match_run_frame(&guest);
    baton_view_common(guest.net);
    ck_assert_int_gt(shot->ticks_left, SPARK_TICKS);
    end_match();
}

TEST(beam_hits_running_fighter_where_lagging_guest_draws_it) {
    start_match();
    match_toggle_lag(&guest);
    struct fighter *target = baton_player(host.net, 0),
                   *shooter = baton_player(host.net, GUEST_SLOT);
    const struct fighter *drawn = baton_view_player(guest.net, 0);
    *shooter = (struct fighter){12.5F * TILE, 4.5F * TILE, .life = 2, .health = FULL_HEALTH};
    *target = (struct fighter){2.5F * TILE, 1.5F * TILE, .life = 2, .health = FULL_HEALTH};
    baton_set_key(host.net, BATON_SELF, KEY_RIGHT, true);
    PLAY_UNTIL(baton_view_player(guest.net, 0) && drawn->life == 2 && drawn->x > shooter->x);
    baton_set_mouse(guest.net, BATON_SELF, (int)drawn->x, (int)drawn->y, true);
    baton_set_key(guest.net, BATON_SELF, KEY_BEAM, true);
    PLAY_UNTIL(shooter->beam_ticks > 0);
    ck_assert_float_gt(target->x - drawn->x, BODY_RADIUS);
    ck_assert_int_lt(target->health, FULL_HEALTH);
    end_match();
}

/* Constant while a standing fighter's animation advances once per tick. */
static unsigned get_animation_offset(const struct fighter *fighter) {
    const unsigned elapsed = fighter->frame * (unsigned)STANDING_FRAME_TICKS + fighter->timer;
    return (baton_state_tick(guest.net) + STANDING_TICKS - elapsed) % STANDING_TICKS;
}

TEST(animation_phase_is_preserved_across_handover) {
    const struct fighter *fighter = start_match();
    PLAY_UNTIL(fighter->frame == 1); /* so that a reset is detectable */
    const unsigned offset = get_animation_offset(fighter);
    match_hand_over(&host);
    PLAY_UNTIL(baton_is_master(guest.net));
    const uint32_t end_tick = baton_state_tick(guest.net) + TICK_RATE_HZ / 4;
    PLAY_UNTIL(baton_state_tick(guest.net) > end_tick);
    /* The first state of a new master has a tick of its own. */
    ck_assert_uint_eq(get_animation_offset(fighter), (offset + 1) % STANDING_TICKS);
    end_match();
}
