/* batond's command line. */
#include "common/os/system.h"
#include "server/daemon/config/config.h"
#include "server/daemon/daemon.h"
#include "server/daemon/key.h"
#include "server/daemon/support/paths.h"

#include <getopt.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sysexits.h>
#include <unistd.h>

static const char usage[] =
    "Usage: batond [--config FILE] [--check | --generate-key]\n"
    "Relays the input and state of Baton games.\n"
    "\n"
    "  -c, --config FILE  read FILE instead of " BT_SYSTEM_CONFIG_FILE ", which may be absent\n"
    "      --check        print the effective settings and exit; bind and create nothing\n"
    "      --generate-key print a new key file and exit\n"
    "  -h, --help         print this help\n"
    "  -V, --version      print the version\n"
    "\n"
    "A variable BATON_<SECTION>_<KEY> overrides that setting of the file.\n"
    "SIGHUP reloads the settings. SIGTERM stops the relay; matches resume after a restart.\n"
    "See batond(8), batond.ini(5) and batonctl(1).\n";

static int check_config(const char *config_file) {
    bt_settings settings;
    bt_error error;
    if (!bt_config_load(bt_config_select_file(config_file), &settings, &error) ||
        !(bt_key_is_missing(settings.key_file) ||
          bt_key_load(settings.key_file, &(bt_key){0}, &error))) {
        fprintf(stderr, "%s\n", error.text);
        return EX_CONFIG;
    }
    if (!settings.control_socket[0]) bt_paths_get_control_socket(settings.control_socket);
    bt_settings_print(&settings, stdout);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int print_new_key(void) {
    if (bt_key_generate(STDOUT_FILENO)) return EXIT_SUCCESS;
    perror("batond: cannot write the key to standard output");
    return EXIT_FAILURE;
}

static int report_usage_error(void) {
    fputs("Try 'batond --help'.\n", stderr);
    return EX_USAGE;
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"check", no_argument, NULL, 'k'},
        {"generate-key", no_argument, NULL, 'g'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},      {0}};
    const char *config_file = NULL;
    bool check_only = false, generate_key = false;
    for (int option; (option = getopt_long(argc, argv, "c:hV", options, NULL)) != -1;) {
        switch (option) {
        case 'c': config_file = optarg; break;
        case 'k': check_only = true; break;
        case 'g': generate_key = true; break;
        case 'h': fputs(usage, stdout); return EXIT_SUCCESS;
        case 'V': puts("batond " BATON_VERSION); return EXIT_SUCCESS;
        default: return report_usage_error();
        }
    }
    if (optind < argc) {
        fprintf(stderr, "batond: unexpected argument '%s': a settings file needs --config\n",
                argv[optind]);
        return report_usage_error();
    }
    /* A core dump would hold the keys, and RLIMIT_CORE does not apply to a piped core handler. */
    prctl(PR_SET_DUMPABLE, 0);
    if (!bt_os_init()) {
        fputs("batond: cannot initialize libsodium\n", stderr);
        return EXIT_FAILURE;
    }
    if (generate_key) return print_new_key();
    return check_only ? check_config(config_file) : bt_daemon_run(config_file);
}
