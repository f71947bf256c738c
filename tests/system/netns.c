/* Private network namespaces, in which a test may broadcast, drop packets and replace /etc files.
 */
#include "tests/system/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

static const char *current_name;

static void enter_user_namespace(void) {
    const char *uid_map = format_text("0 %u 1", getuid()),
               *gid_map = format_text("0 %u 1", getgid());
    ck_assert_msg(unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS) == 0,
                  "this test needs user namespaces: %s", strerror(errno));
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", uid_map);
    write_file("/proc/self/gid_map", gid_map);
    ck_assert_int_eq(mount("none", "/run", "tmpfs", 0, NULL), 0); /* for `ip netns` */
    setenv("PATH", format_text("%s:/usr/sbin:/sbin", getenv("PATH")), 1);
}

void netns_enter(const char *name) {
    if (current_name && strcmp(name, current_name) == 0) return;
    if (!current_name) enter_user_namespace();
    char path[64];
    snprintf(path, sizeof path, "/run/netns/%s", name);
    const bool is_new = access(path, F_OK) != 0;
    if (is_new) run_shell("ip netns add %s", name);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (setns(descriptor, CLONE_NEWNET) != 0) ck_abort_msg("cannot enter %s", path);
    close(descriptor);
    current_name = name;
    if (!is_new) return;
    write_file("/proc/sys/net/ipv6/conf/default/accept_dad", "0");
    run_shell("ip link set lo up");
}

const char *netns_get_current(void) {
    return current_name;
}

void netns_create_veth(const char *interface, const char *first, const char *second,
                       bool link_local) {
    netns_enter(second);
    netns_enter(first);
    run_shell("ip link add name %s type veth peer name %s netns %s", interface, interface, second);
    if (link_local) return;
    run_shell("ip link set dev %s addrgenmode none", interface);
    netns_enter(second);
    run_shell("ip link set dev %s addrgenmode none", interface);
}

void netns_configure_interface(const char *name, const char *interface, const char *address) {
    netns_enter(name);
    if (address) run_shell("ip address add %s dev %s", address, interface);
    run_shell("ip link set dev %s up", interface);
}

static void wait_for_carrier(const char *name, const char *interface, bool link_local) {
    netns_enter(name);
    WAIT_UNTIL(run_shell("ip address show dev %s up %s | grep 'state UP' || true", interface,
                         link_local ? "scope link -tentative" : "")[0]);
}

void netns_create_link(const char *interface, const char *first, const char *first_address,
                       const char *second, const char *second_address) {
    netns_create_veth(interface, first, second, !first_address);
    netns_configure_interface(first, interface, first_address);
    netns_configure_interface(second, interface, second_address);
    wait_for_carrier(second, interface, !first_address);
    wait_for_carrier(first, interface, !first_address);
}

void netns_set_input_filter(const char *rules) {
    ck_assert_ptr_nonnull(current_name);
    run_shell("nft 'flush ruleset; table inet test { chain input {\n"
              "type filter hook input priority 0\n%s\n}\n}'",
              rules);
}

void netns_replace_file(const char *path, const char *text) {
    static int file_count;
    const char *source_path = format_text("/run/file%d", ++file_count);
    ck_assert_ptr_nonnull(current_name);
    write_file(source_path, text);
    ck_assert_msg(mount(source_path, path, NULL, MS_BIND, NULL) == 0, "%s: %s", path,
                  strerror(errno));
}
