/* Interfaces between the simulator's files. Tests need only sim.h. */
#ifndef TESTS_SIM_INTERNAL_H
#define TESTS_SIM_INTERNAL_H

#include "tests/sim/sim.h"

struct sim_packet {
    sim_packet *next;
    sim_member *member;
    sim_relay *relay;
    sim_connection *connection; /* NULL for UDP */
    bt_path path;               /* from the relay's side */
    bt_time at;
    bool is_response; /* the sender had received a relay packet at this address */
    size_t size;      /* 0 closes a TCP connection */
    uint8_t data[];
};

typedef struct sim_timer {
    bt_time at;
    uint64_t sequence;
    void (*callback)(void *context);
    void *context;
    void (*destroy)(
        void *context); /* optional; called if the world is freed before the timer fires */
} sim_timer;

void sim_schedule_timer(sim_world *world, sim_timer timer);

/* realloc and free that bypass heap accounting and fault injection. */
void *sim_realloc(void *memory, size_t size);
void sim_free_memory(void *memory);
/* Reserves capacity for one more element. `array` must come only from this function. */
void *sim_grow_array(void *array, size_t count, size_t element_size);

bt_address sim_make_address(bool ipv6, uint32_t number, uint16_t port);
void sim_send_to_member(sim_relay *relay, const bt_path *path, const uint8_t *packet, size_t size);
void sim_close_member_path(sim_member *member, const bt_path *path); /* NULL closes all */
void sim_close_relay_path(sim_relay *relay, uint64_t connection);    /* 0 closes all */
/* Pops the next received packet, or returns NULL. The caller frees it with sim_free_memory. */
sim_packet *sim_read_packet(sim_member *member);
void sim_free_sockets(sim_member *member);

void sim_notify_readable(sim_member *member);
void sim_free_member(sim_member *member);
void sim_free_relay(sim_relay *relay);
/* For a world with a cluster: after a relay's core is created, and before it is freed. */
void sim_cluster_attach_relay(sim_relay *relay);
void sim_cluster_detach_relay(sim_relay *relay);
void sim_cluster_free(sim_cluster *cluster);
/* A fast substitute for Argon2id. */
void sim_derive_password_key(const char *password, const uint8_t relay_key[BT_KEY_BYTES],
                             const char *room, uint8_t key[BT_KEY_BYTES]);

#endif
