/* Parses and formats Baton URLs. */
#include "common/wire/invite.h"

#include "baton_bytes.h"
#include "common/base/pasted_text.h"
#include "common/base/room_code.h"
#include "common/base/string_builder.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#define DIGITS "0123456789"

enum { TICKET_FORMAT = 1, TICKET_BYTES = 1 + 8 + 4 + BT_SECRET_BYTES, SCHEME_BYTES = 13 };

static const char schemes[][SCHEME_BYTES] = {[BT_INVITE_PLAIN] = "baton",
                                             [BT_INVITE_TICKET] = "baton-ticket",
                                             [BT_INVITE_HOSTING] = "baton-host"};

/* ---- Parsing: each step splits its component off a mutable copy of the URL ---- */

/* Terminates `text` at the first `separator`. Returns the text after it, or NULL if there is none.
 */
static char *split_at(char *text, const char *separator) {
    char *match = strstr(text, separator);
    if (!match) return NULL;
    *match = '\0';
    return match + strlen(separator);
}

static void trim_end(char *text, const char *characters) {
    for (size_t size = strlen(text); size > 0 && strchr(characters, text[size - 1]); size--)
        text[size - 1] = '\0';
}

static bool has_only_characters(const char *text, const char *characters) {
    return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

static bool read_hex(const char *text, uint8_t *bytes, size_t size) {
    return text && strlen(text) == 2 * size &&
           sodium_hex2bin(bytes, size, text, 2 * size, NULL, NULL, NULL) == 0;
}

static const char *parse_scheme(char *scheme, bt_invite *invite) {
    for (char *c = scheme; *c; c++)
        if (*c >= 'A' && *c <= 'Z') *c = (char)(*c - 'A' + 'a');
    for (size_t kind = 0; kind < sizeof schemes / sizeof schemes[0]; kind++) {
        invite->kind = (bt_invite_kind)kind;
        if (strcmp(scheme, schemes[kind]) == 0) return NULL;
    }
    return "Invalid URL scheme: use baton://, or start with the host name.";
}

static const char *parse_host(char *host, bool is_bracketed, bt_invite *invite) {
    const bool ipv6 = strchr(host, ':') != NULL;
    const char *scope = ipv6 ? split_at(host, "%") : NULL;
    /* In brackets, %25 is the percent-encoded '%' (RFC 6874). No scope starts with 0. */
    if (scope && is_bracketed && strncmp(scope, "25", 2) == 0 && scope[2] && scope[2] != '0')
        scope += 2;
    if (!has_only_characters(host, ipv6 ? DIGITS "abcdefABCDEF:." : BT_ROOM_CODE_ALPHABET ".") ||
        (scope && (scope[0] == '0' || !has_only_characters(scope, BT_ROOM_CODE_ALPHABET "."))))
        return "Invalid URL: the host is missing, or is neither a DNS name nor an IP address.";
    const int size = snprintf(invite->host, sizeof invite->host, "%s%s%s", host, scope ? "%" : "",
                              scope ? scope : "");
    return size > BT_HOST_MAX_BYTES ? "Invalid URL: the host exceeds 253 bytes." : NULL;
}

static const char *parse_host_and_port(char *host, bt_invite *invite) {
    char *port = NULL;
    const bool is_bracketed = host[0] == '[';
    if (is_bracketed) {
        char *rest = split_at(++host, "]");
        if (!rest || (rest[0] && rest[0] != ':'))
            return "Invalid URL: write an IPv6 address and port as [2001:db8::1]:24816.";
        port = split_at(rest, ":");
    } else if (strchr(host, ':') == strrchr(host, ':')) { /* a bare IPv6 address has more colons */
        port = split_at(host, ":");
    }
    if (port) {
        const unsigned long number =
            has_only_characters(port, DIGITS) ? strtoul(port, NULL, 10) : 0;
        if (number == 0 || number > UINT16_MAX)
            return "Invalid URL: the port must be a number from 1 to 65535.";
        invite->port = (uint16_t)number;
    }
    return parse_host(host, is_bracketed, invite);
}

static const char *parse_ticket(const char *text, bt_ticket *ticket) {
    uint8_t bytes[TICKET_BYTES];
    if (!read_hex(text, bytes, sizeof bytes) || bytes[0] != TICKET_FORMAT)
        return "Invalid ticket: it is corrupt, or from another Baton version. Join with an invite.";
    baton_reader r = baton_reader_on(bytes + 1, sizeof bytes - 1);
    ticket->room_id = baton_read_u64(&r);
    ticket->player_id = baton_read_u32(&r);
    baton_read_bytes(&r, ticket->secret, sizeof ticket->secret);
    return NULL;
}

/* `fragment` is the text after '#', or NULL. */
static const char *parse_fragment(char *fragment, bt_invite *invite) {
    if (!fragment && invite->kind == BT_INVITE_PLAIN) return NULL;
    const char *secret =
        fragment && invite->kind != BT_INVITE_PLAIN ? split_at(fragment, "/") : NULL;
    if (!read_hex(fragment, invite->fingerprint, sizeof invite->fingerprint))
        return "Invalid URL: the fingerprint after '#' must be 32 hex digits. Copy the whole "
               "invite.";
    invite->pinned = true;
    if (invite->kind == BT_INVITE_TICKET) return parse_ticket(secret, &invite->ticket);
    if (invite->kind == BT_INVITE_HOSTING && !read_hex(secret, invite->hosting_key, BT_KEY_BYTES))
        return "Invalid URL: the hosting key must be 64 hex digits. Pass baton_relay_url "
               "unchanged.";
    return NULL;
}

static const char *parse_url(char *text, bt_invite *invite) {
    char *location = split_at(text, "://");
    const char *error = location ? parse_scheme(text, invite) : NULL;
    if (error) return error;
    if (!location) location = text;

    trim_end(location, "/");
    error = parse_fragment(split_at(location, "#"), invite);
    if (error) return error;

    trim_end(location, "/");
    const char *room = split_at(location, "/");
    if (room && !bt_room_code_is_valid(room))
        return "Invalid URL: the room code must be 1 to 32 letters, digits, '-' and '_'.";
    if (room) snprintf(invite->room, sizeof invite->room, "%s", room);
    return parse_host_and_port(location, invite);
}

const char *bt_invite_parse(const char *text, uint16_t default_port, bt_invite *invite) {
    char copy[2 * BT_TICKET_TEXT_BYTES]; /* allows for what bt_pasted_text_clean removes */
    *invite = (bt_invite){.port = default_port};
    if (!bt_pasted_text_clean(text, copy, sizeof copy)) return "Invalid URL: it exceeds 895 bytes.";
    const char *error = parse_url(copy, invite);
    if (error) *invite = (bt_invite){0};
    sodium_memzero(copy, sizeof copy);
    return error;
}

/* ---- Formatting ---- */

static void append_hex(bt_string_builder *url, char separator, const uint8_t *bytes, size_t size) {
    char hex[2 * BT_KEY_BYTES + 1];
    bt_string_builder_append(url, "%c%s", separator, sodium_bin2hex(hex, sizeof hex, bytes, size));
}

static void append_ticket(bt_string_builder *url, const bt_ticket *ticket) {
    uint8_t bytes[TICKET_BYTES];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    baton_write_u8(&w, TICKET_FORMAT);
    baton_write_u64(&w, ticket->room_id);
    baton_write_u32(&w, ticket->player_id);
    baton_write_bytes(&w, ticket->secret, sizeof ticket->secret);
    append_hex(url, '/', bytes, sizeof bytes);
}

/* An IPv6 address gets brackets, and the '%' before its scope is percent-encoded. */
static void append_host(bt_string_builder *url, const char *host) {
    const bool ipv6 = strchr(host, ':') != NULL;
    const size_t address_length = strcspn(host, "%");
    bt_string_builder_append(url, "%s%.*s", ipv6 ? "[" : "", (int)address_length, host);
    if (host[address_length]) bt_string_builder_append(url, "%%25%s", host + address_length + 1);
    if (ipv6) bt_string_builder_append(url, "]");
}

void bt_invite_format(const bt_invite *invite, char *text, size_t capacity) {
    bt_string_builder url = bt_string_builder_make(text, capacity);
    bt_string_builder_append(&url, "%s://", schemes[invite->kind]);
    append_host(&url, invite->host);
    bt_string_builder_append(&url, ":%u", invite->port);
    if (invite->room[0]) bt_string_builder_append(&url, "/%s", invite->room);
    if (invite->pinned) append_hex(&url, '#', invite->fingerprint, BT_FINGERPRINT_BYTES);
    if (invite->kind == BT_INVITE_TICKET) append_ticket(&url, &invite->ticket);
    if (invite->kind == BT_INVITE_HOSTING) append_hex(&url, '/', invite->hosting_key, BT_KEY_BYTES);
}

void bt_compute_fingerprint(const uint8_t public_key[BT_KEY_BYTES],
                            uint8_t out[BT_FINGERPRINT_BYTES]) {
    uint8_t hash[BT_HASH_BYTES];
    crypto_hash_sha256(hash, public_key, BT_KEY_BYTES);
    memcpy(out, hash, BT_FINGERPRINT_BYTES);
}
