/* Settings from environment variables, and those of a machine's further instances. */
#include "server/daemon/config/config.h"
#include "server/daemon/config/environment.h"
#include "server/daemon/config/ini.h"
#include "server/daemon/config/instance.h"
#include "tests/harness.h"

#include <stdlib.h>
#include <string.h>

#define STORE "[cluster]\nstore = redis://127.0.0.1\n"

static bt_settings settings;
static bt_error error;

static void parse_ini(const char *text) {
    const bt_span bytes = {(const uint8_t *)text, strlen(text)};
    ck_assert_msg(bt_ini_parse("x.ini", bytes, &settings, &error), "%s", error.text);
}

#define APPLY_VARIABLES(...) bt_environment_apply((char *[]){__VA_ARGS__, NULL}, &settings, &error)

static void assert_printed(const char *expected) {
    static char printed[65536];
    FILE *out = fmemopen(printed, sizeof printed, "w");
    bt_settings_print(&settings, out);
    fclose(out);
    ck_assert_msg(strstr(printed, expected), "no \"%s\" in: %.2000s", expected, printed);
}

TEST(variable_overrides_file_and_is_named_in_printed_settings) {
    parse_ini("[relay]\nport = 7\nname = file\n[limits]\nrooms = 5");
    ck_assert(APPLY_VARIABLES("BATON_RELAY_PORT=8\n", "BATON_RELAY_NAME=a #1; 'b'"));
    ck_assert_uint_eq(settings.limits.rooms, 5);
    ck_assert_str_eq(settings.name, "a #1; 'b'");
    assert_printed("listen = all\n# from BATON_RELAY_PORT\nport = 8\n");
}

TEST(every_setting_has_variable_that_accepts_its_printed_default) {
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        parse_ini("");
        char name[BT_VARIABLE_NAME_BYTES], variable[256];
        FILE *out = fmemopen(variable, sizeof variable, "w");
        fprintf(out, "%s=", bt_setting_format_variable(setting, name));
        setting->type->print(bt_settings_get_field(&settings, setting), out);
        fclose(out);
        ck_assert_msg(APPLY_VARIABLES(variable), "%s", error.text);
        ck_assert_int_eq(bt_settings_get_source(&settings, setting), BT_SOURCE_ENVIRONMENT);
    }
}

TEST(kubernetes_service_links_and_unrelated_variables_are_ignored) {
    parse_ini("[relay]\nport = 7");
    ck_assert_msg(
        APPLY_VARIABLES(
            "BATON_PORT=udp://10.96.0.7:24816", "BATON_SERVICE_HOST=10.96.0.7",
            "BATON_RELAY_PORT=udp://10.96.0.8:24816", "BATON_RELAY_SERVICE_PORT_UDP=24816",
            "BATON_RELAY_PORT_24816_UDP_ADDR=10.96.0.8", "BATON_METRICS_SERVICE_HOST=10.96.0.9",
            "BATON_CLUSTER_STORE_PORT=tcp://10.96.0.10:6379", "BATON_BUILD=/x", "BATON_", "HOME=/"),
        "%s", error.text);
    ck_assert_uint_eq(settings.port, 7);
}

static const struct {
    char *variable;
    const char *expected_error;
} invalid_variables[] = {
    {"BATON_RELAY_PORT=70000", "BATON_RELAY_PORT: port = 70000: out of range"},
    {"BATON_LOG_FORMAT=\x1b", "format = \\x1b: expected text or json"},
    {"BATON_LIMITS_ROOMS=", "BATON_LIMITS_ROOMS: rooms = : expected"},
    {"BATON_ACCESS_PASSWORD=", "BATON_ACCESS_PASSWORD is empty"},
    {"BATON_ACCESS_TOKEN_SECRET_FILE= ", "BATON_ACCESS_TOKEN_SECRET_FILE is empty"},
    {"BATON_ACCESS_PASSWORD=hunter2\x01", "control character"},
    {"BATON_CLUSTER_STORE=http://:hunter2@x", "BATON_CLUSTER_STORE: store = ********"},
    {"BATON_ACCESS_PASS=hunter2", "BATON_ACCESS_PASS: did you mean BATON_ACCESS_PASSWORD?"},
    {"BATON_ACESS_PASSWORD=hunter2", "did you mean BATON_ACCESS_PASSWORD?"}};

TEST_EACH(invalid_variable_is_reported_without_password, COUNT_OF(invalid_variables)) {
    parse_ini("");
    ck_assert(!APPLY_VARIABLES(invalid_variables[_i].variable, "BATON_LOG_LEVEL=x"));
    ck_assert_msg(strstr(error.text, invalid_variables[_i].expected_error), "%s", error.text);
    ck_assert_ptr_null(strstr(error.text, "hunter2"));
}

TEST(password_variable_replaces_either_form_in_file) {
    parse_ini("[access]\npassword_file = /x");
    ck_assert(APPLY_VARIABLES("BATON_ACCESS_PASSWORD=p") && !settings.password_file[0]);
    parse_ini("[access]\npassword = p");
    ck_assert(APPLY_VARIABLES("BATON_ACCESS_PASSWORD_FILE=/x") && !settings.password[0]);
    ck_assert(!APPLY_VARIABLES("BATON_ACCESS_PASSWORD=p"));
}

TEST(config_load_rejects_port_conflict_from_environment) {
    setenv("BATON_METRICS_LISTEN", "127.0.0.1:24816", 1);
    ck_assert(!bt_config_load(NULL, &settings, &error));
    ck_assert_str_eq(error.text, "[metrics] needs a port other than [relay] port = 24816");
}

TEST(instance_offsets_every_port_and_leaves_discovery_to_first) {
    parse_ini(STORE
              "advertise = a.test:4000\n[relay]\npublic_address = b.test\ncontrol_socket = /x\n"
              "[discovery]\nenabled = yes\n[web]\nlisten = 127.0.0.1:8080\n[metrics]\nlisten = "
              "127.0.0.1:24818");
    ck_assert(bt_instance_apply("0", &settings, &error) && settings.discovery);
    ck_assert(bt_instance_apply("2", &settings, &error));
    const char *expected_lines[] = {"port = 24836\n", "= a.test:4020\n", "= b.test\n",
                                    "127.0.0.1:8100\n", "127.0.0.1:24838\n"};
    for (size_t i = 0; i < COUNT_OF(expected_lines); i++) assert_printed(expected_lines[i]);
    ck_assert(!settings.discovery && !settings.control_socket[0]);
}

static const struct {
    const char *file, *index, *expected_error;
} invalid_instances[] = {{"", "1", "set store under [cluster]"},
                         {STORE, "-1", "expected an integer from 0 to 1023"},
                         {STORE "[relay]\nport = 65530", "1", "port 65530 plus 10 exceeds 65535"},
                         {STORE "[web]\npublic_url = wss://a.test/1", "1", "BATON_WEB_PUBLIC_URL"}};

TEST_EACH(invalid_instance_is_reported, COUNT_OF(invalid_instances)) {
    parse_ini(invalid_instances[_i].file);
    ck_assert(!bt_instance_apply(invalid_instances[_i].index, &settings, &error));
    ck_assert_msg(strstr(error.text, invalid_instances[_i].expected_error), "%s", error.text);
}
