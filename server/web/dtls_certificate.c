/* The DTLS certificate of every relay. Its private key is public by design: WebRTC requires DTLS,
 * but the Noise handshake inside it is what authenticates the relay and protects each packet.
 * Released clients pin BT_WEBRTC_CERTIFICATE_SHA256, so the certificate must never change. */
#include "server/web/dtls_certificate.h"

static const char certificate[] =
    "-----BEGIN CERTIFICATE-----\n"
    "MIIBPTCB5aADAgECAgEBMAoGCCqGSM49BAMCMBAxDjAMBgNVBAMMBWJhdG9uMCAX\n"
    "DTI3MDEwNzA3MTI0M1oYDzIxMjYxMjE0MDcxMjQzWjAQMQ4wDAYDVQQDDAViYXRv\n"
    "bjBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABGOpztslu5vC6xSai9p3OUvJHd9R\n"
    "XbHOzp3nfjM/qlepUIfzq1lv4cCx68ZGMFp4KxZt/rjeGe/gBqCKMIncKmGjLjAs\n"
    "MAsGA1UdDwQEAwIHgDAdBgNVHQ4EFgQUpLBTxAK/IHqD8GH6Qhq53poeTlwwCgYI\n"
    "KoZIzj0EAwIDRwAwRAIgWZ5K6ZGSacvtMqXDTPr4ABqEt/E+pQ+n00uMJe9DzfAC\n"
    "IEs7C2exv0o4jugw2ibMDWoUnL9hyooj86Cd5ucb4RXG\n"
    "-----END CERTIFICATE-----\n";

static const char published_key[] =
    "-----BEGIN PRIVATE KEY-----\n"
    "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgYPi6r1cBxhMAXPI4\n"
    "ZNXGJccjZ/9bZrVIQg4uvodpr+uhRANCAARjqc7bJbubwusUmovadzlLyR3fUV2x\n"
    "zs6d534zP6pXqVCH86tZb+HAsevGRjBaeCsWbf643hnv4AagijCJ3Cph\n"
    "-----END PRIVATE KEY-----\n";

bool bt_dtls_certificate_add(gnutls_certificate_credentials_t credentials) {
    const gnutls_datum_t certificate_pem = {(unsigned char *)certificate, sizeof certificate - 1};
    const gnutls_datum_t key_pem = {(unsigned char *)published_key, sizeof published_key - 1};
    return gnutls_certificate_set_x509_key_mem(credentials, &certificate_pem, &key_pem,
                                               GNUTLS_X509_FMT_PEM) >= 0;
}
