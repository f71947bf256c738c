#!/usr/bin/env bash
# Runs rollout.sh in a temporary container with a user namespace, and no route to any network.
# As real root, kubelet would change machine-wide kernel settings.
# Usage, as root: boot.sh DEBIAN_IMAGE TOOLS_DIRECTORY BATOND_ARCHIVE BATON_PROGRAM
set -Eeuo pipefail
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR
sources=$(realpath "$(dirname "$0")")
# shellcheck source=tests/service/common.sh
source "$sources/../common.sh"

first_id=200000
work=$(mktemp -d /var/tmp/baton-kubernetes.XXXXXX)
root=$work/root

clean_up() {
    # shellcheck disable=SC2046 # one word for each process
    kill -KILL $(jobs -p) 2>/dev/null || true
    wait 2>/dev/null
    [[ ! -v cgroup ]] || wait_until find "$cgroup" -depth -type d -delete
    rm -rf "$work"
}

# Every pod starts with a sandbox container, whose usual image would come from a registry.
build_sandbox_image() {
    local image=$work/sandbox:localhost/sandbox:1
    umoci init --layout "$work/sandbox"
    umoci new --image "$image"
    umoci insert --image "$image" "$1/bin/busybox" /sleep
    umoci config --image "$image" --config.entrypoint /sleep --config.cmd 86400
    tar --create --file "$root/test/sandbox.tar" -C "$work/sandbox" oci-layout index.json blobs
}

create_root() {
    cp -a "$1" "$root"
    mkdir "$root/test"
    cp -L "$2"/bin/{etcd,helm,kube{let,ctl,-apiserver,-controller-manager,-scheduler}} "$4" \
        "$root/usr/local/bin"
    install -D -t "$root/opt/cni/bin" "$2"/lib/cni/{bridge,host-local,loopback}
    cp "$3" "$root/test/batond.tar"
    cp -R "$sources"/{node.sh,rollout.sh,../common.sh,../../../packaging/helm/baton} "$root/test"
    build_sandbox_image "$1"
    chown -hR "$first_id:$first_id" "$work"
}

# Runs as PID 1 of the new namespaces.
exec_tests() {
    set -eu
    mount --bind "$1" "$1"
    cd "$1"
    mount -t tmpfs -o mode=755 run run
    mount -t tmpfs -o mode=755 dev dev
    for device in null zero full random urandom tty; do
        touch "dev/$device" && mount --bind "/dev/$device" "dev/$device"
    done
    ln -s /proc/self/fd dev/fd
    mount -t proc proc proc
    mount -t sysfs sysfs sys
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    pivot_root . mnt
    /bin/umount --lazy /mnt
    /bin/mount --make-rshared /
    exec /usr/bin/env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin /test/rollout.sh
}

has_own_user_namespace() { [[ ! /proc/$1/ns/user -ef /proc/$$/ns/user ]]; }

trap clean_up EXIT
create_root "$@"
cgroup=$(create_cgroup)
chown "$first_id:$first_id" "$cgroup"{,/cgroup.{procs,subtree_control,threads}}

unshare --user sleep infinity &
holder_pid=$!
wait_until has_own_user_namespace "$holder_pid"
echo "0 $first_id 65536" | tee "/proc/$holder_pid"/{uid,gid}_map >/dev/null
(
    echo "$BASHPID" >"$cgroup/cgroup.procs"
    export -f exec_tests
    # shellcheck disable=SC2016 # for the inner shell
    exec nsenter --target "$holder_pid" --user --setuid 0 --setgid 0 \
        unshare --fork --kill-child --pid --mount --net --uts --ipc --cgroup \
        bash -c 'exec_tests "$1"' - "$root"
) </dev/null &
wait $!
