/* An engine plugin that closes its handle while the name lookup is still running. */
#include <baton.h>
#include <netdb.h>
#include <unistd.h>

static int gate_descriptor;

/* Replaces getaddrinfo: blocks until the engine writes to the gate. */
int __wrap_getaddrinfo(void) {
    char byte;
    return read(gate_descriptor, &byte, 1) == 1 ? EAI_NONAME : EAI_SYSTEM;
}

int join_and_close(const char *url, int gate) {
    gate_descriptor = gate;
    baton *net;
    const baton_result result = baton_join(&(baton_options){.url = url, .game = "plugin/1"}, &net);
    baton_close(net);
    return (int)result;
}
