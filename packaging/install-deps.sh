#!/bin/sh
# Installs the Debian packages that are missing from the named groups, which are files in deps/.
set -eu

# A package that another provides counts too, as npm does in the Node.js project's own nodejs.
# shellcheck disable=SC2016 # dpkg-query fills these in
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}, ${Provides}\n' |
    sed -n 's/^installed //p' | tr -s ', ' '\n')

missing=
for group in "$@"; do
    while read -r package _; do
        echo "$installed" | grep -qxF "$package" || missing="$missing $package"
    done <"$(dirname "$0")/deps/$group"
done
[ -n "$missing" ] || exit 0

echo "Installing:$missing"
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get -qq update
# shellcheck disable=SC2086 # one word for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install \
    --no-install-recommends $missing
