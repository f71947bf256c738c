/* Runs batond with its settings, key, records and log in the test's temporary directory. */
#ifndef TESTS_BATOND_H
#define TESTS_BATOND_H

#include "tests/system/process.h"

typedef struct batond {
    /* Inputs. Zero selects the default. */
    const char *listen;      /* default: loopback; others only in a network namespace */
    unsigned port;           /* default: ephemeral; kept across restarts */
    const char *settings;    /* appended to the INI file, inside [relay] */
    const char *environment; /* such as "NOTIFY_SOCKET=/tmp/x" */

    pid_t pid;
    const char *config, *key_file, *control_socket, *log; /* paths */
    const char *records;                                  /* record directory */
    const char *fingerprint;
    const char *url; /* 127.0.0.1:port */
} batond;

/* Blocks until batond is ready. A restart uses the same port and key. */
void batond_start(batond *relay);
/* Rewrites the INI file, for example before a reload. */
void batond_configure(batond *relay);
/* Sends SIGTERM and asserts exit status 0, which excludes a sanitizer report. */
void batond_stop(batond *relay);
void batond_kill(batond *relay);
/* Searches the log of the latest start only. */
bool batond_has_logged(const batond *relay, const char *text);
/* Runs a batonctl command that must succeed, and returns its stdout. */
const char *run_batonctl(const batond *relay, const char *arguments);

/* Returns the number after the first "name": in `json`. Fails the test if there is none. */
double get_json_number(const char *json, const char *name);

#endif
