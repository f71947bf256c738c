/* Fragments are never retransmitted: a newer state replaces a lost one. Instead, each parity
 * fragment is the XOR of a group of data fragments, and recovers any one of them. Groups are
 * interleaved, so that adjacent losses fall into different groups. */
#include "common/netchan/fragmentation.h"

#include <sodium.h>
#include <stdlib.h>

enum { PARITY_GROUP_FRAGMENTS = 6 };

_Static_assert(BT_FRAGMENTS_MAX + BT_FRAGMENTS_MAX / PARITY_GROUP_FRAGMENTS < 64,
               "received_mask must have a bit for each fragment");

static size_t divide_rounding_up(size_t dividend, size_t divisor) {
    return (dividend + divisor - 1) / divisor;
}

size_t bt_fragment_get_parity_count(const bt_fragment_frame *fragment) {
    return divide_rounding_up(fragment->count, PARITY_GROUP_FRAGMENTS);
}

/* The size of each fragment, except that the last data fragment may be shorter. */
static size_t get_stride(const bt_fragment_frame *fragment) {
    return divide_rounding_up(fragment->frame_size, fragment->count);
}

static size_t get_data_size(const bt_fragment_frame *fragment, size_t index) {
    const size_t stride = get_stride(fragment);
    return index + 1 == fragment->count ? fragment->frame_size - index * stride : stride;
}

static void xor_bytes(uint8_t *destination, const uint8_t *source, size_t size) {
    size_t i = 0;
    for (uint64_t a, b; i + sizeof a <= size; i += sizeof a) {
        memcpy(&a, destination + i, sizeof a);
        memcpy(&b, source + i, sizeof b);
        a ^= b;
        memcpy(destination + i, &a, sizeof a);
    }
    for (; i < size; i++) destination[i] ^= source[i];
}

/* XORs the data fragments of `group` into `parity`. */
static void add_group(const bt_fragment_frame *fragment, size_t group, const uint8_t *encoded,
                      uint8_t *parity) {
    for (size_t i = group; i < fragment->count; i += bt_fragment_get_parity_count(fragment))
        xor_bytes(parity, encoded + i * get_stride(fragment), get_data_size(fragment, i));
}

/* ---- Splitting ---- */

bt_fragment_frame bt_fragment_split(uint32_t id, size_t frame_size, size_t max_data_bytes) {
    const size_t count = divide_rounding_up(frame_size, max_data_bytes);
    return (bt_fragment_frame){.id = id,
                               .count = count <= BT_FRAGMENTS_MAX ? (uint8_t)count : 0,
                               .frame_size = (uint16_t)frame_size};
}

bt_span bt_fragment_get_data(const bt_fragment_frame *fragment, const uint8_t *encoded,
                             uint8_t buffer[BT_PACKET_MAX_BYTES]) {
    const size_t size = get_data_size(fragment, fragment->index);
    if (fragment->index < fragment->count)
        return (bt_span){encoded + fragment->index * get_stride(fragment), size};
    memset(buffer, 0, size);
    add_group(fragment, (size_t)(fragment->index - fragment->count), encoded, buffer);
    return (bt_span){buffer, size};
}

/* ---- Reassembly ---- */

void bt_reassembly_clear(bt_reassembly *reassembly) {
    if (reassembly->buffers)
        sodium_memzero(reassembly->buffers,
                       (size_t)BT_REASSEMBLY_FRAMES * reassembly->buffer_bytes);
    free(reassembly->buffers);
    *reassembly = (bt_reassembly){0};
}

static bool is_valid_fragment(const bt_fragment_frame *fragment, size_t max_frame_bytes) {
    return fragment->count >= 1 && fragment->count <= BT_FRAGMENTS_MAX &&
           fragment->frame_size <= max_frame_bytes &&
           (size_t)(fragment->count - 1) * get_stride(fragment) < fragment->frame_size &&
           get_stride(fragment) <= BT_PACKET_MAX_BYTES &&
           fragment->index < fragment->count + bt_fragment_get_parity_count(fragment) &&
           fragment->data.size == get_data_size(fragment, fragment->index);
}

static bool allocate_buffers(bt_reassembly *reassembly, size_t max_frame_bytes) {
    const size_t data_bytes = max_frame_bytes + BT_FRAGMENTS_MAX; /* the stride is rounded up */
    const size_t parity_bytes = data_bytes / PARITY_GROUP_FRAGMENTS + BT_PACKET_MAX_BYTES;
    reassembly->buffer_bytes = (uint32_t)(data_bytes + parity_bytes);
    reassembly->buffers = malloc((size_t)BT_REASSEMBLY_FRAMES * reassembly->buffer_bytes);
    return reassembly->buffers != NULL;
}

/* Returns the bit of the data fragment that was recovered, or 0. */
static uint64_t recover_fragment(const bt_fragment_frame *fragment, uint64_t received_mask,
                                 uint8_t *buffer) {
    const size_t parity_count = bt_fragment_get_parity_count(fragment);
    const size_t group = fragment->index < fragment->count
                             ? fragment->index % parity_count
                             : (size_t)(fragment->index - fragment->count);
    if (!(received_mask >> (fragment->count + group) & 1)) return 0;
    size_t missing_count = 0, missing_index = 0;
    for (size_t i = group; i < fragment->count; i += parity_count)
        if (!(received_mask >> i & 1)) {
            missing_count++;
            missing_index = i;
        }
    if (missing_count != 1) return 0;

    const size_t stride = get_stride(fragment);
    uint8_t *missing = buffer + missing_index * stride;
    uint8_t *parity = buffer + (fragment->count + group) * stride;
    memset(missing, 0, stride);
    add_group(fragment, group, buffer, parity);
    memcpy(missing, parity, stride);
    return (uint64_t)1 << missing_index;
}

bt_span bt_reassembly_add_fragment(bt_reassembly *reassembly, const bt_fragment_frame *fragment,
                                   size_t max_frame_bytes) {
    if (!is_valid_fragment(fragment, max_frame_bytes) ||
        (!reassembly->buffers && !allocate_buffers(reassembly, max_frame_bytes)))
        return (bt_span){0};
    const size_t index = fragment->id % BT_REASSEMBLY_FRAMES;
    struct bt_partial_frame *partial = &reassembly->frames[index];
    if (partial->count == 0 || bt_sequence_is_after(fragment->id, partial->id))
        *partial =
            (struct bt_partial_frame){0, fragment->id, fragment->frame_size, fragment->count};
    if (partial->id != fragment->id || partial->frame_size != fragment->frame_size ||
        partial->count != fragment->count || partial->received_mask >> fragment->index & 1)
        return (bt_span){0};

    uint8_t *buffer = reassembly->buffers + index * reassembly->buffer_bytes;
    memcpy(buffer + fragment->index * get_stride(fragment), fragment->data.data,
           fragment->data.size);
    partial->received_mask |= (uint64_t)1 << fragment->index;
    partial->received_mask |= recover_fragment(fragment, partial->received_mask, buffer);
    if (~partial->received_mask << (64 - fragment->count) != 0) return (bt_span){0};
    partial->received_mask = UINT64_MAX;
    return (bt_span){buffer, fragment->frame_size};
}
