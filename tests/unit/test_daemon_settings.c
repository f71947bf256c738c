/* Parsing of batond.ini, and consistency of the settings table with the documentation. */
#include "server/daemon/config/config.h"
#include "server/daemon/config/ini.h"
#include "server/daemon/support/files.h"
#include "tests/harness.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_BYTES = 65536 };

static bt_settings settings;
static bt_error error;

static bool parse_ini(const char *text) {
    return bt_ini_parse("x.ini", (bt_span){(const uint8_t *)text, strlen(text)}, &settings, &error);
}

/* Prints the settings as --check does, followed by the unmasked password. */
static void print_settings(char printed[FILE_BYTES]) {
    FILE *out = fmemopen(printed, FILE_BYTES, "w");
    bt_settings_print(&settings, out);
    fprintf(out, "#%s", settings.password);
    fclose(out);
}

static void assert_same_settings(const char *variant, const char *canonical) {
    static char actual[FILE_BYTES], expected[FILE_BYTES];
    ck_assert_msg(parse_ini(canonical), "%s", error.text);
    print_settings(expected);
    ck_assert_msg(parse_ini(variant), "%s", error.text);
    print_settings(actual);
    ck_assert_str_eq(actual, expected);
}

static char *read_source(const char *path) {
    static char text[FILE_BYTES];
    const ssize_t size = bt_file_read(AT_FDCWD, path, text, sizeof text);
    ck_assert_msg(size > 0, "cannot read %s: run from the repository root", path);
    text[size] = '\0';
    return text;
}

/* ---- Consistency of the table, conf/batond.ini and the docs ---- */

TEST(shipped_ini_lists_every_setting_with_its_default) {
    char *file = read_source("conf/batond.ini");
    assert_same_settings(file, "");

    size_t documented_count = 0;
    for (char *line = file; (line = strstr(line, "\n#")); line++) {
        if (line[2] == ' ') continue;
        line[1] = ' ';
        documented_count++;
    }
    assert_same_settings(file, ""); /* also fails on a duplicate key */
    ck_assert_ptr_nonnull(bt_settings_table[documented_count - 1].key);
    ck_assert_ptr_null(bt_settings_table[documented_count].key);
}

TEST(operating_doc_lists_every_limit_with_its_default) {
    const char *documentation = read_source("docs/operating.md");
    bt_settings_set_defaults(&settings);
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        if (strcmp(setting->section, "limits") != 0) continue;
        char row[128];
        FILE *out = fmemopen(row, sizeof row, "w");
        fprintf(out, "| `%s` | ", setting->key);
        setting->type->print(bt_settings_get_field(&settings, setting), out);
        fputs(" |", out);
        fclose(out);
        ck_assert_msg(strstr(documentation, row), "docs/operating.md lacks %s", row);
    }
}

TEST(settings_table_covers_every_limit_field) {
    size_t covered_bytes = 0;
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++)
        if (strcmp(setting->section, "limits") == 0) covered_bytes += sizeof(uint32_t);
    ck_assert_uint_eq(covered_bytes, sizeof(bt_relay_limits) + sizeof(bt_io_limits));
}

TEST(settings_print_round_trips_through_ini_parse) {
    static const char text[] = "[relay]\nlisten = ::1, 10.0.0.1\nname = ' \"C#\" ; '\n"
                               "public_address = [2001:db8::1]:4000\n"
                               "[access]\nhosting = 10.0.0.0/8 Local fd00::/8 192.0.2.1\n"
                               "[metrics]\nlisten = [::1]:9\n"
                               "[limits]\ntimeout = 1500ms\nroom_bytes_per_second = 3MiB\n";
    static char printed[FILE_BYTES];
    ck_assert(parse_ini(text));
    print_settings(printed);
    assert_same_settings(printed, text);
}

TEST(settings_convert_to_relay_and_io_settings) {
    ck_assert(parse_ini("[relay]\nlisten = ::1\nport = 7\nname = n\npublic_address = a.example:8\n"
                        "[access]\nhosting = 10.0.0.0/8\npassword = p\n"
                        "[discovery]\nenabled = yes\nport = 9\n"
                        "[limits]\ntimeout = 1.5s\nsession_bytes_per_second = 2KiB\n"
                        "unfinished_connection_timeout = 2min\n"));
    const bt_relay_settings relay = bt_settings_get_relay_settings(&settings);
    ck_assert_str_eq(relay.name, "n");
    ck_assert_str_eq(relay.public_host, "a.example");
    ck_assert_uint_eq(relay.public_port, 8);
    ck_assert(relay.has_password && relay.hosting == BT_HOSTING_RANGES);
    ck_assert(relay.hosting_range_count == 1 && relay.hosting_ranges[0].prefix_bits == 96 + 8);
    ck_assert_uint_eq(relay.limits.timeout_ms, 1500);
    ck_assert_uint_eq(relay.limits.session_bytes_per_s, 2048);

    const bt_io_settings io = bt_settings_get_io_settings(&settings);
    ck_assert(io.listen_count == 1 && bt_address_is_loopback(&io.listen[0]));
    ck_assert(io.port == 7 && io.discovery && io.discovery_port == 9);
    ck_assert_uint_eq(io.limits.unfinished_timeout_ms, 120000);
}

/* ---- Syntax variants ---- */

static const struct {
    const char *variant, *canonical;
} syntax_variants[] = {
    {"[RELAY]\nPort = 7", "[relay]\nport=7"},
    {"  [ relay ] ; here\n\tport\t=\t7\n    name = a\n", "[relay]\nport=7\nname=a"},
    {"\ufeff[relay]\r\nport = 7\r\n\r\nname = a\r\n", "[relay]\nport=7\nname=a"},
    {"[relay]\rport = 7\rname = a", "[relay]\nport=7\nname=a"},
    {"[relay]\nport: 7\nkey-file: /k", "[relay]\nport=7\nkey_file=/k"},
    {"[relay]\nport\u00a0=\u00a07\u00a0", "[relay]\nport=7"},
    {"[relay]\nport = \"7\" # seven\nname = 'a b' ;it's", "[relay]\nport=7\nname=a b"},
    {"[relay]\nport = 7;seven\nname = Bob's relay # mine", "[relay]\nport=7\nname=\"Bob's relay\""},
    {"[relay]\nport = 007", "[relay]\nport=7"},
    {"[relay]\nlisten = \"[::1]\", '127.0.0.1',", "[relay]\nlisten=::1,127.0.0.1"},
    {"[relay]\nport = 7\n[access]\n[relay]\nname = a", "[relay]\nport=7\nname=a"},
    {"[relay]\nkey_file = ; the usual\npublic_address =", ""},
    {"[access]\nhosting = ANYONE", "[access]\nhosting=anyone"},
    {"[access]\nhosting = [fd00::]/8 10.0.0.1", "[access]\nhosting=fd00::/8,10.0.0.1/32"},
    {"[access]\npassword = 'a=b:c' # ours", "[access]\npassword=a=b:c"},
    {"[discovery]\nenabled = On", "[discovery]\nenabled=yes"},
    {"[discovery]\nenabled = TRUE", "[discovery]\nenabled=yes"},
    {"[discovery]\nenabled = off", ""},
    {"[metrics]\nlisten = localhost:9", "[metrics]\nlisten=127.0.0.1:9"},
    {"[limits]\ntimeout = 0.5 min", "[limits]\ntimeout=30000ms"},
    {"[limits]\ntimeout = 12 Seconds", "[limits]\ntimeout=12s"},
    {"[limits]\nroom_bytes_per_second = 1.5 mib", "[limits]\nroom_bytes_per_second=1572864"},
};

TEST_EACH(ini_parse_reads_syntax_variant_as_canonical_form, COUNT_OF(syntax_variants)) {
    assert_same_settings(syntax_variants[_i].variant, syntax_variants[_i].canonical);
}

TEST(ini_parse_keeps_comment_prefixes_and_spaces_inside_quotes) {
    ck_assert(parse_ini("[access]\npassword = \" a ;b #c' \" ; ours"));
    ck_assert_str_eq(settings.password, " a ;b #c' ");
}

TEST(ini_parse_neither_truncates_nor_splits_long_lines) {
    static char text[FILE_BYTES];
    for (int width = 150; width < 1000; width++) {
        snprintf(text, sizeof text, "[access]\n#%*shosting = anyone\npassword%*s= %0*d", width, "",
                 width, "", width, 7);
        ck_assert(parse_ini(text) && settings.hosting.kind == BT_HOSTING_LOCAL &&
                  strlen(settings.password) == (size_t)width);
    }
}

/* ---- Invalid files ---- */

static const struct {
    const char *text, *expected_error;
} invalid_files[] = {
    {"[relay]\n\nprot = 7", "x.ini:3: unknown key prot: did you mean port, in [relay]?"},
    {"[discovery]\nprot = 7", "did you mean port, in [discovery]?"},
    {"[acess]", "x.ini:1: unknown section [acess]: did you mean [access]?"},
    {"[relay]\npassword = hunter2", "x.ini:2: password belongs under [access]"},
    {"port = 7", "x.ini:1: port belongs under [relay]"},
    {"[access] password = hunter2", "x.ini:1: expected a section header"},
    {"\ufeff\ufeff[access] password = hunter2", "x.ini:1: expected key = value"},
    {"[access]\nhunter2\nprot = 7", "x.ini:2: expected key = value"},
    {"[access]\nhunter2\n[acess]", "x.ini:2: expected key = value"},
    {"[access", "x.ini:1: expected a section header"},
    {"[access]\r\npassword hunter2:x", "x.ini:2: expected key = value"},
    {"[access]\npassword = a\n  hunter2", "x.ini:3: expected key = value"},
    {"[relay]\nport = 7\nPORT = 7", "x.ini:3: duplicate: port is already set on line 2"},
    {"[relay]\nport = 65536", "x.ini:2: port = 65536: out of range: it must be from 0 to 65535"},
    {"[relay]\nport = 18446744073709551623", "out of range"},
    {"[relay]\nport = -1", "unsigned decimal integer"},
    {"[relay]\nport =", "unsigned decimal integer"},
    {"[relay]\nport = \x1b[2J", "port = \\x1b[2J"},
    {"[relay]\nlisten =", "the list is empty"},
    {"[relay]\nlisten = ; 127.0.0.1", "the list is empty"},
    {"[relay]\nlisten = 127.0.0.1:7", "item 1 is not an IP address"},
    {"[relay]\nlisten = ::1, [::1]", "item 2 repeats item 1"},
    {"[relay]\nname = Relay #1", "put the value in quotes"},
    {"[relay]\nname = C# games", "put the value in quotes"},
    {"[relay]\nname = caf\xe9", "UTF-8"},
    {"[relay]\nname = 123456789012345678901234567890123", "the maximum is 32 bytes"},
    {"[relay]\nkey_file = ~/key", "use an absolute path"},
    {"[relay]\npublic_address = a.example/ROOM", "expected a host name or an address"},
    {"[access]\nhosting = everyone", "expected local, anyone"},
    {"[access]\nhosting =", "expected local, anyone"},
    {"[access]\nhosting = 10.0.0.0/", "item 1 is not a range"},
    {"[access]\nhosting = 192.168.1.5/2", "192.168.1.5 for a single address, or 192.0.0.0/2"},
    {"[access]\npassword = hunter2 ;x", "x.ini:2: password: ; could start a comment"},
    {"[access]\npassword = hunter2#x", "# could start a comment"},
    {"[access]\npassword = #hunter2", "# could start a comment"},
    {"[access]\npassword = \"hunter2", "the closing quote is missing"},
    {"[access]\npassword = \"hunter2\"#x\"", "text follows the closing quote"},
    {"[access]\npassword = \u201chunter2\u201d", "use straight quotes"},
    {"[access]\npassword = hunter2\xff", "UTF-8"},
    {"[access]\npassword =", "the value is empty"},
    {"[access]\npassword_file =", "the value is empty"},
    {"[access]\npassword = hunter2\npassword_file = f", "x.ini:3: password and password_file"},
    {"[discovery]\nenabled = maybe", "expected yes or no"},
    {"[metrics]\nlisten = 9100", "expected an address and a port"},
    {"[metrics]\nlisten = ::1:9100", "expected an address and a port"},
    {"[metrics]\nlisten = [::1]:24816\n\n",
     "x.ini:2: [metrics] needs a port other than [relay] port = 24816"},
    {"[discovery]\nenabled = on\n[relay]\nport = 24817", "x.ini:2: [discovery] needs a port"},
    {"[limits]\nrooms = 0", "out of range"},
    {"[limits]\nrooms = 10.000", "unsigned decimal integer"},
    {"[limits]\nrooms = 10,000", "unsigned decimal integer"},
    {"[limits]\ntimeout = 30", "expected a duration with a unit"},
    {"[limits]\ntimeout = 1ms", "it must be from 1s to 1h"},
};

TEST_EACH(ini_parse_reports_error_line_without_password, COUNT_OF(invalid_files)) {
    ck_assert_msg(!parse_ini(invalid_files[_i].text), "accepted: %s", invalid_files[_i].text);
    ck_assert_msg(strstr(error.text, invalid_files[_i].expected_error), "%s", error.text);
    ck_assert_ptr_null(strstr(error.text, "hunter2"));
}

TEST(ini_parse_rejects_nul_byte) {
    static const uint8_t text[] = "[access]\n\0password = p";
    ck_assert(!bt_ini_parse("x.ini", (bt_span){text, sizeof text - 1}, &settings, &error));
    ck_assert_str_eq(error.text, "x.ini:2: NUL byte: save the file as UTF-8, not UTF-16");
}

TEST(config_load_rejects_directory_and_missing_file) {
    ck_assert(!bt_config_load("conf", &settings, &error));
    ck_assert_str_eq(error.text, "conf: Is a directory");
    ck_assert(!bt_config_load("conf/none.ini", &settings, &error));
    ck_assert_str_eq(error.text, "conf/none.ini: No such file or directory");
}

/* ---- Reloading ---- */

TEST(settings_compare_reverts_and_lists_settings_that_need_restart) {
    static bt_settings current;
    ck_assert(parse_ini("[relay]\nport = 7\nname = before\n[limits]\nrooms = 5"));
    current = settings;
    ck_assert(parse_ini("[relay]\nport = 8\nname = after\n[limits]\nrooms = 5"));
    bt_settings_diff diff;
    bt_settings_compare(&current, &settings, &diff);

    ck_assert(diff.applied.count == 1 && diff.need_restart.count == 1);
    ck_assert_str_eq(diff.applied.settings[0]->key, "name");
    ck_assert_str_eq(diff.need_restart.settings[0]->key, "port");
    ck_assert_uint_eq(settings.port, 7);
    ck_assert_str_eq(settings.name, "after");
}
