/* The window, and drawing boxes, sprites and text in it. */
#include "canvas.h"

enum { WINDOW_SCALE = 2, LAST_GLYPH = 127 };
#ifdef __EMSCRIPTEN__
enum { WINDOW_FLAGS = 0 }; /* the page scales the canvas, with filtering */
#else
enum { WINDOW_FLAGS = SDL_WINDOW_RESIZABLE };
#endif

uint32_t get_slot_colour(int slot) {
    static const uint32_t colours[SLOTS] = {0x3FA9F5FF, 0xF5544DFF, 0x5FD068FF, 0xF7C331FF,
                                            0xB872F2FF, 0xFF8F3CFF, 0x35D6C4FF, 0xFF7EC1FF,
                                            0xB5DE3AFF, 0x7583FFFF, 0xD9A679FF, 0xD4DAE6FF,
                                            0x2E9E6BFF, 0xD6457FFF, 0x9BD7FFFF, 0xA69A3BFF};
    return colours[(unsigned)slot % SLOTS];
}

static uint32_t get_palette_colour(char letter, uint32_t base) {
    const uint32_t half = base >> 1 & 0x7F7F7F00;
    switch (letter) {
    case 'L': return half + 0x808080FF;
    case 'B': return base;
    case 'D': return half + (half >> 2 & 0x1F1F1F00) + 0xFF;
    case 'k': return 0x10121CFF;
    case 'g': return 0x6B7385FF;
    case 'G': return 0xC3CAD9FF;
    case 'v': return 0x6FF3FFFF;
    case 'y': return GOLD;
    case 'o': return 0xF2762EFF;
    case 't': return 0xC08F54FF;
    case 'b': return 0x85592FFF;
    case 'p': return 0x3C5F78FF;
    case ' ': return 0;
    default: return 0xFFFFFFFF;
    }
}

/* Each row of `sheet` is NUL-terminated. */
static SDL_Texture *create_texture(SDL_Renderer *renderer, const void *sheet, int width, int height,
                                   uint32_t base) {
    SDL_Surface *surface =
        SDL_CreateRGBSurfaceWithFormat(0, width, height, 32, SDL_PIXELFORMAT_RGBA8888);
    if (!surface) return NULL;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            SDL_FillRect(surface, &(SDL_Rect){x, y, 1, 1},
                         get_palette_colour(((const char *)sheet)[y * (width + 1) + x], base));
    SDL_Texture *texture = SDL_CreateTextureFromSurface(renderer, surface);
    SDL_FreeSurface(surface);
    return texture;
}

bool canvas_open(struct canvas *canvas) {
    if (strcmp(SDL_GetCurrentVideoDriver(), "offscreen") == 0) { /* SDL's fallback driver */
        SDL_SetError("there is no display to open a window on");
        return false;
    }
    canvas->window =
        SDL_CreateWindow("arena", SDL_WINDOWPOS_UNDEFINED, SDL_WINDOWPOS_UNDEFINED,
                         CANVAS_WIDTH * WINDOW_SCALE, CANVAS_HEIGHT * WINDOW_SCALE, WINDOW_FLAGS);
    if (!canvas->window) return false;
    SDL_Renderer *renderer = SDL_CreateRenderer(canvas->window, -1, SDL_RENDERER_PRESENTVSYNC);
    canvas->renderer = renderer;
    if (!renderer) return false;
    SDL_RenderSetLogicalSize(renderer, CANVAS_WIDTH, CANVAS_HEIGHT);
    SDL_SetRenderDrawBlendMode(renderer, SDL_BLENDMODE_BLEND);
    for (int slot = 0; slot < SLOTS; slot++) {
        canvas->sprites[slot] = create_texture(renderer, sprite_sheet, SPRITE_SHEET_WIDTH,
                                               SPRITE_SHEET_HEIGHT, get_slot_colour(slot));
        if (!canvas->sprites[slot]) return false;
    }
    canvas->font = create_texture(renderer, font_sheet, FONT_SHEET_WIDTH, FONT_SHEET_HEIGHT, 0);
    return canvas->font;
}

void canvas_close(struct canvas *canvas) {
    SDL_DestroyRenderer(canvas->renderer); /* also frees the textures */
    SDL_DestroyWindow(canvas->window);
}

void canvas_fill_rect(const struct canvas *canvas, SDL_Rect box, uint32_t colour) {
    SDL_SetRenderDrawColor(canvas->renderer, (Uint8)(colour >> 24), (Uint8)(colour >> 16),
                           (Uint8)(colour >> 8), (Uint8)colour);
    SDL_RenderFillRect(canvas->renderer, &box);
}

static void set_tint(SDL_Texture *texture, uint32_t colour) {
    SDL_SetTextureColorMod(texture, (Uint8)(colour >> 24), (Uint8)(colour >> 16),
                           (Uint8)(colour >> 8));
}

void canvas_draw_sprite(const struct canvas *canvas, struct sprite_instance sprite_instance) {
    SDL_Texture *sheet = canvas->sprites[(unsigned)sprite_instance.slot % SLOTS];
    const SDL_Rect from = {sprite_instance.sprite % SPRITES_ACROSS * SPRITE_PIXELS,
                           sprite_instance.sprite / SPRITES_ACROSS * SPRITE_PIXELS, SPRITE_PIXELS,
                           SPRITE_PIXELS};
    const SDL_FRect to = {sprite_instance.x - SPRITE_PIXELS / 2.0F,
                          sprite_instance.y - SPRITE_PIXELS / 2.0F, SPRITE_PIXELS, SPRITE_PIXELS};
    set_tint(sheet, sprite_instance.hurt ? 0xFF5050FF : 0xFFFFFFFF);
    SDL_RenderCopyExF(canvas->renderer, sheet, &from, &to, sprite_instance.radians * 180 / M_PI,
                      NULL, sprite_instance.flip);
}

static void write_glyphs(const struct canvas *canvas, SDL_Rect to, uint32_t colour,
                         const char *text) {
    set_tint(canvas->font, colour);
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if ((*byte & 0xC0) == 0x80) continue; /* UTF-8 continuation byte */
        const int glyph = (*byte >= ' ' && *byte < LAST_GLYPH ? *byte : LAST_GLYPH) - ' ';
        const SDL_Rect from = {glyph % GLYPHS_ACROSS * GLYPH_WIDTH,
                               glyph / GLYPHS_ACROSS * GLYPH_HEIGHT, GLYPH_WIDTH, GLYPH_HEIGHT};
        SDL_RenderCopy(canvas->renderer, canvas->font, &from, &to);
        to.x += to.w;
    }
}

void canvas_draw_text(const struct canvas *canvas, int x, int y, int size, uint32_t colour,
                      const char *text) {
    const int width = GLYPH_WIDTH * size, height = GLYPH_HEIGHT * size;
    write_glyphs(canvas, (SDL_Rect){x + size, y + size, width, height}, SHADE, text);
    write_glyphs(canvas, (SDL_Rect){x, y, width, height}, colour, text);
}

void canvas_print(const struct canvas *canvas, int x, int y, uint32_t colour, const char *format,
                  ...) {
    char text[2 * CANVAS_WIDTH / GLYPH_WIDTH];
    va_list arguments;
    va_start(arguments, format);
    SDL_vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    canvas_draw_text(canvas, x, y, 1, colour, text);
}

int get_text_width(const char *text) {
    return (int)SDL_utf8strlen(text) * GLYPH_WIDTH;
}
