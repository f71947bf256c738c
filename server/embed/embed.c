/* libbaton-relay: the relay on a thread inside a game. */
#include "baton_relay.h"

#include "common/base/abi.h"
#include "common/os/system.h"
#include "common/os/thread.h"
#include "common/wire/invite.h"
#include "server/embed/loop.h"
#include "server/embed/memory_relay.h"
#include "server/io/address_parser.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

/* Unauthenticated peers may hold only a few of the game's descriptors, but enough for a full room
 * to connect at once. */
enum { MAX_PENDING_CONNECTIONS = 128, MAX_PENDING_PER_ADDRESS = 96 };

#define SHUTDOWN_TIMEOUT_US BT_MS(800)
#define ADVANCE_MAX_US (BT_SECOND_US * 3600 * 24)

/* While the thread runs, only it may access `io` and `loop`. */
BT_ASSERT_ABI(baton_relay_options, public_address, 96, 24, 52, 16);

struct baton_relay {
    bt_memory_handle memory; /* first, because libbaton reads it */
    bt_io *io;
    bt_loop loop;
    bt_os_waker stop_waker;
    bt_os_thread *thread;
    uint16_t port;
    char url[BT_INVITE_TEXT_BYTES];
};

/* ---- Options ---- */

static bool build_io_settings(const baton_relay_options *options, bt_io_settings *settings) {
    *settings = bt_io_get_default_settings();
    settings->port = options->port;
    settings->discovery = options->discovery;
    if (options->discovery_port) settings->discovery_port = options->discovery_port;
    settings->limits.unfinished = MAX_PENDING_CONNECTIONS;
    settings->limits.unfinished_per_address = MAX_PENDING_PER_ADDRESS;
    return !options->listen ||
           (bt_parse_listen_addresses(options->listen, settings->listen, &settings->listen_count) &&
            settings->listen_count > 0);
}

/* Hosting requires a random password that only baton_relay_url contains, so it is allowed from any
 * address. */
static bool build_relay_settings(const baton_relay_options *options, bt_relay_settings *settings) {
    *settings = bt_relay_get_default_settings();
    settings->hosting = BT_HOSTING_ANYONE;
    settings->has_password = true;
    randombytes_buf(settings->password_key, sizeof settings->password_key);
    if (options->name) {
        if (strlen(options->name) > BT_NAME_MAX_BYTES) return false;
        snprintf(settings->name, sizeof settings->name, "%s", options->name);
    }
    return !options->public_address ||
           bt_parse_public_address(options->public_address, settings->public_host,
                                   &settings->public_port);
}

/* ---- URL ---- */

/* Returns loopback if the relay listens there, otherwise its first listen address. */
static bt_address select_local_address(const bt_io *io) {
    bt_address listening[BT_IO_MAX_LISTEN];
    const size_t count = bt_io_get_addresses(io, listening);
    for (size_t i = 0; i < count; i++) {
        bt_address loopback = bt_address_loopback(bt_address_is_ipv4(&listening[i]));
        loopback.port = listening[i].port;
        if (bt_address_is_any(&listening[i])) return loopback;
        if (bt_address_is_loopback(&listening[i])) return listening[i];
    }
    return listening[0];
}

static void format_url(baton_relay *relay, const uint8_t password_key[BT_KEY_BYTES]) {
    const bt_address address = select_local_address(relay->io);
    bt_invite invite = {.kind = BT_INVITE_HOSTING, .port = address.port, .pinned = true};
    bt_address_format_ip(&address, invite.host);
    bt_compute_fingerprint(bt_relay_get_public_key(bt_io_get_relay(relay->io)), invite.fingerprint);
    memcpy(invite.hosting_key, password_key, BT_KEY_BYTES);
    bt_invite_format(&invite, relay->url, sizeof relay->url);
    sodium_memzero(&invite, sizeof invite);
    relay->port = address.port;
}

/* ---- Relay thread ---- */

static void shut_down_relay(baton_relay *relay) {
    bt_relay *core = bt_io_get_relay(relay->io);
    const bt_time deadline = bt_os_get_time() + SHUTDOWN_TIMEOUT_US;
    bt_relay_stop(core, bt_os_get_time());
    for (;;) {
        bt_io_flush(relay->io);
        const bt_relay_stats *stats = bt_relay_get_stats(core);
        if (stats->sessions + stats->handshakes == 0 || bt_os_get_time() >= deadline) return;
        bt_loop_run_once(&relay->loop, relay->io, BT_OS_NO_SOCKET, deadline);
    }
}

static void run_relay_thread(void *argument) {
    baton_relay *relay = argument;
    while (!bt_loop_run_once(&relay->loop, relay->io, relay->stop_waker.socket, BT_NEVER)) continue;
    shut_down_relay(relay);
}

static baton_result start_relay(baton_relay *relay, const bt_relay_settings *relay_settings,
                                const bt_io_settings *io_settings) {
    const bt_io_hooks hooks = bt_loop_get_hooks(&relay->loop);
    uint8_t secret_key[BT_KEY_BYTES];
    bt_io_failure failure;
    if (!bt_os_waker_open(&relay->stop_waker)) return BATON_SYSTEM_ERROR;
    randombytes_buf(secret_key, sizeof secret_key);
    relay->io = bt_io_open(secret_key, relay_settings, io_settings, &hooks, &failure);
    sodium_memzero(secret_key, sizeof secret_key);
    if (!relay->io) return failure.result;

    format_url(relay, relay_settings->password_key);
    relay->thread = bt_os_thread_start(run_relay_thread, relay);
    return relay->thread ? BATON_OK : BATON_SYSTEM_ERROR;
}

static baton_result start_memory_relay(baton_relay *relay, const baton_relay_options *options,
                                       bt_relay_settings *settings) {
    if (options->listen || options->port || options->discovery || options->public_address)
        return BATON_BAD_ARGUMENT;
    settings->has_password = false; /* only this process can reach it */
    relay->memory = bt_memory_relay_start(settings, options->seed);
    snprintf(relay->url, sizeof relay->url, "%s", BT_MEMORY_HOST);
    return relay->memory.relay ? BATON_OK : BATON_NO_MEMORY;
}

/* ---- Public API ---- */

baton_result baton_relay_start(const baton_relay_options *options, baton_relay **relay) {
    static const baton_relay_options defaults = {0};
    bt_relay_settings relay_settings;
    bt_io_settings io_settings;
    if (!relay) return BATON_BAD_ARGUMENT;
    *relay = NULL;
    if (!options) options = &defaults;
    if (!bt_os_init()) return BATON_SYSTEM_ERROR;
    if (!build_io_settings(options, &io_settings) ||
        !build_relay_settings(options, &relay_settings))
        return BATON_BAD_ARGUMENT;

    baton_relay *started = calloc(1, sizeof *started);
    const baton_result result = !started ? BATON_NO_MEMORY
                                : options->in_memory
                                    ? start_memory_relay(started, options, &relay_settings)
                                    : start_relay(started, &relay_settings, &io_settings);
    sodium_memzero(relay_settings.password_key, sizeof relay_settings.password_key);
    if (result == BATON_OK) *relay = started;
    else baton_relay_stop(started);
    return result;
}

const char *baton_relay_url(const baton_relay *relay) {
    return relay ? relay->url : "";
}

uint16_t baton_relay_port(const baton_relay *relay) {
    return relay ? relay->port : 0;
}

baton_result baton_relay_advance_time(baton_relay *relay, uint64_t microseconds) {
    if (!relay || !relay->memory.relay || microseconds > ADVANCE_MAX_US) return BATON_BAD_ARGUMENT;
    bt_memory_relay_advance_time(relay->memory.relay, microseconds);
    return BATON_OK;
}

void baton_relay_stop(baton_relay *relay) {
    if (!relay) return;
    if (relay->memory.relay) {
        bt_memory_relay_stop(relay->memory.relay);
        free(relay);
        return;
    }
    if (relay->thread) {
        bt_os_waker_wake(&relay->stop_waker);
        bt_os_thread_join(relay->thread);
    }
    bt_io_close(relay->io);
    bt_os_waker_close(&relay->stop_waker);
    sodium_memzero(relay->url, sizeof relay->url);
    free(relay);
}
