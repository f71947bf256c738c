/* Loads and unloads a plugin that holds the static library. Usage: engine PLUGIN */
#include <dirent.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int count_threads(void) {
    struct dirent **entries;
    const int count = scandir("/proc/self/task", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) free(entries[i]);
    if (count > 0) free(entries);
    return count - 2;
}

static bool run_plugin(const char *path, const char *url, int gate) {
    void *plugin = dlopen(path, RTLD_NOW);
    int (*join_and_close)(const char *, int) = plugin ? dlsym(plugin, "join_and_close") : NULL;
    return join_and_close && join_and_close(url, gate) == 0 && dlclose(plugin) == 0;
}

int main(int argc, char **argv) {
    int gate[2];
    if (argc != 2 || pipe(gate) != 0) return EXIT_FAILURE;
    alarm(60);
    if (!run_plugin(argv[1], "127.0.0.1:9/ROOM", gate[0]) ||
        dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD)) {
        fputs("the plugin did not unload after a join by address\n", stderr);
        return EXIT_FAILURE;
    }
    if (!run_plugin(argv[1], "relay.test/ROOM", gate[0]) || count_threads() != 2) {
        fputs("no name lookup outlived the plugin's handle\n", stderr);
        return EXIT_FAILURE;
    }
    /* The lookup now returns into the plugin's code. */
    if (write(gate[1], "", 1) != 1) return EXIT_FAILURE;
    while (count_threads() > 1) usleep(1000);
    return EXIT_SUCCESS;
}
