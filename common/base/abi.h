/* Binaries built against a released header depend on the layout of each public struct. */
#ifndef BT_ABI_H
#define BT_ABI_H

#include <stddef.h>

/* Asserts the struct's size, and the offset of its last field before the reserved words, for 64-bit
 * and 32-bit pointers. */
#define BT_ASSERT_ABI(type, last_field, size_64, offset_64, size_32, offset_32)                    \
    _Static_assert(sizeof(type) == (sizeof(void *) == 8 ? (size_64) : (size_32)) &&                \
                       offsetof(type, last_field) ==                                               \
                           (sizeof(void *) == 8 ? (offset_64) : (offset_32)),                      \
                   #type " must keep its released layout")

#endif
