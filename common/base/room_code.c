/* Validates, normalizes and generates room codes. Codes match regardless of case and of confusable
 * characters. */
#include "common/base/room_code.h"

#include "common/base/pasted_text.h"

#include <string.h>

enum { PASTED_CODE_BYTES = 256 };

bool bt_room_code_is_valid(const char *code) {
    const size_t size = strspn(code, BT_ROOM_CODE_ALPHABET);
    return size > 0 && size <= BT_ROOM_CODE_MAX_BYTES && code[size] == '\0';
}

bool bt_room_code_parse(const char *text, char code[BT_ROOM_CODE_MAX_BYTES + 1]) {
    char cleaned[PASTED_CODE_BYTES];
    if (!bt_pasted_text_clean(text, cleaned, sizeof cleaned) || !bt_room_code_is_valid(cleaned))
        return false;
    memcpy(code, cleaned, strlen(cleaned) + 1);
    return true;
}

void bt_room_code_normalize(const char *code, char normalized[BT_ROOM_CODE_MAX_BYTES + 1]) {
    memset(normalized, 0, BT_ROOM_CODE_MAX_BYTES + 1);
    for (size_t i = 0; i < BT_ROOM_CODE_MAX_BYTES && code[i]; i++) {
        char c = code[i];
        if (c >= 'a' && c <= 'z') c = (char)(c - 'a' + 'A'); /* toupper depends on the locale */
        if (c == 'O') c = '0';
        if (c == 'I' || c == 'L') c = '1';
        normalized[i] = c;
    }
}

void bt_room_code_generate(const bt_random *random, char code[BT_ROOM_CODE_MAX_BYTES + 1]) {
    static const char digits[] = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
    uint8_t bytes[BT_ROOM_CODE_LENGTH];
    random->fill(random->context, bytes, sizeof bytes);
    memset(code, 0, BT_ROOM_CODE_MAX_BYTES + 1);
    for (size_t i = 0; i < BT_ROOM_CODE_LENGTH; i++)
        code[i] = digits[bytes[i] % (sizeof digits - 1)];
}
