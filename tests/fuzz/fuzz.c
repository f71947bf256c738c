/* Helpers shared by the fuzz targets. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>

static const uint8_t step_delimiter[] = {0xA5, 0x5A, 0xC3};

void fuzz_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
    abort();
}

void fuzz_emit_texts(fuzz_input_fn *emit, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++) emit((bt_span){(const uint8_t *)texts[i], strlen(texts[i])});
}

bool fuzz_next_step(bt_span *script, fuzz_step *step) {
    if (script->size < 2) return false;
    const uint8_t *bytes = script->data + 2, *end = script->data + script->size;
    const uint8_t *found =
        memmem(bytes, (size_t)(end - bytes), step_delimiter, sizeof step_delimiter);
    const uint8_t *next = found ? found + sizeof step_delimiter : end;
    *step = (fuzz_step){
        script->data[0], script->data[1], {bytes, (size_t)((found ? found : end) - bytes)}};
    *script = (bt_span){next, (size_t)(end - next)};
    return true;
}

void fuzz_write_step(baton_writer *w, fuzz_step step) {
    baton_writer attempt = *w;
    baton_write_u8(&attempt, step.kind);
    baton_write_u8(&attempt, step.actor);
    baton_write_bytes(&attempt, step.bytes.data, step.bytes.size);
    baton_write_bytes(&attempt, step_delimiter, sizeof step_delimiter);
    if (!attempt.failed) *w = attempt;
}

/* X25519 would dominate the run time, so the linker substitutes a commutative stub. */
int __wrap_crypto_scalarmult_base(uint8_t *public_key, const uint8_t *secret);
int __wrap_crypto_scalarmult(uint8_t *shared, const uint8_t *secret, const uint8_t *public_key);

int __wrap_crypto_scalarmult_base(uint8_t *public_key, const uint8_t *secret) {
    memcpy(public_key, secret, BT_KEY_BYTES);
    return 0;
}

int __wrap_crypto_scalarmult(uint8_t *shared, const uint8_t *secret, const uint8_t *public_key) {
    static const uint8_t low_order[BT_KEY_BYTES];
    for (size_t i = 0; i < BT_KEY_BYTES; i++) shared[i] = secret[i] ^ public_key[i];
    return memcmp(public_key, low_order, BT_KEY_BYTES) ? 0 : -1;
}
