/* The relay core's side of a cluster: what server/cluster attaches to, and the release of a room.
 * A lone relay attaches nothing, and never calls the hooks. */
#ifndef BT_CLUSTER_PORT_H
#define BT_CLUSTER_PORT_H

#include "server/core/fanout.h"

typedef struct bt_cluster_port {
    const bt_room_env *env;
    bt_session_table *sessions;
    bt_fanout_scratch *scratch;
} bt_cluster_port;

bt_cluster_port bt_relay_attach_cluster(bt_relay *relay, const bt_cluster_hooks *hooks);
/* Another relay continues the room: redirects its members, deletes its local record and frees it.
 */
void bt_cluster_port_release_room(bt_room *room, const bt_redirect *redirect, bt_time now);

#endif
