/* The demo's child processes: a batond on loopback, and bots that run circles. */
#include "child_processes.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { START_TIMEOUT_MS = 30000, POLL_INTERVAL_MS = 5 };

const char *const bot_names[BOT_COUNT] = {"Ada", "Bram", "Cleo"};

struct path {
    char text[PATH_MAX];
};

static struct path join_path(const char *directory, const char *name) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", directory, name);
    return path;
}

static pid_t fork_or_exit(void) {
    const pid_t child = fork();
    if (child < 0) err(EXIT_FAILURE, "fork");
    return child;
}

/* The cleanup process has its own session, so it survives Ctrl-C, SIGHUP and a SIGKILL of the
 * demo. */
static void start_cleanup_process(struct children *children) {
    int pipe_fds[2];
    if (pipe(pipe_fds) != 0) err(EXIT_FAILURE, "pipe");
    children->cleanup_pid = fork_or_exit();
    if (children->cleanup_pid == 0) {
        char byte;
        setsid();
        close(pipe_fds[1]);
        if (read(pipe_fds[0], &byte, 1) == 0) execlp("rm", "rm", "-rf", children->directory, NULL);
        _exit(EXIT_FAILURE);
    }
    close(pipe_fds[0]);
    children->cleanup_pipe = pipe_fds[1];
}

/* The relay must restart on the same port, so it cannot bind port 0. */
static int find_free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    if (probe < 0 || bind(probe, (struct sockaddr *)&address, size) != 0 ||
        getsockname(probe, (struct sockaddr *)&address, &size) != 0)
        err(EXIT_FAILURE, "no free port on 127.0.0.1");
    close(probe);
    return ntohs(address.sin_port);
}

static void write_settings(const struct children *children, int port) {
    const struct path path = join_path(children->directory, "batond.ini");
    FILE *file = fopen(path.text, "w");
    if (!file) err(EXIT_FAILURE, "%s", path.text);
    fprintf(file, "[relay]\nlisten = 127.0.0.1\nport = %d\n", port);
    fprintf(file, "key_file = %s/key\ncontrol_socket = %s/control\n", children->directory,
            children->directory);
    if (fclose(file) != 0) err(EXIT_FAILURE, "%s", path.text);
}

static pid_t spawn_child(const struct children *children, const char *const arguments[]) {
    const struct path program = join_path(children->program_directory, arguments[0]);
    const struct path log = join_path(children->directory, "log");
    const pid_t parent = getpid(), child = fork_or_exit();
    if (child > 0) return child;

    const int output = open(log.text, O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(EXIT_FAILURE);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execv(program.text, (char *const *)arguments);
    warn("%s", program.text);
    _exit(EXIT_FAILURE);
}

/* A child signals readiness by creating the file `name`. */
static void wait_for_file(const struct children *children, pid_t child, const char *name) {
    const struct path path = join_path(children->directory, name);
    for (int waited_ms = 0; access(path.text, F_OK) != 0; waited_ms += POLL_INTERVAL_MS) {
        if (waited_ms > START_TIMEOUT_MS || waitpid(child, NULL, WNOHANG) != 0) {
            FILE *log = fopen(join_path(children->directory, "log").text, "r");
            for (int byte; log && (byte = getc(log)) != EOF;) putc(byte, stderr);
            errx(EXIT_FAILURE, "child process %d did not create %s", (int)child, path.text);
        }
        usleep(POLL_INTERVAL_MS * 1000);
    }
}

void children_start_relay(struct children *children) {
    const struct path settings = join_path(children->directory, "batond.ini");
    children->relay =
        spawn_child(children, (const char *[]){"batond", "--config", settings.text, NULL});
}

void children_start_bot(struct children *children, int bot) {
    const struct path ticket = join_path(children->directory, bot_names[bot]);
    children->bots[bot] =
        spawn_child(children, (const char *[]){"circles", bot == 0 ? "host" : "join", children->url,
                                               "--name", bot_names[bot], "--ticket", ticket.text,
                                               "--round", children->round_seconds, NULL});
}

void children_start(struct children *children) {
    const int port = find_free_port();
    /* Not TMPDIR, which may be too long for the path of a Unix socket. */
    snprintf(children->directory, sizeof children->directory, "/tmp/baton-demo-XXXXXX");
    snprintf(children->url, sizeof children->url, "127.0.0.1:%d/demo", port);
    if (!mkdtemp(children->directory)) err(EXIT_FAILURE, "%s", children->directory);
    start_cleanup_process(children);
    write_settings(children, port);
    unsetenv("RUNTIME_DIRECTORY"); /* otherwise batond stores its room records there */

    children_start_relay(children);
    wait_for_file(children, children->relay, "control");
    children_start_bot(children, 0);
    wait_for_file(children, children->bots[0], bot_names[0]);
}

void children_kill_process(pid_t *process) {
    if (*process == 0) return;
    kill(*process, SIGKILL);
    waitpid(*process, NULL, 0);
    *process = 0;
}

void children_stop(struct children *children) {
    for (int bot = 0; bot < BOT_COUNT; bot++) children_kill_process(&children->bots[bot]);
    children_kill_process(&children->relay);
    close(children->cleanup_pipe);
    waitpid(children->cleanup_pid, NULL, 0);
}
