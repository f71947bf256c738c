#!/bin/sh
# Plays matches on loopback between builds for this machine, Windows (under Wine), big-endian s390x
# and 32-bit x86 (under QEMU). Usage: check-platforms.sh BUILD
set -eu

build=$(realpath "$1")
temp_dir=$(mktemp -d)
game_pids=
daemon=
export WINEPREFIX="$build/wine" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
# shellcheck disable=SC2086 # one word for each process
trap 'kill $game_pids $daemon 2>/dev/null || true; wineserver -w; rm -rf "$temp_dir"' EXIT

# Usage: exec_game PLATFORM ARGUMENT... It calls exec, so run it in a subshell.
exec_game() {
    platform=$1
    shift
    case $platform in
    native) exec "$build/shipping-game" "$@" ;;
    windows) exec wine "$build/windows/shipping-game.exe" "$@" ;;
    windows-dll) exec wine "$build/windows/shipping-game-dll.exe" "$@" ;;
    musl) exec "$build/x86_64-linux-musl/shipping-game" "$@" ;;
    big-endian) exec qemu-s390x "$build/s390x-linux-gnu/shipping-game" "$@" ;;
    32-bit) exec qemu-i386 "$build/i686-linux-gnu/shipping-game" "$@" ;;
    esac
}

start_game() {
    exec_game "$@" &
    game_pids="$game_pids $!"
}

# Usage: start_host PLATFORM COUNT; sets $invite.
start_host() {
    rm -f "$temp_dir/invite"
    mkfifo "$temp_dir/invite"
    exec_game "$1" host "$2" >"$temp_dir/invite" &
    game_pids=$!
    invite=$(head -n 1 "$temp_dir/invite" | tr -d '\r')
}

wait_for_games() {
    for process in $game_pids; do wait "$process"; done
    game_pids=
    echo "ok: $*"
}

wineboot --init 2>/dev/null

for master in native big-endian 32-bit windows; do
    start_host $master 4
    for player in native big-endian 32-bit windows; do start_game $player stay "$invite" 5; done
    wait_for_games "all platforms share a $master master's room, and see the same values"
done

start_host musl 2
start_game musl join "$invite"
start_game native join "$invite" tcp
wait_for_games "a relay, a master and a player run on musl"

start_host native 1
start_game windows join "$invite" tcp
wait_for_games "a Windows player joins over TCP, with a network thread"

start_host windows-dll 2
(exec_game native crash "$invite")
start_game native join "$invite"
start_game native join "$invite" tcp
wait_for_games "a relay in the Windows DLL serves UDP and TCP players after another has crashed"

wine "$build/windows/resets.exe"
wait_for_games "on Windows, receiving goes on after WSAECONNRESET"

cat >"$temp_dir/batond.ini" <<END
[relay]
listen = ::1
port = 0
key_file = $temp_dir/key
control_socket = $temp_dir/control
END
mkfifo "$temp_dir/log"
"$build/batond" --config "$temp_dir/batond.ini" 2>"$temp_dir/log" &
daemon=$!
exec 3<"$temp_dir/log"
url=$(sed -n '/ready at /{s/.*ready at //p;q}' <&3)
wine "$build/windows/baton.exe" ping "$url" >/dev/null
wine "$build/windows/baton.exe" bots "$url" --players 4 --seconds 2 --messages 5 >/dev/null
wait_for_games "baton.exe pings batond and plays a match through it, over IPv6"
