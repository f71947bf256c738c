/* Splitting and reassembly of frames, under loss, reordering and malformed input. */
#include "common/netchan/fragmentation.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <string.h>

enum { FRAME_MAX_BYTES = BT_PACKED_STATE_MAX_BYTES + BT_FRAME_OVERHEAD_MAX_BYTES };

static uint8_t encoded[FRAME_MAX_BYTES];

/* Returns true if the fragment completes the frame. */
static bool deliver_fragment(bt_reassembly *reassembly, bt_fragment_frame fragment, size_t index) {
    uint8_t parity[BT_PACKET_MAX_BYTES];
    fragment.index = (uint8_t)index;
    fragment.data = bt_fragment_get_data(&fragment, encoded, parity);
    const bt_span whole = bt_reassembly_add_fragment(reassembly, &fragment, FRAME_MAX_BYTES);
    if (whole.size &&
        (whole.size != fragment.frame_size || memcmp(whole.data, encoded, whole.size) != 0))
        ck_abort_msg("frame %u of %u bytes was reassembled wrongly", fragment.id,
                     fragment.frame_size);
    return whole.size > 0;
}

TEST(frame_completes_once_despite_reordering_duplicates_and_one_loss_per_group) {
    bt_reassembly reassembly = {0};
    uint64_t seed = 1;
    for (uint32_t id = 0; id < 500; id++) {
        const size_t max_data_bytes = 400 + random_below(&seed, 800);
        const size_t size =
            max_data_bytes + 1 + random_below(&seed, FRAME_MAX_BYTES - (uint32_t)max_data_bytes);
        random_fill(&seed, encoded, size);
        const bt_fragment_frame fragment = bt_fragment_split(id, size, max_data_bytes);
        const size_t lost_count = bt_fragment_get_parity_count(&fragment),
                     total = fragment.count + lost_count;
        const size_t first_lost = random_below(&seed, fragment.count - (uint32_t)lost_count + 1);
        const size_t first = random_below(&seed, (uint32_t)total);
        int completed_count = 0;
        for (size_t i = 0; i < 2 * total; i++) {
            const size_t index = (first + i) % total;
            if (index - first_lost >= lost_count)
                completed_count += deliver_fragment(&reassembly, fragment, index);
        }
        ck_assert_int_eq(completed_count, 1);
    }
    bt_reassembly_clear(&reassembly);
}

TEST(two_losses_in_one_group_lose_the_frame) {
    bt_reassembly reassembly = {0};
    const bt_fragment_frame fragment = bt_fragment_split(0, 4000, 1000);
    for (size_t index = 2; index <= fragment.count; index++)
        ck_assert(!deliver_fragment(&reassembly, fragment, index));
    bt_reassembly_clear(&reassembly);
}

TEST(late_fragment_does_not_evict_newer_frame) {
    bt_reassembly reassembly = {0};
    const bt_fragment_frame older = bt_fragment_split(1, 2000, 1000);
    const bt_fragment_frame newer = bt_fragment_split(1 + BT_REASSEMBLY_FRAMES, 2000, 1000);
    ck_assert(!deliver_fragment(&reassembly, newer, 0));
    ck_assert(!deliver_fragment(&reassembly, older, 1));
    ck_assert(deliver_fragment(&reassembly, newer, 1));
    bt_reassembly_clear(&reassembly);
}

TEST(inconsistent_fragment_is_ignored_without_allocating) {
    static const bt_fragment_frame fragments[] = {
        {.frame_size = 10, .count = 0, .data = {encoded, 10}},
        {.frame_size = 0, .count = 1},
        {.frame_size = 49, .count = 49, .data = {encoded, 1}},
        {.frame_size = 10, .count = 1, .data = {encoded, 9}},
        {.frame_size = 10, .count = 2, .index = 3, .data = {encoded, 5}},
        {.frame_size = 9, .count = 6, .data = {encoded, 2}},
        {.frame_size = 2001, .count = 2, .data = {encoded, 1001}}};
    bt_reassembly reassembly = {0};
    for (size_t i = 0; i < COUNT_OF(fragments); i++)
        ck_assert_uint_eq(bt_reassembly_add_fragment(&reassembly, &fragments[i], 2000).size, 0);
    ck_assert_ptr_null(reassembly.buffers);
}
