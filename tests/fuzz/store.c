/* Fuzzes the store's replies: as bytes from the server, and as fields that reach a live cluster. */
#include "tests/sim/store.h"
#include "server/daemon/store/redis_protocol.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

/* ---- Bytes: through hiredis and both decoders ---- */

static void check_span(bt_span span, bt_span input) {
    FUZZ_CHECK(span.size == 0 || memmem(input.data, input.size, span.data, span.size));
}

static void run_redis(bt_span input) {
    redisReader *reader = redisReaderCreate();
    redisReplyObjectFunctions functions;
    bt_redis_limit_arrays(reader, &functions);
    redisReaderFeed(reader, (const char *)input.data, input.size);
    for (void *source; redisReaderGetReply(reader, &source) == REDIS_OK && source;) {
        bt_store_reply reply;
        bt_redis_address address;
        if (bt_redis_decode_primary(source, &address))
            FUZZ_CHECK(address.port && memchr(address.host, 0, sizeof address.host));
        const size_t entry_count = bt_redis_decode_reply(source, &reply) ? reply.entry_count : 0;
        FUZZ_CHECK(entry_count <= BT_STORE_SCAN_MAX_ENTRIES);
        for (size_t i = 0; i < entry_count; i++) {
            check_span(reply.entries[i].summary, input);
            check_span(reply.entries[i].owner_summary, input);
            check_span(reply.entries[i].value, input);
        }
        freeReplyObject(source);
    }
    redisReaderFree(reader);
}

static void seed_redis(fuzz_input_fn *emit) {
    static const char *const replies[] = {
        "*2\r\n:2500\r\n:1\r\n",
        ("*11\r\n:2500\r\n:0\r\n$16\r\n0123456789abcdef\r\n$1\r\n1\r\n$2\r\nff\r\n:7\r\n:20\r\n"
         ":4294967295\r\n$0\r\n\r\n$5\r\nlease\r\n$6\r\nrecord\r\n"),
        "*2\r\n$9\r\n127.0.0.1\r\n$4\r\n6379\r\n",
        "-READONLY replica\r\n+OK\r\n$-1\r\n*-1\r\n",
        "*2147483647\r\n",
        "*1\r\n*1\r\n:1\r\n"};
    fuzz_emit_texts(emit, replies, COUNT_OF(replies));
}

const fuzz_target fuzz_redis = {"redis", run_redis, seed_redis};

/* ---- Fields: the input changes one field of each reply during joins, a drain and an adoption ----
 */

enum { RELAY_COUNT = 3, PHASE_MS = 150, ADOPTION_MS = 2400 };

static void change_reply(sim_cluster *cluster, bt_store_reply *reply) {
    baton_reader *r = cluster->world->user;
    const uint8_t field = baton_read_u8(r), value = field ? baton_read_u8(r) : 0;
    const uint32_t number = value == UINT8_MAX ? UINT32_MAX : (uint32_t)value * value;
    bt_store_entry *entry = &reply->entries[value % (reply->entry_count + !reply->entry_count)];
    switch (field) {
    case 1: reply->is_applied = !reply->is_applied; break;
    case 2: reply->entry_count = value % (BT_STORE_SCAN_MAX_ENTRIES + 1); break;
    case 3: reply->store_age_ms = number; break;
    case 4: entry->key += value; break;
    case 5: entry->owner += value; break;
    case 6: entry->token = (uint64_t)number << 32 | (uint32_t)entry->token; break;
    case 7: entry->score = number; break;
    case 8: entry->age_ms = number; break;
    case 9: entry->owner_age_ms = number; break;
    case 10: entry->value.size = (size_t)bt_min_u64(entry->value.size, value); break;
    case 11: entry->value = entry->owner_summary; break;
    case 12: entry->summary = entry->owner_summary = (bt_span){r->data, r->left}; break;
    default: break;
    }
}

static void add_members(sim_world *world) {
    baton_options options = sim_get_default_options();
    options.listed = options.can_lead = true;
    sim_host(world, &options);
    sim_run(world, PHASE_MS);
    options.url = "10.0.0.2";
    sim_join(world, &options);
    options.room = NULL;
    sim_join_or_host(world, &options);
    sim_query_rooms(world, &(baton_search_options){.url = options.url});
}

static void run_store(bt_span input) {
    baton_reader reader = baton_reader_on(input.data, input.size);
    sim_world *world = sim_new(1);
    world->user = &reader;
    world->frame_hz = 20;
    world->link.delay_ms = 1;
    sim_cluster *cluster = sim_cluster_new(world, RELAY_COUNT);
    cluster->filter_reply = change_reply;
    add_members(world);
    bt_cluster_publish_ban(cluster->links[2].layer, &(bt_ban){.account = "eve"}, true, "");
    sim_run(world, 3 * PHASE_MS);
    bt_relay_set_draining(world->relay->core, true);
    sim_run(world, 3 * PHASE_MS);
    sim_kill_relay(&world->relays[1]);
    sim_run(world, ADOPTION_MS);
    sim_free(world);
}

static void seed_store(fuzz_input_fn *emit) {
    uint8_t script[256];
    for (uint8_t field = 0; field <= 12; field++) {
        for (size_t i = 0; i < sizeof script; i++) script[i] = i % 3 == 1 ? field : i % 3 ? 40 : 0;
        emit((bt_span){script, sizeof script});
    }
}

const fuzz_target fuzz_store = {"store", run_store, seed_store};
