/* The value types of settings, each with a parser and a printer. */
#ifndef BT_VALUE_H
#define BT_VALUE_H

#include "server/daemon/support/error.h"
#include "server/io/io.h"

#include <stdio.h>

typedef struct bt_setting bt_setting;

/* Determines how quotes and comment prefixes in a value are interpreted. */
typedef enum bt_syntax {
    BT_SYNTAX_TOKENS,
    BT_SYNTAX_TEXT,
    BT_SYNTAX_NONEMPTY_TEXT, /* empty disables access control, so it requires an explicit "" */
    BT_SYNTAX_SECRET         /* as NONEMPTY_TEXT, and masked in all output */
} bt_syntax;

typedef struct bt_value_type {
    bt_syntax syntax;
    /* `field` is zeroed on entry. `text` may be modified. */
    bool (*parse)(const bt_setting *setting, char *text, void *field, bt_error *error);
    void (*print)(const void *field, FILE *out);
} bt_value_type;

struct bt_setting {
    const char *section, *key;
    const bt_value_type *type;
    size_t offset, size;      /* of the field in bt_settings */
    uint32_t min, max;        /* numeric types only */
    const char *default_text; /* NULL if server/core or server/io defines the default */
    bool needs_restart;
};

typedef struct bt_address_list {
    bt_address addresses[BT_IO_MAX_LISTEN];
    size_t count; /* 0 means all local addresses */
} bt_address_list;

typedef struct bt_host_and_port {
    char host[BT_HOST_MAX_BYTES + 1];
    uint16_t port; /* 0 if none was given */
} bt_host_and_port;

typedef struct bt_hosting_rule {
    bt_hosting kind;
    bt_range ranges[BT_HOSTING_MAX_RANGES];
    size_t range_count;
} bt_hosting_rule;

/* In value.c */
extern const bt_value_type bt_value_boolean;     /* bool */
extern const bt_value_type bt_value_number;      /* uint32_t */
extern const bt_value_type bt_value_bytes;       /* uint32_t */
extern const bt_value_type bt_value_duration;    /* uint32_t, in milliseconds */
extern const bt_value_type bt_value_level;       /* int, a syslog priority */
extern const bt_value_type bt_value_log_format;  /* bt_log_format */
extern const bt_value_type bt_value_text;        /* char[] */
extern const bt_value_type bt_value_path;        /* char[] */
extern const bt_value_type bt_value_secret;      /* char[] */
extern const bt_value_type bt_value_secret_path; /* char[] */

/* In network_value.c */
extern const bt_value_type bt_value_addresses; /* bt_address_list */
extern const bt_value_type bt_value_endpoint;  /* bt_address, with port 0 for "off" */
extern const bt_value_type bt_value_host;      /* bt_host_and_port */
extern const bt_value_type bt_value_store;     /* char[], a URL for bt_store_url_parse */
extern const bt_value_type bt_value_hosting;   /* bt_hosting_rule */

/* In web_value.c */
extern const bt_value_type bt_value_endpoints;     /* bt_endpoint_list */
extern const bt_value_type bt_value_proxies;       /* bt_proxy_list */
extern const bt_value_type bt_value_origins;       /* char[] */
extern const bt_value_type bt_value_websocket_url; /* char[] */

enum { BT_RANGE_TEXT_BYTES = BT_ADDRESS_TEXT_BYTES + sizeof "/128" };

/* Parses one address or CIDR range, and rejects a range with host bits set. */
bool bt_value_parse_range(const char *text, bt_range *range, bt_error *error);
void bt_value_format_range(const bt_range *range, char text[BT_RANGE_TEXT_BYTES]);
/* Accepts only decimal digits, with a value of at most `max`. */
bool bt_value_parse_unsigned(const char *text, uint32_t max, uint32_t *number);

#endif
