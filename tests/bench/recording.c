/* Reads traces of recorded play, and generates the synthetic games. docs/performance.md has the
 * trace format. */
#include "tests/bench/recording.h"

#include "client/core/layout/types.h"
#include "client/tool/workload.h"
#include "tests/random.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SYNTHETIC_STATES = 1800,
    SYNTHETIC_RATE_HZ = 60,
    PATH_BYTES = 4096,
    WORD_BYTES = 64,
    MAX_VARS = 256
};

static void allocate_states(recording *game, size_t state_count) {
    game->state_size = (size_t)game->players * game->player.size + game->common.size;
    game->state_count = state_count;
    game->states = calloc(state_count, game->state_size);
    if (!game->states) err(EXIT_FAILURE, "cannot allocate %zu states", state_count);
}

/* ---- Fields ---- */

static recording_field *add_fields(recording_field *next, const baton_var *vars,
                                   size_t struct_offset) {
    for (const baton_var *var = vars; var && var->name; var++) {
        const unsigned type = bt_var_get_type(var);
        const size_t size =
            type == BATON_TEXT || type == BATON_BYTES ? 1 : bt_var_get_element_size(var);
        for (size_t offset = struct_offset + var->offset;
             offset < struct_offset + var->offset + var->size; offset += size) {
            if (type == BATON_NESTED) next = add_fields(next, var->members, offset);
            else *next++ = (recording_field){offset, size, struct_offset, var->type};
        }
    }
    return next;
}

size_t recording_list_fields(const recording *game, recording_field *fields) {
    recording_field *next = fields;
    size_t offset = 0;
    for (int slot = 0; slot < game->players; slot++, offset += game->player.size)
        next = add_fields(next, game->player.vars, offset);
    return (size_t)(add_fields(next, game->common.vars, offset) - fields);
}

double recording_get_scale(const recording_field *field) {
    const bt_precision precision = bt_var_get_precision(&(baton_var){.type = field->type});
    return precision.is_set ? ldexp(1, precision.bits) : 0;
}

/* ---- Synthetic games ---- */

static recording generate_workload(bt_workload_kind kind) {
    baton_options options = {0};
    bt_workload_describe(kind, &options);
    recording game = {BATON_MAX_PLAYERS, SYNTHETIC_RATE_HZ, options.player,
                      .common = options.common};
    allocate_states(&game, SYNTHETIC_STATES);
    bt_workload workload;
    bt_workload_start(&workload, kind, 1);
    for (size_t i = 0; i < game.state_count; i++) {
        bt_workload_step(&workload);
        memcpy(game.states + i * game.state_size, &workload.state, game.state_size);
    }
    return game;
}

enum {
    SWARM_ENTITIES = 1000,
    SWARM_MOVING_PERCENT = 30,
    SWARM_TURN_TICKS = 60,
    SWARM_FIELD_UNITS = 1024
};

typedef struct entity {
    float x, y;
    uint16_t heading;
    uint8_t health, kind;
} entity;

typedef struct swarm {
    entity entities[SWARM_ENTITIES];
} swarm;

/* 12 KB: 1000 entities, of which 300 move, and turn about once a second. */
static recording generate_swarm(void) {
    static const baton_var entity_vars[] = {
        BATON_VAR(entity, x, BATON_F32),       BATON_VAR(entity, y, BATON_F32),
        BATON_VAR(entity, heading, BATON_U16), BATON_VAR(entity, health, BATON_U8),
        BATON_VAR(entity, kind, BATON_U8),     BATON_END};
    static const baton_var swarm_vars[] = {BATON_STRUCT_ARRAY(swarm, entities, entity_vars),
                                           BATON_END};
    recording game = {BATON_MAX_PLAYERS,
                      SYNTHETIC_RATE_HZ,
                      {sizeof(entity), entity_vars},
                      .common = {sizeof(swarm), swarm_vars}};
    allocate_states(&game, SYNTHETIC_STATES);
    uint64_t seed = 1;
    for (size_t offset = 0; offset < game.state_size; offset += sizeof(entity)) {
        entity e = {(float)random_below(&seed, SWARM_FIELD_UNITS),
                    (float)random_below(&seed, SWARM_FIELD_UNITS), 0, UINT8_MAX, 1};
        const bool is_moving = random_below(&seed, 100) < SWARM_MOVING_PERCENT;
        for (size_t i = 0; i < game.state_count; i++) {
            memcpy(game.states + i * game.state_size + offset, &e, sizeof e);
            if (!is_moving) continue;
            if (random_below(&seed, SWARM_TURN_TICKS) == 0)
                e.heading = (uint16_t)random_below(&seed, UINT16_MAX);
            e.x += (float)cos(2 * M_PI * e.heading / UINT16_MAX);
            e.y += (float)sin(2 * M_PI * e.heading / UINT16_MAX);
        }
    }
    return game;
}

/* ---- Traces ---- */

typedef struct var_list {
    baton_var vars[MAX_VARS];
    size_t count, size;
} var_list;

static baton_var *append_var(var_list *list, baton_var var) {
    if (list->count + 1 == MAX_VARS) errx(EXIT_FAILURE, "a struct exceeds RECORDING_MAX_VARS");
    var.name = strdup(var.name);
    var.offset = list->size;
    list->size += var.size;
    list->vars[list->count] = var;
    return &list->vars[list->count++];
}

static var_list *allocate_list(void) {
    var_list *list = calloc(1, sizeof *list);
    if (!list) err(EXIT_FAILURE, "cannot allocate a variable list");
    return list;
}

static baton_var parse_var(const char *name, const char *type_name, size_t count) {
    static const char *const names[] = {"u8",  "i8",  "u16", "i16", "u32", "i32",
                                        "u64", "i64", "f32", "f64", "bool"};
    for (unsigned type = BATON_U8; type <= BATON_BOOL; type++) {
        const size_t size = bt_schema_get_type_size(type);
        if (strcmp(type_name, names[type - BATON_U8]) == 0)
            return (baton_var){name, type, 0, count * size, count > 1 ? size : 0, NULL};
    }
    errx(EXIT_FAILURE, "%s has the unknown type %s", name, type_name);
}

/* The lines of NAME[0] declare an array's members, and the later ones only lengthen it. */
static void add_trace_var(var_list *block, var_list **members, baton_var var) {
    char *bracket = strchr(var.name, '[');
    if (!bracket) {
        append_var(block, var);
        return;
    }
    *bracket = '\0';
    baton_var *array = block->count ? &block->vars[block->count - 1] : NULL;
    if (!array || strcmp(array->name, var.name) != 0) {
        *members = allocate_list();
        array = append_var(block, (baton_var){var.name, BATON_NESTED, .members = (*members)->vars});
    }
    array->size += var.size;
    block->size += var.size;
    if (!*members || strncmp(bracket + 1, "0].", strlen("0].")) != 0) return;
    var.name = bracket + strlen("[0].");
    append_var(*members, var);
    array->element_size = (*members)->size;
}

static FILE *open_trace_file(const char *prefix, const char *suffix) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s%s", prefix, suffix);
    FILE *file = fopen(path, "rb");
    if (!file) err(EXIT_FAILURE, "%s", path);
    return file;
}

static recording read_layout(const char *prefix, bool is_rounded) {
    FILE *file = open_trace_file(prefix, ".layout");
    char words[5][WORD_BYTES];
    if (fscanf(file, "players %63s rate %63s", words[0], words[1]) != 2)
        errx(EXIT_FAILURE, "%s.layout must begin with 'players N rate HZ'", prefix);
    recording game = {(int)strtol(words[0], NULL, 10), .rate_hz = (int)strtol(words[1], NULL, 10)};
    var_list *player = allocate_list(), *common = allocate_list(), *members = NULL;
    while (fscanf(file, "%63s %63s %63s %63s %63s", words[0], words[1], words[2], words[3],
                  words[4]) == 5) {
        baton_var var = parse_var(words[1], words[2], strtoul(words[3], NULL, 10));
        if (is_rounded && var.type == BATON_F32 && strcmp(words[4], "-") != 0)
            var.type |= BATON_PRECISION(strtoul(words[4], NULL, 10));
        add_trace_var(strcmp(words[0], "player") == 0 ? player : common, &members, var);
    }
    fclose(file);
    game.player = (baton_block){player->size, player->vars};
    game.common = (baton_block){common->size, common->vars};
    return game;
}

/* As the library rounds when it packs, so that a player's states can be compared with these. */
static void round_states(recording *game) {
    static recording_field fields[BT_LARGE_STATE_MAX_BYTES];
    for (size_t i = recording_list_fields(game, fields); i-- > 0;) {
        const double scale = recording_get_scale(&fields[i]);
        for (size_t index = 0; scale > 0 && index < game->state_count; index++) {
            uint8_t *address = game->states + index * game->state_size + fields[i].offset;
            float value;
            memcpy(&value, address, sizeof value);
            value = (float)(round(value * scale) / scale) + 0.0F; /* -0 becomes 0 */
            memcpy(address, &value, sizeof value);
        }
    }
}

static recording read_trace(const char *prefix, bool is_rounded) {
    recording game = read_layout(prefix, is_rounded);
    const size_t state_size = (size_t)game.players * game.player.size + game.common.size;
    if (state_size == 0 || state_size > BT_LARGE_STATE_MAX_BYTES)
        errx(EXIT_FAILURE, "%s.layout gives a state of %zu bytes", prefix, state_size);
    FILE *file = open_trace_file(prefix, ".states");
    fseek(file, 0, SEEK_END);
    allocate_states(&game, (size_t)ftell(file) / state_size);
    fseek(file, 0, SEEK_SET);
    if (fread(game.states, state_size, game.state_count, file) == 0)
        errx(EXIT_FAILURE, "%s.states holds no state", prefix);
    fclose(file);
    round_states(&game);
    return game;
}

recording recording_load(const char *name, bool is_rounded) {
    for (bt_workload_kind kind = 0; kind < BT_WORKLOAD_KINDS; kind++)
        if (strcmp(name, bt_workload_get_name(kind)) == 0) return generate_workload(kind);
    return strcmp(name, "swarm") == 0 ? generate_swarm() : read_trace(name, is_rounded);
}

void recording_describe(const recording *game, baton_options *options) {
    options->player = game->player;
    options->common = game->common;
    options->max_players = game->players;
    options->tick_rate = game->rate_hz;
    options->large_state = game->state_size > BATON_MAX_STATE;
}

const uint8_t *recording_get_state(const recording *game, size_t index) {
    return game->states + index % game->state_count * game->state_size;
}
