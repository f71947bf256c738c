/* Parses and prints settings that hold addresses, CIDR ranges and host names. */
#include "common/os/resolve.h"
#include "server/daemon/config/value.h"
#include "server/daemon/support/store_url.h"
#include "server/io/address_parser.h"

#include <string.h>

/* ---- Listen addresses ---- */

static bool parse_addresses(const bt_setting *setting, char *text, void *field, bt_error *error) {
    (void)setting;
    if (strcasecmp(text, "all") == 0) return true;
    bt_address_list *list = field;
    const bool is_valid = bt_parse_listen_addresses(text, list->addresses, &list->count);
    for (size_t later = 1; later < list->count; later++)
        for (size_t earlier = 0; earlier < later; earlier++)
            if (bt_address_equal(&list->addresses[earlier], &list->addresses[later]))
                return bt_error_set(error, "item %zu repeats item %zu", later + 1, earlier + 1);
    if (!is_valid && list->count == BT_IO_MAX_LISTEN)
        return bt_error_set(error, "too many addresses: the maximum is %d", BT_IO_MAX_LISTEN);
    if (!is_valid)
        return bt_error_set(error,
                            "item %zu is not an IP address: expected addresses such as "
                            "127.0.0.1, ::1, with the port in the port setting",
                            list->count + 1);
    return list->count || bt_error_set(error, "the list is empty: expected an address, or all");
}

static void print_addresses(const void *field, FILE *out) {
    const bt_address_list *list = field;
    if (!list->count) fputs("all", out);
    for (size_t i = 0; i < list->count; i++) {
        char text[BT_ADDRESS_TEXT_BYTES];
        bt_address_format_ip(&list->addresses[i], text);
        fprintf(out, "%s%s", i ? ", " : "", text);
    }
}

/* ---- Endpoints (address:port) ---- */

static bool scan_endpoint(char *text, bt_address *address) {
    char *colon = strrchr(text, ':');
    uint32_t port;
    if (!colon || !bt_value_parse_unsigned(colon + 1, UINT16_MAX, &port) || !port) return false;
    *colon = '\0';
    if (strchr(text, ':') && text[0] != '[') return false; /* ::1:9100 is also an address */
    if (!bt_os_parse_address(strcasecmp(text, "localhost") ? text : "127.0.0.1", address))
        return false;
    address->port = (uint16_t)port;
    return true;
}

static bool parse_endpoint(const bt_setting *setting, char *text, void *field, bt_error *error) {
    (void)setting;
    static const char *const off_keywords[] = {"", "off", "no", "false"};
    for (size_t i = 0; i < sizeof off_keywords / sizeof *off_keywords; i++)
        if (strcasecmp(text, off_keywords[i]) == 0) return true;
    return scan_endpoint(text, field) ||
           bt_error_set(error, "expected an address and a port, such as 127.0.0.1:24818 or "
                               "[::1]:24818, or off");
}

static void print_endpoint(const void *field, FILE *out) {
    const bt_address *address = field;
    char text[BT_ADDRESS_TEXT_BYTES] = "off";
    if (address->port) bt_address_format(address, text);
    fputs(text, out);
}

/* ---- Public address ---- */

static bool parse_host(const bt_setting *setting, char *text, void *field, bt_error *error) {
    (void)setting;
    bt_host_and_port *name = field;
    if (!*text || bt_parse_public_address(text, name->host, &name->port)) return true;
    return bt_error_set(error, "expected a host name or an address, with an optional port, such as "
                               "relay.example.org or [2001:db8::1]:4000");
}

static void print_host(const void *field, FILE *out) {
    const bt_host_and_port *name = field;
    if (!name->host[0]) fputs("\"\"", out);
    else fprintf(out, strchr(name->host, ':') ? "[%s]" : "%s", name->host);
    if (name->port) fprintf(out, ":%u", name->port);
}

/* ---- The cluster's store ---- */

static bool parse_store(const bt_setting *setting, char *text, void *field, bt_error *error) {
    return (!*text || bt_store_url_parse(text, &(bt_store_url){0}, error)) &&
           bt_value_text.parse(setting, text, field, error);
}

static void print_store(const void *field, FILE *out) {
    char masked[BT_STORE_URL_MAX_BYTES + 1] = "";
    if (*(const char *)field) bt_store_url_mask(field, masked);
    bt_value_text.print(masked, out);
}

/* ---- Hosting rule ---- */

static unsigned get_prefix_length(const bt_range *range) {
    return range->prefix_bits - (bt_address_is_ipv4(&range->address) ? BT_IPV4_OFFSET_BITS : 0U);
}

/* Rejects a range with host bits set: 192.168.1.5/2 is more likely a typo than an intended /2. */
static bool check_host_bits(const bt_range *range, bt_error *error) {
    bt_range network = *range;
    for (unsigned bit = range->prefix_bits; bit < BT_ADDRESS_BITS; bit++)
        network.address.ip[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    if (bt_address_equal(&network.address, &range->address)) return true;

    char address_text[BT_ADDRESS_TEXT_BYTES], network_text[BT_ADDRESS_TEXT_BYTES];
    bt_address_format_ip(&range->address, address_text);
    bt_address_format_ip(&network.address, network_text);
    return bt_error_set(
        error, "host bits are set: use %s for a single address, or %s/%u for the whole range",
        address_text, network_text, get_prefix_length(&network));
}

bool bt_value_parse_range(const char *text, bt_range *range, bt_error *error) {
    if (bt_os_parse_range(text, range)) return check_host_bits(range, error);
    return bt_error_set(error, "expected an address or a range, such as 203.0.113.0/24");
}

void bt_value_format_range(const bt_range *range, char text[BT_RANGE_TEXT_BYTES]) {
    char ip[BT_ADDRESS_TEXT_BYTES];
    bt_address_format_ip(&range->address, ip);
    snprintf(text, BT_RANGE_TEXT_BYTES, "%s/%u", ip, (uint8_t)get_prefix_length(range));
}

static bool parse_hosting(const bt_setting *setting, char *text, void *field, bt_error *error) {
    (void)setting;
    static const char expected_syntax[] =
        "expected local, anyone, none, or a list such as local, 203.0.113.0/24, 2001:db8::/32";
    bt_hosting_rule *rule = field;
    rule->kind = strcasecmp(text, "anyone") == 0 ? BT_HOSTING_ANYONE : BT_HOSTING_RANGES;
    if (rule->kind == BT_HOSTING_ANYONE || strcasecmp(text, "none") == 0) return true;

    size_t item_count = 0;
    for (char *item; (item = strtok_r(text, BT_LIST_SEPARATORS, &text));) {
        item_count++;
        if (strcasecmp(item, "local") == 0) {
            rule->kind = BT_HOSTING_LOCAL;
            continue;
        }
        if (rule->range_count == BT_HOSTING_MAX_RANGES)
            return bt_error_set(error, "too many ranges: the maximum is %d", BT_HOSTING_MAX_RANGES);
        bt_range *range = &rule->ranges[rule->range_count++];
        if (!bt_os_parse_range(item, range))
            return bt_error_set(error, "item %zu is not a range: %s", item_count, expected_syntax);
        if (!check_host_bits(range, error)) return false;
    }
    return item_count || bt_error_set(error, "%s", expected_syntax);
}

static void print_hosting(const void *field, FILE *out) {
    const bt_hosting_rule *rule = field;
    if (rule->kind == BT_HOSTING_LOCAL) fputs("local", out);
    if (rule->kind == BT_HOSTING_ANYONE) fputs("anyone", out);
    if (rule->kind == BT_HOSTING_RANGES && !rule->range_count) fputs("none", out);
    for (size_t i = 0; i < rule->range_count; i++) {
        char text[BT_RANGE_TEXT_BYTES];
        bt_value_format_range(&rule->ranges[i], text);
        fprintf(out, "%s%s", i || rule->kind == BT_HOSTING_LOCAL ? ", " : "", text);
    }
}

const bt_value_type bt_value_addresses = {BT_SYNTAX_TOKENS, parse_addresses, print_addresses};
const bt_value_type bt_value_endpoint = {BT_SYNTAX_TOKENS, parse_endpoint, print_endpoint};
const bt_value_type bt_value_host = {BT_SYNTAX_TOKENS, parse_host, print_host};
const bt_value_type bt_value_store = {BT_SYNTAX_SECRET, parse_store, print_store};
const bt_value_type bt_value_hosting = {BT_SYNTAX_TOKENS, parse_hosting, print_hosting};
