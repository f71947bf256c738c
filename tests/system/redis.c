/* Runs a real Redis server or Sentinel on loopback, in the test's temporary directory. */
#include "tests/system/redis.h"

#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

static unsigned find_free_port(void) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(bind(probe, (struct sockaddr *)&address, size) == 0 &&
              getsockname(probe, (struct sockaddr *)&address, &size) == 0);
    close(probe);
    return ntohs(address.sin_port);
}

/* Debian's redis-tools has the server, without a service, as redis-check-rdb: the program's name
 * selects what it does. */
static void create_directory(redis *server) {
    server->port = find_free_port();
    server->directory = get_temp_path(format_text("redis%u", server->port));
    server->socket_path = format_text("%s/socket", server->directory);
    run_shell("mkdir %s && ln -s \"$(command -v redis-check-rdb)\" %s/redis-server",
              server->directory, server->directory);
}

void redis_start(redis *server) {
    if (!server->directory) create_directory(server);
    const char *config = format_text("%s/redis.conf", server->directory);
    const char *log = format_text("%s/log", server->directory);
    write_file(config,
               format_text("bind 127.0.0.1\nport %u\nunixsocket %s\ndir %s\nsave \"\"\n%s\n",
                           server->port, server->socket_path, server->directory,
                           server->settings ? server->settings : ""));
    unlink(server->socket_path);
    server->pid = process_start(log, "%s/redis-server %s %s", server->directory, config,
                                server->is_sentinel ? "--sentinel" : "");
    WAIT_UNTIL(access(server->socket_path, F_OK) == 0 || process_has_exited(server->pid));
    ck_assert_msg(!process_has_exited(server->pid), "Redis did not start: %.2000s", read_file(log));
}

void redis_kill(redis *server) {
    ck_assert_int_gt(server->pid, 0);
    kill(server->pid, SIGKILL);
    process_wait(server->pid);
    server->pid = 0;
}

const char *redis_run_command(const redis *server, const char *arguments) {
    return run_shell("redis-cli -s %s %s", server->socket_path, arguments);
}
