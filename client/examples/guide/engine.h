/* A minimal substitute for SDL or raylib, so that the guide's programs run anywhere.
 *
 * Keys come from standard input: "d" presses that key and "D" releases it. A frame's output is
 * printed as one line if it differs from the previous frame's. */
#ifndef ENGINE_H
#define ENGINE_H

#include <stdbool.h>

/* Waits for the next frame. False once standard input ends. */
bool engine_next_frame(void);
/* `key` is 'a' to 'z'. */
bool engine_key_down(int key);
/* True if `key` was pressed in this frame. */
bool engine_key_pressed(int key);
__attribute__((format(printf, 1, 2))) void engine_draw(const char *format, ...);

#endif
