#!/bin/sh
# Installs the libraries, checks their exported symbols and code size, then builds and runs a C and
# a C++ game outside the checkout in each supported way. Usage: check-libraries.sh BUILD
set -eu

CODE_MAX_BYTES=250000

build=$1
temp_dir=$(mktemp -d)
trap 'rm -rf "$temp_dir"' EXIT
prefix=$temp_dir/prefix
lib=$prefix/lib
# Check a default build, regardless of the flags of the calling make.
unset MAKEFLAGS MAKELEVEL SANITIZE CC CFLAGS CPPFLAGS LDFLAGS

fail() {
    echo "$0: $*" >&2
    exit 1
}

run_quietly() {
    "$@" >"$temp_dir/log" 2>&1 || fail "$* failed: $(cat "$temp_dir/log")"
}

list_exports() {
    nm --extern-only --defined-only --just-symbols "$@" | grep -v -e ':$' -e '^$' | sort
}

# Usage: check_exports LIBRARY HEADER...
check_exports() {
    name=$1
    shift
    sed -n 's/^BATON_API [^(]*\(baton_[a-z_]*\)(.*/\1/p' "$@" | sort >"$temp_dir/declared"
    list_exports "$lib/$name.a" | diff "$temp_dir/declared" - || fail "$name.a exports wrong symbols"
    list_exports -D "$lib/$name.so" | diff "$temp_dir/declared" - || fail "$name.so exports wrong symbols"
    objdump -p "$lib/$name.so" | grep -q "SONAME *$name\.so\.[0-9]" || fail "$name has no soname"
    ! objdump -p "$lib/$name.so" | grep NEEDED | grep -vE ' (libc|libsodium|ld-linux.*)\.so' ||
        fail "$name needs more than libc and libsodium"
}

check_code_size() {
    bytes=$(size -A "$lib/libbaton.so" | awk '$1 == ".text" { print $2 }')
    [ "$bytes" -le $CODE_MAX_BYTES ] || fail "libbaton has $bytes bytes of machine code"
}

# Usage: build_with_pkg_config [--static]
build_with_pkg_config() {
    flags=$(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs "$@" baton-relay)
    [ $# = 0 ] || flags="-Wl,-Bstatic $flags -Wl,-Bdynamic"
    for compile in 'cc -std=c99 game.c' 'c++ -std=c++11 game.cpp'; do
        # shellcheck disable=SC2086 # both are lists of words
        (cd "$temp_dir/game" && $compile -Wall -Wextra -Wpedantic -Werror $flags -o game)
        if [ $# = 0 ]; then LD_LIBRARY_PATH=$lib "$temp_dir/game/game"; else "$temp_dir/game/game"; fi
    done
}

build_with_cmake() {
    rm -rf "$temp_dir/cmake"
    run_quietly cmake -S "$temp_dir/game" -B "$temp_dir/cmake" "$@"
    run_quietly cmake --build "$temp_dir/cmake"
    "$temp_dir/cmake/game-c"
    "$temp_dir/cmake/game-cpp"
}

# Usage: install_with_cmake CMAKE_ARGUMENT...
install_with_cmake() {
    rm -rf "$temp_dir/library" "$temp_dir/exported"
    run_quietly cmake -S client -B "$temp_dir/library" -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_INSTALL_PREFIX="$temp_dir/exported" "$@"
    run_quietly cmake --build "$temp_dir/library" --target install
    LD_LIBRARY_PATH=$temp_dir/exported/lib build_with_cmake -DCMAKE_PREFIX_PATH="$temp_dir/exported"
}

# A package with the name and target of vcpkg's. Its marker shows that the build used it.
check_sodium_package() {
    mkdir "$temp_dir/sodium"
    cat >"$temp_dir/sodium/unofficial-sodium-config.cmake" <<'END'
add_library(unofficial-sodium::sodium INTERFACE IMPORTED GLOBAL)
target_link_libraries(unofficial-sodium::sodium INTERFACE sodium)
target_link_options(unofficial-sodium::sodium INTERFACE LINKER:--defsym=sodium_package_marker=1)
END
    build_with_cmake -DCMAKE_PREFIX_PATH="$temp_dir/exported;$temp_dir/sodium"
    nm "$temp_dir/cmake/game-c" | grep -q sodium_package_marker || fail "CMake ignored libsodium's package"
}

check_plugin_unloads() {
    run_quietly cc -shared -fPIC -I"$prefix/include" tests/shipping/plugin.c "$lib/libbaton.a" \
        -Wl,--wrap=getaddrinfo -lsodium -o "$temp_dir/plugin.so"
    run_quietly cc tests/shipping/engine.c -o "$temp_dir/engine"
    run_quietly "$temp_dir/engine" "$temp_dir/plugin.so"
}

compile_readme_example() {
    prologue='void draw(baton *); enum { KEY_RIGHT }; void play(bool hosting, bool playing, bool right_is_down) {'
    # shellcheck disable=SC2016 # Markdown's fences
    sed -n '/^```c$/,/^```$/{/^```/d;p}' README.md |
        sed -e "/^baton_options/i $prologue" -e '$a }' >"$temp_dir/readme.c"
    set -- -pedantic-errors -fsyntax-only -I"$prefix/include" "$temp_dir/readme.c"
    run_quietly cc -std=c11 "$@"
    run_quietly c++ -std=c++20 -x c++ "$@"
}

# Commits the working tree to a temporary repository, so that uncommitted changes are tested too.
make_repository() {
    git init -q -b main "$temp_dir/baton"
    cp -r common client server packaging "$temp_dir/baton"
    git -C "$temp_dir/baton" add .
    git -C "$temp_dir/baton" -c user.name=test -c user.email=test@localhost -c commit.gpgSign=false \
        commit -qm Baton
}

mkdir "$temp_dir/game"
cp tests/shipping/game.c tests/shipping/CMakeLists.txt "$temp_dir/game"
cp tests/shipping/game.c "$temp_dir/game/game.cpp"
run_quietly make BUILD="$build" PREFIX="$prefix" install-libs

check_exports libbaton "$prefix/include/baton.h" "$prefix/include/baton_result.h"
check_exports libbaton-relay "$prefix/include/baton_relay.h"
check_code_size
build_with_pkg_config
build_with_pkg_config --static
build_with_cmake -DCMAKE_PREFIX_PATH="$prefix"
check_plugin_unloads
compile_readme_example

run_quietly make PREFIX="$prefix" uninstall-libs
[ -z "$(find "$prefix" ! -type d)" ] || fail "uninstall-libs left files behind"

install_with_cmake -DBUILD_SHARED_LIBS=ON
install_with_cmake -DCMAKE_C_FLAGS='-DBT_STANDARD_C -pedantic-errors'
check_sodium_package
make_repository
build_with_cmake -DBATON_GIT="file://$temp_dir/baton"
echo "Every linking method works; libbaton has $bytes bytes of machine code."
