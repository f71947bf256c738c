/* Verifies a JSON Web Token (RFC 7519) that is signed with HS256 or EdDSA. */
#ifndef BT_JWT_H
#define BT_JWT_H

#include "server/core/identity.h"
#include "server/daemon/auth/token_keys.h"

#include <time.h>

/* As bt_token_verifier.verify, at the Unix time `now`. */
baton_result bt_jwt_verify(const bt_token_keys *keys, bt_span token, time_t now, bt_claims *claims,
                           const char **error_text);
/* Verifies at the current time, with whatever `keys` then holds. `keys` must outlive it. */
bt_token_verifier bt_jwt_make_verifier(const bt_token_keys *keys);

#endif
