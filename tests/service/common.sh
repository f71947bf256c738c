# shellcheck shell=bash
# Assertions and polling for the tests that run in a container.

# Retries a command until it succeeds, for at most WAIT_TIMEOUT_S seconds.
wait_until() {
    local deadline=$((SECONDS + ${WAIT_TIMEOUT_S:-60}))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || { echo "Timed out waiting for: $*" >&2 && return 1; }
        sleep "${POLL_INTERVAL_S:-0.05}"
    done
}

assert_fails() { if "$@" >/dev/null 2>&1; then echo "Expected to fail: $*" >&2 && return 1; fi; }

# assert_refused PATTERN COMMAND...: COMMAND must fail, with output that matches PATTERN.
assert_refused() {
    local output
    if output=$("${@:2}" 2>&1) || [[ ! $output =~ $1 ]]; then
        echo "Expected a failure that matches '$1': $output" >&2 && return 1
    fi
}

# assert_nobody_dropped FILE: FILE holds the output of `baton bots --json`.
assert_nobody_dropped() {
    jq --exit-status '.players_dropped == 0 and .master_changes == 0' "$1" >/dev/null ||
        { cat "$1" && return 1; }
    echo "    longest gap: $(jq .longest_gap_ms "$1") ms"
}

run_tests() {
    local test
    for test in "$@"; do
        echo "${test//_/ }"
        "$test"
    done
    echo 'All tests passed.'
}

# Creates a cgroup for the processes of this script's container, and prints its path.
create_cgroup() {
    local path
    path=$(findmnt --types cgroup2 --first-only --noheadings --output TARGET)/baton-test-$$
    mkdir "$path" && echo "$path"
}
