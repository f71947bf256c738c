/* Carries native games' packets to a relay over a browser transport, so that the relay sees each
 * game as a browser. A tunnel exits with the test. Each function returns the URL for the games. */
#ifndef TESTS_TUNNEL_H
#define TESTS_TUNNEL_H

#include "tests/system/websocket_client.h"

/* Games connect by UDP. `loss` is the drop probability in each direction, below DTLS. */
const char *tunnel_start_webrtc(unsigned relay_port, double loss);
/* Games connect by TCP. Each connection is opened with the inputs of `options`. */
const char *tunnel_start_websocket(websocket_client options);

#endif
