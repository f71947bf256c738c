/* The demo's child processes: a batond on loopback, and bots that run circles. */
#ifndef CHILD_PROCESSES_H
#define CHILD_PROCESSES_H

#include <stdbool.h>
#include <sys/types.h>

enum { BOT_COUNT = 3 };

struct children {
    const char *program_directory; /* contains batond and circles */
    const char *round_seconds;
    char directory[64], url[64];
    pid_t relay, bots[BOT_COUNT]; /* 0 while not running */
    pid_t cleanup_pid;
    int cleanup_pipe; /* when its last copy closes, cleanup_pid removes `directory` */
};

extern const char *const bot_names[BOT_COUNT];

/* These exit on failure. The children and their files are removed however this process ends. */
void children_start(struct children *children);
void children_stop(struct children *children);
void children_start_relay(struct children *children);
/* Bot 0 hosts. A bot that was killed rejoins with its ticket. */
void children_start_bot(struct children *children, int bot);
/* Sends SIGKILL, reaps the child and zeroes *process. */
void children_kill_process(pid_t *process);

#endif
