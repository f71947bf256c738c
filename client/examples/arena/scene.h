/* Draws the map, and the view that Baton has interpolated and predicted. */
#ifndef SCENE_H
#define SCENE_H

#include "canvas.h"

void scene_draw_map(const struct canvas *canvas);
void scene_draw_match(const struct canvas *canvas, baton *net);

#endif
