/* Option parsing, error reporting and signal handling for the subcommands of baton. */
#include "client/tool/command.h"

#include "client/tool/output.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_OPTIONS = 32, FIRST_OPTION_CODE = 256, HELP_COLUMN = 32 };

static volatile sig_atomic_t stop_requested;

static void request_stop(int number) {
    stop_requested = 1;
    signal(number, SIG_DFL);
}

void bt_command_catch_signals(void) {
    signal(SIGINT, request_stop);
    signal(SIGTERM, request_stop);
}

bool bt_command_should_stop(void) {
    return stop_requested != 0;
}

bt_time bt_command_get_deadline(bt_time now, double seconds) {
    return seconds > 0 ? now + (bt_time)(seconds * 1e6) : BT_NEVER;
}

void bt_command_print_version(void) {
    puts("baton " BATON_VERSION);
}

void bt_command_fail_usage(const bt_subcommand *command, const char *argument,
                           const char *error_text) {
    fprintf(stderr, "baton %s: %s: %s\nTry 'baton %s --help'.\n", command->name,
            BT_ESCAPE(argument), error_text, command->name);
    exit(BT_EXIT_USAGE);
}

void bt_command_print_error(const bt_subcommand *command, baton_result result,
                            const char *message) {
    fprintf(stderr, "baton %s: %s (%s)\n", command->name, BT_ESCAPE(message),
            baton_result_name(result));
    if (result == BATON_WRONG_PASSWORD) fputs("Pass the password with --password.\n", stderr);
    if (result == BATON_WRONG_RELAY_PASSWORD)
        fputs("Pass the password with --relay-password.\n", stderr);
    if (result == BATON_AUTH_REFUSED) fputs("Pass a valid token with --auth-token.\n", stderr);
    if (result == BATON_NAME_TAKEN) fputs("To join that room, use --role players.\n", stderr);
}

static void print_help(const bt_subcommand *command, const bt_option *options, size_t count) {
    printf("Usage: baton %s [OPTION]... %s\n%s.\n\n", command->name, command->operand,
           command->summary);
    for (const bt_option *option = options; option < options + count; option++) {
        const int width = printf("  --%s %s", option->name, option->flag ? "" : option->argument);
        printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
    }
}

static bool find_choice(const char *words, const char *word, int *choice) {
    for (*choice = 0;; ++*choice) {
        const size_t length = strcspn(words, "|");
        if (length == strlen(word) && memcmp(words, word, length) == 0) return true;
        if (words[length] == '\0') return false;
        words += length + 1;
    }
}

static void parse_option(const bt_subcommand *command, const bt_option *option, const char *text) {
    char error_text[128];
    if (option->flag) {
        *option->flag = true;
    } else if (option->text) {
        *option->text = text;
    } else if (option->choice) {
        snprintf(error_text, sizeof error_text, "--%s must be one of %s", option->name,
                 option->argument);
        if (!find_choice(option->argument, text, option->choice))
            bt_command_fail_usage(command, text, error_text);
    } else {
        char *end = NULL;
        const double value = option->number ? strtod(text, &end) : (double)strtol(text, &end, 10);
        snprintf(error_text, sizeof error_text, "--%s must be %s from %.10g to %.10g", option->name,
                 option->number ? "a number" : "an integer", option->min, option->max);
        if (end == text || *end != '\0' || !(value >= option->min && value <= option->max))
            bt_command_fail_usage(command, text, error_text);
        if (option->number) *option->number = value;
        else *option->integer = (int)value;
    }
}

static void parse_options(const bt_subcommand *command, const bt_option *options, size_t count,
                          int argc, char **argv) {
    struct option long_options[MAX_OPTIONS + 1] = {{0}};
    for (size_t i = 0; i < count; i++)
        long_options[i] =
            (struct option){options[i].name, options[i].flag ? no_argument : required_argument,
                            NULL, FIRST_OPTION_CODE + (int)i};
    for (int code; (code = getopt_long(argc, argv, ":", long_options, NULL)) != -1;) {
        const char letter[] = {'-', (char)optopt, '\0'};
        const bool is_letter = optopt > 0 && optopt < FIRST_OPTION_CODE;
        if (code >= FIRST_OPTION_CODE)
            parse_option(command, &options[code - FIRST_OPTION_CODE], optarg);
        else if (code == ':') bt_command_fail_usage(command, argv[optind - 1], "requires a value");
        else
            bt_command_fail_usage(command, is_letter ? letter : argv[optind - 1], "unknown option");
    }
}

bt_arguments bt_command_parse_arguments(const bt_subcommand *command, const bt_option *options,
                                        int argc, char **argv) {
    bt_arguments arguments = {0};
    bool ipv4 = false, ipv6 = false, help = false, version = false;
    const bt_option shared[] = {{"ipv4", .help = "use only IPv4", .flag = &ipv4},
                                {"ipv6", .help = "use only IPv6", .flag = &ipv6},
                                {"json", .help = "print JSON", .flag = &arguments.json},
                                {"help", .help = "print this help", .flag = &help},
                                {"version", .help = "print the version", .flag = &version},
                                {0}};
    bt_option all_options[MAX_OPTIONS];
    size_t count = 0;
    for (const bt_option *option = options; option->name; option++) all_options[count++] = *option;
    for (const bt_option *option = shared; option->name; option++) all_options[count++] = *option;
    parse_options(command, all_options, count, argc, argv);

    if (help) print_help(command, all_options, count);
    else if (version) bt_command_print_version();
    if (help || version) exit(BT_EXIT_OK);
    if (ipv4 && ipv6) bt_command_fail_usage(command, "--ipv6", "conflicts with --ipv4");
    if (optind + 1 < argc) bt_command_fail_usage(command, argv[optind + 1], "unexpected operand");
    if (optind == argc && command->operand[0] != '[')
        bt_command_fail_usage(command, command->operand, "missing operand");
    arguments.url = optind < argc ? argv[optind] : NULL;
    arguments.family = ipv4 ? BATON_IPV4 : ipv6 ? BATON_IPV6 : BATON_ANY_FAMILY;
    return arguments;
}
