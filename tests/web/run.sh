#!/bin/sh
# Runs Node with the given arguments in private user, network, mount and process namespaces, and with
# a temporary home. No process outlives it.
set -eu

directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
env -u XDG_RUNTIME_DIR -u XDG_CACHE_HOME -u XDG_CONFIG_HOME HOME="$directory" TMPDIR="$directory" \
    PATH="$PATH:/usr/sbin:/sbin" NO_COLOR=1 BATON_PRIVATE_NETWORK=1 \
    unshare --map-root-user --net --mount --pid --kill-child --mount-proc node "$@"
