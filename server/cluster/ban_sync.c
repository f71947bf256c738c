/* Keeps the operator's bans the same on every relay. */
#include "server/cluster/ban_sync.h"

#include <stdio.h>
#include <stdlib.h>

enum { BAN_MAX_BYTES = 2 + BT_ACCOUNT_MAX_BYTES, HEADER_MAX_BYTES = 2 + BT_TEXT_MAX_BYTES };

static bt_store_key make_key(const bt_ban_sync *sync) {
    return bt_cluster_make_key(sync->context, BT_KEY_BANS, "", 0);
}

/* ---- Format: a text, then for each ban an account, or "" and a range ---- */

static void write_list(baton_writer *w, const bt_ban_list *list, const char *text) {
    baton_write_text(w, text);
    for (size_t i = 0; i < list->count; i++) {
        const bt_ban *ban = &list->bans[i];
        baton_write_text(w, ban->account);
        if (ban->account[0]) continue;
        baton_write_bytes(w, ban->range.address.ip, sizeof ban->range.address.ip);
        baton_write_u8(w, ban->range.prefix_bits);
    }
}

static bool read_list(baton_reader *r, bt_ban_list *list, char text[BT_TEXT_MAX_BYTES + 1]) {
    baton_read_text(r, text, BT_TEXT_MAX_BYTES + 1);
    while (r->left && !r->failed) {
        bt_ban ban = {0};
        baton_read_text(r, ban.account, sizeof ban.account);
        if (!ban.account[0]) {
            baton_read_bytes(r, ban.range.address.ip, sizeof ban.range.address.ip);
            ban.range.prefix_bits = baton_read_u8(r);
        }
        r->failed |= ban.range.prefix_bits > BT_ADDRESS_BITS;
        r->failed |= bt_ban_list_add(list, &ban) != BATON_OK;
    }
    return !r->failed;
}

/* ---- Synchronisation ---- */

/* Makes the stored list, with the unpublished edits, this relay's. */
static bool apply_stored_list(bt_ban_sync *sync, const bt_store_entry *entry, bt_time now) {
    const bt_cluster_options *options = &sync->context->options;
    uint8_t *buffer = malloc(entry->value.size + 1);
    if (!buffer) return false;
    baton_reader r =
        bt_cluster_unseal(sync->context, entry->key, entry->value, buffer, entry->value.size);
    bt_ban_list list = {0};
    char text[BT_TEXT_MAX_BYTES + 1];
    const bool is_valid = read_list(&r, &list, text);
    free(buffer);
    for (size_t i = 0; i < sync->edit_count; i++) {
        bt_ban_list_remove(&list, &sync->edits[i].ban);
        if (sync->edits[i].is_banned) bt_ban_list_add(&list, &sync->edits[i].ban);
    }
    if (is_valid) {
        bt_relay_set_bans(sync->relay, &list, text, now);
        sync->token = entry->token;
        if (options->handle_bans_changed) options->handle_bans_changed(options->context);
    }
    bt_ban_list_clear(&list);
    return is_valid;
}

static void handle_write(void *owner, const bt_store_reply *reply, bt_time now) {
    (void)now;
    bt_ban_sync *sync = owner;
    if (!reply || !reply->is_applied) return;
    sync->token = sync->written_token;
    sync->edit_count -= sync->written_edit_count;
    memmove(sync->edits, sync->edits + sync->written_edit_count,
            sync->edit_count * sizeof *sync->edits);
    if (sync->edit_count) bt_ban_sync_poll(sync);
}

static void submit_write(bt_ban_sync *sync, uint64_t stored_token) {
    bt_cluster_context *context = sync->context;
    const bt_ban_list *list = bt_relay_get_bans(sync->relay);
    const size_t capacity = HEADER_MAX_BYTES + list->count * BAN_MAX_BYTES;
    uint8_t *buffer = malloc(capacity + BT_SEAL_OVERHEAD_BYTES);
    if (!buffer) return;
    baton_writer w = baton_writer_on(buffer, capacity);
    write_list(&w, list, sync->text);
    /* A list that is only restored keeps its token, so that a newer one still replaces it. */
    const bool is_new = sync->edit_count > 0 || sync->token == 0;
    sync->written_token = is_new ? bt_token_make_next(sync->token, context->relay_id) : sync->token;
    sync->written_edit_count = sync->edit_count;
    const bt_store_key key = make_key(sync);
    const bt_store_request request = {BT_STORE_PUT,
                                      key,
                                      stored_token,
                                      sync->written_token,
                                      context->relay_id,
                                      UINT32_MAX,
                                      .value = bt_cluster_seal(context, key, buffer, w.size)};
    bt_cluster_submit(context, &request, &sync->call, handle_write, sync);
    free(buffer);
}

static void handle_read(void *owner, const bt_store_reply *reply, bt_time now) {
    bt_ban_sync *sync = owner;
    if (!reply) return;
    const uint64_t stored_token = reply->entry_count ? reply->entries[0].token : 0;
    if (stored_token > sync->token && !apply_stored_list(sync, reply->entries, now)) return;
    /* A relay that has never had a ban writes nothing, so it cannot erase another's first list. */
    const bool has_unshared_list = stored_token == 0 && bt_relay_get_bans(sync->relay)->count > 0;
    if (sync->edit_count || stored_token < sync->token || has_unshared_list)
        submit_write(sync, stored_token);
}

void bt_ban_sync_init(bt_ban_sync *sync, bt_cluster_context *context, bt_relay *relay) {
    sync->context = context;
    sync->relay = relay;
}

void bt_ban_sync_poll(bt_ban_sync *sync) {
    const bt_store_request request = {BT_STORE_GET, make_key(sync), .expected_token = sync->token};
    if (!sync->call.is_pending)
        bt_cluster_submit(sync->context, &request, &sync->call, handle_read, sync);
}

void bt_ban_sync_add_edit(bt_ban_sync *sync, const bt_ban *ban, bool is_banned, const char *text) {
    if (sync->edit_count == BT_MAX_UNPUBLISHED_BANS) return;
    sync->edits[sync->edit_count++] = (bt_ban_edit){*ban, is_banned};
    snprintf(sync->text, sizeof sync->text, "%s", text);
    bt_ban_sync_poll(sync);
}
