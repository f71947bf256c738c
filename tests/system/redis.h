/* Runs a real Redis server or Sentinel on loopback, in the test's temporary directory. */
#ifndef TESTS_REDIS_H
#define TESTS_REDIS_H

#include "tests/system/process.h"

typedef struct redis {
    const char *settings; /* lines of redis.conf, or NULL */
    bool is_sentinel;

    pid_t pid;
    unsigned port; /* kept across restarts */
    const char *directory, *socket_path;
} redis;

/* Blocks until it accepts connections. It starts empty, also after a restart. */
void redis_start(redis *server);
void redis_kill(redis *server);
/* Runs redis-cli, and returns its output. */
const char *redis_run_command(const redis *server, const char *arguments);

#endif
