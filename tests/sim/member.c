/* A simulated client process: the game loop and the optional network thread. */
#include "tests/sim/sim_internal.h"

#include <stdio.h>
#include <string.h>

enum { QUERY_TIMEOUT_MS = 5000, JOIN_TIMEOUT_MS = 6000 };

static void send_packet(void *context, const bt_path *path, const uint8_t *packet, size_t size) {
    sim_send(context, path, packet, size);
}

static void close_path(void *context, const bt_path *path) {
    sim_close_member_path(context, path);
}

static void log_line(const char *line, void *user) {
    const sim_member *member = user;
    sim_trace(member->world, "member %d: %s", member->index, line);
}

const bt_transport_info sim_client_udp = {"UDP", BT_PACKET_MAX_BYTES, .can_migrate = true};
const bt_transport_info sim_client_tcp = {"TCP", BT_PACKET_MAX_BYTES, .has_connection = true,
                                          .is_reliable = true};

static bt_client_io make_client_io(sim_member *member) {
    return (bt_client_io){member,
                          {random_fill, &member->seed},
                          send_packet,
                          close_path,
                          .transports = {&sim_client_udp, &sim_client_tcp}};
}

bt_time sim_get_clock(const sim_member *member) {
    const bt_time now = member->world->now;
    return now + (bt_time)((int64_t)now * member->clock_ppm / 1000000);
}

/* Converts `deadline` from the member's clock to world time. */
static bt_time to_world_time(const sim_member *member, bt_time deadline) {
    const bt_time clock = sim_get_clock(member);
    if (deadline == BT_NEVER) return BT_NEVER;
    return member->world->now + (deadline > clock ? deadline - clock : 0);
}

/* ---- Substitutes for client/lib: name resolution, key derivation and socket reads ---- */

static bool matches_host(const bt_address *address, const char *host) {
    char text[BT_ADDRESS_TEXT_BYTES];
    bt_address_format_ip(address, text);
    return !strcmp(text, host);
}

static void resolve_and_connect(sim_member *member) {
    sim_world *world = member->world;
    const char *host =
        member->client ? bt_client_get_target(member->client)->host : member->query_target.host;
    if (member->host_override) host = member->host_override;
    bt_address addresses[2 * SIM_MAX_RELAYS];
    size_t count = 0;
    for (int i = 0; i < world->relay_count; i++) {
        const sim_relay *relay = &world->relays[i];
        const bool by_name = relay->has_name && !strcmp(host, SIM_RELAY_NAME);
        if (member->family != BATON_IPV4 && (by_name || matches_host(&relay->ipv6, host)))
            addresses[count++] = relay->ipv6;
        if (member->family != BATON_IPV6 && (by_name || matches_host(&relay->ipv4, host)))
            addresses[count++] = relay->ipv4;
    }
    member->connect_started = true;
    if (member->room_query)
        bt_room_query_connect(member->room_query, addresses, count, sim_get_clock(member));
    else if (count) bt_client_connect(member->client, addresses, count, sim_get_clock(member));
    else if (!bt_client_needs_lookup(member->client))
        bt_client_fail(member->client, BATON_UNKNOWN_ADDRESS, NULL);
}

static void derive_password_keys(sim_member *member) {
    const uint8_t *requested_key = bt_client_get_key_request(member->client);
    if (!requested_key) return;
    uint8_t relay_key[BT_KEY_BYTES], room[BT_KEY_BYTES] = {0}, relay[BT_KEY_BYTES] = {0};
    memcpy(relay_key, requested_key, sizeof relay_key);
    if (member->password)
        sim_derive_password_key(member->password, relay_key,
                                bt_client_get_target(member->client)->room, room);
    if (member->relay_password)
        sim_derive_password_key(member->relay_password, relay_key, "", relay);
    bt_client_set_password_keys(member->client, relay_key, room, relay);
}

static void receive_packets(sim_member *member) {
    bt_client *client = member->client;
    if (client && !member->connect_started && bt_client_get_relays(client)->count > 0)
        bt_client_set_relays(client, bt_client_get_relays(client));
    if (!member->connect_started ||
        (client && (bt_client_is_resolving(client) || bt_client_needs_lookup(client))))
        resolve_and_connect(member);
    const bt_time now = sim_get_clock(member);
    for (sim_packet *packet; (packet = sim_read_packet(member)); sim_free_memory(packet)) {
        const bt_path path = {.remote = packet->path.local,
                              .transport_index = packet->connection != NULL};
        if (path.transport_index && !packet->size) {
            if (member->client) bt_client_handle_path_closed(member->client, &path, now);
        } else if (member->client) {
            bt_client_receive(member->client, &path, packet->data, packet->size, now);
        } else {
            bt_room_query_receive(member->room_query, &path, packet->data, packet->size, now);
        }
    }
    if (member->client) derive_password_keys(member);
}

static bool is_running(const sim_member *member) {
    return (member->client || member->room_query) && !member->closed;
}

/* ---- Network thread ---- */

static void run_thread(void *context);

static void wake_thread(sim_member *member, bt_time at) {
    if (at >= member->wake_at) return;
    member->wake_at = at;
    sim_schedule_timer(member->world,
                       (sim_timer){.at = at, .callback = run_thread, .context = member});
}

static void wake_game(sim_member *member, bt_time at) {
    const bt_time busy_until = bt_max_u64(member->stalled_until, member->tick_end_at);
    at = bt_max_u64(at, bt_max_u64(busy_until, member->world->now));
    if (at < member->frame_at) sim_set_next_frame(member, at);
}

/* Schedules the network thread, or an event-driven game, for the core's next deadline. */
static void schedule_wakeup(sim_member *member) {
    const bool is_event_driven = member->client && member->frame_hz == SIM_EVENT_DRIVEN;
    if (is_event_driven)
        wake_game(member, to_world_time(member, bt_client_get_game_deadline(member->client)));
    if (!is_event_driven && !member->network_thread) return;
    const bt_time at =
        to_world_time(member, member->client ? bt_client_get_deadline(member->client)
                                             : bt_room_query_get_deadline(member->room_query));
    if (member->network_thread) wake_thread(member, at);
    else wake_game(member, at);
}

/* True while an event-driven game is in baton_wait, which counts as polling. */
static bool is_waiting(const sim_member *member) {
    return member->client && member->frame_hz == SIM_EVENT_DRIVEN && !member->is_in_tick &&
           member->world->now >= member->stalled_until;
}

static void run_thread(void *context) {
    sim_member *member = context;
    if (member->wake_at != member->world->now || !is_running(member)) return;
    member->wake_at = BT_NEVER;
    receive_packets(member);
    if (is_waiting(member)) bt_client_mark_polled(member->client, sim_get_clock(member));
    if (member->client) bt_client_transmit(member->client, sim_get_clock(member));
    else bt_room_query_transmit(member->room_query, sim_get_clock(member));
    schedule_wakeup(member);
}

void sim_notify_readable(sim_member *member) {
    if (!is_running(member) || member->not_reading) return;
    if (member->network_thread) wake_thread(member, member->world->now);
    else if (member->frame_hz == SIM_EVENT_DRIVEN) wake_game(member, member->world->now);
}

/* ---- Game loop ---- */

static void record_event(sim_member *member, const baton_event *event) {
    sim_trace(member->world, "member %d: event %d, slot %d, player %u, %s \"%s\"", member->index,
              event->type, event->slot, event->player_id, baton_result_name(event->reason),
              event->text);
    SIM_CHECK(member->world, !member->closed, "event %d was delivered after CLOSED", event->type);
    member->closed = event->type == BATON_EVENT_CLOSED;
    if (event->type == BATON_EVENT_MESSAGE || event->type == BATON_EVENT_REPLY) return;
    member->events = sim_grow_array(member->events, member->event_count, sizeof(sim_event));
    sim_event *recorded = &member->events[member->event_count++];
    *recorded = (sim_event){member->world->now, event->type,      event->reason,
                            event->slot,        event->player_id, ""};
    snprintf(recorded->text, sizeof recorded->text, "%s", event->text);
}

static void poll_events(sim_member *member) {
    bt_client *client = member->client;
    const sim_game *game = &member->game;
    const bt_time now = sim_get_clock(member);
    member->frames++;
    member->frame_start_at = member->world->now;
    receive_packets(member);
    for (baton_event event; bt_client_poll(client, &event, now);) {
        record_event(member, &event);
        if (game->on_event) game->on_event(member, &event);
    }
    bt_client_end_poll(client, now);
    if (game->on_frame) game->on_frame(member);
}

/* Returns false if the frame is suspended until tick_end_at. The next call continues it. */
static bool run_game_frame(sim_member *member) {
    bt_client *client = member->client;
    const sim_game *game = &member->game;
    const bt_time now = sim_get_clock(member);
    if (!member->is_in_tick) poll_events(member);
    else if (bt_client_should_flush_between_ticks(client, now)) {
        receive_packets(member);
        bt_client_flush_between_ticks(client, now);
    }
    member->is_in_tick = false;
    while (bt_client_tick(client, now)) {
        member->ticks++;
        if (game->on_tick) game->on_tick(member);
        if (!member->tick_cost_us || !bt_client_is_master(client)) continue;
        member->is_in_tick = true;
        member->tick_end_at = member->world->now + member->tick_cost_us;
        return false;
    }
    bt_client_flush(client, now);
    if (game->on_draw) game->on_draw(member);
    return true;
}

static void handle_frame_timer(void *context) {
    sim_member *member = context;
    sim_world *world = member->world;
    if (member->frame_at != world->now || !is_running(member)) return;
    member->frame_at = BT_NEVER;
    if (!run_game_frame(member)) {
        schedule_wakeup(member);
        wake_game(member, member->tick_end_at);
        return;
    }
    if (member->closed) {
        sim_close_member_path(member, NULL);
        return;
    }
    schedule_wakeup(member);
    if (member->frame_hz == SIM_EVENT_DRIVEN) return;
    /* nominal_frame_ns advances by a fixed period. Jitter does not shift it; a stall does. */
    const bt_time period_ns = 1000000000 / member->frame_hz, now_ns = member->frame_start_at * 1000;
    if (member->nominal_frame_ns + period_ns <= now_ns || member->nominal_frame_ns > now_ns + 1000)
        member->nominal_frame_ns = now_ns;
    member->nominal_frame_ns += period_ns;
    const bt_time jitter_us = random_below(&world->network_seed, member->frame_jitter_us);
    wake_game(member, member->nominal_frame_ns / 1000 + jitter_us);
}

void sim_set_next_frame(sim_member *member, bt_time at) {
    member->frame_at = at;
    sim_schedule_timer(member->world,
                       (sim_timer){.at = at, .callback = handle_frame_timer, .context = member});
}

void sim_stall(sim_member *member, uint32_t duration_ms) {
    sim_trace(member->world, "member %d: stalls for %u ms", member->index, duration_ms);
    member->stalled_until = member->world->now + BT_MS(duration_ms);
    sim_set_next_frame(member, member->stalled_until);
}

void sim_crash(sim_member *member) {
    sim_trace(member->world, "member %d: crashes", member->index);
    if (member->client) bt_client_free(member->client);
    member->client = NULL;
    sim_close_member_path(member, NULL);
}

void sim_leave(sim_member *member) {
    sim_trace(member->world, "member %d: leaves", member->index);
    bt_client_leave(member->client, sim_get_clock(member));
    member->stalled_until = 0;
    wake_game(member, member->world->now);
}

void sim_close(sim_member *member) {
    sim_leave(member);
    bt_client_begin_close(member->client, sim_get_clock(member));
}

/* ---- Creation and destruction ---- */

sim_member *sim_add_raw_peer(sim_world *world) {
    SIM_CHECK(world, world->member_count < SIM_MAX_MEMBERS,
              "member_count exceeds SIM_MAX_MEMBERS (%d)", SIM_MAX_MEMBERS);
    const int index = world->member_count++;
    /* port % SIM_MAX_MEMBERS is the member index, which sim_send_to_member uses for routing. */
    const uint16_t port = (uint16_t)(SIM_MAX_MEMBERS + index);
    sim_member *member = sim_realloc(NULL, sizeof *member);
    *member = (sim_member){.world = world,
                           .index = index,
                           .game = world->game,
                           .uplink = world->link,
                           .downlink = world->link,
                           .frame_hz = world->frame_hz,
                           .ipv4 = sim_make_address(false, port, port),
                           .ipv6 = sim_make_address(true, port, port),
                           .seed = random_next(&world->network_seed),
                           .frame_at = BT_NEVER,
                           .wake_at = BT_NEVER};
    return world->members[index] = member;
}

static sim_member *add_client(sim_world *world, baton_options options, bt_client_mode mode) {
    sim_member *member = sim_add_raw_peer(world);
    member->network_thread = options.network_thread;
    member->family = options.family;
    member->password = options.password;
    member->relay_password = options.relay_password;
    if (world->tracing && !options.log && !options.user) {
        options.log = log_line;
        options.log_level = BATON_LOG_FRAMES;
        options.user = member;
    }
    const bt_client_io io = make_client_io(member);
    member->client = bt_client_new(&options, mode, &io, world->now);
    const uint32_t period_us = member->frame_hz ? 1000000 / member->frame_hz : 0;
    sim_set_next_frame(member, world->now + random_below(&world->network_seed, period_us));
    return member;
}

sim_member *sim_host(sim_world *world, const baton_options *options) {
    return add_client(world, *options, BT_CLIENT_MODE_HOST);
}

sim_member *sim_join(sim_world *world, const baton_options *options) {
    return add_client(world, *options, BT_CLIENT_MODE_JOIN);
}

sim_member *sim_join_or_host(sim_world *world, const baton_options *options) {
    return add_client(world, *options, BT_CLIENT_MODE_JOIN_OR_HOST);
}

static sim_member *wait_until_connected(sim_member *member) {
    SIM_WAIT_UNTIL(member->world, JOIN_TIMEOUT_MS, member->event_count > 0);
    SIM_CHECK(member->world, sim_find_event(member, BATON_EVENT_CONNECTED),
              "member %d was refused: %s", member->index, bt_client_get_error(member->client));
    return member;
}

sim_member *sim_host_and_wait(sim_world *world, const baton_options *options) {
    return wait_until_connected(sim_host(world, options));
}

sim_member *sim_join_and_wait(sim_world *world, const baton_options *options) {
    return wait_until_connected(sim_join(world, options));
}

void sim_fill_room(sim_world *world, const baton_options *options, sim_member **members,
                   int count) {
    members[0] = sim_host_and_wait(world, options);
    for (int i = 1; i < count; i++) members[i] = sim_join_and_wait(world, options);
    for (int i = 0; count > 1 && i < count; i++)
        SIM_WAIT_UNTIL(world, JOIN_TIMEOUT_MS,
                       sim_find_player_event(members[i], BATON_EVENT_JOINED,
                                             sim_get_player_id(members[count - 1])));
}

void sim_start_match(sim_world *world, const baton_options *options, sim_member **members,
                     int count) {
    sim_fill_room(world, options, members, count);
    if (!sim_find_event(members[0], BATON_EVENT_STARTED)) bt_client_start(members[0]->client);
    for (int i = 0; i < count; i++)
        SIM_WAIT_UNTIL(world, JOIN_TIMEOUT_MS, sim_find_event(members[i], BATON_EVENT_STARTED));
}

sim_member *sim_query_rooms(sim_world *world, const baton_search_options *options) {
    sim_member *member = sim_add_raw_peer(world);
    member->network_thread = true;
    member->family = options->family;
    const char *error = bt_invite_parse(options->url, BT_DEFAULT_PORT, &member->query_target);
    SIM_CHECK(world, !error, "%s", error);
    const bt_client_io io = make_client_io(member);
    bt_list_request request;
    SIM_CHECK(world, bt_room_query_make_request(options, &request) == BATON_OK,
              "invalid search options");
    member->room_query = bt_room_query_new(&member->query_target, &request, options->transport,
                                           world->now + BT_MS(QUERY_TIMEOUT_MS), &io);
    wake_thread(member, world->now);
    return member;
}

void sim_free_member(sim_member *member) {
    if (member->client) bt_client_free(member->client);
    if (member->room_query) bt_room_query_free(member->room_query);
    sim_free_sockets(member);
    sim_free_memory(member->events);
    sim_free_memory(member);
}

baton_options sim_get_default_options(void) {
    static const baton_var player_vars[] = {BATON_VAR(sim_player, x, BATON_I16),
                                            BATON_VAR(sim_player, y, BATON_I16), BATON_END};
    static const baton_var common_vars[] = {BATON_VAR(sim_common, count, BATON_U32),
                                            BATON_VAR(sim_common, banner, BATON_TEXT), BATON_END};
    return (baton_options){.url = SIM_RELAY_IPV4,
                           .room = SIM_ROOM,
                           .game = "sim/1",
                           .player = {sizeof(sim_player), player_vars},
                           .common = {sizeof(sim_common), common_vars}};
}

/* ---- Accessors ---- */

const sim_event *sim_find_event(const sim_member *member, baton_event_type type) {
    for (size_t i = member->event_count; i-- > 0;)
        if (member->events[i].type == type) return &member->events[i];
    return NULL;
}

const sim_event *sim_find_player_event(const sim_member *member, baton_event_type type,
                                       uint32_t player_id) {
    for (size_t i = member->event_count; i-- > 0;)
        if (member->events[i].type == type && member->events[i].player_id == player_id)
            return &member->events[i];
    return NULL;
}

size_t sim_count_events(const sim_member *member, baton_event_type type) {
    size_t count = 0;
    for (size_t i = 0; i < member->event_count; i++) count += member->events[i].type == type;
    return count;
}

uint32_t sim_get_player_id(const sim_member *member) {
    return bt_client_get_status(member->client).player_id;
}

int sim_get_slot(const sim_member *member) {
    return bt_client_get_status(member->client).slot;
}

baton_status sim_get_status(const sim_member *member) {
    return bt_client_get_status(member->client);
}

sim_common *sim_get_common(const sim_member *member) {
    return bt_client_get_block(member->client, BATON_COMMON);
}

void sim_expect_close(sim_member *member, uint32_t timeout_ms, baton_result reason,
                      const char *file, int line) {
    const bt_time deadline = member->world->now + BT_MS(timeout_ms);
    while (!member->closed && sim_step(member->world, deadline)) continue;
    if (!member->closed || sim_find_event(member, BATON_EVENT_CLOSED)->reason != reason)
        sim_fail(member->world, file, line, "member %d did not close with %s within %u ms: \"%s\"",
                 member->index, baton_result_name(reason), timeout_ms,
                 bt_client_get_error(member->client));
}
