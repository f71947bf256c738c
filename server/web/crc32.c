/* Table-driven CRC-32, four bytes at a time. */
#include "server/web/crc32.h"

void bt_crc32_table_init(bt_crc32_table *table, uint32_t polynomial) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (size_t zero_count = 0; zero_count < 4; zero_count++) {
            for (int bit = 0; bit < 8; bit++)
                remainder = remainder >> 1 ^ (remainder & 1 ? polynomial : 0);
            table->remainders[zero_count][byte] = remainder;
        }
    }
}

uint32_t bt_crc32_compute(const bt_crc32_table *table, bt_span data) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i + 4 <= data.size; i += 4)
        crc = table->remainders[3][data.data[i] ^ (crc & 0xFF)] ^
              table->remainders[2][data.data[i + 1] ^ (crc >> 8 & 0xFF)] ^
              table->remainders[1][data.data[i + 2] ^ (crc >> 16 & 0xFF)] ^
              table->remainders[0][data.data[i + 3] ^ crc >> 24];
    return ~crc;
}
