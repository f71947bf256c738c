/* The map of arena, and collision queries on it. */
#include "world.h"

#include <math.h>

/* clang-format off */
static const char map[MAP_ROWS][MAP_COLUMNS + 1] = {
    "########################################",
    "#                  ##                  #",
    "# o         o      ##      o         o #",
    "#      x                        x      #",
    "#    ####                      ####    #",
    "#    #        xx        xx        #    #",
    "#    # o                        o #    #",
    "#                ##  ##                #",
    "#         #      #    #      #         #",
    "#         #   o              #         #",
    "# o  xx   #        xx        #   xx  o #",
    "#         #              o   #         #",
    "#         #      #    #      #         #",
    "#                ##  ##                #",
    "#    # o                        o #    #",
    "#    #        xx        xx        #    #",
    "#    ####                      ####    #",
    "#      x                        x      #",
    "# o         o      ##      o         o #",
    "#                  ##                  #",
    "########################################",
};
/* clang-format on */

enum tile map_get_tile(int column, int row) {
    if (column < 0 || column >= MAP_COLUMNS || row < 0 || row >= MAP_ROWS) return WALL;
    return (enum tile)map[row][column];
}

bool map_contains(float x, float y) {
    return x >= 0 && x < MAP_WIDTH && y >= 0 && y < MAP_HEIGHT;
}

bool map_blocks(float x, float y) {
    if (!map_contains(x, y)) return true;
    const enum tile tile = map_get_tile((int)x / TILE, (int)y / TILE);
    return tile == WALL || tile == CRATE;
}

bool map_has_clear_line(struct point from, struct point to) {
    const float dx = to.x - from.x, dy = to.y - from.y;
    const int steps = (int)fminf(hypotf(dx, dy), MAP_WIDTH) / BODY_RADIUS + 1;
    for (int step = 1; step <= steps; step++) {
        const float fraction = (float)step / (float)steps;
        if (map_blocks(from.x + dx * fraction, from.y + dy * fraction)) return false;
    }
    return true;
}
