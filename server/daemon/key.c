/* Creates and loads the key file, which holds the relay's static key. */
#include "server/daemon/key.h"

#include "common/base/pasted_text.h"
#include "common/wire/invite.h"
#include "server/daemon/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LABEL "baton-relay-key-1 "

enum { TEXT_BYTES = 1024, SECRET_OFFSET = sizeof LABEL - 1, SECRET_DIGITS = 2 * BT_KEY_BYTES };

/* Derives `public_key` and `fingerprint` from `secret_key`, formats `line`, and returns its length.
 */
static size_t derive_and_format_key(bt_key *key, char line[TEXT_BYTES]) {
    crypto_scalarmult_base(key->public_key, key->secret_key);
    bt_compute_fingerprint(key->public_key, key->fingerprint);
    char secret[SECRET_DIGITS + 1], fingerprint[2 * BT_FINGERPRINT_BYTES + 1];
    sodium_bin2hex(secret, sizeof secret, key->secret_key, BT_KEY_BYTES);
    sodium_bin2hex(fingerprint, sizeof fingerprint, key->fingerprint, BT_FINGERPRINT_BYTES);
    const int length = snprintf(line, TEXT_BYTES, LABEL "%s %s\n", secret, fingerprint);
    sodium_memzero(secret, sizeof secret);
    return (size_t)length;
}

bool bt_key_is_missing(const char *path) {
    return lstat(path, &(struct stat){0}) != 0 && errno == ENOENT;
}

bool bt_key_generate(int file) {
    bt_key key;
    char line[TEXT_BYTES];
    randombytes_buf(key.secret_key, sizeof key.secret_key);
    const size_t length = derive_and_format_key(&key, line);
    const bool written = bt_file_write(file, (bt_span){(const uint8_t *)line, length});
    sodium_memzero(&key, sizeof key);
    sodium_memzero(line, sizeof line);
    return written;
}

static void sync_parent_directory(char *path) {
    const int directory = open(dirname(path), O_RDONLY | O_CLOEXEC);
    if (directory < 0) return;
    fsync(directory);
    close(directory);
}

bool bt_key_create(const char *path, bt_error *error) {
    char temporary_path[PATH_MAX + sizeof ".XXXXXX"];
    snprintf(temporary_path, sizeof temporary_path, "%s.XXXXXX", path);
    const int file = bt_file_create_parents(path) ? mkstemp(temporary_path) : -1;
    /* EEXIST means that a concurrent process created the file first; its key is used. */
    const bool created = file >= 0 && bt_key_generate(file) && fsync(file) == 0 &&
                         (!link(temporary_path, path) || errno == EEXIST);
    if (!created) bt_error_set(error, "cannot create the key file %s: %s", path, strerror(errno));
    if (file >= 0) {
        close(file);
        unlink(temporary_path);
        sync_parent_directory(temporary_path);
    }
    return created;
}

static bool parse_key(char *text, bt_key *key) {
    bt_pasted_text_trim_space(text);
    const size_t size = strlen(text);
    if (size < SECRET_OFFSET + SECRET_DIGITS ||
        sodium_hex2bin(key->secret_key, BT_KEY_BYTES, text + SECRET_OFFSET, SECRET_DIGITS, NULL,
                       NULL, NULL) != 0)
        return false;
    char line[TEXT_BYTES];
    const bool is_valid =
        derive_and_format_key(key, line) == size + 1 && sodium_memcmp(line, text, size) == 0;
    sodium_memzero(line, sizeof line);
    return is_valid;
}

bool bt_key_load(const char *path, bt_key *key, bt_error *error) {
    char text[TEXT_BYTES] = ""; /* a successful read leaves the last byte */
    const ssize_t size = bt_file_read(AT_FDCWD, path, text, sizeof text);
    if (size < 0 && errno != EFBIG)
        return bt_error_set(error, "cannot read the key file %s: %s", path, strerror(errno));
    const bool is_valid = size > 0 && parse_key(text, key);
    sodium_memzero(text, sizeof text);
    return is_valid ||
           bt_error_set(
               error,
               "the key file %s is corrupt: expected one line of ASCII that starts with " LABEL
               "and ends with the fingerprint. Restore it from a backup, or delete it to "
               "generate a new key, which invalidates every existing invite",
               path);
}
