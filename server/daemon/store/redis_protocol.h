/* The store's operations as one Lua script, with the codec of its arguments and replies. */
#ifndef BT_REDIS_PROTOCOL_H
#define BT_REDIS_PROTOCOL_H

#include "server/cluster/store.h"
#include "server/daemon/support/store_url.h"

#include <hiredis/hiredis.h>

enum { BT_REDIS_MAX_ARGUMENTS = 11 + 2 * BT_STORE_MAX_INDEXES, BT_REDIS_NUMBER_BYTES = 17 };

typedef struct bt_redis_command {
    size_t count;
    const char *arguments[BT_REDIS_MAX_ARGUMENTS];
    size_t sizes[BT_REDIS_MAX_ARGUMENTS];
    char numbers[BT_REDIS_MAX_ARGUMENTS][BT_REDIS_NUMBER_BYTES];
} bt_redis_command;

extern const char bt_redis_script[];

/* `command` points into script_digest and into the spans of `request`. */
void bt_redis_encode_request(const bt_store_request *request, const char *script_digest,
                             bt_redis_command *command);
/* False if `source` is malformed. The spans of `reply` point into it. */
bool bt_redis_decode_reply(const redisReply *source, bt_store_reply *reply);
/* Decodes the reply to SENTINEL get-master-addr-by-name. */
bool bt_redis_decode_primary(const redisReply *source, bt_redis_address *address);
/* Makes `reader` fail on a nested or overlong array, for which it would allocate before any element
 * arrives. `functions` is storage that must outlive `reader`. */
void bt_redis_limit_arrays(redisReader *reader, redisReplyObjectFunctions *functions);

#endif
