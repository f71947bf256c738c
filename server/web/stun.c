/* Stateless responses to ICE connectivity checks. The ICE password is public, so a request's
 * MESSAGE-INTEGRITY proves nothing and is not verified. */
#include "server/web/stun.h"

#include "common/wire/web.h"
#include "server/web/network_order.h"

#include <gnutls/crypto.h>

#define USERNAME_PREFIX BT_WEBRTC_ICE_UFRAG ":"

enum { BINDING_REQUEST = 0x0001, BINDING_SUCCESS = 0x0101, MAGIC_COOKIE = 0x2112A442 };
enum { FINGERPRINT_MASK = 0x5354554E, FAMILY_IPV4 = 1, FAMILY_IPV6 = 2 };

enum {
    ATTRIBUTE_USERNAME = 0x0006,
    ATTRIBUTE_MESSAGE_INTEGRITY = 0x0008,
    ATTRIBUTE_XOR_MAPPED_ADDRESS = 0x0020,
    ATTRIBUTE_FINGERPRINT = 0x8028
};

enum {
    HEADER_BYTES = 20,
    LENGTH_OFFSET_BYTES = 2,
    ID_OFFSET_BYTES = 4,
    ID_BYTES = 16, /* the magic cookie and the transaction id */
    ATTRIBUTE_HEADER_BYTES = 4,
    SHA1_BYTES = 20
};

static bool is_binding_request(bt_span request) {
    baton_reader r = baton_reader_on(request.data, request.size);
    if (bt_read_be16(&r) != BINDING_REQUEST ||
        (size_t)bt_read_be16(&r) + HEADER_BYTES != request.size || bt_read_be32(&r) != MAGIC_COOKIE)
        return false;
    baton_read_span(&r, ID_BYTES - sizeof(uint32_t));
    while (r.left > 0) {
        const uint16_t type = bt_read_be16(&r), size = bt_read_be16(&r);
        const uint8_t *value = baton_read_span(&r, size);
        if (!value) return false;
        if (type == ATTRIBUTE_USERNAME)
            return size >= strlen(USERNAME_PREFIX) &&
                   memcmp(value, USERNAME_PREFIX, strlen(USERNAME_PREFIX)) == 0;
        bt_skip_padding(&r, size);
    }
    return false;
}

/* Writes the attribute's header, and a message length that includes its value. Returns the
 * preceding bytes, which is what MESSAGE-INTEGRITY and FINGERPRINT cover. */
static bt_span begin_attribute(baton_writer *w, uint16_t type, size_t value_bytes) {
    const bt_span preceding = {w->data, w->size};
    baton_writer length = baton_writer_on(w->data + LENGTH_OFFSET_BYTES, sizeof(uint16_t));
    bt_write_be16(&length, w->size + ATTRIBUTE_HEADER_BYTES + value_bytes - HEADER_BYTES);
    bt_write_be16(w, type);
    bt_write_be16(w, value_bytes);
    return preceding;
}

static void write_mapped_address(baton_writer *w, const bt_address *source, const uint8_t *id) {
    const bool is_ipv4 = bt_address_is_ipv4(source);
    const size_t ip_bytes = is_ipv4 ? BT_IPV4_BYTES : sizeof source->ip;
    const uint8_t *ip = source->ip + sizeof source->ip - ip_bytes;
    begin_attribute(w, ATTRIBUTE_XOR_MAPPED_ADDRESS, 2 * sizeof(uint16_t) + ip_bytes);
    bt_write_be16(w, is_ipv4 ? FAMILY_IPV4 : FAMILY_IPV6);
    bt_write_be16(w, source->port ^ (uint32_t)MAGIC_COOKIE >> 16);
    for (size_t i = 0; i < ip_bytes; i++) baton_write_u8(w, ip[i] ^ id[i]);
}

size_t bt_stun_write_response(const bt_crc32_table *crc_table, bt_span request,
                              const bt_address *source,
                              uint8_t response[BT_STUN_RESPONSE_MAX_BYTES]) {
    if (!is_binding_request(request)) return 0;
    const uint8_t *id = request.data + ID_OFFSET_BYTES;
    baton_writer w = baton_writer_on(response, BT_STUN_RESPONSE_MAX_BYTES);
    bt_write_be16(&w, BINDING_SUCCESS);
    bt_write_be16(&w, 0);
    baton_write_bytes(&w, id, ID_BYTES);
    write_mapped_address(&w, source, id);

    bt_span covered = begin_attribute(&w, ATTRIBUTE_MESSAGE_INTEGRITY, SHA1_BYTES);
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA1, BT_WEBRTC_ICE_PASSWORD, strlen(BT_WEBRTC_ICE_PASSWORD),
                         covered.data, covered.size, baton_write_span(&w, SHA1_BYTES)) < 0)
        return 0;
    covered = begin_attribute(&w, ATTRIBUTE_FINGERPRINT, sizeof(uint32_t));
    bt_write_be32(&w, bt_crc32_compute(crc_table, covered) ^ FINGERPRINT_MASK);
    return w.size < request.size ? w.size : 0; /* the source address is not validated */
}
