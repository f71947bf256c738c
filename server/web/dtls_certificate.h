/* The DTLS certificate of every relay. */
#ifndef BT_DTLS_CERTIFICATE_H
#define BT_DTLS_CERTIFICATE_H

#include <gnutls/gnutls.h>
#include <stdbool.h>

bool bt_dtls_certificate_add(gnutls_certificate_credentials_t credentials);

#endif
