/* Translates SDL keyboard, mouse and gamepad events to Baton input. */
#ifndef CONTROLS_H
#define CONTROLS_H

#include "baton.h"

#include <SDL.h>

/* Opens gamepads when they connect and closes them when they disconnect. */
void controls_watch_gamepads(const SDL_Event *event);
void controls_send(baton *net, const SDL_Event *event);
void controls_release_keys(baton *net);

#endif
