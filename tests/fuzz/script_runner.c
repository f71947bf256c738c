/* Executes the steps of a fuzz script. */
#include "tests/fuzz/script_runner.h"

#include "tests/sim/frame_injector.h"

enum { SCRIPT_MAX_MS = 3000, DRAIN_MS = 40, HANDSHAKE_MAX_MS = 200, MAX_MEMBERS = 12 };

static void run_for(const fuzz_runner *runner, bt_time us) {
    const bt_time until = bt_min_u64(runner->world->now + us, runner->deadline);
    while (sim_step(runner->world, until)) continue;
}

static bool is_data(bt_span packet) {
    return packet.data[0] == BT_PACKET_DATA || packet.data[0] == BT_PACKET_LOW_PRIORITY_DATA ||
           packet.data[0] >= BT_PACKET_RELAY_DATA;
}

/* With either endpoint scripted, drops the data packets that the real clients send. */
static bool filter_packet(sim_member *member, bool is_uplink, bt_span packet) {
    const fuzz_runner *runner = member->world->user;
    return !is_uplink || runner->is_injecting || !is_data(packet);
}

static void add_actor(fuzz_runner *runner, sim_member **actor, fuzz_kind kind, uint8_t flags) {
    sim_world *world = runner->world;
    if (world->member_count == MAX_MEMBERS) return;
    const bool has_ticket = kind == FUZZ_REJOIN && *actor && (*actor)->client;
    const char *ticket = has_ticket ? bt_client_get_ticket((*actor)->client) : NULL;
    sim_member *member = fuzz_add_member(world, kind == FUZZ_HOST, flags, ticket);
    if (*actor && runner->scripted_side) sim_crash(*actor);
    *actor = member;

    const bt_time until = bt_min_u64(world->now + BT_MS(HANDSHAKE_MAX_MS), runner->deadline);
    while (!sim_get_netchan(member, member->client != NULL) && sim_step(world, until)) continue;
    if (runner->scripted_side != FUZZ_SCRIPTED_MEMBERS || !sim_get_netchan(member, true)) return;
    bt_control_stream_clear(&sim_get_netchan(member, true)->stream);
    member->closed = true; /* so that it runs no more frames */
}

static void send_message(sim_member *member, baton_reader *r) {
    static const uint8_t body[UINT16_MAX];
    const uint8_t to = baton_read_u8(r), flags = baton_read_u8(r);
    const baton_message message = {.to = to < 2 ? BATON_MASTER + to : to - 1U,
                                   .data = body,
                                   .size = baton_read_u16(r),
                                   .object = flags & 16 ? bt_client_new_object(member->client) : 0,
                                   .channel = flags % BATON_CHANNELS,
                                   .unreliable = flags & 4};
    const bt_time now = member->world->now;
    if (flags & 8) bt_client_request(member->client, &message, BT_TAKEOVER_MIN_MS, NULL, now);
    else bt_client_send(member->client, &message, NULL, now);
}

static void run_command(sim_member *member, baton_reader *r) {
    bt_client *client = member->client;
    const bt_command_type type =
        (bt_command_type)(baton_read_u8(r) % (BT_COMMAND_SET_PROPERTY + 1));
    const uint8_t target = baton_read_u8(r), value = baton_read_u8(r);
    switch (type) {
    case BT_COMMAND_LEAVE: bt_client_leave(client, member->world->now); break;
    case BT_COMMAND_START: bt_client_start(client); break;
    case BT_COMMAND_RETURN: bt_client_return_to_lobby(client); break;
    case BT_COMMAND_SET_ALIVE: bt_client_set_alive(client, target, value); break;
    case BT_COMMAND_SET_VIRTUAL: bt_client_set_virtual(client, target, value); break;
    case BT_COMMAND_SET_LOCKED: bt_client_set_locked(client, value); break;
    case BT_COMMAND_KICK: bt_client_kick(client, target, "out"); break;
    case BT_COMMAND_HAND_OVER: bt_client_hand_over(client, target); break;
    case BT_COMMAND_PAUSE: bt_client_pause(client, 8U * value); break;
    case BT_COMMAND_END: bt_client_end(client, "over"); break;
    case BT_COMMAND_BAN: bt_client_ban(client, target, "out"); break;
    case BT_COMMAND_SET_PROPERTY: {
        const char text[] = {(char)value, '\0'}, key[] = {(char)('a' + value % 4), '\0'};
        if (target == BT_SLOTS) bt_client_set_room_property(client, key, text);
        else bt_client_set_player_property(client, target, key, text);
        break;
    }
    }
}

static void inject_fault(sim_member *member, baton_reader *r) {
    sim_relay *relay = member->world->relay;
    const fuzz_fault fault = (fuzz_fault)(baton_read_u8(r) % FUZZ_FAULT_COUNT);
    const uint8_t amount = baton_read_u8(r);
    const double probability = amount / 512.0;
    switch (fault) {
    case FUZZ_LOSS:
        sim_set_link(member, (sim_link){1, amount / 8, probability, probability, probability,
                                        .tamper = probability});
        break;
    case FUZZ_PARTITION: sim_set_partitioned(member, amount % 2); break;
    case FUZZ_CHANGE_ADDRESS:
        if (member->ipv4.port < UINT16_MAX - SIM_MAX_MEMBERS)
            sim_change_address(member, amount % 2);
        break;
    case FUZZ_STALL: sim_stall(member, 8U * amount); break;
    case FUZZ_CRASH: sim_crash(member); break;
    case FUZZ_RESET_TCP: sim_reset_tcp(member); break;
    case FUZZ_RESTART_RELAY:
        sim_kill_relay(relay);
        sim_start_relay(relay);
        break;
    case FUZZ_FAIL_ALLOCATION: sim_fail_allocation(sim_get_allocation_count() + 1 + amount); break;
    case FUZZ_FAULT_COUNT: break;
    }
}

static void inject_frame(sim_member *member, bool is_uplink, baton_reader *r) {
    uint8_t body[BT_BODY_MAX_BYTES];
    baton_writer w = baton_writer_on(body, sizeof body);
    baton_write_u8(&w, baton_read_u8(r));
    const size_t size = r->left;
    bt_span_write(&w, (bt_span){baton_read_span(r, size), size});
    sim_inject_body(member, is_uplink, (bt_span){body, w.size});
}

static void acknowledge_stream(bt_netchan *netchan) {
    if (!netchan) return;
    const uint32_t offset = netchan->stream.out.offset + netchan->stream.sent_size;
    bt_control_stream_receive(&netchan->stream,
                              &(bt_frame){BT_FRAME_STREAM_ACK, .stream_ack.offset = offset});
}

static void inject_step(fuzz_runner *runner, sim_member *member, fuzz_kind kind, bt_span bytes) {
    const bool is_uplink =
        runner->scripted_side ? runner->scripted_side == FUZZ_SCRIPTED_MEMBERS : kind % 2 == 0;
    baton_reader r = baton_reader_on(bytes.data, bytes.size);
    /* libFuzzer traces comparisons, so it can answer a path_challenge that it never received. */
    member->received_from_relay = true;
    runner->is_injecting = true;
    if (kind >= FUZZ_MESSAGE_UP) sim_inject_message(member, is_uplink, bytes);
    else if (kind >= FUZZ_FRAME_UP) inject_frame(member, is_uplink, &r);
    else sim_inject_body(member, is_uplink, bytes);
    runner->is_injecting = false;
    /* A scripted endpoint sends no acks, so acknowledge both streams here, except after a raw body.
     */
    if (!runner->scripted_side || kind < FUZZ_FRAME_UP) return;
    acknowledge_stream(sim_get_netchan(member, true));
    acknowledge_stream(sim_get_netchan(member, false));
}

void fuzz_runner_run_step(fuzz_runner *runner, fuzz_step step) {
    const fuzz_kind kind = (fuzz_kind)(step.kind % FUZZ_KIND_COUNT);
    sim_member **actor = &runner->actors[step.actor % FUZZ_ACTOR_COUNT];
    baton_reader r = baton_reader_on(step.bytes.data, step.bytes.size);
    if (kind == FUZZ_WAIT) run_for(runner, BT_MS(step.actor * step.actor) / 16);
    else if (kind <= FUZZ_REJOIN) add_actor(runner, actor, kind, baton_read_u8(&r));
    else if (*actor && kind >= FUZZ_BODY_UP) inject_step(runner, *actor, kind, step.bytes);
    else if (!*actor || !(*actor)->client) return;
    else if (kind == FUZZ_INPUT) fuzz_set_input(*actor, step.bytes);
    else if (kind == FUZZ_SEND) send_message(*actor, &r);
    else if (kind == FUZZ_COMMAND) run_command(*actor, &r);
    else inject_fault(*actor, &r);
}

void fuzz_runner_begin(fuzz_runner *runner, fuzz_scripted_side scripted_side) {
    *runner = (fuzz_runner){.world = fuzz_new_world(), .scripted_side = scripted_side};
    runner->deadline = runner->world->now + BT_MS(SCRIPT_MAX_MS);
    runner->world->user = runner;
    if (scripted_side) runner->world->packet_filter = filter_packet;
}

void fuzz_runner_end(fuzz_runner *runner) {
    sim_run(runner->world, DRAIN_MS);
    sim_fail_allocation(0);
    sim_free(runner->world);
}
