#!/usr/bin/env bash
# Builds an OCI archive that holds batond, batonctl and their shared libraries, and nothing else.
# Usage: build-image.sh BUILD_DIRECTORY IMAGE_NAME ARCHIVE
set -euo pipefail
umask 022

programs=("$1/batond" "$1/batonctl")
user=65532:65532
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
image=$work/layout:$2

install -D --strip -t "$root/usr/bin" "${programs[@]}"
install -D -m 644 "$(dirname "$0")/../../LICENSE" "$root/usr/share/doc/batond/copyright"
mapfile -t libraries < <(ldd "${programs[@]}" | grep -oP '\s\K/\S+' | sort -u)
cp --dereference --parents "${libraries[@]}" "$root"
for package in $(dpkg-query --search "${libraries[@]/#/*}" | cut -d : -f 1 | sort -u); do
    cp --dereference --parents "/usr/share/doc/$package/copyright" "$root"
done
mkdir -p "$root/var/lib"

tar --create --file "$work/layer.tar" --sort name --numeric-owner --owner 0 --group 0 -C "$root" .
install -d -m 700 "$work/state/var/lib/baton"
tar --append --file "$work/layer.tar" --numeric-owner --owner "${user%:*}" --group "${user#*:}" \
    -C "$work/state" ./var/lib/baton

umoci init --layout "$work/layout"
umoci new --image "$image"
umoci raw add-layer --image "$image" "$work/layer.tar"
# RUNTIME_DIRECTORY holds the room records, so it shares the volume of the key.
umoci config --image "$image" --config.user "$user" --config.entrypoint /usr/bin/batond \
    --config.env PATH=/usr/bin --config.env BATON_CONTAINER=1 \
    --config.env STATE_DIRECTORY=/var/lib/baton --config.env RUNTIME_DIRECTORY=/var/lib/baton \
    --config.volume /var/lib/baton --config.exposedports 24816/udp --config.exposedports 24816/tcp
umoci gc --layout "$work/layout"
tar --create --file "$3" -C "$work/layout" oci-layout index.json blobs
