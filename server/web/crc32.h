/* Table-driven CRC-32, for the two polynomials that WebRTC uses. */
#ifndef BT_CRC32_H
#define BT_CRC32_H

#include "common/base/types.h"

/* In reflected bit order. */
#define BT_CRC32_IEEE 0xEDB88320U       /* STUN */
#define BT_CRC32_CASTAGNOLI 0x82F63B78U /* SCTP */

typedef struct bt_crc32_table {
    uint32_t remainders[4][256]; /* [n][byte]: of that byte followed by n zero bytes */
} bt_crc32_table;

void bt_crc32_table_init(bt_crc32_table *table, uint32_t polynomial);
/* data.size must be a multiple of 4, as that of every STUN message and SCTP packet is. */
uint32_t bt_crc32_compute(const bt_crc32_table *table, bt_span data);

#endif
