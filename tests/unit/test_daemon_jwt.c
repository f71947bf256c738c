/* The token verifier and its key files, on inputs that a JWT library would refuse to produce. */
#include "server/daemon/auth/jwt.h"
#include "tests/harness.h"
#include "tests/tokens/sign.h"

enum { NOW = 1000 };

#define HS256 "{\"alg\":\"HS256\"}"
#define CLAIMS(extra) "{\"sub\":\"ada\",\"exp\":1001" extra "}"

static const bt_token_keys keys = {32, .secret = "0123456789abcdef0123456789abcdef"};

static baton_result verify_text(const bt_token_keys *with_keys, const char *token,
                                bt_claims *claims, const char **error_text) {
    return bt_jwt_verify(with_keys, span_from_text(token), NOW, claims, error_text);
}

static const struct {
    const char *header, *payload;
    baton_result result;
    const char *error_part;
} tokens[] = {
    {HS256, CLAIMS(""), BATON_OK, NULL},
    {HS256, CLAIMS(",\"nbf\":1005,\"aud\":[\"x\"],\"id\":18446744073709551615"), BATON_OK, NULL},
    {HS256, "{\"sub\":\"ada\",\"exp\":1000.5}", BATON_OK, NULL},
    {HS256, "{\"sub\":\"ada\",\"exp\":1000}", BATON_AUTH_EXPIRED, NULL},
    {HS256, "{\"sub\":\"ada\",\"exp\":\"1001\"}", BATON_AUTH_REFUSED, "exp"},
    {HS256, "{\"sub\":\"ada\"}", BATON_AUTH_REFUSED, "exp"},
    {HS256, "{\"exp\":1001}", BATON_AUTH_REFUSED, "sub"},
    {HS256, "{\"sub\":\"\",\"exp\":1001}", BATON_AUTH_REFUSED, "sub"},
    {HS256, "{\"sub\":7,\"exp\":1001}", BATON_AUTH_REFUSED, "sub"},
    {HS256, "{\"sub\":\"ada\\u0000x\",\"exp\":1001}", BATON_AUTH_REFUSED, "sub"},
    {HS256, CLAIMS(",\"sub\":\"eve\""), BATON_AUTH_REFUSED, "sub"},
    {HS256, "[]", BATON_AUTH_REFUSED, "sub"},
    {HS256, CLAIMS(",\"nbf\":1006"), BATON_AUTH_REFUSED, "nbf"},
    {HS256, CLAIMS(",\"game\":\"\""), BATON_AUTH_REFUSED, "game"},
    {HS256, CLAIMS(",\"room\":[\"A\"]"), BATON_AUTH_REFUSED, "room"},
    {HS256, CLAIMS(",\"room\":\"0123456789abcdef0123456789abcdef0\""), BATON_AUTH_REFUSED, "room"},
    {HS256, CLAIMS(",\"host\":\"false\""), BATON_AUTH_REFUSED, "host"},
    {"{\"alg\":\"none\"}", CLAIMS(""), BATON_AUTH_REFUSED, "alg"},
    {"{\"alg\":\"EdDSA\"}", CLAIMS(""), BATON_AUTH_REFUSED, "alg"},
    {"{\"alg\":\"HS256\",\"crit\":[\"b64\"]}", CLAIMS(""), BATON_AUTH_REFUSED, "crit"}};

TEST_EACH(jwt_verify_checks_header_and_claims, COUNT_OF(tokens)) {
    char token[SIGNED_TOKEN_BYTES];
    sign_hs256(&keys, span_from_text(tokens[_i].header), span_from_text(tokens[_i].payload), token);
    bt_claims claims;
    const char *error_text;
    ck_assert_int_eq(verify_text(&keys, token, &claims, &error_text), tokens[_i].result);
    if (tokens[_i].error_part) ck_assert_ptr_nonnull(strstr(error_text, tokens[_i].error_part));
}

TEST(jwt_verify_returns_claims_and_refuses_every_mutation_and_truncation) {
    char token[SIGNED_TOKEN_BYTES];
    sign_hs256(&keys, span_from_text(HS256),
               span_from_text(CLAIMS(",\"game\":\"g/1\",\"room\":\"A\",\"host\":true")), token);
    bt_claims claims;
    const char *error_text;
    ck_assert_int_eq(verify_text(&keys, token, &claims, &error_text), BATON_OK);
    const bt_claims expected = {"ada", "g/1", "A", BT_HOST_CLAIM_ALLOWED};
    ck_assert(!strcmp(claims.account, expected.account) && !strcmp(claims.game, expected.game) &&
              !strcmp(claims.room, expected.room) && claims.host == expected.host);
    for (size_t size = strlen(token); size-- > 0;) {
        token[size] ^= 1;
        ck_assert_int_eq(verify_text(&keys, token, &claims, &error_text), BATON_AUTH_REFUSED);
        token[size] ^= 1;
        const bt_span prefix = {(const uint8_t *)token, size};
        ck_assert_int_eq(bt_jwt_verify(&keys, prefix, NOW, &claims, &error_text),
                         BATON_AUTH_REFUSED);
    }
}

TEST(jwt_verify_names_bearer_prefix) {
    const char *error_text;
    ck_assert_int_eq(verify_text(&keys, "Bearer e30.e30.AA", &(bt_claims){0}, &error_text),
                     BATON_AUTH_REFUSED);
    ck_assert_ptr_nonnull(strstr(error_text, "\"Bearer \""));
}

TEST(jwt_verify_without_secret_refuses_hmac_with_empty_key) {
    static const bt_token_keys public_only = {.public_key_count = 1};
    char token[SIGNED_TOKEN_BYTES];
    sign_hs256(&public_only, span_from_text(HS256), span_from_text(CLAIMS("")), token);
    ck_assert_int_eq(verify_text(&public_only, token, &(bt_claims){0}, &(const char *){NULL}),
                     BATON_AUTH_REFUSED);
}

TEST(token_keys_parse_public_accepts_several_keys_and_names_each_error) {
    static const char *const cases[][2] = {
        {"", "no Ed25519 public key"},
        {"{\"kty\":\"OKP\",\"crv\":\"X25519\",\"x\":\"AA\"}", "no Ed25519 public key"},
        {"{\"kty\":\"OKP\",\"crv\":\"Ed25519\",\"x\":\"AA\"}", "32 bytes"},
        {"{\"kty\":\"OKP\",\"d\":\"AA\"}", "private key"},
        {"-----BEGIN PRIVATE KEY-----", "private key"},
        {"{", "invalid JSON"},
        {EXAMPLE_PEM "-----BEGIN PUBLIC KEY-----", "block 2"},
        {EXAMPLE_PEM EXAMPLE_PEM EXAMPLE_PEM EXAMPLE_PEM EXAMPLE_PEM, "too many"}};
    bt_token_keys parsed;
    bt_error error;
    ck_assert(bt_token_keys_parse_public(&parsed, EXAMPLE_PEM EXAMPLE_PEM, &error));
    ck_assert_uint_eq(parsed.public_key_count, 2);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert(!bt_token_keys_parse_public(&parsed, cases[i][0], &error));
        ck_assert_msg(strstr(error.text, cases[i][1]), "%s", error.text);
    }
}

TEST(token_keys_parse_secret_keeps_bytes_of_one_long_enough_line) {
    bt_token_keys parsed;
    bt_error error;
    ck_assert(bt_token_keys_parse_secret(&parsed, " 123456789abcdef0123456789abcde \r\n", &error));
    ck_assert_uint_eq(parsed.secret_size, 32);
    ck_assert_mem_eq(parsed.secret, " 123456789abcdef0123456789abcde ", 32);
    ck_assert(!bt_token_keys_parse_secret(&parsed, "123456789abcdef0123456789abcdef\n", &error));
    ck_assert(!bt_token_keys_parse_secret(&parsed, EXAMPLE_PEM, &error));
}
