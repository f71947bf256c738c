/* The URL of a cluster's store. */
#include "server/daemon/support/store_url.h"
#include "tests/harness.h"

#include <string.h>

static const struct {
    const char *text, *masked, *last_host;
    uint16_t last_port;
    const char *user, *password, *service;
    uint32_t database;
} valid_urls[] = {
    {"redis://store.example", "redis://store.example", "store.example", 6379, "", "", "", 0},
    {"valkey://[::1]:7000/3", "valkey://[::1]:7000/3", "::1", 7000, "", "", "", 3},
    {"redis://secret@h/", "redis://********@h/", "h", 6379, "", "secret", "", 0},
    {"redis://u:a@b/c%25:@h:1", "redis://********@h:1", "h", 1, "u", "a@b/c%:", "", 0},
    {"unix:///run/r@1.sock", "unix:///run/r@1.sock", "/run/r@1.sock", 0, "", "", "", 0},
    {"redis+unix://:p@/r@1?db=2", "redis+unix://********@/r@1?db=2", "/r@1", 0, "", "p", "", 2},
    {"redis+sentinel://:p@a:1,b/main/4", "redis+sentinel://********@a:1,b/main/4", "b", 26379, "",
     "p", "main", 4}};

TEST_EACH(store_url_parse_accepts_each_form_and_masks_its_credentials, COUNT_OF(valid_urls)) {
    bt_store_url url;
    bt_error error;
    char masked[BT_STORE_URL_MAX_BYTES + 1];
    ck_assert_msg(bt_store_url_parse(valid_urls[_i].text, &url, &error), "%s", error.text);
    ck_assert_str_eq(url.addresses[url.address_count - 1].host, valid_urls[_i].last_host);
    ck_assert_uint_eq(url.addresses[url.address_count - 1].port, valid_urls[_i].last_port);
    ck_assert_str_eq(url.user, valid_urls[_i].user);
    ck_assert_str_eq(url.password, valid_urls[_i].password);
    ck_assert_str_eq(url.service, valid_urls[_i].service);
    ck_assert_uint_eq(url.database, valid_urls[_i].database);
    bt_store_url_mask(valid_urls[_i].text, masked);
    ck_assert_str_eq(masked, valid_urls[_i].masked);
}

static const char *const invalid_urls[][2] = {{"localhost:6379", "starts with redis://"},
                                              {"rediss://:hunter2@h", "TLS"},
                                              {"redis://", "host 1"},
                                              {"redis://:hunter2@h:99999", "host 1"},
                                              {"redis://a,b", "too many hosts"},
                                              {"redis://h/x", "database"},
                                              {"redis://:hunter2%@h", "escape"},
                                              {"redis://:hunter2%00@h", "escape"},
                                              {"redis+unix://relative", "absolute"},
                                              {"redis+sentinel://a,b", "service name"}};

TEST_EACH(store_url_parse_names_the_error_without_the_password, COUNT_OF(invalid_urls)) {
    bt_error error;
    ck_assert(!bt_store_url_parse(invalid_urls[_i][0], &(bt_store_url){0}, &error));
    ck_assert_msg(strstr(error.text, invalid_urls[_i][1]) && !strstr(error.text, "hunter2"), "%s",
                  error.text);
}
