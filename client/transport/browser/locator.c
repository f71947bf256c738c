/* Converts a relay's address to WebSocket URLs or an SDP answer, as in docs/protocol-web.md. */
#include "client/transport/browser/locator.h"

#include "common/wire/web.h"

#include <stdio.h>
#include <string.h>

void bt_locator_init(bt_locator *locator, const bt_invite *target,
                     const bt_relay_endpoint *redirect, const bt_fallback_list *fallbacks) {
    *locator = (bt_locator){.target = target, .redirect = redirect, .fallbacks = fallbacks};
}

void bt_locator_save_redirect(bt_locator *locator) {
    if (locator->redirect->address_count > 0) locator->last_redirect = *locator->redirect;
}

void bt_locator_set_working_url(bt_locator *locator, const char url[BT_URL_BYTES]) {
    memcpy(locator->working_url, url, BT_URL_BYTES);
}

static bool has_url_for(const bt_relay_endpoint *endpoint, const bt_address *address) {
    for (size_t i = 0; i < endpoint->address_count; i++)
        if (bt_address_equal(&endpoint->addresses[i], address)) return endpoint->websocket_url[0];
    return false;
}

/* The relay at `address`, if the cluster has given its URL. Otherwise NULL. */
static const bt_relay_endpoint *find_cluster_relay(const bt_locator *locator,
                                                   const bt_address *address) {
    for (size_t i = 0; i <= locator->fallbacks->count; i++) {
        const bt_relay_endpoint *relay =
            i == 0 ? &locator->last_redirect : &locator->fallbacks->relays[i - 1];
        if (has_url_for(relay, address)) return relay;
    }
    return NULL;
}

static void set_only_url(bt_url_list *urls, const char *url) {
    urls->count = 1;
    snprintf(urls->items[0], BT_URL_BYTES, "%s", url);
}

void bt_locator_list_urls(const bt_locator *locator, const bt_address *address, bt_url_list *urls) {
    const bt_relay_endpoint *cluster_relay = find_cluster_relay(locator, address);
    if (cluster_relay) {
        set_only_url(urls, cluster_relay->websocket_url);
        return;
    }
    char ip[BT_ADDRESS_TEXT_BYTES], host[BT_HOST_MAX_BYTES + 1];
    bt_address_format_ip(address, ip);
    if (bt_address_is_any(address)) snprintf(host, sizeof host, "%s", locator->target->host);
    else snprintf(host, sizeof host, bt_address_is_ipv4(address) ? "%s" : "[%s]", ip);

    /* Port 443 is last: a firewall may drop it, and a browser opens one WebSocket to a host at a
     * time. */
    urls->count = BT_MAX_WEBSOCKET_URLS;
    snprintf(urls->items[0], BT_URL_BYTES, "ws://%s:%u" BT_WEBSOCKET_PATH, host, address->port);
    snprintf(urls->items[1], BT_URL_BYTES, "wss://%s:%u" BT_WEBSOCKET_PATH, host, address->port);
    snprintf(urls->items[2], BT_URL_BYTES, "wss://%s" BT_WEBSOCKET_PATH, host);
    /* Each failure makes a browser delay its next WebSocket, so a resume avoids the other URLs. */
    for (size_t i = 0; i < urls->count; i++)
        if (strcmp(urls->items[i], locator->working_url) == 0)
            set_only_url(urls, locator->working_url);
}

void bt_locator_format_answer(const bt_address *address, char answer[BT_ANSWER_BYTES]) {
    char ip[BT_ADDRESS_TEXT_BYTES];
    bt_address_format_ip(address, ip);
    snprintf(answer, BT_ANSWER_BYTES,
             "v=0\r\n"
             "o=- 0 0 IN IP4 0.0.0.0\r\n"
             "s=-\r\n"
             "t=0 0\r\n"
             "a=ice-lite\r\n"
             "a=group:BUNDLE $MID\r\n"
             "m=application 9 UDP/DTLS/SCTP webrtc-datachannel\r\n"
             "c=IN IP4 0.0.0.0\r\n"
             "a=mid:$MID\r\n"
             "a=ice-ufrag:" BT_WEBRTC_ICE_UFRAG "\r\n"
             "a=ice-pwd:" BT_WEBRTC_ICE_PASSWORD "\r\n"
             "a=fingerprint:sha-256 " BT_WEBRTC_CERTIFICATE_SHA256 "\r\n"
             "a=setup:passive\r\n"
             "a=sctp-port:%d\r\n"
             "a=max-message-size:%d\r\n"
             "a=candidate:1 1 udp 2130706431 %s %u typ host\r\n"
             "a=end-of-candidates\r\n",
             BT_WEBRTC_SCTP_PORT, BT_PACKET_MAX_BYTES, ip, address->port);
}
