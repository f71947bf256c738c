/* Who a member is, for bans and limits, and the claims of a verified auth token. */
#ifndef BT_IDENTITY_H
#define BT_IDENTITY_H

#include "baton_result.h"
#include "common/base/address.h"
#include "common/wire/protocol.h"

typedef struct bt_identity {
    bt_address address;                     /* from which the member first joined */
    char account[BT_ACCOUNT_MAX_BYTES + 1]; /* "" on a relay that requires no token */
} bt_identity;

typedef enum bt_host_claim {
    BT_HOST_CLAIM_ABSENT, /* the `hosting` setting decides */
    BT_HOST_CLAIM_ALLOWED,
    BT_HOST_CLAIM_DENIED
} bt_host_claim;

typedef struct bt_claims {
    char account[BT_ACCOUNT_MAX_BYTES + 1];
    char game[BT_NAME_MAX_BYTES + 1], room[BT_NAME_MAX_BYTES + 1]; /* "" for any */
    bt_host_claim host;
} bt_claims;

/* The core has neither a JSON parser nor a wall clock, so its owner verifies tokens. */
typedef struct bt_token_verifier {
    const void *context;
    /* Fills `claims`. Otherwise returns BATON_AUTH_REFUSED or BATON_AUTH_EXPIRED, and sets
     * *error_text to a static string for the client. */
    baton_result (*verify)(const void *context, bt_span token, bt_claims *claims,
                           const char **error_text);
} bt_token_verifier;

#endif
