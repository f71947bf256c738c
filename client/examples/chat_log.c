/* Formats chat messages and room events as lines of text. Shared by circles and arena. */
#include "chat_log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <wctype.h>

enum { MESSAGE_CHAT = 1 };

/* Names and chat are untrusted: control characters must not reach a terminal. */
static void make_printable(char *text) {
    while (*text) {
        wchar_t character;
        const int size = mbtowc(&character, text, MB_CUR_MAX);
        if (size > 0 && iswprint((wint_t)character)) text += size;
        else *text++ = '?';
    }
}

struct name get_player_name(baton *net, int slot) {
    const baton_slot slot_info = baton_slot_of(net, slot);
    struct name name;
    if (slot_info.name[0]) memcpy(name.text, slot_info.name, sizeof name.text);
    else
        snprintf(name.text, sizeof name.text, "%s %d",
                 slot_info.kind == BATON_VIRTUAL ? "Bot" : "Player", slot + 1);
    make_printable(name.text);
    return name;
}

baton_result chat_send_message(baton *net, const char *chat) {
    const baton_message message = {
        .to = BATON_EVERYONE, .type = MESSAGE_CHAT, .data = chat, .size = strlen(chat)};
    return baton_send(net, &message, NULL);
}

void chat_log_add_line(struct chat_log *chat_log, const char *format, ...) {
    char *line = chat_log->lines[CHAT_LOG_LINES - 1];
    memmove(chat_log->lines[0], chat_log->lines[1],
            sizeof chat_log->lines - sizeof chat_log->lines[0]);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, CHAT_LOG_LINE_BYTES, format, arguments);
    va_end(arguments);
    make_printable(line);
    chat_log->count++;
    if (chat_log->echo) puts(line), fflush(stdout);
}

void chat_log_handle_event(struct chat_log *chat_log, baton *net, const baton_event *event) {
    const struct name player_name = get_player_name(net, event->slot);
    const baton_message *message = &event->message;
    switch (event->type) {
    case BATON_EVENT_CONNECTED: chat_log_add_line(chat_log, "Invite: %s", baton_invite(net)); break;
    case BATON_EVENT_JOINED: chat_log_add_line(chat_log, "%s joined", player_name.text); break;
    case BATON_EVENT_LEFT:
        if (event->text[0]) chat_log_add_line(chat_log, "%s left", event->text);
        break;
    case BATON_EVENT_STARTED: chat_log_add_line(chat_log, "The match started"); break;
    case BATON_EVENT_LOBBY: chat_log_add_line(chat_log, "Back in the lobby"); break;
    case BATON_EVENT_MASTER:
        chat_log_add_line(chat_log, "%s is the master now", player_name.text);
        break;
    case BATON_EVENT_DIED: chat_log_add_line(chat_log, "%s is out", player_name.text); break;
    case BATON_EVENT_INTERRUPTED:
        chat_log_add_line(chat_log, "%s was interrupted", player_name.text);
        break;
    case BATON_EVENT_RESUMED:
        chat_log_add_line(chat_log, "%s reconnected", player_name.text);
        break;
    case BATON_EVENT_REFUSED:
        chat_log_add_line(chat_log, "%s", baton_result_text(event->reason));
        break;
    case BATON_EVENT_MESSAGE:
        if (message->type == MESSAGE_CHAT && message->size > 0 && message->size < CHAT_BYTES)
            chat_log_add_line(chat_log, "%s: %.*s", player_name.text, (int)message->size,
                              (const char *)message->data);
        break;
    default: break;
    }
}

void line_append(char *line, size_t capacity, const char *text) {
    const size_t used = strlen(line), size = strlen(text) + 1;
    if (size <= capacity - used) memcpy(line + used, text, size);
}

void line_erase(char *line) {
    size_t size = strlen(line);
    while (size > 0 && (line[--size] & 0xC0) == 0x80) continue;
    line[size] = '\0';
}
