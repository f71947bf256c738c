#!/usr/bin/env bash
# Prints line coverage by file and by directory. Fails if a directory is below MIN_PERCENT.
# Usage: coverage.sh BUILD MIN_PERCENT DIRECTORY...
set -euo pipefail

build=$1 min_percent=$2
shift 2
status=0
for directory in "$@"; do
    find "$build/obj/$directory" -name '*.o' -print0 | sort -z | xargs -0 gcov --no-output |
        awk -F "[':% ]+" -v directory="$directory" -v min_percent="$min_percent" '
            /^File/ { file = $2 }
            /^Lines executed/ && file ~ /\.c$/ {
                printf "  %5.1f%%  %s\n", $3, file
                executed += $3 * $5 / 100
                lines += $5
                file = ""
            }
            END {
                printf "%5.1f%% of %d lines in %s\n", 100 * executed / lines, lines, directory
                exit 100 * executed < min_percent * lines
            }' || status=1
done
[ "$status" = 0 ] || echo "Line coverage of a directory is below $min_percent%." >&2
exit "$status"
