/* Encodes, seals and opens checkpoints, and counts the votes of their members. */
#include "server/cluster/checkpoint.h"

#include "server/core/record.h"

#include <sodium.h>

enum { FORMAT_VERSION = 1 };

static uint32_t compute_voter_tag(const bt_cluster_context *context,
                                  const uint8_t secret[BT_SECRET_BYTES]) {
    return (uint32_t)bt_cluster_make_key(context, BT_KEY_VOTER, secret, BT_SECRET_BYTES) | 1;
}

bt_checkpoint bt_checkpoint_describe_room(const bt_cluster_context *context, const bt_room *room) {
    bt_checkpoint checkpoint = {room->id,
                                room->ownership.token,
                                room->ownership.version,
                                .epoch = room->roster.epoch,
                                .round = room->roster.round,
                                .generation = room->roster.generation,
                                .base_generation = room->ownership.base_generation,
                                .timeout_ms = room->settings.timeout_ms,
                                .master_index = room->roster.master_index};
    for (size_t i = 0; i < BT_MAX_VOTERS; i++)
        if (room->members[i])
            checkpoint.voter_tags[i] = compute_voter_tag(context, room->members[i]->secret);
    return checkpoint;
}

/* ---- Format ---- */

static void write_header(baton_writer *w, const bt_checkpoint *checkpoint) {
    baton_write_u8(w, FORMAT_VERSION);
    baton_write_u64(w, checkpoint->room_id);
    baton_write_u64(w, checkpoint->token);
    baton_write_varint(w, checkpoint->version);
    baton_write_u8(w, checkpoint->is_ended);
    baton_write_varint(w, checkpoint->epoch);
    baton_write_varint(w, checkpoint->round);
    baton_write_varint(w, checkpoint->generation);
    baton_write_varint(w, checkpoint->base_generation);
    baton_write_varint(w, checkpoint->timeout_ms);
    baton_write_u8(w, checkpoint->master_index);
    for (size_t i = 0; i < BT_MAX_VOTERS; i++) baton_write_varint(w, checkpoint->voter_tags[i]);
    bt_extension_end_block(w);
}

static void read_header(baton_reader *r, bt_checkpoint *checkpoint) {
    const uint8_t format = baton_read_u8(r);
    r->failed |= format != FORMAT_VERSION;
    checkpoint->room_id = baton_read_u64(r);
    checkpoint->token = baton_read_u64(r);
    checkpoint->version = baton_read_varint(r);
    checkpoint->is_ended = baton_read_u8(r) & 1;
    checkpoint->epoch = baton_read_varint(r);
    checkpoint->round = baton_read_varint(r);
    checkpoint->generation = baton_read_varint(r);
    checkpoint->base_generation = baton_read_varint(r);
    checkpoint->timeout_ms = baton_read_varint(r);
    checkpoint->master_index = baton_read_u8(r);
    for (size_t i = 0; i < BT_MAX_VOTERS; i++) checkpoint->voter_tags[i] = baton_read_varint(r);
    bt_extension_read_block(r, BT_WITH_EXTENSIONS);
    checkpoint->has_record = r->left > 0;
}

bt_span bt_checkpoint_seal(const bt_cluster_context *context, bt_store_key key,
                           const bt_checkpoint *checkpoint, const bt_room *room, size_t max_size,
                           bt_checkpoint_buffer *buffer, bt_time now) {
    baton_writer w = baton_writer_on(buffer->bytes, sizeof buffer->bytes);
    write_header(&w, checkpoint);
    uint8_t *record = buffer->bytes + w.size;
    const size_t record_size = room ? bt_record_write(room, record, now) : 0;
    if (w.size + record_size + BT_SEAL_OVERHEAD_BYTES <= max_size) w.size += record_size;
    else sodium_memzero(record, record_size);
    return bt_cluster_seal(context, key, buffer->bytes, w.size);
}

bool bt_checkpoint_open(const bt_cluster_context *context, bt_store_key key, bt_span sealed,
                        bt_checkpoint_buffer *buffer, bt_checkpoint *checkpoint, bt_span *record) {
    baton_reader r = bt_cluster_unseal(context, key, sealed, buffer->bytes, sizeof buffer->bytes);
    const size_t size = r.left;
    read_header(&r, checkpoint);
    if (record && !r.failed) *record = (bt_span){r.data, r.left};
    else sodium_memzero(buffer->bytes, size);
    return !r.failed;
}

bt_entry_kind bt_checkpoint_classify_entry(const bt_cluster_context *context,
                                           const bt_store_entry *entry,
                                           bt_checkpoint_buffer *buffer,
                                           bt_checkpoint *checkpoint) {
    if (!entry) return BT_ENTRY_ABSENT;
    if (!bt_checkpoint_open(context, entry->key, entry->value, buffer, checkpoint, NULL))
        return BT_ENTRY_CLAIM;
    if (checkpoint->is_ended) return BT_ENTRY_ENDED;
    /* An owner refreshes its rooms, unless it has restarted and no member has resumed. */
    const uint64_t timeout_ms = checkpoint->timeout_ms;
    const uint64_t unserved_ms = bt_min_u64(entry->owner_age_ms, entry->age_ms);
    const bool is_abandoned = unserved_ms > timeout_ms + BT_LEASE_MS ||
                              entry->age_ms > timeout_ms + 2ULL * BT_ROOM_REFRESH_MS;
    return is_abandoned ? BT_ENTRY_ABANDONED : BT_ENTRY_LIVE;
}

/* ---- Votes ---- */

uint32_t bt_checkpoint_get_voter_bit(const bt_cluster_context *context,
                                     const bt_checkpoint *checkpoint,
                                     const uint8_t secret[BT_SECRET_BYTES]) {
    const uint32_t tag = compute_voter_tag(context, secret);
    for (size_t i = 0; i < BT_MAX_VOTERS; i++)
        if (checkpoint->voter_tags[i] == tag) return 1U << i;
    return 0;
}

bool bt_checkpoint_has_majority(const bt_checkpoint *checkpoint, uint32_t voter_mask) {
    size_t voter_count = 0, vote_count = 0;
    bool has_master = false;
    for (size_t i = 0; i < BT_MAX_VOTERS; i++) {
        if (!checkpoint->voter_tags[i]) continue;
        const bool has_voted = voter_mask >> i & 1;
        voter_count++;
        vote_count += has_voted;
        has_master |= has_voted && i == checkpoint->master_index;
    }
    return 2 * vote_count + has_master > voter_count;
}
