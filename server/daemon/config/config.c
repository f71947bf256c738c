/* Loads the effective settings: the INI file, the environment, secrets and the default paths. */
#include "server/daemon/config/config.h"

#include "common/base/pasted_text.h"
#include "server/daemon/config/environment.h"
#include "server/daemon/config/ini.h"
#include "server/daemon/config/instance.h"
#include "server/daemon/support/files.h"
#include "server/daemon/support/paths.h"
#include "server/web/tls_certificate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CREDENTIAL_NAME "password"
#define CONTAINER_VARIABLE "BATON_CONTAINER"

enum { CONFIG_MAX_BYTES = 4 << 20, PASSWORD_PADDING_MAX_BYTES = 64 };

const char *bt_config_select_file(const char *requested_file) {
    if (requested_file) return requested_file;
    /* An inaccessible file must be an error; only ENOENT selects the defaults. */
    const bool absent = lstat(BT_SYSTEM_CONFIG_FILE, &(struct stat){0}) != 0 && errno == ENOENT;
    return absent ? NULL : BT_SYSTEM_CONFIG_FILE;
}

static bool parse_file(const char *file, bt_settings *settings, bt_error *error) {
    uint8_t *text = malloc(CONFIG_MAX_BYTES);
    const ssize_t size = text ? bt_file_read(AT_FDCWD, file, text, CONFIG_MAX_BYTES) : -1;
    const bool parsed =
        size < 0 ? bt_error_set(
                       error, "%s: %s%s", file, strerror(errno),
                       errno == EACCES ? "; for the default settings, pass --config /dev/null" : "")
                 : bt_ini_parse(file, (bt_span){text, (size_t)size}, settings, error);
    free(text);
    return parsed;
}

/* Resolves a relative `path`, the value of setting `key`, against the directory of `file`. */
static bool resolve_path(const char *file, const char *key, char path[PATH_MAX], bt_error *error) {
    const char *slash = strrchr(file, '/');
    if (!path[0] || path[0] == '/' || !slash) return true;
    char resolved[PATH_MAX] = "";
    if (snprintf(resolved, sizeof resolved, "%.*s/%s", (int)(slash - file), file, path) >= PATH_MAX)
        return bt_error_set(error, "%s: the path of %s exceeds %d bytes", file, key, PATH_MAX - 1);
    memcpy(path, resolved, PATH_MAX);
    return true;
}

/* Some systemd versions leak a getty's CREDENTIALS_DIRECTORY into console logins. */
static bool is_credential_directory_inherited(const char *directory) {
    const char *service_pid = getenv("SYSTEMD_EXEC_PID");
    return strstr(directory, "getty") || (service_pid && strtol(service_pid, NULL, 10) != getpid());
}

/* If the service has any credential and neither a password nor a token key is configured, the
 * "password" credential is required, so that a misnamed credential cannot leave the relay open. */
static bool apply_credential(bt_settings *settings, bt_error *error) {
    const char *directory = getenv("CREDENTIALS_DIRECTORY");
    if (!directory) return true;
    char path[PATH_MAX] = "";
    snprintf(path, sizeof path, "%s/" CREDENTIAL_NAME, directory);
    const bool is_optional = bt_token_keys_are_set(&settings->token_keys) ||
                             is_credential_directory_inherited(directory);
    if (is_optional && access(path, F_OK) != 0) return true;
    if (!settings->password[0] && !settings->password_file[0])
        memcpy(settings->password_file, path, PATH_MAX);
    return strcmp(settings->password_file, path) == 0 || stat(path, &(struct stat){0}) != 0 ||
           bt_error_set(error, "the settings and the credential %s both set a password: remove one",
                        path);
}

static bool read_password(const char *file, char field[BT_PASSWORD_MAX_BYTES + 1],
                          bt_error *error) {
    if (!file[0]) return true;
    char password[BT_PASSWORD_MAX_BYTES + PASSWORD_PADDING_MAX_BYTES];
    const ssize_t size = bt_file_read(AT_FDCWD, file, password, sizeof password);
    if (size < 0) return bt_error_set(error, "password file %s: %s", file, strerror(errno));
    memset(field, 0, BT_PASSWORD_MAX_BYTES + 1);
    password[size] = '\0';
    const bool has_zero_byte = strlen(password) < (size_t)size;
    bt_pasted_text_trim_space(password);
    if (!*password || has_zero_byte || strchr(password, '\n'))
        return bt_error_set(error, "password file %s: expected one line of UTF-8 text", file);
    return bt_value_secret.parse(bt_settings_find("access", "password", error), password, field,
                                 error) ||
           bt_error_set(error, "password file %s: %s", file, error->text);
}

static bool check_certificate(const bt_settings *settings, bt_error *error) {
    bt_tls_certificate *certificate;
    const bool is_valid = bt_tls_certificate_load(&settings->web, &certificate, error);
    bt_tls_certificate_release(certificate);
    return is_valid;
}

/* A container's NAT may give every client a local address, even loopback, so the default `local`
 * would then mean anyone. */
static void restrict_default_hosting(bt_settings *settings, bt_error *error) {
    const bt_setting *hosting = bt_settings_find("access", "hosting", error);
    if (!settings->password[0] && bt_settings_get_source(settings, hosting) == BT_SOURCE_DEFAULT)
        bt_settings_set(settings, hosting, BT_SOURCE_DEFAULT, (char[]){"none"}, error);
}

bool bt_config_load(const char *file, bt_settings *settings, bt_error *error) {
    if (!file) bt_settings_set_defaults(settings);
    else if (!parse_file(file, settings, error) ||
             !resolve_path(file, "key_file", settings->key_file, error) ||
             !resolve_path(file, "control_socket", settings->control_socket, error) ||
             !resolve_path(file, "password_file", settings->password_file, error) ||
             !resolve_path(file, "store_password_file", settings->store_password_file, error) ||
             !resolve_path(file, "certificate_file", settings->web.certificate_file, error) ||
             !resolve_path(file, "certificate_key_file", settings->web.certificate_key_file,
                           error) ||
             !resolve_path(file, "token_secret_file", settings->token_secret_file, error) ||
             !resolve_path(file, "token_public_key_file", settings->token_public_key_file, error))
        return false;

    if (!bt_environment_apply(environ, settings, error) ||
        bt_settings_find_port_conflict(settings, error) ||
        !bt_instance_apply(getenv(BT_INSTANCE_VARIABLE), settings, error))
        return false;
    if (strlen(settings->control_socket) >= BT_SOCKET_PATH_BYTES)
        return bt_error_set(error, "control_socket = %s: a socket path is limited to %d bytes",
                            settings->control_socket, BT_SOCKET_PATH_BYTES - 1);
    if (!settings->key_file[0] && !bt_paths_get_key_file(settings->key_file))
        return bt_error_set(
            error, "key_file has no default because HOME is not set: set key_file under [relay]");
    if (!bt_token_keys_load(&settings->token_keys, settings->token_secret_file,
                            settings->token_public_key_file, error) ||
        !check_certificate(settings, error) || !apply_credential(settings, error) ||
        !read_password(settings->password_file, settings->password, error) ||
        !read_password(settings->store_password_file, settings->store_password, error))
        return false;
    settings->is_in_container = getenv(CONTAINER_VARIABLE) != NULL;
    if (settings->is_in_container) restrict_default_hosting(settings, error);
    return true;
}
