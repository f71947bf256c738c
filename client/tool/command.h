/* Option parsing, error reporting and signal handling for the subcommands of baton. */
#ifndef BT_COMMAND_H
#define BT_COMMAND_H

#include "baton.h"
#include "common/wire/protocol.h"

enum { BT_EXIT_OK, BT_EXIT_FAILED, BT_EXIT_USAGE };

/* Exactly one of the destination pointers is set. Its target holds the default value. */
typedef struct bt_option {
    const char *name, *argument, *help;
    bool *flag;
    const char **text;
    int *integer; /* from `min` to `max`, like `number` */
    double *number;
    int *choice; /* index of the given word in `argument`, which has the form "a|b|c" */
    double min, max;
} bt_option;

typedef struct bt_subcommand {
    const char *name, *operand, *summary;
    int (*run)(int argc, char **argv);
} bt_subcommand;

/* The arguments common to all subcommands. */
typedef struct bt_arguments {
    const char *url; /* NULL only if the operand is optional ("[URL]") */
    bool json;
    baton_family family;
} bt_arguments;

extern const bt_subcommand bt_bots_command, bt_discover_command, bt_ping_command, bt_watch_command;

/* `options` ends with an entry whose name is NULL. Exits on --help, --version or a usage error. */
bt_arguments bt_command_parse_arguments(const bt_subcommand *command, const bt_option *options,
                                        int argc, char **argv);
_Noreturn void bt_command_fail_usage(const bt_subcommand *command, const char *argument,
                                     const char *error_text);
void bt_command_print_version(void);
/* Prints to stderr, and names the option that fixes `result`, if any. */
void bt_command_print_error(const bt_subcommand *command, baton_result result, const char *message);

/* After this call, the first SIGINT or SIGTERM only makes bt_command_should_stop true. */
void bt_command_catch_signals(void);
bool bt_command_should_stop(void);
/* Returns BT_NEVER if `seconds` is 0. */
bt_time bt_command_get_deadline(bt_time now, double seconds);

#endif
