/* Formats a member's ticket, and an invite with an address that the invitee can reach. */
#include "client/core/net/invite_text.h"

void bt_invite_text_format_ticket(const bt_connection *connection, const bt_join_accept *accept,
                                  char text[BT_TICKET_TEXT_BYTES]) {
    bt_invite invite = connection->target;
    invite.kind = BT_INVITE_TICKET;
    invite.ticket = (bt_ticket){.room_id = accept->room_id, .player_id = accept->player_id};
    memcpy(invite.ticket.secret, connection->config->join_request.ticket.secret, BT_SECRET_BYTES);
    bt_invite_format(&invite, text, BT_TICKET_TEXT_BYTES);
}

/* A host name stays, because the invitee may lack the address family that this client used. */
static void set_invite_address(bt_invite *invite, const bt_client_session *session,
                               const bt_join_accept *accept) {
    /* The invitee would try only some of the name's addresses. */
    if (session->address_count == BT_MAX_ADDRESSES) {
        bt_address_format_ip(&session->path.remote, invite->host);
        invite->port = session->path.remote.port;
    }
    /* The invitee must use the same proxy or forwarded port, unless that is on loopback. */
    const bt_address *remote = &session->path.remote;
    const bool is_proxied = accept->lan_port && !bt_address_is_loopback(remote) &&
                            memcmp(remote->ip, accept->destination_ip, sizeof remote->ip) != 0;
    bt_invite public_invite;
    if (!is_proxied && !bt_invite_parse(accept->public_host, invite->port, &public_invite)) {
        memcpy(invite->host, public_invite.host, sizeof invite->host);
        if (accept->lan_port) invite->port = accept->lan_port;
    }
    if (accept->public_port) invite->port = accept->public_port;
}

void bt_invite_text_format_invite(const bt_connection *connection, const bt_join_accept *accept,
                                  char text[BT_INVITE_TEXT_BYTES]) {
    bt_invite invite = connection->target;
    invite.kind = BT_INVITE_PLAIN;
    set_invite_address(&invite, &connection->session, accept);
    bt_invite_format(&invite, text, BT_INVITE_TEXT_BYTES);
}
