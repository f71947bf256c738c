# shellcheck shell=bash
# A temporary Debian container with systemd as PID 1. It has its own PID, mount, cgroup and network
# namespaces, and loopback as its only interface.

# shellcheck source=tests/service/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

container_exec() {
    nsenter --target "$container_init_pid" --mount --pid --net --uts --ipc --root --wd \
        env -i PATH=/usr/sbin:/usr/bin "$@"
}

# Disables every default unit except journald: the others would reconfigure the host's kernel.
disable_boot_units() {
    find "$1"/{lib,etc}/systemd/system/*.target.wants -type l ! -name 'systemd-journald*' -delete
    ln -s /dev/null "$1/etc/systemd/system/systemd-journald-audit.socket"
    printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n' >"$1/etc/systemd/journald.conf"
}

# Runs as PID 1 of the new namespaces.
exec_systemd() {
    set -eu
    ip link set lo up
    mount --bind "$1" "$1"
    cd "$1" || exit
    mount -t tmpfs -o mode=755 run run
    mount -t tmpfs -o mode=755 dev dev
    cp -a /dev/{null,zero,full,random,urandom,tty} dev
    mount --mkdir -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
    ln -s pts/ptmx dev/ptmx
    mount -t proc proc proc
    mount --bind --read-only proc/sys proc/sys
    mount -t sysfs --read-only sysfs sys
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    pivot_root . mnt
    /bin/umount --lazy /mnt
    /bin/mount --make-rshared /
    exec /usr/bin/env -i container=baton-test /lib/systemd/systemd --unit=multi-user.target
}

# boot_container IMAGE DIRECTORY: boots a copy of IMAGE, created in DIRECTORY.
boot_container() {
    container_root=$2
    rm -rf "$container_root"
    cp -a "$1" "$container_root"
    disable_boot_units "$container_root"
    container_cgroup=$(create_cgroup)
    (
        echo "$BASHPID" >"$container_cgroup/cgroup.procs"
        export -f exec_systemd
        # shellcheck disable=SC2016 # for the inner shell
        exec unshare --fork --kill-child --pid --mount --net --uts --ipc --cgroup \
            bash -c 'exec_systemd "$1"' - "$container_root"
    ) </dev/null &
    container_launcher_pid=$!
    wait_until grep . "$container_cgroup/init.scope/cgroup.procs"
    container_init_pid=$(pgrep --parent "$container_launcher_pid")
    wait_until container_exec systemctl is-active multi-user.target systemd-journald
}

stop_container() {
    [[ -v container_launcher_pid ]] || return 0
    kill -KILL "$container_launcher_pid"
    wait "$container_launcher_pid" 2>/dev/null || true
    wait_until find "$container_cgroup" -depth -type d -delete
    rm -rf "$container_root"
}
