/* The operator's certificate for wss. Each connection keeps the one that it started with. */
#ifndef BT_TLS_CERTIFICATE_H
#define BT_TLS_CERTIFICATE_H

#include "server/daemon/support/error.h"
#include "server/web/web_settings.h"

#include <gnutls/gnutls.h>

typedef struct bt_tls_certificate bt_tls_certificate;

/* Sets *certificate, with one reference, or to NULL if `settings` names none. */
bool bt_tls_certificate_load(const bt_web_settings *settings, bt_tls_certificate **certificate,
                             bt_error *error);
/* `certificate` may be NULL. */
void bt_tls_certificate_release(bt_tls_certificate *certificate);
/* True once after each change to either file. */
bool bt_tls_certificate_poll_files(bt_tls_certificate *certificate,
                                   const bt_web_settings *settings);
/* Returns a non-blocking server session and adds a reference, or returns NULL. */
gnutls_session_t bt_tls_certificate_start_session(bt_tls_certificate *certificate,
                                                  bt_os_socket socket);

#endif
