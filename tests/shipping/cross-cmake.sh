#!/bin/sh
# Builds both libraries with CMake for musl, macOS or FreeBSD, and links the test game to them.
# Usage: cross-cmake.sh TRIPLET BUILD
set -eu

triplet=$1
output_directory=$2/$triplet
sodium=$2/sodium/$triplet
unset MAKEFLAGS

case $triplet in
*-musl) system=Linux compiler='musl-gcc' ;;
*-macos) system=Darwin compiler="zig cc -target $triplet" ;;
*-freebsd) system=FreeBSD compiler="zig cc -target $triplet" ;;
esac

CC=$compiler cmake --log-level=ERROR --no-warn-unused-cli -S client -B "$output_directory" -DCMAKE_SYSTEM_NAME="$system" \
    -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY -DCMAKE_INSTALL_NAME_TOOL=true \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='-Wall -Werror' \
    -DSODIUM_INCLUDE_DIR="$sodium/include" -DSODIUM_LIBRARY="$sodium/lib/libsodium.a" >/dev/null
cmake --build "$output_directory" -j "$(nproc)" >/dev/null
$compiler -Icommon/include -Iclient/include -Iserver/include tests/shipping/game.c \
    "$output_directory/libbaton-relay.a" "$output_directory/libbaton.a" "$sodium/lib/libsodium.a" \
    -pthread -o "$output_directory/shipping-game"
