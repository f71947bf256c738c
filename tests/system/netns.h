/* Private network namespaces, in which a test may broadcast, drop packets and replace /etc files.
 */
#ifndef TESTS_NETNS_H
#define TESTS_NETNS_H

#include "tests/system/process.h"

/* Enters the namespace `name`, which its first use creates with only loopback. Later sockets, games
 * and processes belong to it. The first call must precede any thread. */
void netns_enter(const char *name);
/* NULL before the test has entered a namespace. */
const char *netns_get_current(void);
/* Creates a veth pair, named `interface` in both namespaces. Both ends are down, and get an IPv6
 * address only if `link_local` is set. */
void netns_create_veth(const char *interface, const char *first, const char *second,
                       bool link_local);
/* Gives the interface an address such as "10.0.0.1/24", unless that is NULL, and brings it up. */
void netns_configure_interface(const char *name, const char *interface, const char *address);
/* Creates a veth pair, configures both ends and waits for carrier. With NULL addresses, the ends
 * have only fe80:: addresses. */
void netns_create_link(const char *interface, const char *first, const char *first_address,
                       const char *second, const char *second_address);
/* Replaces the nftables input rules of the current namespace, such as "udp dport 9 drop". */
void netns_set_input_filter(const char *rules);
/* Replaces a file such as /etc/hosts, in all of the test's namespaces. */
void netns_replace_file(const char *path, const char *text);

#endif
