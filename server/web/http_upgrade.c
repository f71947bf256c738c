/* Checks a WebSocket upgrade request, parsed by http-parser, and writes the response. */
#include "server/web/http_upgrade.h"

#include "common/os/resolve.h"
#include "common/wire/web.h"
#include "server/io/address_parser.h"

#include <gnutls/crypto.h>
#include <http_parser.h>
#include <sodium.h>
#include <stdio.h>
#include <strings.h>

#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define WEBSOCKET_VERSION "13"

enum { KEY_CHARACTERS = 24, SHA1_BYTES = 20, RESPONSE_BYTES = 512 };

typedef struct request_fields {
    const bt_web_settings *settings;
    bt_span header_name; /* of the value that follows */
    bool is_complete, has_websocket, has_version, has_subprotocol, has_allowed_origin;
    char key[KEY_CHARACTERS + 1];
    bool is_forwarded_valid;
    size_t forwarded_count;
    bt_address forwarded;
} request_fields;

/* ---- Header values ---- */

static bt_span make_span(const char *text) {
    return (bt_span){(const uint8_t *)text, strlen(text)};
}

static bool are_equal_ignoring_case(bt_span a, bt_span b) {
    return a.size == b.size && strncasecmp((const char *)a.data, (const char *)b.data, a.size) == 0;
}

static bool is_separator(uint8_t character) {
    return character != 0 && strchr(BT_LIST_SEPARATORS, character);
}

/* Removes the first item from `list`. False if there is none. */
static bool pop_item(bt_span *list, bt_span *item) {
    size_t start = 0;
    while (start < list->size && is_separator(list->data[start])) start++;
    size_t end = start;
    while (end < list->size && !is_separator(list->data[end])) end++;
    *item = (bt_span){list->data + start, end - start};
    *list = (bt_span){list->data + end, list->size - end};
    return item->size > 0;
}

static bool contains_item(bt_span list, bt_span expected) {
    for (bt_span item; pop_item(&list, &item);)
        if (are_equal_ignoring_case(item, expected)) return true;
    return false;
}

/* Some proxies append the port: "192.0.2.1:4000" or "[2001:db8::1]:4000". */
static bool parse_forwarded_address(bt_span item, bt_address *address) {
    char text[BT_ADDRESS_TEXT_BYTES], host[BT_HOST_MAX_BYTES + 1];
    uint16_t port;
    if (item.size >= sizeof text || memchr(item.data, '%', item.size)) return false;
    snprintf(text, sizeof text, "%.*s", (int)item.size, (const char *)item.data);
    return bt_parse_public_address(text, host, &port) && bt_os_parse_address(host, address);
}

/* Each proxy appends its own peer, and the client can forge whatever precedes that. So the client
 * is the last item that is not itself a listed proxy. */
static void read_forwarded_for(request_fields *fields, bt_span list) {
    for (bt_span item; pop_item(&list, &item); fields->forwarded_count++) {
        bt_address address = {0};
        const bool is_valid = parse_forwarded_address(item, &address);
        if (is_valid && fields->forwarded_count > 0 &&
            bt_proxy_list_contains(&fields->settings->proxies, &address))
            continue;
        fields->is_forwarded_valid = is_valid;
        fields->forwarded = address;
    }
}

/* ---- Callbacks of http-parser, which gets the request whole and so never splits a field ---- */

static int on_header_name(http_parser *parser, const char *data, size_t size) {
    request_fields *fields = parser->data;
    fields->header_name = (bt_span){(const uint8_t *)data, size};
    return 0;
}

static bool is_header(const request_fields *fields, const char *name) {
    return are_equal_ignoring_case(fields->header_name, make_span(name));
}

static int on_header_value(http_parser *parser, const char *data, size_t size) {
    request_fields *fields = parser->data;
    const bt_span value = {(const uint8_t *)data, size};
    if (is_header(fields, "Upgrade"))
        fields->has_websocket |= contains_item(value, make_span("websocket"));
    else if (is_header(fields, "Sec-WebSocket-Version"))
        fields->has_version = contains_item(value, make_span(WEBSOCKET_VERSION));
    else if (is_header(fields, "Sec-WebSocket-Protocol"))
        fields->has_subprotocol |= contains_item(value, make_span(BT_WEBSOCKET_SUBPROTOCOL));
    else if (is_header(fields, "Sec-WebSocket-Key") && size == KEY_CHARACTERS)
        memcpy(fields->key, data, size);
    else if (is_header(fields, "Origin"))
        fields->has_allowed_origin = contains_item(make_span(fields->settings->origins), value);
    else if (is_header(fields, "X-Forwarded-For")) read_forwarded_for(fields, value);
    return 0;
}

static int on_headers_complete(http_parser *parser) {
    request_fields *fields = parser->data;
    fields->is_complete = true;
    return 0;
}

/* ---- Responses ---- */

void bt_http_upgrade_write_refusal(bt_upgrade_result result, baton_writer *response) {
    static const struct {
        const char *status, *body;
    } refusals[] = {
        [BT_UPGRADE_MALFORMED] = {"400 Bad Request",
                                  "The request or its X-Forwarded-For header is malformed."},
        [BT_UPGRADE_TOO_LARGE] = {"431 Request Header Fields Too Large",
                                  "The request exceeds 8192 bytes."},
        [BT_UPGRADE_NOT_WEBSOCKET] = {"426 Upgrade Required",
                                      "This is a Baton relay. It expects a WebSocket with the "
                                      "subprotocol " BT_WEBSOCKET_SUBPROTOCOL "."},
        [BT_UPGRADE_ORIGIN_DENIED] = {"403 Forbidden", "The Origin is not in [web] origins."}};
    char text[RESPONSE_BYTES];
    snprintf(text, sizeof text,
             "HTTP/1.1 %s\r\nConnection: close\r\nSec-WebSocket-Version: " WEBSOCKET_VERSION
             "\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n\r\n%s\n",
             refusals[result].status, strlen(refusals[result].body) + 1, refusals[result].body);
    baton_write_bytes(response, text, strlen(text));
}

static void write_acceptance(const char *key, baton_writer *response) {
    uint8_t digest[SHA1_BYTES] = {0};
    char text[RESPONSE_BYTES],
        accept[sodium_base64_ENCODED_LEN(SHA1_BYTES, sodium_base64_VARIANT_ORIGINAL)];
    snprintf(text, sizeof text, "%s" ACCEPT_SUFFIX, key);
    gnutls_hash_fast(GNUTLS_DIG_SHA1, text, strlen(text), digest);
    sodium_bin2base64(accept, sizeof accept, digest, sizeof digest, sodium_base64_VARIANT_ORIGINAL);
    snprintf(text, sizeof text,
             "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
             "Sec-WebSocket-Accept: %s\r\nSec-WebSocket-Protocol: " BT_WEBSOCKET_SUBPROTOCOL
             "\r\n\r\n",
             accept);
    baton_write_bytes(response, text, strlen(text));
}

static bt_upgrade_result check_request(bt_span request, request_fields *fields,
                                       bt_address *address) {
    static const http_parser_settings callbacks = {.on_header_field = on_header_name,
                                                   .on_header_value = on_header_value,
                                                   .on_headers_complete = on_headers_complete};
    http_parser parser = {.data = fields};
    http_parser_init(&parser, HTTP_REQUEST);
    const size_t parsed_bytes =
        http_parser_execute(&parser, &callbacks, (const char *)request.data, request.size);
    if (parsed_bytes != request.size || !fields->is_complete) return BT_UPGRADE_MALFORMED;
    if (parser.method != HTTP_GET || !parser.upgrade || !fields->has_websocket ||
        !fields->has_version || !fields->has_subprotocol || !fields->key[0])
        return BT_UPGRADE_NOT_WEBSOCKET;
    if (fields->settings->origins[0] && !fields->has_allowed_origin)
        return BT_UPGRADE_ORIGIN_DENIED;
    if (fields->forwarded_count > 0 &&
        bt_proxy_list_contains(&fields->settings->proxies, address)) {
        if (!fields->is_forwarded_valid) return BT_UPGRADE_MALFORMED;
        memcpy(address->ip, fields->forwarded.ip, sizeof address->ip);
        address->scope = 0;
    }
    return BT_UPGRADE_ACCEPTED;
}

bt_upgrade_result bt_http_upgrade_respond(const bt_web_settings *settings, bt_span request,
                                          bt_address *address, baton_writer *response) {
    request_fields fields = {.settings = settings};
    const bt_upgrade_result result = check_request(request, &fields, address);
    if (result == BT_UPGRADE_ACCEPTED) write_acceptance(fields.key, response);
    else bt_http_upgrade_write_refusal(result, response);
    return result;
}
