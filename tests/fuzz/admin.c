/* Fuzzes batond's administrative input: the INI file and control socket requests. */
#include "server/daemon/admin/ban_file.h"
#include "server/daemon/admin/request.h"
#include "server/daemon/config/ini.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/game.h"

#include <jansson.h>
#include <stdlib.h>

enum { JOIN_TIMEOUT_MS = 200, DRAIN_MS = 20 };

/* ---- INI file: the output of `batond --check` must parse to the same settings ---- */

static bt_span print_settings(const bt_settings *settings, char **text) {
    size_t size;
    FILE *out = open_memstream(text, &size);
    bt_settings_print(settings, out);
    FUZZ_CHECK(fclose(out) == 0);
    return (bt_span){(const uint8_t *)*text, size};
}

static void run_ini(bt_span input) {
    static bt_settings settings;
    bt_error error = {""};
    if (!bt_ini_parse("ini", input, &settings, &error)) {
        FUZZ_CHECK(strncmp(error.text, "ini:", 4) == 0 && !strpbrk(error.text, "\n\033"));
        return;
    }
    char *text, *reprinted;
    FUZZ_CHECK(bt_ini_parse("ini", print_settings(&settings, &text), &settings, &error));
    print_settings(&settings, &reprinted);
    FUZZ_CHECK(strcmp(text, reprinted) == 0);
    free(text);
    free(reprinted);
}

static void seed_ini(fuzz_input_fn *emit) {
    static const char *const files[] = {
        "[relay]\nlisten = 127.0.0.1, ::1\nname = \"a \\\"b\\\" ; c\" ; d\n",
        "\ufeff[relay]\r\npublic_address = relay.example:99\r\n",
        "[access]\nhosting = 203.0.113.0/24, 2001:db8::/32\npassword = \"x\"\n",
        "[cluster]\nstore = redis+sentinel://u:p%40@a:1,[::1]/baton/2\nadvertise = a.example\n",
        "[cluster]\nstore = unix://:p@/run/redis.sock?db=1\n",
        "[metrics]\nlisten = [::1]:24818\n",
        "[limits]\ntimeout = 2min\nroom_bytes_per_second = 1MiB\n"};
    static bt_settings defaults;
    char *text;
    fuzz_emit_texts(emit, files, COUNT_OF(files));
    bt_settings_set_defaults(&defaults);
    emit(print_settings(&defaults, &text));
    free(text);
}

const fuzz_target fuzz_ini = {"ini", run_ini, seed_ini};

/* ---- Control socket: every request gets one JSON object ---- */

static bool reload_settings(void *context, bt_settings_diff *changes, bt_error *error) {
    (void)context, (void)changes;
    return bt_error_set(error, "no file: \xFF");
}

static void set_draining(void *relay, bool draining) {
    bt_relay_set_draining(relay, draining);
}

static bool set_ban(void *relay, const bt_ban *ban, bool is_banned, const char *reason,
                    bt_error *error) {
    (void)relay, (void)reason;
    bt_ban_list list = {0}, decoded;
    FUZZ_CHECK(bt_ban_list_add(&list, ban) == BATON_OK);
    char *text = bt_ban_list_format(&list);
    json_auto_t *encoded = json_loads(text, 0, NULL);
    free(text);
    FUZZ_CHECK(bt_ban_list_decode(encoded, &decoded, error) && bt_ban_list_remove(&decoded, ban));
    bt_ban_list_clear(&list);
    bt_ban_list_clear(&decoded);
    return is_banned || bt_error_set(error, "no such ban");
}

static void run_control(bt_span input) {
    static bt_settings settings;
    sim_world *world = fuzz_new_world();
    for (int i = 0; i < 2; i++) {
        sim_member *member = fuzz_add_member(world, i == 0, FUZZ_THREAD, NULL);
        SIM_EXPECT_EVENT(member, JOIN_TIMEOUT_MS, BATON_EVENT_CONNECTED);
    }
    bt_settings_set_defaults(&settings);
    const bt_daemon_status status = {world->relay->core, &(bt_io_stats){0}, &(bt_web_stats){0},
                                     &settings, .log = &(bt_log){0}};
    const bt_request_target target = {&status, status.relay, reload_settings, set_draining,
                                      .set_ban = set_ban};
    const bt_admin_response response = bt_request_handle(&target, input, world->now);

    json_t *object = json_loads(response.page, 0, NULL);
    FUZZ_CHECK(!response.has_more && json_is_object(object));
    json_decref(object);
    free(response.page);
    sim_run(world, DRAIN_MS);
    sim_free(world);
}

static void seed_control(fuzz_input_fn *emit) {
    static const char *const requests[] = {
        "{\"command\":\"status\"}",
        "{\"command\":\"rooms\"}",
        "{\"command\":\"metrics\"}",
        "{\"command\":\"bans\"}",
        "{\"command\":\"find\",\"code\":\"ROOM\"}",
        "{\"command\":\"ban\",\"kind\":\"address\",\"target\":\"10.0.0.0/8\"}",
        "{\"command\":\"unban\",\"kind\":\"account\",\"target\":\"eve\"}",
        "{\"command\":\"reload\"}",
        "{\"command\":\"drain\",\"draining\":true}",
        "{\"command\":\"players\",\"code\":\"ROOM\"}",
        "{\"command\":\"close\",\"code\":\"room\",\"reason\":\"\\u001b\"}",
        "{\"command\":\"kick\",\"code\":\"R00M\",\"player\":1,\"reason\":\"why\"}"};
    fuzz_emit_texts(emit, requests, COUNT_OF(requests));
}

const fuzz_target fuzz_control = {"control", run_control, seed_control};
