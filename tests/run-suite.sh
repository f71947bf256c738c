#!/bin/sh
# Runs a test program, and prints one line for it, after its output if it fails. With
# TEST_RESULTS set, also appends its counts to that file. Usage: run-suite.sh NAME COMMAND...
set -u

name=$1
shift
output=$("$@" 2>&1)
status=$?
[ $status = 0 ] && [ "${V:-}" != 1 ] || printf '%s\n' "$output"

# The summary line of tests/harness.c, unittest or node:test. Any other program is one test.
counts=$(printf '%s\n' "$output" | awk -v status=$status '
    /^[0-9]+ tests, [0-9]+ failed$/ { total += $1; failed += $3 }
    /^Ran [0-9]+ tests? in / || /^# tests [0-9]+$/ { total += $2 + $3 }
    END { if (status && !failed) failed = 1; if (total < 1) total = 1; print total - failed, failed }')
[ -z "${TEST_RESULTS:-}" ] || echo "$counts" >>"$TEST_RESULTS"
[ $status = 0 ] && label=PASS || label=FAIL
printf '  %-7s %s (%s passed)\n' "$label" "$name" "${counts% *}"
exit $status
