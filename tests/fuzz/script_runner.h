/* Runs a script of API calls, network faults and injected frames on the real cores. */
#ifndef TESTS_FUZZ_SCRIPT_RUNNER_H
#define TESTS_FUZZ_SCRIPT_RUNNER_H

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/game.h"

enum { FUZZ_ACTOR_COUNT = 4 };

/* The inputs in regressions/ depend on these values. */
typedef enum fuzz_kind {
    FUZZ_WAIT,    /* the actor byte, squared, in sixteenths of a millisecond */
    FUZZ_HOST,    /* flags */
    FUZZ_JOIN,    /* flags */
    FUZZ_REJOIN,  /* flags; uses the ticket of the actor that it replaces */
    FUZZ_INPUT,   /* see fuzz_set_input */
    FUZZ_SEND,    /* u8 to, u8 flags, u16 size */
    FUZZ_COMMAND, /* u8 command type, u8 target, u8 value */
    FUZZ_FAULT,   /* u8 fuzz_fault, u8 amount */
    FUZZ_BODY_UP,
    FUZZ_BODY_DOWN,
    FUZZ_FRAME_UP, /* type and content */
    FUZZ_FRAME_DOWN,
    FUZZ_MESSAGE_UP,
    FUZZ_MESSAGE_DOWN,
    FUZZ_KIND_COUNT
} fuzz_kind;

typedef enum fuzz_fault {
    FUZZ_LOSS,
    FUZZ_PARTITION,
    FUZZ_CHANGE_ADDRESS,
    FUZZ_STALL,
    FUZZ_CRASH,
    FUZZ_RESET_TCP,
    FUZZ_RESTART_RELAY,
    FUZZ_FAIL_ALLOCATION,
    FUZZ_FAULT_COUNT
} fuzz_fault;

/* A scripted endpoint completes the handshake and then sends only injected packets. */
typedef enum fuzz_scripted_side {
    FUZZ_SCRIPTED_NONE,
    FUZZ_SCRIPTED_MEMBERS,
    FUZZ_SCRIPTED_RELAY
} fuzz_scripted_side;

typedef struct fuzz_runner {
    sim_world *world;
    fuzz_scripted_side scripted_side;
    sim_member *actors[FUZZ_ACTOR_COUNT];
    bt_time deadline;
    bool is_injecting;
} fuzz_runner;

/* Sets world->user to `runner`. */
void fuzz_runner_begin(fuzz_runner *runner, fuzz_scripted_side scripted_side);
void fuzz_runner_run_step(fuzz_runner *runner, fuzz_step step);
/* Runs the world briefly for pending packets, then frees it. */
void fuzz_runner_end(fuzz_runner *runner);

#endif
