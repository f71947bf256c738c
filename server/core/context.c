/* Sends packets and logs events through the relay's callbacks. */
#include "server/core/context.h"

#include <sodium.h>

void bt_context_init(bt_relay_context *context, const uint8_t secret_key[BT_KEY_BYTES],
                     const bt_relay_settings *settings, const bt_relay_io *io) {
    *context = (bt_relay_context){.io = *io, .settings = *settings};
    bt_key_pair_from_secret(&context->identity, secret_key);
    io->random.fill(io->random.context, context->secret, sizeof context->secret);
}

void bt_context_clear(bt_relay_context *context) {
    bt_ban_list_clear(&context->bans);
    sodium_memzero(context, sizeof *context);
}

const bt_transport_info *bt_context_get_transport(const bt_relay_context *context,
                                                  const bt_path *path) {
    return context->io.transports[path->transport_index];
}

void bt_context_send_packet(bt_relay_context *context, const bt_path *path, bt_span packet) {
    context->stats.packets_sent++;
    context->stats.bytes_sent += packet.size;
    context->io.send_packet(context->io.context, path, packet);
}

void bt_context_send_response(bt_relay_context *context, const bt_path *path,
                              const bt_packet *packet) {
    uint8_t bytes[BT_HANDSHAKE_INIT_BYTES];
    bt_context_send_packet(context, path, (bt_span){bytes, bt_packet_write(packet, bytes)});
}

void bt_context_close_path(const bt_relay_context *context, const bt_path *path) {
    if (context->io.close_path && bt_context_get_transport(context, path)->has_connection)
        context->io.close_path(context->io.context, path);
}

void bt_context_log_event(const bt_relay_context *context, bt_log_event event) {
    const bt_relay_hooks *hooks = &context->io.hooks;
    if (!hooks->log_event) return;
    if (!event.code) event.code = "";
    if (!event.game) event.game = "";
    if (!event.name) event.name = "";
    hooks->log_event(hooks->context, &event);
}

void bt_context_set_fallbacks(bt_relay_context *context, const bt_fallback_list *fallbacks) {
    context->fallbacks = *fallbacks;
    context->fallbacks_version++;
}

baton_result bt_context_get_health(const bt_relay_context *context) {
    const bt_relay_limits *limits = &context->settings.limits;
    if (context->draining) return BATON_RELAY_DRAINING;
    const bool is_full =
        context->stats.rooms >= limits->rooms || context->stats.sessions >= limits->sessions;
    return is_full ? BATON_RELAY_FULL : BATON_OK;
}
