/* Fuzzes room records. The input gets a valid checksum and replaces the record of a running match,
 * whose members then try to resume in the restored room. */
#include "tests/fuzz/script_runner.h"
#include "tests/sim/sim_internal.h"

#include <sodium.h>

enum { CHECKSUM_BYTES = 16, JOIN_TIMEOUT_MS = 200, RESUME_MS = 80, ROOM_EXPIRY_MS = 2000 };

static sim_world *new_match(uint8_t flags) {
    sim_world *world = fuzz_new_world();
    for (int i = 0; i < 2; i++) {
        sim_member *member = fuzz_add_member(world, i == 0, flags | FUZZ_THREAD, NULL);
        SIM_EXPECT_EVENT(member, JOIN_TIMEOUT_MS, BATON_EVENT_CONNECTED);
    }
    return world;
}

static void run_record(bt_span input) {
    sim_world *world = new_match(0);
    sim_relay *relay = world->relay;
    sim_record *record = relay->records;
    bt_relay_restore(relay->core, input, 0, world->now);
    sim_kill_relay(relay);
    record->size = input.size + CHECKSUM_BYTES;
    record->data = memcpy(sim_realloc(record->data, record->size), input.data, input.size);
    crypto_generichash(record->data + input.size, CHECKSUM_BYTES, input.data, input.size, NULL, 0);
    sim_start_relay(relay);

    if (!relay->rejected_record_count) {
        fuzz_add_member(world, false, FUZZ_THREAD, NULL);
        sim_run(world, RESUME_MS);
        for (int i = 0; i < world->member_count; i++) sim_crash(world->members[i]);
        sim_run(world, ROOM_EXPIRY_MS);
    }
    sim_free(world);
}

static void seed_record(fuzz_input_fn *emit) {
    static const uint8_t flags[] = {0, FUZZ_SYNCHRONISED, FUZZ_PASSWORD | FUZZ_DEDICATED};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        sim_world *world = new_match(flags[i]);
        const sim_record *record = world->relay->records;
        emit((bt_span){record->data, record->size - CHECKSUM_BYTES});
        sim_free(world);
    }
}

const fuzz_target fuzz_record = {"record", run_record, seed_record};
