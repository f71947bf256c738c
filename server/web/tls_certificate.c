/* Loads the operator's certificate for wss, and detects its renewal. */
#include "server/web/tls_certificate.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-DHE-RSA:-GROUP-DH-ALL"

enum { HANDSHAKE_MAX_BYTES = 16384 };

/* Has no padding, so it can be compared as bytes. */
typedef struct file_version {
    int64_t inode, size, change_time_s, change_time_ns;
} file_version;

struct bt_tls_certificate {
    size_t reference_count;
    gnutls_certificate_credentials_t credentials;
    gnutls_priority_t priorities;
    file_version versions[2]; /* of the certificate and the key */
};

static file_version get_file_version(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return (file_version){0};
    return (file_version){(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
                          status.st_ctim.tv_nsec};
}

bool bt_tls_certificate_poll_files(bt_tls_certificate *certificate,
                                   const bt_web_settings *settings) {
    const file_version versions[] = {get_file_version(settings->certificate_file),
                                     get_file_version(settings->certificate_key_file)};
    const bool has_changed = memcmp(versions, certificate->versions, sizeof versions) != 0;
    memcpy(certificate->versions, versions, sizeof versions);
    return has_changed;
}

/* GnuTLS reports every unreadable file alike, and would block on a FIFO. */
static bool check_file(const char *key, const char *path, bt_error *error) {
    struct stat status;
    if (!path[0])
        return bt_error_set(error, "[web] %s is not set: wss needs a certificate and its key", key);
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return bt_error_set(error, "[web] %s = %s: %s", key, path, strerror(errno));
    return S_ISREG(status.st_mode) ||
           bt_error_set(error, "[web] %s = %s: expected a regular file", key, path);
}

static int read_files(bt_tls_certificate *certificate, const bt_web_settings *settings) {
    bt_tls_certificate_poll_files(certificate, settings);
    int result = gnutls_certificate_allocate_credentials(&certificate->credentials);
    if (result >= 0)
        result = gnutls_certificate_set_x509_key_file(
            certificate->credentials, settings->certificate_file, settings->certificate_key_file,
            GNUTLS_X509_FMT_PEM);
    return result < 0 ? result : gnutls_priority_init(&certificate->priorities, PRIORITIES, NULL);
}

bool bt_tls_certificate_load(const bt_web_settings *settings, bt_tls_certificate **certificate,
                             bt_error *error) {
    *certificate = NULL;
    if (!settings->certificate_file[0] && !settings->certificate_key_file[0]) return true;
    if (!check_file("certificate_file", settings->certificate_file, error) ||
        !check_file("certificate_key_file", settings->certificate_key_file, error))
        return false;
    bt_tls_certificate *loaded = calloc(1, sizeof *loaded);
    if (loaded) loaded->reference_count = 1;
    const int result = loaded ? read_files(loaded, settings) : GNUTLS_E_MEMORY_ERROR;
    if (result < 0) {
        bt_tls_certificate_release(loaded);
        return bt_error_set(
            error, "cannot load [web] certificate_file = %s with certificate_key_file = %s: %s",
            settings->certificate_file, settings->certificate_key_file, gnutls_strerror(result));
    }
    *certificate = loaded;
    return true;
}

void bt_tls_certificate_release(bt_tls_certificate *certificate) {
    if (!certificate || --certificate->reference_count > 0) return;
    if (certificate->priorities) gnutls_priority_deinit(certificate->priorities);
    if (certificate->credentials) gnutls_certificate_free_credentials(certificate->credentials);
    free(certificate);
}

gnutls_session_t bt_tls_certificate_start_session(bt_tls_certificate *certificate,
                                                  bt_os_socket socket) {
    gnutls_session_t session;
    if (gnutls_init(&session,
                    GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS) < 0)
        return NULL;
    if (gnutls_priority_set(session, certificate->priorities) < 0 ||
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificate->credentials) < 0) {
        gnutls_deinit(session);
        return NULL;
    }
    gnutls_handshake_set_max_packet_length(session, HANDSHAKE_MAX_BYTES);
    gnutls_transport_set_int(session, (int)socket);
    certificate->reference_count++;
    return session;
}
