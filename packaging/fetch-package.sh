#!/bin/sh
# Unpacks a Debian package, or its source, in the current directory. It fetches package lists of its
# own, so it needs no root, and the system's may be old or missing.
# Usage: fetch-package.sh PACKAGE [ARCHITECTURE | source]
set -eu

package=$1
kind=${2:-$(dpkg --print-architecture)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/cache"

private_apt() {
    apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" \
        -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none "$@"
}

# Only Debian's mirrors matter, and the next step fails if they did not answer.
list_packages() {
    private_apt "$@" update || true
}

if [ "$kind" = source ]; then
    list_packages
    # shellcheck disable=SC2016 # apt fills these in
    private_apt indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
        sort -u >"$work/sources.list"
    set -- -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=/dev/null
    list_packages "$@"
    private_apt "$@" source "$package"
else
    set -- -o APT::Architectures::="$kind"
    list_packages "$@"
    (cd "$work" && private_apt "$@" download "$package:$kind")
    dpkg-deb --extract "$work"/*.deb .
fi
