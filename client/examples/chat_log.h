/* Formats chat messages and room events as lines of text. Shared by circles and arena. */
#ifndef CHAT_LOG_H
#define CHAT_LOG_H

#include "baton.h"

enum { CHAT_LOG_LINES = 5, CHAT_LOG_LINE_BYTES = 192, CHAT_BYTES = 100 };

struct name {
    char text[BATON_MAX_NAME + 1];
};

struct chat_log {
    char lines[CHAT_LOG_LINES][CHAT_LOG_LINE_BYTES]; /* newest last; safe for a terminal */
    unsigned count;                                  /* lines added in total */
    bool echo;                                       /* also print each line to stdout */
};

/* The result is safe for a terminal. */
struct name get_player_name(baton *net, int slot);

baton_result chat_send_message(baton *net, const char *chat);
void chat_log_handle_event(struct chat_log *chat_log, baton *net, const baton_event *event);
__attribute__((format(printf, 2, 3))) void chat_log_add_line(struct chat_log *chat_log,
                                                             const char *format, ...);

/* UTF-8 line editing. line_append ignores `text` if it does not fit in `capacity`. */
void line_append(char *line, size_t capacity, const char *text);
void line_erase(char *line);

#endif
