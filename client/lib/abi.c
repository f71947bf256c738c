/* Checks at compile time that the structs of baton.h keep their released layout. */
#include "common/base/abi.h"
#include "baton.h"

/* NOLINTBEGIN(bugprone-branch-clone,misc-redundant-expression): some offsets are equal */
BT_ASSERT_ABI(baton_var, members, 48, 40, 24, 20);
BT_ASSERT_ABI(baton_input, released, 248, 178, 240, 174);
BT_ASSERT_ABI(baton_options, timeout_ms, 280, 208, 168, 132);
BT_ASSERT_ABI(baton_options, private_player, 280, 216, 168, 136);
BT_ASSERT_ABI(baton_message, unreliable, 56, 36, 40, 28);
BT_ASSERT_ABI(baton_value, count, 32, 24, 16, 12);
BT_ASSERT_ABI(baton_slot, name, 64, 11, 52, 11);
BT_ASSERT_ABI(baton_status, inputs_dropped, 296, 224, 264, 224);
BT_ASSERT_ABI(baton_search_options, timeout_ms, 72, 32, 44, 24);
BT_ASSERT_ABI(baton_found, next_page, 552, 512, 532, 512);
/* NOLINTEND(bugprone-branch-clone,misc-redundant-expression) */

/* On 32 bits, the padding before `message` depends on the platform's alignment of uint64_t. */
_Static_assert(sizeof(baton_event) == offsetof(baton_event, id) + 4 + 4 * sizeof(void *) &&
                   offsetof(baton_event, id) ==
                       (sizeof(void *) == 8 ? 100 : offsetof(baton_event, message) + 44),
               "baton_event must keep its released layout");
