/* The fuzz targets. `make fuzz` runs them under libFuzzer. `make test` replays their seeds and the
 * inputs in regressions/. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "baton_bytes.h"
#include "common/wire/protocol.h"

enum { FUZZ_INPUT_MAX_BYTES = 16384 };

typedef void fuzz_input_fn(bt_span input);

typedef struct fuzz_target {
    const char *name;
    fuzz_input_fn *run;
    void (*make_seeds)(fuzz_input_fn *emit);
} fuzz_target;

extern const fuzz_target fuzz_datagram, fuzz_relay, fuzz_client, fuzz_session, fuzz_framing,
    fuzz_discovery, fuzz_invite, fuzz_ini, fuzz_control, fuzz_record, fuzz_delta, fuzz_token,
    fuzz_stun, fuzz_sctp, fuzz_websocket, fuzz_redis, fuzz_store;

#define FUZZ_TARGETS                                                                               \
    &fuzz_datagram, &fuzz_relay, &fuzz_client, &fuzz_session, &fuzz_framing, &fuzz_discovery,      \
        &fuzz_invite, &fuzz_ini, &fuzz_control, &fuzz_record, &fuzz_delta, &fuzz_token,            \
        &fuzz_stun, &fuzz_sctp, &fuzz_websocket, &fuzz_redis, &fuzz_store

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

void fuzz_emit_texts(fuzz_input_fn *emit, const char *const *texts, size_t count);

/* One step of a script input. A delimiter separates steps instead of a length prefix, so that a
 * mutation can resize one step without corrupting the others. */
typedef struct fuzz_step {
    uint8_t kind, actor;
    bt_span bytes;
} fuzz_step;

bool fuzz_next_step(bt_span *script, fuzz_step *step);
/* Writes nothing if the step does not fit. */
void fuzz_write_step(baton_writer *w, fuzz_step step);

#endif
