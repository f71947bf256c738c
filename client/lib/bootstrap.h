/* The steps of a join that the pure core cannot run: searches, name lookup and key derivation. */
#ifndef BT_BOOTSTRAP_H
#define BT_BOOTSTRAP_H

#include "client/core/client.h"
#include "client/lib/key_derivation.h"
#include "client/lib/lan.h"
#include "client/lib/name_lookup.h"
#include "client/lib/relay_probe.h"

typedef enum bt_bootstrap_state {
    BT_BOOTSTRAP_IDLE, /* the core is connecting, and may yet request keys */
    BT_BOOTSTRAP_SEARCHING,
    BT_BOOTSTRAP_PROBING,
    BT_BOOTSTRAP_RESOLVING,
    BT_BOOTSTRAP_DERIVING_KEYS,
    BT_BOOTSTRAP_JOINED,  /* has a `lookup` while a resume resolves the name again */
    BT_BOOTSTRAP_FINISHED /* the client has closed */
} bt_bootstrap_state;

typedef struct bt_bootstrap {
    bt_bootstrap_state state;
    bt_client *client;
    /* Each is NULL outside its state. */
    bt_lan *lan;
    bt_relay_probe *probe;
    bt_name_lookup *lookup;
    bt_key_derivation *derivation;

    baton_family family;
    bt_time next_lookup_time; /* the earliest at which a resume resolves the name again */
    bt_passwords passwords;
    char room_code[BT_NAME_MAX_BYTES + 1]; /* normalized, for the LAN search; "" matches any */
    bool is_spectator;
    bool is_in_memory; /* the target's host is ignored, and never resolved */
    bool has_found_relay, has_found_room;
} bt_bootstrap;

/* A failure in these two closes the client with its reason. */
void bt_bootstrap_start(bt_bootstrap *bootstrap, bt_client *client, const baton_options *options,
                        bool is_host, bool is_in_memory, bt_time now);
void bt_bootstrap_advance(bt_bootstrap *bootstrap, bt_time now);
bt_time bt_bootstrap_get_deadline(const bt_bootstrap *bootstrap, bt_time now);
/* Cancels the current step and wipes the passwords. */
void bt_bootstrap_finish(bt_bootstrap *bootstrap);

#endif
