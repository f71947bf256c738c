/* Stateless responses to ICE connectivity checks (RFC 8445 lite, RFC 8489). */
#ifndef BT_STUN_H
#define BT_STUN_H

#include "common/base/address.h"
#include "server/web/crc32.h"

enum { BT_STUN_RESPONSE_MAX_BYTES = 76 };

/* Returns the size of the response, which is less than request.size, or 0 if none is due.
 * `crc_table` is for BT_CRC32_IEEE. */
size_t bt_stun_write_response(const bt_crc32_table *crc_table, bt_span request,
                              const bt_address *source,
                              uint8_t response[BT_STUN_RESPONSE_MAX_BYTES]);

#endif
