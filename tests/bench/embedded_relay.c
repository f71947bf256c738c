/* Runs libbaton-relay on 127.0.0.1, and prints its port and hosting URL. */
#include "baton_relay.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    baton_relay *relay = NULL;
    if (baton_relay_start(&(baton_relay_options){.listen = "127.0.0.1"}, &relay) != BATON_OK)
        return EXIT_FAILURE;
    printf("%u %s\n", baton_relay_port(relay), baton_relay_url(relay));
    fflush(stdout);
    pause();
}
