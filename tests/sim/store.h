/* A simulated cluster: relays that share a key, and one or two store servers in memory.
 *
 *     sim_cluster *cluster = sim_cluster_new(world, 3);    relays 0 to 2, on servers[0]
 *     cluster->links[1].is_partitioned = true;             relay 1 loses the store
 *
 * sim_add_relay, sim_kill_relay and sim_start_relay work as for lone relays, and sim_free frees the
 * cluster. */
#ifndef TESTS_SIM_STORE_H
#define TESTS_SIM_STORE_H

#include "server/cluster/cluster.h"
#include "tests/sim/sim.h"

enum { SIM_STORE_SERVERS = 2, SIM_STORE_TIMEOUT_MS = 1000 };

typedef struct sim_store_entry {
    bt_store_request write; /* its spans point into `bytes` */
    bt_time write_time;
    uint8_t *bytes;
} sim_store_entry;

typedef struct sim_store_server {
    bool is_down; /* refuses connections */
    bt_time creation_time;
    sim_store_entry *entries;
    size_t entry_count;
} sim_store_server;

/* One relay's connection to a server. */
typedef struct sim_store_link {
    /* Writable by tests. */
    size_t server_index;
    uint32_t delay_us;   /* each way */
    bool is_partitioned; /* requests and replies are lost, and time out */

    sim_cluster *cluster;
    bt_cluster *layer; /* NULL while the relay is down */

    /* Private to the simulator. */
    bool is_connected;
    size_t connected_index;
    uint32_t connection_number;
    bt_list pending_calls;
} sim_store_link;

struct sim_cluster {
    sim_world *world;
    sim_store_server servers[SIM_STORE_SERVERS];
    sim_store_link links[SIM_MAX_RELAYS]; /* by relay index */
    /* Called with each reply before the relay gets it; may be NULL. */
    void (*filter_reply)(sim_cluster *cluster, bt_store_reply *reply);
};

/* Replaces the world's relay, which must have no rooms, and runs until the store has settled. */
sim_cluster *sim_cluster_new(sim_world *world, int relay_count);
/* Each breaks the server's connections. A copy is a replica as of now. */
void sim_store_set_down(sim_cluster *cluster, size_t server_index, bool is_down);
void sim_store_copy(sim_cluster *cluster, size_t from_index, size_t to_index);
/* As FLUSHALL: the connections stay open. */
void sim_store_flush(sim_cluster *cluster, size_t server_index);
/* Points every relay at that server. */
void sim_store_fail_over(sim_cluster *cluster, size_t server_index);
const bt_cluster_stats *sim_cluster_get_stats(const sim_cluster *cluster, int relay_index);

#endif
