#!/usr/bin/env bash
# Checks `make install` and `make uninstall` in a temporary directory. Usage: installing.sh MAKE...
set -euo pipefail
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
make=("$@" --silent DESTDIR="$stage/a root" PREFIX=/opt/b)
prefix="$stage/a root/opt/b"
config=$prefix/etc/baton/batond.ini
units=$prefix/lib/systemd/system

"${make[@]}" install
[[ $(stat -c %a "$config") == 640 ]]
"$prefix/sbin/batond" --config "$config" --check >/dev/null
"$prefix/bin/batonctl" --version >/dev/null
"$prefix/bin/baton" --version >/dev/null
grep -qx 'ExecStart=/opt/b/sbin/batond --config /opt/b/etc/baton/batond.ini' "$units/batond.service"
grep -qx 'ExecStart=/opt/b/sbin/batond --config /opt/b/etc/baton/%i.ini' "$units/batond@.service"
ls "$prefix"/share/man/{man1/baton.1,man1/batonctl.1,man8/batond.8} >/dev/null
grep -q 'sessions_per_address' "$prefix/share/man/man5/batond.ini.5"

"${make[@]}" uninstall
[[ -z $(find "$stage" ! -type d) ]]

echo '# edited' >"$config"
"${make[@]}" install
[[ $(stat -c %a "$config") == *0 ]]
"${make[@]}" uninstall
[[ $(<"$config") == '# edited' ]]
echo "$0: passed"
