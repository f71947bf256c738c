/* Fuzzes auth tokens and their key files. Mutations never pass a signature check, so each input is
 * also signed, as a header and as a payload. */
#include "server/daemon/auth/jwt.h"
#include "tests/fuzz/fuzz.h"
#include "tests/harness.h"
#include "tests/tokens/sign.h"

#include <stdio.h>

#define VALID_HEADER "{\"alg\":\"HS256\"}"
#define VALID_PAYLOAD                                                                              \
    "{\"sub\":\"a\",\"exp\":2,\"nbf\":0,\"game\":\"g\",\"room\":\"r\",\"host\":true}"

static baton_result verify_token(const bt_token_keys *keys, bt_span token) {
    bt_claims claims;
    const char *error_text = NULL;
    const baton_result result = bt_jwt_verify(keys, token, 1, &claims, &error_text);
    if (result == BATON_AUTH_REFUSED)
        FUZZ_CHECK(error_text && strlen(error_text) <= BT_TEXT_MAX_BYTES);
    else FUZZ_CHECK(claims.account[0] && memchr(claims.account, 0, sizeof claims.account));
    return result;
}

static void run_token(bt_span input) {
    if (input.size > SIGNED_PART_MAX_BYTES) return;
    char text[SIGNED_TOKEN_BYTES];
    bt_token_keys keys = {0};
    bt_error error;
    snprintf(text, sizeof text, "%.*s", (int)input.size, (const char *)input.data);
    bt_token_keys_parse_secret(&keys, text, &error);
    bt_token_keys_parse_public(&keys, text, &error);

    keys =
        (bt_token_keys){BT_TOKEN_SECRET_MIN_BYTES, .secret = "a secret that no seed is signed by"};
    FUZZ_CHECK(verify_token(&keys, input) == BATON_AUTH_REFUSED);
    sign_hs256(&keys, input, span_from_text(VALID_PAYLOAD), text);
    verify_token(&keys, span_from_text(text));
    sign_hs256(&keys, span_from_text(VALID_HEADER), input, text);
    verify_token(&keys, span_from_text(text));
}

static void seed_token(fuzz_input_fn *emit) {
    char token[SIGNED_TOKEN_BYTES];
    sign_hs256(&(bt_token_keys){0}, span_from_text(VALID_HEADER), span_from_text(VALID_PAYLOAD),
               token);
    const char *const texts[] = {
        token, VALID_HEADER, VALID_PAYLOAD, (EXAMPLE_PEM),
        "{\"keys\":[{\"kty\":\"OKP\",\"crv\":\"Ed25519\",\"x\":\"AAAA\"}]}"};
    fuzz_emit_texts(emit, texts, COUNT_OF(texts));
}

const fuzz_target fuzz_token = {"token", run_token, seed_token};
