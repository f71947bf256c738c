/* The state that all modules of the relay core share: callbacks, settings, keys and statistics. */
#ifndef BT_RELAY_CONTEXT_H
#define BT_RELAY_CONTEXT_H

#include "common/wire/control.h"
#include "common/wire/packet.h"
#include "server/core/relay.h"

struct bt_room;
struct bt_session;

/* From route_join: the cluster has taken over the request. Never sent to a client. */
#define BT_JOIN_DEFERRED BATON_RESULT_MAX

/* The calls into server/cluster. All are NULL in a lone relay. */
typedef struct bt_cluster_hooks {
    void *context;
    /* Admission continues on BATON_OK, and refuses with any other result but BT_JOIN_DEFERRED.
     * `identity` is NULL for a ticket that no member of this relay has. */
    baton_result (*route_join)(void *context, struct bt_session *session,
                               const bt_join_request *request, const bt_identity *identity,
                               bt_time now);
    /* Responds and closes `session`, now or later. */
    void (*list_rooms)(void *context, struct bt_session *session, const bt_list_request *request,
                       bt_time now);
    /* The room's record has changed or the room has ended, and no member knows yet. */
    void (*update_room)(void *context, struct bt_room *room, bt_time now);
    bt_time (*get_deadline)(const void *context);
    void (*advance)(void *context, bt_time now);
} bt_cluster_hooks;

typedef struct bt_relay_context {
    bt_relay_io io;
    bt_relay_stats stats; /* each module increments the counters for its own events */
    bool draining;        /* new rooms are refused */
    bool stopped;         /* handshakes and joins are refused */
    bt_key_pair identity;
    uint8_t secret[BT_KEY_BYTES]; /* random for each process; keys cookies and session ids */
    bt_relay_settings settings;
    bt_ban_list bans; /* the operator's */
    bt_cluster_hooks cluster;
    uint32_t fallbacks_version; /* 0 in a lone relay */
    bt_fallback_list fallbacks;
    uint8_t state_scratch[BT_PACKED_STATE_MAX_BYTES]; /* for catch_up.c */
} bt_relay_context;

void bt_context_init(bt_relay_context *context, const uint8_t secret_key[BT_KEY_BYTES],
                     const bt_relay_settings *settings, const bt_relay_io *io);
/* Frees the bans and wipes the keys. */
void bt_context_clear(bt_relay_context *context);

const bt_transport_info *bt_context_get_transport(const bt_relay_context *context,
                                                  const bt_path *path);
void bt_context_send_packet(bt_relay_context *context, const bt_path *path, bt_span packet);
/* Encodes and sends a packet that is not encrypted with session keys. */
void bt_context_send_response(bt_relay_context *context, const bt_path *path,
                              const bt_packet *packet);
/* Does nothing if the path's transport has no connections. */
void bt_context_close_path(const bt_relay_context *context, const bt_path *path);
/* Replaces NULL strings in `event` with "". */
void bt_context_log_event(const bt_relay_context *context, bt_log_event event);
void bt_context_set_fallbacks(bt_relay_context *context, const bt_fallback_list *fallbacks);
/* See bt_relay_get_health. */
baton_result bt_context_get_health(const bt_relay_context *context);

#endif
