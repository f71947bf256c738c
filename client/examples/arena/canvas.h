/* The window, and drawing boxes, sprites and text in it. Colours are 0xRRGGBBAA. */
#ifndef CANVAS_H
#define CANVAS_H

#include "art.h"
#include "world.h"

#include <SDL.h>

enum { CANVAS_WIDTH = MAP_WIDTH, CANVAS_HEIGHT = 360, LINE_HEIGHT = 10 };

#define WHITE 0xF2F4F8FFU
#define GREY 0x98A2B8FFU
#define GOLD 0xFFD75EFFU
#define SHADE 0x0B0D16D0U

struct canvas {
    SDL_Window *window;
    SDL_Renderer *renderer;
    SDL_Texture *font, *sprites[SLOTS]; /* a sheet in each slot's colour */
};

struct sprite_instance {
    int sprite, slot;
    float x, y; /* of the centre */
    float radians;
    SDL_RendererFlip flip;
    bool hurt;
};

uint32_t get_slot_colour(int slot);

/* On failure, see SDL_GetError. */
bool canvas_open(struct canvas *canvas);
void canvas_close(struct canvas *canvas);
void canvas_fill_rect(const struct canvas *canvas, SDL_Rect box, uint32_t colour);
void canvas_draw_sprite(const struct canvas *canvas, struct sprite_instance sprite_instance);
/* `size` is the scale factor. */
void canvas_draw_text(const struct canvas *canvas, int x, int y, int size, uint32_t colour,
                      const char *text);
__attribute__((format(printf, 5, 6))) void canvas_print(const struct canvas *canvas, int x, int y,
                                                        uint32_t colour, const char *format, ...);
int get_text_width(const char *text);

#endif
