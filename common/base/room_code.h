/* Validates, normalizes and generates room codes. Codes match regardless of case and of confusable
 * characters. */
#ifndef BT_ROOM_CODE_H
#define BT_ROOM_CODE_H

#include "common/base/types.h"

enum { BT_ROOM_CODE_MAX_BYTES = 32, BT_ROOM_CODE_LENGTH = 8 /* of a generated code */ };

#define BT_ROOM_CODE_ALPHABET "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

/* 1 to 32 ASCII letters, digits, '-' and '_'. */
bool bt_room_code_is_valid(const char *code);
/* Extracts a valid code from text that a user typed or pasted. False if there is none. */
bool bt_room_code_parse(const char *text, char code[BT_ROOM_CODE_MAX_BYTES + 1]);
/* Converts to upper case, O to 0, and I and L to 1. Pads with zeros, so that all of `normalized`
 * can be hashed. */
void bt_room_code_normalize(const char *code, char normalized[BT_ROOM_CODE_MAX_BYTES + 1]);
/* Eight characters of Crockford's base 32. */
void bt_room_code_generate(const bt_random *random, char code[BT_ROOM_CODE_MAX_BYTES + 1]);

#endif
