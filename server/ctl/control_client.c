/* Locates the relay's control socket, sends one request and reads the response. */
#include "server/ctl/control_client.h"

#include "common/base/escape.h"
#include "server/daemon/support/control_socket.h"
#include "server/daemon/support/paths.h"

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#define SYSTEM_SOCKET BT_SYSTEM_RUNTIME_DIRECTORY "/" BT_CONTROL_SOCKET_NAME
#define INSTANCE_SOCKETS BT_SYSTEM_RUNTIME_DIRECTORY "-*/" BT_CONTROL_SOCKET_NAME

enum { TIMEOUT_S = 10 };

static json_t *make_error(const char *path, const char *cause, const char *hint) {
    char escaped_path[BT_ESCAPED_BYTES(PATH_MAX)];
    bt_escape_text(path, escaped_path, sizeof escaped_path);
    return json_pack("{ss so}", "error", "no_answer", "message",
                     json_sprintf("%s: %s: %s", escaped_path, cause, hint));
}

static json_t *make_connect_error(const char *path) {
    return make_error(path, strerror(errno),
                      errno == EACCES
                          ? "only root and the relay's user may open it"
                          : "is batond running? If its socket is elsewhere, use --socket");
}

static json_t *exchange_messages(int connection, const char *path, const json_t *request) {
    FILE *stream = fdopen(connection, "r+");
    if (!stream) {
        close(connection);
        return make_connect_error(path);
    }
    json_dumpf(request, stream, JSON_COMPACT);
    fputc('\n', stream);
    fflush(stream);
    json_t *response = json_loadf(stream, JSON_DISABLE_EOF_CHECK, NULL);
    fclose(stream);
    return response
               ? response
               : make_error(path, "the response is missing or incomplete", "see the relay's log");
}

static json_t *send_to_socket(const char *path, const json_t *request) {
    const int connection = bt_control_socket_connect(path, TIMEOUT_S);
    return connection < 0 ? make_connect_error(path) : exchange_messages(connection, path, request);
}

/* EACCES and EAGAIN also indicate a running relay. */
static bool is_in_use(const char *path) {
    const int connection = bt_control_socket_connect(path, TIMEOUT_S);
    if (connection < 0) return errno == EACCES || errno == EAGAIN;
    close(connection);
    return true;
}

/* Searches the sockets of batond@ instances and those named `default_path`-PORT. More than one in
 * use is an error, since a command such as drain could reach the wrong relay. */
static json_t *send_to_alternate_socket(const char *default_path, const json_t *request) {
    char port_pattern[PATH_MAX + sizeof "-*"];
    snprintf(port_pattern, sizeof port_pattern, "%s-*", default_path);
    glob_t matches = {0};
    glob(port_pattern, 0, NULL, &matches);
    glob(INSTANCE_SOCKETS, GLOB_APPEND, NULL, &matches);

    const char *selected_path = NULL;
    json_t *response = NULL;
    for (size_t i = 0; i < matches.gl_pathc && !response; i++) {
        if (!is_in_use(matches.gl_pathv[i])) continue;
        if (selected_path)
            response =
                make_error(selected_path, "several relays are running", "select one with --socket");
        selected_path = matches.gl_pathv[i];
    }
    if (!response) response = send_to_socket(selected_path ? selected_path : default_path, request);
    globfree(&matches);
    return response;
}

json_t *bt_control_client_send_request(const char *socket_path, const json_t *request) {
    if (socket_path) return send_to_socket(socket_path, request);
    char user_path[PATH_MAX];
    const char *default_path = bt_paths_get_control_socket(user_path) ? user_path : SYSTEM_SOCKET;
    if (is_in_use(default_path)) return send_to_socket(default_path, request);
    if (is_in_use(SYSTEM_SOCKET)) return send_to_socket(SYSTEM_SOCKET, request);
    return send_to_alternate_socket(default_path, request);
}
