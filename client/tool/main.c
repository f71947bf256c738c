/* Entry point of the baton command: dispatches to a subcommand. */
#include "client/tool/command.h"
#include "client/tool/output.h"
#include "common/os/system.h"

static const bt_subcommand *const commands[] = {&bt_bots_command, &bt_discover_command,
                                                &bt_ping_command, &bt_watch_command, NULL};

static void print_usage(FILE *out) {
    fputs("Usage: baton COMMAND [OPTION]... [URL]\n\n", out);
    for (const bt_subcommand *const *c = commands; *c; c++)
        fprintf(out, "  %-8s %-6s  %s\n", (*c)->name, (*c)->operand, (*c)->summary);
    fputs("\nA URL is host[:port][/room], or an invite. Every command takes --json and --help.\n",
          out);
}

static int run_subcommand(int argc, char **argv) {
    /* Accept --json before the subcommand, as batonctl does. */
    if (argc > 2 && strcmp(argv[1], "--json") == 0) {
        char *json = argv[1];
        argv[1] = argv[2];
        argv[2] = json;
    }
    const char *name = argc > 1 ? argv[1] : "";
    for (const bt_subcommand *const *c = commands; *c; c++)
        if (strcmp(name, (*c)->name) == 0) return (*c)->run(argc - 1, argv + 1);
    if (strcmp(name, "--version") == 0) {
        bt_command_print_version();
        return BT_EXIT_OK;
    }
    if (strcmp(name, "--help") == 0) {
        print_usage(stdout);
        return BT_EXIT_OK;
    }
    if (argc > 1) fprintf(stderr, "baton: %s: unknown command\n", BT_ESCAPE(name));
    print_usage(stderr);
    return BT_EXIT_USAGE;
}

int main(int argc, char **argv) {
    if (!bt_os_init()) {
        fprintf(stderr, "baton: %s\n", baton_result_text(BATON_SYSTEM_ERROR));
        return BT_EXIT_FAILED;
    }
    const int status = run_subcommand(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    perror("baton: cannot write the output");
    return BT_EXIT_FAILED;
}
