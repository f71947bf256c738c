/* The daemon's settings, and the table that drives parsing, printing and reloading. */
#ifndef BT_SETTINGS_H
#define BT_SETTINGS_H

#include "server/daemon/auth/token_keys.h"
#include "server/daemon/config/value.h"
#include "server/daemon/support/log.h"
#include "server/daemon/support/store_url.h"
#include "server/web/web_settings.h"

#include <limits.h>

#define BT_VARIABLE_PREFIX "BATON_"

enum {
    BT_SETTINGS_MAX = 64,
    BT_SETTING_NAME_MAX_BYTES = 48,
    BT_VARIABLE_NAME_BYTES = 64,
    BT_PASSWORD_MAX_BYTES = 1024,
    BT_HOSTING_TEXT_BYTES = BT_HOSTING_MAX_RANGES * BT_ADDRESS_TEXT_BYTES,
    BT_SOCKET_PATH_BYTES = 108 /* sun_path */
};

typedef enum bt_source { BT_SOURCE_DEFAULT, BT_SOURCE_FILE, BT_SOURCE_ENVIRONMENT } bt_source;

/* Unused bytes of each field are zero, so fields can be compared with memcmp. */
typedef struct bt_settings {
    bt_address_list listen;
    uint32_t port;
    char name[BT_NAME_MAX_BYTES + 1];
    char key_file[PATH_MAX];       /* "" selects the default path */
    char control_socket[PATH_MAX]; /* "" selects the default path */
    bt_host_and_port public_address;

    bt_hosting_rule hosting;
    char password[BT_PASSWORD_MAX_BYTES + 1];
    char password_file[PATH_MAX];
    char token_secret_file[PATH_MAX], token_public_key_file[PATH_MAX];
    bt_token_keys token_keys; /* the content of those two files */

    char store[BT_STORE_URL_MAX_BYTES + 1]; /* "" for a lone relay */
    char store_password_file[PATH_MAX];
    char store_password[BT_PASSWORD_MAX_BYTES + 1]; /* from that file */
    bt_host_and_port advertise;

    bt_web_settings web;

    bool discovery;
    uint32_t discovery_port;
    bt_address metrics_listen;
    bt_log_settings log;

    bt_relay_limits limits;
    bt_io_limits io_limits;

    bt_source sources[BT_SETTINGS_MAX]; /* by table index */
    bool is_in_container;
} bt_settings;

/* Pointers into bt_settings_table. */
typedef struct bt_setting_list {
    const bt_setting *settings[BT_SETTINGS_MAX];
    size_t count;
} bt_setting_list;

typedef struct bt_settings_diff {
    bt_setting_list applied, need_restart;
} bt_settings_diff;

/* In the order of conf/batond.ini. The terminating row has a NULL `key`. */
extern const bt_setting bt_settings_table[];

void bt_settings_set_defaults(bt_settings *settings);
/* `section` and `key` must be lower case. On failure, `error` suggests the nearest valid name. */
bool bt_settings_check_section(const char *section, bt_error *error);
const bt_setting *bt_settings_find(const char *section, const char *key, bt_error *error);
/* Returns the setting whose environment variable is the fewest edits from `name`. */
const bt_setting *bt_settings_find_nearest_variable(const char *name, size_t *edit_count);
char *bt_setting_format_variable(const bt_setting *setting, char name[BT_VARIABLE_NAME_BYTES]);
/* `text` is the value without quotes or comment, and may be modified. `error` starts with the key
 * and the value, which is masked if it is a secret. */
bool bt_settings_set(bt_settings *settings, const bt_setting *setting, bt_source source, char *text,
                     bt_error *error);
/* Returns NULL, or with `error` the setting that enables a second listener on the relay's port. */
const bt_setting *bt_settings_find_port_conflict(const bt_settings *settings, bt_error *error);
bt_source bt_settings_get_source(const bt_settings *settings, const bt_setting *setting);
const void *bt_settings_get_field(const bt_settings *settings, const bt_setting *setting);
/* Prints in INI format, with secrets masked, and a comment above each value from the environment.
 */
void bt_settings_print(const bt_settings *settings, FILE *out);
void bt_settings_format_hosting(const bt_settings *settings, char text[BT_HOSTING_TEXT_BYTES]);
/* Fills `diff`, and resets each field of `next` that needs a restart to its value in `current`. */
void bt_settings_compare(const bt_settings *current, bt_settings *next, bt_settings_diff *diff);

/* The caller must fill in `password_key` and `token_verifier`. */
bt_relay_settings bt_settings_get_relay_settings(const bt_settings *settings);
bt_io_settings bt_settings_get_io_settings(const bt_settings *settings);

#endif
