/* Draws the map, and the view that Baton has interpolated and predicted. */
#include "scene.h"

#include "../chat_log.h"

enum { WALL_FACE_PIXELS = 5, BODY_LIFT_PIXELS = 3, GUN_REACH_PIXELS = 2, LAST_FRAME = 3 };

static void draw_wall(const struct canvas *canvas, int column, int row) {
    const int x = column * TILE, y = row * TILE;
    canvas_fill_rect(canvas, (SDL_Rect){x, y, TILE, TILE}, 0x59648AFF);
    canvas_fill_rect(canvas, (SDL_Rect){x + 2, y + 2, TILE - 4, TILE - 4}, 0x525C80FF);
    if (map_get_tile(column, row - 1) != WALL)
        canvas_fill_rect(canvas, (SDL_Rect){x, y, TILE, 1}, 0x8793BDFF);
    if (map_get_tile(column, row + 1) != WALL)
        canvas_fill_rect(canvas, (SDL_Rect){x, y + TILE - WALL_FACE_PIXELS, TILE, WALL_FACE_PIXELS},
                         0x363D5CFF);
}

static void draw_floor(const struct canvas *canvas, int column, int row) {
    const int x = column * TILE, y = row * TILE;
    const enum tile tile = map_get_tile(column, row), above = map_get_tile(column, row - 1);
    canvas_fill_rect(canvas, (SDL_Rect){x, y, TILE, TILE},
                     (column + row) % 2 ? 0x232838FF : 0x262C3DFF);
    if (above == WALL || above == CRATE)
        canvas_fill_rect(canvas, (SDL_Rect){x, y, TILE, 3}, 0x191C29FF);
    if (tile != FLOOR)
        canvas_draw_sprite(
            canvas, (struct sprite_instance){.sprite = tile == PAD ? SPRITE_PAD : SPRITE_CRATE,
                                             .x = (float)x + TILE / 2.0F,
                                             .y = (float)y + TILE / 2.0F});
}

void scene_draw_map(const struct canvas *canvas) {
    for (int row = 0; row < MAP_ROWS; row++)
        for (int column = 0; column < MAP_COLUMNS; column++)
            if (map_get_tile(column, row) == WALL) draw_wall(canvas, column, row);
            else draw_floor(canvas, column, row);
}

static void draw_label(const struct canvas *canvas, baton *net, int slot,
                       const struct fighter *fighter) {
    const struct name name = get_player_name(net, slot);
    const int x = (int)fighter->x, top = (int)fighter->y - SPRITE_PIXELS;
    const uint32_t colour = slot == baton_status_of(net).slot ? GOLD : WHITE;
    if (baton_slot_of(net, slot).kind == BATON_HUMAN)
        canvas_draw_text(canvas, x - get_text_width(name.text) / 2, top - LINE_HEIGHT, 1, colour,
                         name.text);
    for (int i = 0; i < FULL_HEALTH; i++)
        canvas_fill_rect(canvas, (SDL_Rect){x - 2 * FULL_HEALTH + 4 * i, top, 3, 2},
                         i < fighter->health ? get_slot_colour(slot) : SHADE);
}

static void draw_fighter(const struct canvas *canvas, baton *net, int slot) {
    static const int first_sprites[ANIMATIONS] = {SPRITE_STANDING, SPRITE_RUNNING, SPRITE_DYING,
                                                  SPRITE_SPAWNING};
    const struct fighter *fighter = baton_view_player(net, slot);
    if (fighter->life == 0 || !map_contains(fighter->x, fighter->y)) return;

    const float angle = heading_to_radians(fighter->aim);
    const bool faces_left = cosf(angle) < 0;
    canvas_fill_rect(canvas, (SDL_Rect){(int)fighter->x - 5, (int)fighter->y + 3, 10, 3},
                     0x00000050);
    canvas_draw_sprite(
        canvas, (struct sprite_instance){.sprite = first_sprites[fighter->animation % ANIMATIONS] +
                                                   SDL_min(fighter->frame, LAST_FRAME),
                                         .slot = slot,
                                         .x = fighter->x,
                                         .y = fighter->y - BODY_LIFT_PIXELS,
                                         .flip = faces_left ? SDL_FLIP_HORIZONTAL : SDL_FLIP_NONE,
                                         .hurt = fighter->hurt_ticks > 0 && fighter->health > 0});
    if (fighter->health == 0) return;
    draw_label(canvas, net, slot, fighter);
    if (fighter->animation == SPAWNING) return;
    canvas_draw_sprite(
        canvas, (struct sprite_instance){.sprite = SPRITE_GUN,
                                         .x = fighter->x + cosf(angle) * GUN_REACH_PIXELS,
                                         .y = fighter->y + sinf(angle) * GUN_REACH_PIXELS,
                                         .radians = angle,
                                         .flip = faces_left ? SDL_FLIP_VERTICAL : SDL_FLIP_NONE});
}

static void draw_beam(const struct canvas *canvas, baton *net, int slot) {
    const struct fighter *fighter = baton_view_player(net, slot);
    if (fighter->beam_ticks == 0 || !map_contains(fighter->x, fighter->y)) return;
    const uint32_t alpha = (uint32_t)SDL_min(fighter->beam_ticks, BEAM_TICKS) * 0xFF / BEAM_TICKS;
    const uint32_t colour = (get_slot_colour(slot) & ~0xFFU) | alpha;
    const float angle = heading_to_radians(fighter->beam_heading);
    struct point point = {fighter->x, fighter->y};
    for (int pixel = 0; pixel < fighter->beam_steps * BEAM_STEP_PIXELS; pixel++) {
        point = (struct point){point.x + cosf(angle), point.y + sinf(angle)};
        canvas_fill_rect(canvas, (SDL_Rect){(int)point.x - 1, (int)point.y - 1, 2, 2}, colour);
    }
    canvas_draw_sprite(
        canvas, (struct sprite_instance){.sprite = SPRITE_SPARK, .x = point.x, .y = point.y});
}

void scene_draw_match(const struct canvas *canvas, baton *net) {
    const struct world *world = baton_view_common(net);
    for (int slot = 0; slot < baton_slots(net); slot++) draw_beam(canvas, net, slot);
    for (int slot = 0; slot < baton_slots(net); slot++) draw_fighter(canvas, net, slot);
    for (const struct shot *shot = world->shots; shot < world->shots + SHOTS; shot++)
        if (shot->ticks_left > 0)
            canvas_draw_sprite(
                canvas, (struct sprite_instance){
                            .sprite = shot->ticks_left > SPARK_TICKS ? SPRITE_SHOT : SPRITE_SPARK,
                            .x = shot->x,
                            .y = shot->y,
                            .radians = heading_to_radians(shot->heading)});

    const baton_input *input = baton_input_of(net, BATON_SELF);
    if (input->in_window)
        canvas_draw_sprite(canvas, (struct sprite_instance){.sprite = SPRITE_CROSSHAIR,
                                                            .x = input->mouse_x,
                                                            .y = input->mouse_y});
}
