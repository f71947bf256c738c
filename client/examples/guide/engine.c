/* A minimal substitute for SDL or raylib, so that the guide's programs run anywhere. */
#include "engine.h"

#include <ctype.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { FRAME_US = 16667, OUTPUT_BYTES = 1024 };

static char output[OUTPUT_BYTES], previous_output[OUTPUT_BYTES];
static bool down[UCHAR_MAX + 1];
static int pressed;

bool engine_next_frame(void) {
    if (strcmp(output, previous_output) != 0) puts(output), fflush(stdout);
    memcpy(previous_output, output, sizeof output);
    output[0] = '\0';
    pressed = 0;
    usleep(FRAME_US);

    unsigned char letter;
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) < 1) return true;
    if (read(STDIN_FILENO, &letter, 1) != 1) return false;
    down[tolower(letter)] = islower(letter);
    pressed = letter;
    return true;
}

bool engine_key_down(int key) {
    return down[key];
}

bool engine_key_pressed(int key) {
    return key == pressed;
}

void engine_draw(const char *format, ...) {
    const size_t used = strlen(output);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(output + used, sizeof output - used, format, arguments);
    va_end(arguments);
}
