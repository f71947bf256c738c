/* Releases a room to another relay of the cluster. */
#include "server/core/cluster_port.h"

void bt_cluster_port_release_room(bt_room *room, const bt_redirect *redirect, bt_time now) {
    const bt_relay_hooks *hooks = &room->env.context->io.hooks;
    for (size_t i = 0; i < room->index_count; i++) {
        const bt_member *member = room->members[i];
        if (!member || !member->session) continue;
        bt_fanout_queue_cluster_control(member);
        bt_session_redirect(member->session, redirect, now);
    }
    if (hooks->store_record) hooks->store_record(hooks->context, room->id, (bt_span){0});
    bt_room_free(room);
}
