#!/bin/sh
# Puts Debian's libsodium for another platform in DIRECTORY/include and DIRECTORY/lib, as a static library.
# Usage: cross-sodium.sh TRIPLET DIRECTORY
set -eu

fetch=$(realpath "$(dirname "$0")")/fetch-package.sh
triplet=$1
mkdir -p "$2"
directory=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

case $triplet in
*-mingw32 | *-musl | *-freebsd | *-macos)
    "$fetch" libsodium source
    cd libsodium-*/
    autoreconf -fi --warnings=none
    # Minimal, as libsodium's own mobile and macOS scripts build it. Zig cross-compiles for the rest.
    case $triplet in
    *-mingw32) set -- --host="$triplet" ;;
    *-musl) set -- CC=musl-gcc ;;
    *) set -- --host="${triplet%%-*}-none" CC="zig cc -target $triplet" AR='zig ar' RANLIB='zig ranlib' ;;
    esac
    ./configure --quiet "$@" --enable-minimal --prefix="$directory" --disable-shared --disable-ssp \
        --disable-dependency-tracking CFLAGS=-O2
    MAKEFLAGS='' make -s -j"$(nproc)" -C src install >/dev/null
    ;;
*)
    architecture=$(dpkg-architecture --host-type "$triplet" --query DEB_HOST_ARCH 2>/dev/null)
    "$fetch" libsodium-dev "$architecture"
    cp -r usr/include "$directory"
    install -D usr/lib/*/libsodium.a "$directory/lib/libsodium.a"
    ;;
esac
