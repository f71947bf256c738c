/* Stores redirects, fallback relays and the room's checkpoint, and orders a cluster's addresses. */
#include "client/core/net/relay_directory.h"

/* Any other relay would only redirect again, so it must not win against a distant target, or one
 * that needs the reliable transport. */
#define TARGET_HEAD_START_US BT_MS(1000)
/* Paces a client that no relay can place, as while the store is down. */
#define RETRY_DELAY_US BT_MS(250)

enum { UNDELAYED_REDIRECTS = 4 };

typedef struct address_list {
    baton_family family;
    const bt_address *excluded; /* or NULL */
    size_t count;
    bt_address items[BT_MAX_ADDRESSES];
} address_list;

void bt_relay_directory_set_family(bt_relay_directory *directory, baton_family family) {
    directory->family = family;
}

void bt_relay_directory_store(bt_relay_directory *directory, const bt_control *message,
                              const bt_address *source) {
    if (message->type == BT_CONTROL_REDIRECT) {
        directory->redirect_count++;
        directory->redirect = message->redirect;
        directory->redirect_source = *source;
    } else if (message->type == BT_CONTROL_FALLBACKS) {
        directory->fallbacks = message->fallbacks;
    } else if (message->type == BT_CONTROL_CHECKPOINT && message->checkpoint.size > 0) {
        directory->checkpoint_size = message->checkpoint.size;
        memcpy(directory->checkpoint, message->checkpoint.data, message->checkpoint.size);
    }
}

void bt_relay_directory_clear_redirect(bt_relay_directory *directory) {
    directory->redirect_count = 0;
    directory->redirect = (bt_redirect){0};
}

void bt_relay_directory_fill_request(const bt_relay_directory *directory,
                                     bt_join_request *request) {
    request->redirect_context = directory->redirect.context;
    request->checkpoint = (bt_span){directory->checkpoint, directory->checkpoint_size};
}

/* ---- Candidates ---- */

static void add_address(address_list *list, const bt_address *address) {
    bool is_skipped = list->count == BT_MAX_ADDRESSES - (list->excluded != NULL) ||
                      list->family == (bt_address_is_ipv4(address) ? BATON_IPV6 : BATON_IPV4) ||
                      (list->excluded && bt_address_equal(address, list->excluded));
    for (size_t i = 0; i < list->count; i++)
        is_skipped |= bt_address_equal(address, &list->items[i]);
    if (!is_skipped) list->items[list->count++] = *address;
}

/* Adds up to max_count addresses, starting with the family of `working`, which is known to work. */
static void add_endpoint(address_list *list, const bt_relay_endpoint *endpoint,
                         const bt_address *working, size_t max_count) {
    const size_t first = endpoint->address_count > 1 &&
                         bt_address_is_ipv4(&endpoint->addresses[0]) != bt_address_is_ipv4(working);
    for (size_t i = 0; i < bt_min_u64(endpoint->address_count, max_count); i++)
        add_address(list, &endpoint->addresses[(first + i) % endpoint->address_count]);
}

void bt_relay_directory_build_candidates(const bt_relay_directory *directory,
                                         bt_candidate_list *list, const bt_client_io *io,
                                         const bt_address *addresses, size_t address_count,
                                         baton_transport mode, const bt_path *previous_path) {
    const bt_address *previous = &previous_path->remote;
    address_list ordered = {.family = directory->family};
    add_endpoint(&ordered, &directory->redirect.endpoint, previous,
                 BT_RELAY_ENDPOINT_MAX_ADDRESSES);
    const size_t target_count = ordered.count;
    if (directory->redirect_count > 0 && target_count == 0)
        ordered.excluded = &directory->redirect_source;
    add_address(&ordered, previous);
    for (size_t i = 0; i < directory->fallbacks.count; i++)
        add_endpoint(&ordered, &directory->fallbacks.relays[i], previous, 1);
    for (size_t i = 0; i < address_count; i++) add_address(&ordered, &addresses[i]);

    if (ordered.excluded) ordered.items[ordered.count++] = *ordered.excluded;

    /* A host name left no choice of transport, but the addresses of a redirect do. */
    const bt_path first_path = {
        ordered.items[0],
        .transport_index = bt_address_is_any(previous) ? 0 : previous_path->transport_index};
    bt_candidate_list_build(list, io, ordered.items, ordered.count, mode, &first_path);
    const bool is_delayed = ordered.excluded || directory->redirect_count > UNDELAYED_REDIRECTS;
    for (size_t i = 0, address_index = 0; i < list->count; i++) {
        while (!bt_address_equal(&ordered.items[address_index], &list->items[i].path.remote))
            address_index++;
        if (is_delayed) list->items[i].start_delay_us += RETRY_DELAY_US;
        if (target_count > 0 && address_index >= target_count)
            list->items[i].start_delay_us += TARGET_HEAD_START_US;
    }
}
