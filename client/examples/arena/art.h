/* The sprite sheet and font of arena, as ASCII art. */
#ifndef ART_H
#define ART_H

enum sprite {
    SPRITE_STANDING, /* two frames */
    SPRITE_GUN = 2,
    SPRITE_SHOT,
    SPRITE_RUNNING, /* four frames each */
    SPRITE_DYING = 8,
    SPRITE_SPAWNING = 12,
    SPRITE_SPARK = 16,
    SPRITE_CROSSHAIR,
    SPRITE_CRATE,
    SPRITE_PAD
};

enum {
    SPRITE_PIXELS = 16,
    SPRITES_ACROSS = 4,
    SPRITE_SHEET_WIDTH = SPRITES_ACROSS * SPRITE_PIXELS,
    SPRITE_SHEET_HEIGHT = 5 * SPRITE_PIXELS,

    GLYPH_WIDTH = 6,
    GLYPH_HEIGHT = 8,
    GLYPHS_ACROSS = 12,
    FONT_SHEET_WIDTH = GLYPHS_ACROSS * GLYPH_WIDTH,
    FONT_SHEET_HEIGHT = 8 * GLYPH_HEIGHT
};

extern const char sprite_sheet[SPRITE_SHEET_HEIGHT][SPRITE_SHEET_WIDTH + 1];
extern const char font_sheet[FONT_SHEET_HEIGHT][FONT_SHEET_WIDTH + 1];

#endif
