/* The fuzz targets' game. Its timeouts are near the minimum, to keep scripts short. */
#include "tests/fuzz/game.h"

#include "tests/fuzz/fuzz.h"

enum {
    SLOTS = 4,
    FRAME_HZ = 50,
    DUMP_EVERY_FRAMES = 16,
    DUMP_BYTES = 400,
    TERRAIN_CHANGE_TICK = 6
};

typedef struct shot {
    double x;
    uint8_t heading;
} shot;

typedef struct player {
    float x, facing;
    int16_t y;
    bool respawned;
    char name[4];
} player;

typedef struct common {
    uint64_t count;
    shot shots[2];
    uint8_t noise[9];
    char banner[6];
    uint8_t terrain[BATON_MAX_STATE + 100]; /* replicated only in the extended layout */
} common;

typedef struct input_block {
    bool ready;
    char word[3];
} input_block;

static const baton_var shot_vars[] = {BATON_VAR(shot, x, BATON_F64 | BATON_LINEAR),
                                      BATON_VAR(shot, heading, BATON_U8 | BATON_ANGLE), BATON_END};
static const baton_var player_vars[] = {BATON_VAR(player, x, BATON_F32 | BATON_LINEAR),
                                        BATON_VAR(player, facing, BATON_F32 | BATON_ANGLE),
                                        BATON_VAR(player, y, BATON_I16 | BATON_LINEAR),
                                        BATON_VAR(player, respawned, BATON_BOOL | BATON_JUMP),
                                        BATON_VAR(player, name, BATON_TEXT),
                                        BATON_END};
static const baton_var common_vars[] = {BATON_VAR(common, count, BATON_U64 | BATON_LINEAR),
                                        BATON_STRUCT_ARRAY(common, shots, shot_vars),
                                        BATON_VAR(common, noise, BATON_BYTES),
                                        BATON_VAR(common, banner, BATON_TEXT), BATON_END};
static const baton_var extended_common_vars[] = {
    BATON_VAR(common, count, BATON_U64),
    BATON_VAR(common, shots[0].x, BATON_F64 | BATON_PRECISION(1)),
    BATON_VAR(common, banner, BATON_TEXT), BATON_VAR(common, terrain, BATON_BYTES), BATON_END};
static const baton_var input_vars[] = {BATON_VAR(input_block, ready, BATON_BOOL),
                                       BATON_VAR(input_block, word, BATON_TEXT), BATON_END};

#define CHECK_TEXT(text) FUZZ_CHECK((text)[sizeof(text) - 1] == 0)
#define CHECK_BOOL(flag) FUZZ_CHECK(*(const uint8_t *)&(flag) <= 1)

/* Reads each byte, so that AddressSanitizer checks the whole range. */
static void read_all_bytes(const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) (void)((const volatile uint8_t *)bytes)[i];
}

static void check_player(const player *p) {
    CHECK_TEXT(p->name);
    CHECK_BOOL(p->respawned);
}

static void move_player(void *block, const baton_input *input, const void *world, void *user) {
    (void)user;
    player *p = block;
    const input_block *vars = input->vars;
    check_player(p);
    CHECK_TEXT(((const common *)world)->banner);
    CHECK_TEXT(vars->word);
    CHECK_BOOL(vars->ready);
    p->x += (float)input->motion_x + (float)bt_bitset_test(input->held, 0);
    p->facing += 1;
    p->y = input->mouse_y;
}

static void on_event(sim_member *member, const baton_event *event) {
    FUZZ_CHECK(event->slot >= -1 && event->slot < BATON_MAX_PLAYERS);
    FUZZ_CHECK(event->token_size <= BATON_MAX_TOKEN && event->message.size <= BATON_MAX_MESSAGE);
    read_all_bytes(event->text, strlen(event->text));
    read_all_bytes(event->token, event->token_size);
    read_all_bytes(event->message.data, event->message.size);
    if (event->type != BATON_EVENT_MESSAGE || !event->id) return;
    const baton_message reply = {.to = event->player_id, .data = "yes", .size = 3};
    bt_client_reply(member->client, event->id, &reply, member->world->now);
}

static bool has_layout(const sim_member *member) {
    return member->user != NULL;
}

static void on_tick(sim_member *member) {
    bt_client *client = member->client;
    if (!has_layout(member) || !bt_client_is_master(client)) return;
    common *world = bt_client_get_block(client, BATON_COMMON);
    world->shots[world->count++ % 2].x += 1;
    /* No delta makes this fit a packet, so it is sent in fragments. */
    if (world->count == TERRAIN_CHANGE_TICK)
        random_fill(&(uint64_t){1}, world->terrain, sizeof world->terrain);
    player *private_player = bt_client_get_private_block(client, (int)(world->count % SLOTS));
    if (private_player) private_player->y++;
    for (int slot = 0; slot < bt_client_get_slot_count(client); slot++)
        move_player(bt_client_get_block(client, slot), bt_client_get_input(client, slot), world,
                    NULL);
}

static void check_introspection(bt_client *client) {
    char dump[DUMP_BYTES];
    bt_client_dump(client, dump, sizeof dump);
    FUZZ_CHECK(memchr(dump, 0, sizeof dump));
    baton_value value;
    if (bt_client_find(client, BATON_COMMON, "shots[1].x", &value))
        read_all_bytes(value.data, value.size * value.count);
    if (bt_client_find(client, 0, "name", &value) && value.type == BATON_TEXT)
        FUZZ_CHECK(((const char *)value.data)[value.size - 1] == 0);
    for (int slot = 0; slot < BATON_MAX_PLAYERS; slot++) {
        const baton_slot slot_info = bt_client_get_slot(client, slot);
        CHECK_TEXT(slot_info.name);
    }
    FUZZ_CHECK(bt_client_get_status(client).players <= BATON_MAX_PLAYERS);
}

static void on_draw(sim_member *member) {
    bt_client *client = member->client;
    const bt_time now = member->world->now;
    const common *world = bt_client_get_view(client, BATON_COMMON, now);
    FUZZ_CHECK(bt_client_get_clock(client, now) >= 0);
    if (member->frames % DUMP_EVERY_FRAMES == DUMP_EVERY_FRAMES / 2) check_introspection(client);
    if (!has_layout(member)) return;
    CHECK_TEXT(world->banner);
    for (int slot = 0; slot < bt_client_get_slot_count(client); slot++) {
        check_player(bt_client_get_block(client, slot));
        check_player(bt_client_get_view(client, slot, now));
    }
}

sim_world *fuzz_new_world(void) {
    sim_world *world = sim_new(1);
    world->link = (sim_link){.delay_ms = 1};
    world->frame_hz = FRAME_HZ;
    world->game = (sim_game){.on_event = on_event, .on_tick = on_tick, .on_draw = on_draw};
    return world;
}

static baton_options make_options(uint8_t flags) {
    baton_options options = {.url = SIM_RELAY_IPV4,
                             .room = SIM_ROOM,
                             .name = "ann",
                             .password = flags & FUZZ_PASSWORD ? "secret" : NULL,
                             .token = "token",
                             .token_size = 5,
                             .can_lead = true,
                             .network_thread = flags & FUZZ_THREAD,
                             .transport = flags & FUZZ_TCP ? BATON_TCP : BATON_UDP,
                             .min_players = 2,
                             .max_players = SLOTS,
                             .max_spectators = 2,
                             .tick_rate = FRAME_HZ,
                             .fill_virtual = flags & FUZZ_FILL_VIRTUAL,
                             .late_join = true,
                             .listed = true,
                             .dedicated = flags & FUZZ_DEDICATED,
                             .sync = flags & FUZZ_SYNCHRONISED ? BATON_SYNC_ON : BATON_SYNC_OFF,
                             .sync_window = 4,
                             .takeover_ms = BT_TAKEOVER_MIN_MS,
                             .timeout_ms = 3 * BT_TIMEOUT_MIN_MS / 2,
                             .spectate = flags & FUZZ_SPECTATOR};
    if (options.spectate) return options;
    options.game = "fuzz/1";
    options.player = (baton_block){sizeof(player), player_vars};
    options.common = (baton_block){sizeof(common), common_vars};
    options.input = (baton_block){sizeof(input_block), input_vars};
    options.move = flags & FUZZ_PREDICTION ? move_player : NULL;
    if (!options.dedicated) return options;
    /* No flag is left for the extended layout, so a dedicated room has it. */
    options.common.vars = extended_common_vars;
    options.private_player = options.player;
    options.large_state = true;
    options.state_rate = FRAME_HZ / 2;
    return options;
}

sim_member *fuzz_add_member(sim_world *world, bool hosting, uint8_t flags, const char *ticket) {
    if (!hosting && (flags & FUZZ_ROOM_QUERY) == FUZZ_ROOM_QUERY)
        return sim_query_rooms(world, &(baton_search_options){.url = SIM_RELAY_IPV4});
    baton_options options = make_options(hosting ? flags & (uint8_t)~FUZZ_SPECTATOR : flags);
    if (ticket) options.url = ticket, options.room = NULL;
    if (!hosting && flags & FUZZ_OTHER_LAYOUT) options.input.vars++;
    sim_member *member = (hosting ? sim_host : sim_join)(world, &options);
    if (options.network_thread) member->frame_hz = SIM_EVENT_DRIVEN;
    /* A game checks the result of baton_host or baton_join before it reads the state. */
    const bool is_created = member->client && bt_client_get_result(member->client) == BATON_OK;
    member->user = is_created && !options.spectate ? member : NULL;
    return member;
}

void fuzz_set_input(sim_member *member, bt_span bytes) {
    bt_client *client = member->client;
    baton_reader r = baton_reader_on(bytes.data, bytes.size);
    const int slot = baton_read_u8(&r) % 8 + BATON_SELF, x = baton_read_i16(&r);
    bt_client_set_mouse(client, slot, x, -x, x % 2);
    bt_client_add_motion(client, slot, x, 1);
    bt_client_add_wheel(client, slot, 1, x);
    bt_client_set_axis(client, slot, x % BATON_AXES, x);
    if (has_layout(member)) bt_client_set_vars(client, slot, &(input_block){x % 2, "go"});
    while (r.left >= sizeof(uint16_t)) {
        const uint16_t change = baton_read_u16(&r);
        bt_client_set_key(client, slot, change / 2 % BATON_BUTTON(BATON_BUTTONS), change % 2);
    }
}
