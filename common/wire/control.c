/* Encodes and decodes control messages. Decoders ignore bytes after the known fields. */
#include "common/wire/control.h"

#include "common/base/room_code.h"

#include <sodium.h>

enum { JOIN_TAG_AUTH_TOKEN = 16, JOIN_TAG_PLAYER_PROPERTIES = 17, JOIN_TAG_ROOM_PROPERTIES = 18 };
enum { JOIN_TAG_REDIRECT_CONTEXT = 24, JOIN_TAG_CHECKPOINT = 25 };
enum {
    JOIN_TAG_STATE_AGE = 8,
    JOIN_TAG_KNOWN_ROSTER = 9,
    JOIN_TAG_PRIVATE_ROW = 10,
    JOIN_TAG_EARLIER_TICKS = 11
};
enum {
    UPDATE_TAG_WAITED = 1,
    UPDATE_TAG_MIN_TICK,
    UPDATE_TAG_UNCONSUMED_TICKS,
    UPDATE_TAG_SEEN_PLAYER_ID,
    UPDATE_TAG_SEEN_INCARNATION
};

static void write_state_id(baton_writer *w, bt_state_id id) {
    baton_write_varint(w, id.generation);
    baton_write_u32(w, id.tick);
}

static bt_state_id read_state_id(baton_reader *r) {
    const uint32_t generation = baton_read_varint(r);
    return (bt_state_id){generation, baton_read_u32(r)};
}

/* Reads a span whose size must be 0 or `size`. */
static bt_span read_optional_span(baton_reader *r, size_t size) {
    const bt_span span = bt_span_read(r, size);
    r->failed |= span.size != 0 && span.size != size;
    return span;
}

void bt_layout_compute_hash(bt_span layout, uint8_t hash[BT_LAYOUT_HASH_BYTES]) {
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(digest, layout.data, layout.size);
    memcpy(hash, digest, BT_LAYOUT_HASH_BYTES);
}

static void write_join_request(baton_writer *w, const bt_join_request *m) {
    baton_write_u8(w, (uint8_t)m->mode);
    baton_write_text(w, m->code);
    baton_write_text(w, m->game);
    baton_write_text(w, m->name);
    baton_write_u8(w, m->can_lead);
    baton_write_u64(w, m->ticket.room_id);
    baton_write_varint(w, m->ticket.player_id);
    baton_write_bytes(w, m->ticket.secret, BT_SECRET_BYTES);
    baton_write_u64(w, m->instance_id);
    baton_write_varint(w, m->round);
    baton_write_varint(w, m->generation);
    baton_write_u32(w, m->received_tick);
    bt_span_write(w, m->proof);
    bt_span_write(w, m->layout_hash);
    bt_span_write(w, m->token);
    bt_extension_write_span(w, JOIN_TAG_AUTH_TOKEN, m->auth_token);
    bt_extension_write_span(w, JOIN_TAG_PLAYER_PROPERTIES,
                            bt_properties_get_encoded(&m->player_properties));
    bt_extension_write_span(w, JOIN_TAG_ROOM_PROPERTIES,
                            bt_properties_get_encoded(&m->room_properties));
    bt_extension_write_varint(w, JOIN_TAG_REDIRECT_CONTEXT, m->redirect_context);
    bt_extension_write_span(w, JOIN_TAG_CHECKPOINT, m->checkpoint);
    bt_extension_write_varint(w, JOIN_TAG_STATE_AGE, m->state_age_ms);
    bt_extension_write_span(w, JOIN_TAG_KNOWN_ROSTER, m->known_roster);
    bt_extension_write_span(w, JOIN_TAG_PRIVATE_ROW, m->private_row);
    bt_extension_write_varint(w, JOIN_TAG_EARLIER_TICKS, m->earlier_tick_count);
    bt_extension_end_block(w);
    if (!bt_join_mode_can_host(m->mode)) return;
    bt_room_settings_write(w, &m->settings);
    bt_span_write(w, m->layout);
    bt_span_write(w, m->password_key);
}

static void read_join_request(baton_reader *r, bt_join_request *m) {
    *m = (bt_join_request){.mode = (bt_join_mode)baton_read_u8(r)};
    baton_read_text(r, m->code, sizeof m->code);
    baton_read_text(r, m->game, sizeof m->game);
    baton_read_text(r, m->name, sizeof m->name);
    m->can_lead = baton_read_u8(r) & 1;
    m->ticket.room_id = baton_read_u64(r);
    m->ticket.player_id = baton_read_varint(r);
    baton_read_bytes(r, m->ticket.secret, BT_SECRET_BYTES);
    m->instance_id = baton_read_u64(r);
    m->round = baton_read_varint(r);
    m->generation = baton_read_varint(r);
    m->received_tick = baton_read_u32(r);
    m->proof = read_optional_span(r, BT_HASH_BYTES);
    m->layout_hash = read_optional_span(r, BT_LAYOUT_HASH_BYTES);
    m->token = bt_span_read(r, BT_TOKEN_MAX_BYTES);
    const bt_span extensions = bt_extension_read_block(r, BT_WITH_EXTENSIONS);
    m->redirect_context = bt_extension_get_varint(extensions, JOIN_TAG_REDIRECT_CONTEXT);
    m->checkpoint = bt_extension_get_span(extensions, JOIN_TAG_CHECKPOINT);
    m->state_age_ms = bt_extension_get_varint(extensions, JOIN_TAG_STATE_AGE);
    m->known_roster = bt_extension_get_span(extensions, JOIN_TAG_KNOWN_ROSTER);
    m->private_row = bt_extension_get_span(extensions, JOIN_TAG_PRIVATE_ROW);
    m->earlier_tick_count = bt_extension_get_varint(extensions, JOIN_TAG_EARLIER_TICKS);
    m->auth_token = bt_extension_get_span(extensions, JOIN_TAG_AUTH_TOKEN);
    r->failed |=
        m->auth_token.size > BT_AUTH_TOKEN_MAX_BYTES ||
        !bt_properties_decode(bt_extension_get_span(extensions, JOIN_TAG_PLAYER_PROPERTIES),
                              &m->player_properties) ||
        !bt_properties_decode(bt_extension_get_span(extensions, JOIN_TAG_ROOM_PROPERTIES),
                              &m->room_properties);
    r->failed |= m->mode > BT_JOIN_MATCH || !bt_room_code_is_valid(m->code);
    if (!bt_join_mode_can_host(m->mode)) return;
    bt_room_settings_read(r, BT_WITH_EXTENSIONS, &m->settings);
    m->layout = bt_span_read(r, BT_LAYOUT_MAX_BYTES);
    m->password_key = read_optional_span(r, BT_KEY_BYTES);
}

bool bt_join_request_get_known_roster(const bt_join_request *request, bt_roster *roster) {
    baton_reader r = baton_reader_on(request->known_roster.data, request->known_roster.size);
    bt_roster_read(&r, BT_WITH_EXTENSIONS, roster);
    return !r.failed;
}

enum { JOIN_ACCEPT_TAG_LAN_PORT = 1, JOIN_ACCEPT_TAG_DESTINATION_IP };

static void write_join_accept(baton_writer *w, const bt_join_accept *m) {
    baton_write_u64(w, m->room_id);
    baton_write_varint(w, m->player_id);
    baton_write_u8(w, m->member_index);
    baton_write_text(w, m->code);
    baton_write_text(w, m->public_host);
    baton_write_u16(w, m->public_port);
    bt_room_settings_write(w, &m->settings);
    bt_span_write(w, m->layout);
    bt_extension_write_varint(w, JOIN_ACCEPT_TAG_LAN_PORT, m->lan_port);
    bt_extension_write_span(
        w, JOIN_ACCEPT_TAG_DESTINATION_IP,
        (bt_span){m->destination_ip, m->lan_port ? sizeof m->destination_ip : 0});
    bt_extension_end_block(w);
}

static void read_join_accept(baton_reader *r, bt_join_accept *m) {
    m->room_id = baton_read_u64(r);
    m->player_id = baton_read_varint(r);
    m->member_index = baton_read_u8(r);
    baton_read_text(r, m->code, sizeof m->code);
    baton_read_text(r, m->public_host, sizeof m->public_host);
    m->public_port = baton_read_u16(r);
    bt_room_settings_read(r, BT_WITH_EXTENSIONS, &m->settings);
    m->layout = bt_span_read(r, BT_LAYOUT_MAX_BYTES);
    const bt_span extensions = bt_extension_read_block(r, BT_WITH_EXTENSIONS);
    m->lan_port = (uint16_t)bt_extension_get_varint(extensions, JOIN_ACCEPT_TAG_LAN_PORT);
    const bt_span ip = bt_extension_get_span(extensions, JOIN_ACCEPT_TAG_DESTINATION_IP);
    if (ip.size == sizeof m->destination_ip) memcpy(m->destination_ip, ip.data, ip.size);
    r->failed |= m->member_index >= BT_MAX_MEMBERS || !bt_room_code_is_valid(m->code) ||
                 m->settings.timeout_ms == 0;
}

static baton_result read_reason(baton_reader *r) {
    const baton_result reason = (baton_result)baton_read_u8(r);
    r->failed |= reason == BATON_OK;
    return reason;
}

static void write_closed(baton_writer *w, const bt_closed *m) {
    baton_write_u8(w, (uint8_t)m->reason);
    baton_write_text(w, m->text);
    bt_span_write(w, m->layout);
}

static void read_closed(baton_reader *r, bt_closed *m) {
    m->reason = read_reason(r);
    baton_read_text(r, m->text, sizeof m->text);
    m->layout = bt_span_read(r, BT_LAYOUT_MAX_BYTES);
}

static void write_roster_update(baton_writer *w, const bt_roster_update *m) {
    bt_roster_write(w, &m->roster);
    baton_write_varint(w, m->last_command_number);
    write_state_id(w, m->required_state);
    bt_extension_write_varint(w, UPDATE_TAG_WAITED, m->waited_ms);
    bt_extension_write_varint(w, UPDATE_TAG_MIN_TICK, m->min_tick);
    bt_extension_write_varint(w, UPDATE_TAG_UNCONSUMED_TICKS, m->unconsumed_ticks);
    bt_extension_write_varint(w, UPDATE_TAG_SEEN_PLAYER_ID, m->joins_seen.player_id);
    bt_extension_write_varint(w, UPDATE_TAG_SEEN_INCARNATION, m->joins_seen.incarnation);
    bt_extension_end_block(w);
}

static void read_roster_update(baton_reader *r, bt_roster_update *m) {
    bt_roster_read(r, BT_WITH_EXTENSIONS, &m->roster);
    m->last_command_number = baton_read_varint(r);
    m->required_state = read_state_id(r);
    const bt_span extensions = bt_extension_read_block(r, BT_WITH_EXTENSIONS);
    m->waited_ms = bt_extension_get_varint(extensions, UPDATE_TAG_WAITED);
    m->min_tick = bt_extension_get_varint(extensions, UPDATE_TAG_MIN_TICK);
    m->unconsumed_ticks = bt_extension_get_varint(extensions, UPDATE_TAG_UNCONSUMED_TICKS);
    m->joins_seen.player_id = bt_extension_get_varint(extensions, UPDATE_TAG_SEEN_PLAYER_ID);
    m->joins_seen.incarnation = bt_extension_get_varint(extensions, UPDATE_TAG_SEEN_INCARNATION);
}

static void write_keyframe(baton_writer *w, const bt_keyframe *m) {
    baton_write_varint(w, m->generation);
    baton_write_varint(w, m->round);
    baton_write_u32(w, m->tick);
    baton_write_varint(w, m->last_known_player_id);
    bt_span_write(w, m->state);
}

static void read_keyframe(baton_reader *r, bt_keyframe *m) {
    m->generation = baton_read_varint(r);
    m->round = baton_read_varint(r);
    m->tick = baton_read_u32(r);
    m->last_known_player_id = baton_read_varint(r);
    m->state = bt_span_read(r, BT_PACKED_STATE_MAX_BYTES);
    r->failed |= m->generation == 0;
}

static void write_token(baton_writer *w, const bt_token *m) {
    baton_write_u8(w, m->member_index);
    baton_write_varint(w, m->player_id);
    bt_span_write(w, m->data);
    baton_write_u8(w, m->is_inherited);
}

static void read_token(baton_reader *r, bt_token *m) {
    m->member_index = baton_read_u8(r);
    m->player_id = baton_read_varint(r);
    m->data = bt_span_read(r, BT_TOKEN_MAX_BYTES);
    m->is_inherited = baton_read_u8(r) & 1;
    r->failed |= m->member_index >= BT_MAX_MEMBERS;
}

static void write_property_update(baton_writer *w, const bt_property_update *m) {
    baton_write_u8(w, m->index);
    baton_write_varint(w, m->player_id);
    bt_properties_write(w, &m->properties);
}

static void read_property_update(baton_reader *r, bt_property_update *m) {
    m->index = baton_read_u8(r);
    m->player_id = baton_read_varint(r);
    bt_properties_read(r, &m->properties);
    r->failed |= m->index >= BT_PROPERTY_MAPS;
}

static void write_account(baton_writer *w, const bt_account *m) {
    baton_write_u8(w, m->member_index);
    baton_write_varint(w, m->player_id);
    baton_write_text(w, m->id);
}

static void read_account(baton_reader *r, bt_account *m) {
    m->member_index = baton_read_u8(r);
    m->player_id = baton_read_varint(r);
    baton_read_text(r, m->id, sizeof m->id);
    r->failed |= m->member_index >= BT_MAX_MEMBERS;
}

static void write_command(baton_writer *w, const bt_command *m) {
    baton_write_varint(w, m->number);
    baton_write_u8(w, (uint8_t)m->type);
    baton_write_varint(w, m->target);
    baton_write_varint(w, m->value);
    baton_write_text(w, m->text);
    write_state_id(w, m->state);
    if (m->type == BT_COMMAND_SET_PROPERTY) baton_write_text(w, m->key);
}

static void read_command(baton_reader *r, bt_command *m) {
    m->number = baton_read_varint(r);
    m->type = (bt_command_type)baton_read_u8(r);
    m->target = baton_read_varint(r);
    m->value = baton_read_varint(r);
    baton_read_text(r, m->text, sizeof m->text);
    m->state = read_state_id(r);
    m->key[0] = '\0';
    if (m->type == BT_COMMAND_SET_PROPERTY) baton_read_text(r, m->key, sizeof m->key);
}

void bt_control_write(baton_writer *w, const bt_control *message) {
    baton_write_u8(w, (uint8_t)message->type);
    switch (message->type) {
    case BT_CONTROL_JOIN_REQUEST: write_join_request(w, &message->join_request); break;
    case BT_CONTROL_JOIN_ACCEPT: write_join_accept(w, &message->join_accept); break;
    case BT_CONTROL_CLOSED: write_closed(w, &message->closed); break;
    case BT_CONTROL_ROSTER: write_roster_update(w, &message->roster_update); break;
    case BT_CONTROL_KEYFRAME: write_keyframe(w, &message->keyframe); break;
    case BT_CONTROL_TOKEN: write_token(w, &message->token); break;
    case BT_CONTROL_COMMAND: write_command(w, &message->command); break;
    case BT_CONTROL_REFUSED: baton_write_u8(w, (uint8_t)message->refused); break;
    case BT_CONTROL_LIST_REQUEST: bt_list_request_write(w, &message->list_request); break;
    case BT_CONTROL_LISTING: bt_listing_write(w, &message->listing); break;
    case BT_CONTROL_PROPERTIES: write_property_update(w, &message->property_update); break;
    case BT_CONTROL_ACCOUNT: write_account(w, &message->account); break;
    case BT_CONTROL_REDIRECT: bt_redirect_write(w, &message->redirect); break;
    case BT_CONTROL_FALLBACKS: bt_fallback_list_write(w, &message->fallbacks); break;
    case BT_CONTROL_CHECKPOINT: bt_span_write(w, message->checkpoint); break;
    case BT_CONTROL_JOINS_SEEN:
        baton_write_varint(w, message->joins_seen.player_id);
        baton_write_varint(w, message->joins_seen.incarnation);
        break;
    case BT_CONTROL_PRIVATE_ROWS: bt_span_write(w, message->private_rows); break;
    case BT_CONTROL_VIRTUAL_INPUT: bt_span_write(w, message->virtual_input); break;
    case BT_CONTROL_STATE_REQUEST:
    case BT_CONTROL_UNKNOWN: break;
    }
}

bool bt_control_read(bt_span bytes, bt_control *message) {
    baton_reader reader = baton_reader_on(bytes.data, bytes.size);
    baton_reader *r = &reader;
    message->type = (bt_control_type)baton_read_u8(r);
    switch (message->type) {
    case BT_CONTROL_JOIN_REQUEST: read_join_request(r, &message->join_request); break;
    case BT_CONTROL_JOIN_ACCEPT: read_join_accept(r, &message->join_accept); break;
    case BT_CONTROL_CLOSED: read_closed(r, &message->closed); break;
    case BT_CONTROL_ROSTER: read_roster_update(r, &message->roster_update); break;
    case BT_CONTROL_KEYFRAME: read_keyframe(r, &message->keyframe); break;
    case BT_CONTROL_TOKEN: read_token(r, &message->token); break;
    case BT_CONTROL_COMMAND: read_command(r, &message->command); break;
    case BT_CONTROL_REFUSED: message->refused = read_reason(r); break;
    case BT_CONTROL_LIST_REQUEST: bt_list_request_read(r, &message->list_request); break;
    case BT_CONTROL_LISTING: bt_listing_read(r, &message->listing); break;
    case BT_CONTROL_PROPERTIES: read_property_update(r, &message->property_update); break;
    case BT_CONTROL_ACCOUNT: read_account(r, &message->account); break;
    case BT_CONTROL_REDIRECT: bt_redirect_read(r, &message->redirect); break;
    case BT_CONTROL_FALLBACKS: bt_fallback_list_read(r, &message->fallbacks); break;
    case BT_CONTROL_CHECKPOINT:
        message->checkpoint = bt_span_read(r, BT_CHECKPOINT_MAX_BYTES);
        break;
    case BT_CONTROL_JOINS_SEEN:
        message->joins_seen.player_id = baton_read_varint(r);
        message->joins_seen.incarnation = baton_read_varint(r);
        break;
    case BT_CONTROL_VIRTUAL_INPUT:
        message->virtual_input = bt_span_read(r, BT_VIRTUAL_INPUT_MAX_BYTES);
        break;
    case BT_CONTROL_PRIVATE_ROWS:
        message->private_rows = bt_span_read(r, BT_PACKED_STATE_MAX_BYTES);
        break;
    case BT_CONTROL_STATE_REQUEST: break;
    default: message->type = BT_CONTROL_UNKNOWN; break;
    }
    return !r->failed;
}
