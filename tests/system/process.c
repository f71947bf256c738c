/* Process, file and polling helpers for system tests. */
#include "tests/system/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    POLL_INTERVAL_US = 4000,
    STRING_ARENA_BYTES = 1 << 20,
    FILE_MAX_BYTES = 4 << 20,
    WALK_DESCRIPTORS = 8
};

uint64_t get_time_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void sleep_poll_interval(void) {
    usleep(POLL_INTERVAL_US);
}

/* ---- Strings and files ---- */

static const char *format_in_arena(const char *format, va_list arguments) {
    static char arena[STRING_ARENA_BYTES];
    static size_t used;
    char *text = arena + used;
    used += (size_t)vsnprintf(text, sizeof arena - used, format, arguments) + 1;
    if (used >= sizeof arena) ck_abort_msg("format_text exceeded STRING_ARENA_BYTES");
    return text;
}

/* Declares `text`, formatted from the calling function's `format` and variadic arguments. */
#define FORMAT_ARGUMENTS(text)                                                                     \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    const char *const text =                                                                       \
        format_in_arena(format, arguments); /* NOLINT(bugprone-macro-parentheses) */               \
    va_end(arguments)

const char *format_text(const char *format, ...) {
    FORMAT_ARGUMENTS(text);
    return text;
}

static char temp_directory[] = "/tmp/baton-test-XXXXXX"; /* short, to fit in sun_path */
static pid_t temp_directory_owner;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

/* An atexit handler. A failing test calls _exit, so its directory is kept. */
static void remove_temp_directory(void) {
    if (getpid() == temp_directory_owner)
        nftw(temp_directory, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
}

const char *get_temp_path(const char *name) {
    if (!temp_directory_owner) {
        ck_assert_ptr_nonnull(mkdtemp(temp_directory));
        temp_directory_owner = getpid();
        atexit(remove_temp_directory);
    }
    return format_text("%s/%s", temp_directory, name);
}

const char *get_program_path(const char *program) {
    const char *build = getenv("BATON_BUILD");
    return format_text("%s/%s", build ? build : "build", program);
}

void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    ck_assert_msg(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

const char *read_file(const char *path) {
    static char text[FILE_MAX_BYTES];
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file) fclose(file);
    return text;
}

/* ---- Processes ---- */

void *allocate_shared_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(memory != MAP_FAILED);
    return memory;
}

pid_t process_fork(void) {
    const pid_t parent = getpid(), child = fork();
    if (child < 0) ck_abort_msg("cannot fork");
    if (child > 0) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(EXIT_FAILURE);
    /* Check's handlers would forward these signals to the test's process group. */
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    closefrom(STDERR_FILENO + 1);
    return 0;
}

static pid_t start_shell(const char *command, const char *output, const char *errors) {
    const pid_t child = process_fork();
    if (child > 0) return child;
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(open(output, flags, S_IRUSR | S_IWUSR), STDOUT_FILENO);
    dup2(open(errors, flags, S_IRUSR | S_IWUSR), STDERR_FILENO);
    execl("/bin/sh", "sh", "-ec", command, (char *)NULL);
    _exit(EXIT_FAILURE);
}

pid_t process_start(const char *output, const char *format, ...) {
    FORMAT_ARGUMENTS(command);
    return start_shell(format_text("exec %s", command), output, output);
}

bool process_has_exited(pid_t pid) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

int process_wait(pid_t pid) {
    int status = 0;
    WAIT_UNTIL(process_has_exited(pid));
    ck_assert_int_eq(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

size_t process_count_descriptors(pid_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *listing = opendir(path);
    if (!listing) ck_abort_msg("cannot list %s", path);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

const char *run_shell(const char *format, ...) {
    FORMAT_ARGUMENTS(command);
    static const char *output, *errors;
    if (!output) output = get_temp_path("shell.out"), errors = get_temp_path("shell.err");
    remove(output);
    remove(errors);
    const int status = process_wait(start_shell(command, output, errors));
    if (status != 0) {
        const char *error_text = format_text("%.1000s", read_file(errors));
        ck_abort_msg("%s\nexited with %d: %s%.1000s", command, status, error_text,
                     read_file(output));
    }
    return read_file(output);
}
