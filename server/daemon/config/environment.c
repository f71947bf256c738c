/* Overrides settings with the environment variables BATON_<SECTION>_<KEY>. */
#include "server/daemon/config/environment.h"

#include "common/base/escape.h"
#include "server/daemon/config/quoting.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { TYPO_MAX_EDITS = 2 };

/* Kubernetes describes each Service in variables that start with its name, so the Service
 * baton-relay yields BATON_RELAY_PORT=udp://10.96.0.7:24816 and BATON_RELAY_SERVICE_HOST. */
static bool is_service_link(const char *name, const char *value) {
    static const char *const name_patterns[] = {"*_SERVICE_HOST", "*_SERVICE_PORT*",
                                                "*_PORT_[0-9]*"};
    for (size_t i = 0; i < sizeof name_patterns / sizeof *name_patterns; i++)
        if (fnmatch(name_patterns[i], name, 0) == 0) return true;
    return fnmatch("*_PORT", name, 0) == 0 && fnmatch("*p://*", value, 0) == 0;
}

static bool has_section_prefix(const char *name) {
    name += strlen(BT_VARIABLE_PREFIX);
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        const size_t length = strlen(setting->section);
        if (strncasecmp(name, setting->section, length) == 0 && name[length] == '_') return true;
    }
    return false;
}

/* The two password settings are alternatives, so either replaces the other's value from a file. */
static bool clear_other_password(bt_settings *settings, const bt_setting *setting,
                                 bt_error *error) {
    if (!settings->password[0] || !settings->password_file[0]) return true;
    const char *key = strcmp(setting->key, "password") == 0 ? "password_file" : "password";
    const bt_setting *other = bt_settings_find("access", key, error);
    if (bt_settings_get_source(settings, other) == BT_SOURCE_ENVIRONMENT)
        return bt_error_set(
            error, "BATON_ACCESS_PASSWORD and BATON_ACCESS_PASSWORD_FILE are both set: remove one");
    return bt_settings_set(settings, other, BT_SOURCE_DEFAULT, (char[]){""}, error);
}

/* An empty secret is usually a failed substitution, and would disable access control. */
static bool set_value(bt_settings *settings, const bt_setting *setting, const char *name,
                      char *value, bt_error *error) {
    const bt_syntax syntax = setting->type->syntax;
    if (!*value && (syntax == BT_SYNTAX_SECRET || syntax == BT_SYNTAX_NONEMPTY_TEXT))
        return bt_error_set(error, "%s is empty: unset it, or set it to the two characters \"\"",
                            name);
    if (strcmp(value, "\"\"") == 0) *value = '\0';
    if (!bt_settings_set(settings, setting, BT_SOURCE_ENVIRONMENT, value, error))
        return bt_error_set(error, "%s: %s", name, error->text);
    return clear_other_password(settings, setting, error);
}

/* Other programs' BATON_ variables are ignored, unless they resemble a setting's. */
static bool apply_variable(const char *name, char *value, bt_settings *settings, bt_error *error) {
    if (is_service_link(name, value)) return true;
    size_t edit_count;
    const bt_setting *nearest = bt_settings_find_nearest_variable(name, &edit_count);
    if (edit_count == 0) return set_value(settings, nearest, name, value, error);
    if (edit_count > TYPO_MAX_EDITS && !has_section_prefix(name)) return true;
    char escaped[BT_VARIABLE_NAME_BYTES], suggestion[BT_VARIABLE_NAME_BYTES];
    return bt_error_set(error, "unknown environment variable %s: did you mean %s?",
                        bt_escape_text(name, escaped, sizeof escaped),
                        bt_setting_format_variable(nearest, suggestion));
}

bool bt_environment_apply(char *const *variables, bt_settings *settings, bt_error *error) {
    bool is_valid = true;
    for (; *variables; variables++) {
        if (strncmp(*variables, BT_VARIABLE_PREFIX, strlen(BT_VARIABLE_PREFIX)) != 0) continue;
        char *copy = strdup(*variables), *value = copy;
        if (!copy) return bt_error_set(error, "cannot read the environment: out of memory");
        const char *name = strsep(&value, "=");
        bt_error later_error;
        if (value)
            is_valid &= apply_variable(name, bt_quoting_trim(value), settings,
                                       is_valid ? error : &later_error);
        free(copy);
    }
    return is_valid;
}
