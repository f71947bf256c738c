/* The relay addresses that the client has received from a cluster, and the order in which to try
 * them. */
#ifndef BT_RELAY_DIRECTORY_H
#define BT_RELAY_DIRECTORY_H

#include "client/core/net/connector.h"

/* Zeroed, it is that of a lone relay. */
typedef struct bt_relay_directory {
    baton_family family;
    uint32_t redirect_count; /* since a relay last accepted a join */
    bt_redirect redirect;
    bt_address redirect_source;
    bt_fallback_list fallbacks;
    size_t checkpoint_size;
    uint8_t checkpoint[BT_CHECKPOINT_MAX_BYTES]; /* opaque; returned in each resume request */
} bt_relay_directory;

void bt_relay_directory_set_family(bt_relay_directory *directory, baton_family family);
/* Stores a BT_CONTROL_REDIRECT, BT_CONTROL_FALLBACKS or BT_CONTROL_CHECKPOINT from `source`. */
void bt_relay_directory_store(bt_relay_directory *directory, const bt_control *message,
                              const bt_address *source);
void bt_relay_directory_clear_redirect(bt_relay_directory *directory);
void bt_relay_directory_fill_request(const bt_relay_directory *directory, bt_join_request *request);

static inline bool bt_relay_directory_is_cluster(const bt_relay_directory *directory) {
    return directory->redirect_count > 0 || directory->checkpoint_size > 0;
}

/* As bt_candidate_list_build, for a cluster. The order is: the redirect's target, previous_path,
 * the fallback relays, `addresses`, and last a relay that redirected without a target. */
void bt_relay_directory_build_candidates(const bt_relay_directory *directory,
                                         bt_candidate_list *list, const bt_client_io *io,
                                         const bt_address *addresses, size_t address_count,
                                         baton_transport mode, const bt_path *previous_path);

#endif
