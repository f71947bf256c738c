/* The store's operations as one Lua script, with the codec of its arguments and replies. */
#include "server/daemon/store/redis_protocol.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEX_DIGITS = 16, HEADER_FIELDS = 2, ENTRY_FIELDS = 9 };
enum { REPLY_MAX_FIELDS = HEADER_FIELDS + BT_STORE_SCAN_MAX_ENTRIES * ENTRY_FIELDS };

/* An entry is the hash baton:KEY, and an index the sorted set baton:index:KEY. Keys and tokens are
 * 16 hexadecimal digits, since a Lua number has only 53 bits. The reply is a flat array. Every call
 * writes baton:created, so a replica answers READONLY instead of stale data. */
const char bt_redis_script[] =
    "local operation, key = ARGV[1], ARGV[2]\n"
    "local clock = redis.call('TIME')\n"
    "local now = clock[1] * 1000 + math.floor(clock[2] / 1000)\n"
    "local function get_age(time)\n"
    "  return time and math.min(math.max(now - time, 0), 4294967294) or 4294967295\n"
    "end\n"
    "redis.call('SET', 'baton:created', now, 'NX')\n"
    "local reply = {get_age(redis.call('GET', 'baton:created')), 0}\n"

    "local function load_entry(key)\n"
    "  local e = redis.call('HMGET', 'baton:' .. key, 'token', 'owner', 'time', 'summary',\n"
    "                       'indexes')\n"
    "  if not e[1] then return nil end\n"
    "  local owner = redis.call('HMGET', 'baton:' .. e[2], 'time', 'summary')\n"
    "  return {key = key, token = e[1], owner = e[2], age = get_age(e[3]), summary = e[4],\n"
    "          indexes = e[5], owner_age = get_age(owner[1]), owner_summary = owner[2] or ''}\n"
    "end\n"
    "local function append_entry(e, score, has_value)\n"
    "  local value = has_value and redis.call('HGET', 'baton:' .. e.key, 'value') or ''\n"
    "  for _, field in ipairs{e.key, e.owner, e.token, score, e.age, e.owner_age, e.summary,\n"
    "                         e.owner_summary, value} do\n"
    "    reply[#reply + 1] = field\n"
    "  end\n"
    "end\n"

    "if operation == 'scan' then\n"
    "  local index, min_score = 'baton:index:' .. key, ARGV[3]\n"
    "  local max_count, max_owner_age, count = tonumber(ARGV[4]), tonumber(ARGV[5]), 0\n"
    "  while count < max_count do\n"
    "    local row = redis.call('ZRANGEBYSCORE', index, min_score, '+inf', 'WITHSCORES',\n"
    "                           'LIMIT', count, 1)\n"
    "    if not row[1] then break end\n"
    "    local e = load_entry(row[1])\n"
    "    if e and e.owner_age <= max_owner_age and e.indexes:find(key, 1, true) then\n"
    "      append_entry(e, tonumber(row[2]), false)\n"
    "      count = count + 1\n"
    "    else\n"
    "      redis.call('ZREM', index, row[1])\n"
    "    end\n"
    "  end\n"
    "  return reply\n"
    "end\n"

    "local old, expected_token, token, ttl = load_entry(key), ARGV[3], ARGV[4], ARGV[6]\n"
    "local matches = not old or old.token == expected_token or old.token == token\n"
    "if old then append_entry(old, 0, not matches) end\n"
    "if operation == 'get' or not matches then return reply end\n"

    "for index in (old and old.indexes or ''):gmatch('%x+') do\n"
    "  redis.call('ZREM', 'baton:index:' .. index, key)\n"
    "end\n"
    "local indexes = ''\n"
    "for i = 9, #ARGV, 2 do\n"
    "  local index = 'baton:index:' .. ARGV[i]\n"
    "  indexes = indexes .. ARGV[i] .. ' '\n"
    "  redis.call('ZADD', index, ARGV[i + 1], key)\n"
    "  if redis.call('PTTL', index) < tonumber(ttl) then redis.call('PEXPIRE', index, ttl) end\n"
    "end\n"
    "redis.call('HSET', 'baton:' .. key, 'token', token, 'owner', ARGV[5], 'time', now,\n"
    "           'summary', ARGV[7], 'value', ARGV[8], 'indexes', indexes)\n"
    "redis.call('PEXPIRE', 'baton:' .. key, ttl)\n"
    "reply[2] = 1\n"
    "return reply\n";

/* ---- Requests ---- */

static void add_span(bt_redis_command *command, bt_span span) {
    command->arguments[command->count] = span.size ? (const char *)span.data : "";
    command->sizes[command->count++] = span.size;
}

static void add_text(bt_redis_command *command, const char *text) {
    add_span(command, (bt_span){(const uint8_t *)text, strlen(text)});
}

static void add_hex(bt_redis_command *command, uint64_t value) {
    char *text = command->numbers[command->count];
    snprintf(text, BT_REDIS_NUMBER_BYTES, "%0*" PRIx64, HEX_DIGITS, value);
    add_text(command, text);
}

static void add_decimal(bt_redis_command *command, uint32_t value) {
    char *text = command->numbers[command->count];
    snprintf(text, BT_REDIS_NUMBER_BYTES, "%" PRIu32, value);
    add_text(command, text);
}

void bt_redis_encode_request(const bt_store_request *request, const char *script_digest,
                             bt_redis_command *command) {
    static const char *const names[] = {
        [BT_STORE_GET] = "get", [BT_STORE_PUT] = "put", [BT_STORE_SCAN] = "scan"};
    command->count = 0;
    add_text(command, "EVALSHA");
    add_text(command, script_digest);
    add_decimal(command, 0); /* the script derives its keys from the arguments */
    add_text(command, names[request->operation]);
    add_hex(command, request->key);
    if (request->operation == BT_STORE_SCAN) {
        add_decimal(command, request->min_score);
        add_decimal(command, request->max_count);
        add_decimal(command, request->max_owner_age_ms);
        return;
    }
    add_hex(command, request->expected_token);
    if (request->operation == BT_STORE_GET) return;
    add_hex(command, request->token);
    add_hex(command, request->owner);
    add_decimal(command, request->ttl_ms);
    add_span(command, request->summary);
    add_span(command, request->value);
    for (size_t i = 0; i < request->index_count; i++) {
        add_hex(command, request->indexes[i].key);
        add_decimal(command, request->indexes[i].score);
    }
}

/* ---- Replies ---- */

/* Reads an array's elements in order. The caller checks their count. */
typedef struct field_reader {
    redisReply *const *next;
    bool failed;
} field_reader;

static bt_span read_span(field_reader *r) {
    const redisReply *field = *r->next++;
    r->failed |= field->type != REDIS_REPLY_STRING;
    return r->failed ? (bt_span){0} : (bt_span){(const uint8_t *)field->str, (size_t)field->len};
}

/* hiredis terminates every string. */
static uint64_t read_digits(field_reader *r, const char *digits, size_t max_count) {
    const bt_span span = read_span(r);
    const char *text = (const char *)span.data;
    r->failed |= span.size == 0 || span.size > max_count || strspn(text, digits) != span.size;
    return r->failed ? 0 : strtoull(text, NULL, (int)strlen(digits));
}

static uint64_t read_hex(field_reader *r) {
    return read_digits(r, "0123456789abcdef", HEX_DIGITS);
}

static uint32_t read_integer(field_reader *r) {
    const redisReply *field = *r->next++;
    r->failed |=
        field->type != REDIS_REPLY_INTEGER || field->integer < 0 || field->integer > UINT32_MAX;
    return r->failed ? 0 : (uint32_t)field->integer;
}

bool bt_redis_decode_reply(const redisReply *source, bt_store_reply *reply) {
    if (source->type != REDIS_REPLY_ARRAY || source->elements % ENTRY_FIELDS != HEADER_FIELDS ||
        source->elements > REPLY_MAX_FIELDS)
        return false;
    field_reader r = {source->element, false};
    reply->store_age_ms = read_integer(&r);
    reply->is_applied = read_integer(&r) != 0;
    reply->entry_count = source->elements / ENTRY_FIELDS;
    for (size_t i = 0; i < reply->entry_count; i++) {
        bt_store_entry *entry = &reply->entries[i];
        entry->key = read_hex(&r);
        entry->owner = read_hex(&r);
        entry->token = read_hex(&r);
        entry->score = read_integer(&r);
        entry->age_ms = read_integer(&r);
        entry->owner_age_ms = read_integer(&r);
        entry->summary = read_span(&r);
        entry->owner_summary = read_span(&r);
        entry->value = read_span(&r);
    }
    return !r.failed;
}

bool bt_redis_decode_primary(const redisReply *source, bt_redis_address *address) {
    if (source->type != REDIS_REPLY_ARRAY || source->elements != 2) return false;
    field_reader r = {source->element, false};
    const bt_span host = read_span(&r);
    const uint64_t port = read_digits(&r, "0123456789", sizeof "65535" - 1);
    if (r.failed || host.size == 0 || host.size > BT_HOST_MAX_BYTES || !port || port > UINT16_MAX)
        return false;
    *address = (bt_redis_address){.port = (uint16_t)port};
    memcpy(address->host, host.data, host.size);
    return true;
}

#if HIREDIS_MAJOR >= 1
typedef size_t element_count;
#else
typedef int element_count;
#endif

static void *create_bounded_array(const redisReadTask *task, element_count count) {
    const redisReplyObjectFunctions *defaults = task->privdata;
    return task->parent || count > REPLY_MAX_FIELDS ? NULL : defaults->createArray(task, count);
}

void bt_redis_limit_arrays(redisReader *reader, redisReplyObjectFunctions *functions) {
    *functions = *reader->fn;
    functions->createArray = create_bounded_array;
    reader->privdata = reader->fn;
    reader->fn = functions;
}
