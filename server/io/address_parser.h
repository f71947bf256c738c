/* Parses the address options that the daemon and the embedded relay share. */
#ifndef BT_ADDRESS_PARSER_H
#define BT_ADDRESS_PARSER_H

#include "server/io/io.h"

#define BT_LIST_SEPARATORS ", \t"

/* Parses a list of IP addresses, which may be empty or contain duplicates. On failure *count is the
 * index of the rejected item, which is BT_IO_MAX_LISTEN if the list is too long. */
bool bt_parse_listen_addresses(const char *text, bt_address addresses[BT_IO_MAX_LISTEN],
                               size_t *count);
/* Parses "host[:port]". *port is 0 if `text` has none. */
bool bt_parse_public_address(const char *text, char host[BT_HOST_MAX_BYTES + 1], uint16_t *port);

#endif
