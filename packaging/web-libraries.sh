#!/bin/sh
# Builds Debian's source of libsodium or SDL2 with Emscripten, into DIRECTORY/include and
# DIRECTORY/lib. Their configure scripts take minutes under Emscripten, so it runs the compiler.
# Usage: web-libraries.sh sodium|SDL2 DIRECTORY
set -eu

fetch=$(realpath "$(dirname "$0")")/fetch-package.sh
library=$1
mkdir -p "$2/include" "$2/lib"
directory=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# compile_sources FLAG... compiles the files named on standard input, each to FILE.o.
compile_sources() {
    xargs -P "$(nproc)" -I{} emcc -w -c "$@" {} -o {}.o
}

case $library in
sodium)
    "$fetch" libsodium source >/dev/null
    cd libsodium-*/src/libsodium
    cp ../../builds/msvc/version.h include/sodium
    # The excluded files are for other processors, or are algorithms that Baton does not use.
    find . -name '*.c' |
        grep -vE 'sse|avx|xmm|aes|sandy2x|scrypt|crypto_(box|kdf|kx|secret|sign)|salsa20(12|8)|xsalsa|xchacha' >sources
    set -- -O2 -Iinclude/sodium -DCONFIGURED -DNATIVE_LITTLE_ENDIAN -D_GNU_SOURCE
    grep -v scalarmult/curve25519 sources | compile_sources "$@"
    # Link-time optimization drops crypto_scalarmult_base's table of 30 kB, if nothing calls it.
    grep scalarmult/curve25519 sources | compile_sources "$@" -flto
    cp -R include/sodium include/sodium.h "$directory/include"
    ;;
SDL2)
    "$fetch" libsdl2 source >/dev/null
    cd libsdl2-*/
    # Video, input and the accelerated renderer; no sound.
    sed -i -E 's/^#define SDL_AUDIO_DRIVER_EMSCRIPTEN.*/#define SDL_AUDIO_DISABLED 1/
        s/^#define SDL_LOADSO_DLOPEN.*/#define SDL_LOADSO_DISABLED 1/
        s/^#define SDL_SENSOR_DUMMY.*/#define SDL_SENSOR_DISABLED 1/' \
        include/SDL_config_emscripten.h
    printf '%s\n' src/*.c src/*/emscripten/*.c src/render/opengles2/*.c src/render/software/*.c \
        src/thread/generic/*.c src/timer/unix/*.c src/loadso/dummy/*.c src/video/yuv2rgb/*.c \
        src/atomic/*.c src/cpuinfo/*.c src/events/*.c src/file/*.c src/joystick/*.c src/render/*.c \
        src/stdlib/*.c src/thread/*.c src/timer/*.c src/video/*.c |
        compile_sources -Os -Iinclude
    mkdir -p "$directory/include/SDL2"
    cp include/*.h "$directory/include/SDL2"
    ;;
*)
    echo "$0: the library is '$library', but must be sodium or SDL2" >&2
    exit 2
    ;;
esac

# The rename is atomic, so an interrupted build leaves no archive.
find . -name '*.c.o' -exec emar qcs "$directory/lib/$$.a" {} +
mv "$directory/lib/$$.a" "$directory/lib/lib$library.a"
