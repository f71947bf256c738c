#!/usr/bin/env bash
# Installs the packages under a real systemd, and runs matches across reloads, crashes and upgrades.
# Usage, as root: under-systemd.sh IMAGE PACKAGE_DIRECTORY RELEASED_PACKAGE_DIRECTORY
set -Eeuo pipefail
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR
# shellcheck source=tests/service/container.sh
source "$(dirname "$0")/container.sh"

image=$(realpath "$1")
packages=$(realpath "$2")
released_packages=$(realpath "$3")
rooms=${ROOMS:-2}
config=/etc/baton/batond.ini
instance_sockets=()

clean_up() {
    local status=$?
    ((status == 0)) || container_exec journalctl --no-pager --priority notice --lines 40 || true
    stop_container
    exit "$status"
}

get_property() { container_exec systemctl show --value --property "$1" "${2:-batond}"; }
status_matches() { container_exec batonctl --json status | jq --exit-status "$1" >/dev/null; }
search_journal() { container_exec journalctl --unit batond "$@" >/dev/null; }
append_to_file() { printf '%b' "$2" >>"$container_root$1"; }

# install_packages DIRECTORY: keeps edited settings, as dpkg's prompt does by default.
install_packages() {
    rm -rf "$container_root/packages" && mkdir "$container_root/packages"
    cp "$1"/*.deb "$container_root/packages"
    container_exec dpkg --install --force-confold --recursive /packages >/dev/null
}

main_pid_differs() { [[ $(get_property MainPID) != @(0|"$1") ]]; }

# ---- Running a command during a match ----

# Prints the members of the rooms at the relay whose control socket is $1.
list_members() {
    local code
    for code in $(container_exec batonctl --socket "$1" --json rooms | jq --raw-output '.rooms[].code'); do
        container_exec batonctl --socket "$1" --json players "$code" | jq '.players[]'
    done
}

all_bots_are_connected() {
    local socket
    for socket in /run/baton/control "${instance_sockets[@]}"; do list_members "$socket"; done |
        jq --exit-status --slurp "map(select(.interrupted | not)) | length == $rooms * 16"
}

# run_during_match SECONDS COMMAND...: the match must still be running when COMMAND returns.
run_during_match() {
    container_exec baton bots 127.0.0.1 --players 16 --rooms "$rooms" --seconds "$1" --messages 2 \
        --json >"$container_root/bots.json" 2>"$container_root/bots.log" &
    local bots=$!
    wait_until all_bots_are_connected
    "${@:2}"
    wait_until all_bots_are_connected
    wait "$bots" || { cat "$container_root"/bots.{json,log} && return 1; }
    assert_nobody_dropped "$container_root/bots.json"
    wait_until status_matches '.rooms == 0'
}

assert_process_replaced() {
    local before
    before=$(get_property MainPID)
    "$@"
    wait_until main_pid_differs "$before"
}

# ---- The tests, in order ----

packages_install_and_service_runs_unprivileged() {
    install_packages "$packages"
    container_exec systemctl is-active --quiet batond
    container_exec systemctl is-enabled --quiet batond
    assert_fails container_exec systemctl is-enabled batond-cores
    [[ $(container_exec stat -c '%U:%G %a' "$config") == 'root:baton 640' ]]
    [[ $(container_exec ps -o user= -p "$(get_property MainPID)") == baton ]]
    [[ $(container_exec stat -c '%U %a' /var/lib/baton/key) == 'baton 600' ]]
    [[ $(get_property StatusText) == *baton://* ]]
    wait_until search_journal --priority notice..notice --grep '^ready at baton://'
}

units_pass_verify_and_security_threshold() {
    container_exec systemd-analyze verify --man=no --recursive-errors=no \
        batond.service batond@x.service batond-cores.service batond-core@1.service
    container_exec systemd-analyze security --threshold=15 batond.service | tail -n 1
}

control_socket_admits_only_root_and_service_user() {
    container_exec setpriv --reuid baton batonctl status >/dev/null
    assert_fails container_exec setpriv --reuid nobody batonctl status
}

match_survives_reload() {
    append_to_file "$config" '[relay]\nname = renamed\n'
    run_during_match 4 container_exec systemctl reload batond
    status_matches '.name == "renamed"'
}

invalid_config_fails_reload_and_changes_nothing() {
    append_to_file "$config" 'prot = 1\n'
    run_during_match 4 assert_fails container_exec systemctl reload batond
    search_journal --grep 'batond.ini:[0-9]+: unknown key prot'
    container_exec sed -i '/^prot/d' "$config"
}

match_survives_restart() {
    run_during_match 4 assert_process_replaced container_exec systemctl restart batond
}

match_survives_crash() {
    run_during_match 4 assert_process_replaced container_exec systemctl kill --signal KILL batond
}

match_survives_watchdog_kill() {
    run_during_match 12 assert_process_replaced container_exec systemctl kill --signal STOP batond
    search_journal --grep 'Watchdog timeout'
}

service_restarts_after_repeated_crashes() {
    for _ in {1..12}; do
        assert_process_replaced container_exec systemctl kill --signal KILL batond
    done
    wait_until container_exec systemctl is-active batond
}

template_instance_has_separate_settings_key_and_socket() {
    append_to_file /etc/baton/second.ini \
        '[relay]\nport = 24900\ncontrol_socket = /run/baton-second/mine\n'
    container_exec systemctl start batond@second
    container_exec baton bots 127.0.0.1:24900 --seconds 1 >/dev/null
    container_exec batonctl --socket /run/baton-second/mine --json status |
        jq --exit-status '.port == 24900' >/dev/null
    container_exec systemctl reload batond@second
    container_exec test -s /var/lib/baton-second/key
    assert_fails container_exec cmp /var/lib/baton/key /var/lib/baton-second/key
}

upgrade_preserves_settings_key_and_match() {
    local before instance
    before=$(container_exec sha256sum "$config" /var/lib/baton/key)
    instance=$(get_property MainPID batond@second)
    dpkg-deb --raw-extract "$packages"/batond_*.deb "$container_root/newer"
    sed -i '/^Version:/s/$/+1/' "$container_root/newer/DEBIAN/control"
    dpkg-deb --build "$container_root/newer" >/dev/null
    run_during_match 10 assert_process_replaced \
        container_exec dpkg --log /dev/null --install /newer.deb
    [[ $(container_exec sha256sum "$config" /var/lib/baton/key) == "$before" ]]
    [[ $(get_property MainPID batond@second) != @(0|"$instance") ]]
}

credential_sets_password() {
    container_exec install -m 600 /dev/null /etc/baton/password
    append_to_file /etc/baton/password 'open sesame\n'
    container_exec mkdir /etc/systemd/system/batond.service.d
    append_to_file /etc/systemd/system/batond.service.d/password.conf \
        '[Service]\nLoadCredential=password:/etc/baton/password\n'
    container_exec systemctl daemon-reload
    container_exec systemctl restart batond
    container_exec systemctl reload batond
    assert_fails container_exec baton bots 127.0.0.1 --seconds 1
    container_exec baton bots 127.0.0.1 --seconds 1 --relay-password 'open sesame' >/dev/null
    assert_fails search_journal --grep sesame
    status_matches '.password'
}

cluster_matches() { container_exec batonctl --json relays | jq --exit-status "$1"; }

# Restarting instance 0 moves its rooms to the others, and the reverse.
restart_instances_in_turn() {
    container_exec systemctl restart batond
    status_matches '.rooms == 0'
    wait_until cluster_matches "[.relays[] | select(.health == \"ok\")] | length == $core_count"
    container_exec systemctl restart batond-cores
}

one_command_runs_instance_per_core() {
    local index
    core_count=$(nproc)
    ((core_count > 1)) || { echo '    skipped: the machine has one core' && return; }
    assert_fails container_exec systemctl start batond-cores
    wait_until container_exec journalctl --unit batond-core@1 --grep 'set store under'

    # Debian's redis-server is a link to this program, which chooses its mode by name.
    container_exec ln -s redis-check-rdb /usr/bin/redis-server
    container_exec systemd-run --quiet redis-server --bind 127.0.0.1 --save ''
    container_exec cp -p "$config" /lone.ini
    append_to_file "$config" '[cluster]\nstore = redis://127.0.0.1\n[metrics]\nlisten = 127.0.0.1:24818\n'
    container_exec systemctl restart batond
    container_exec systemctl enable --quiet --now batond-cores
    wait_until cluster_matches ".relays | length == $core_count"
    for ((index = 1; index < core_count; index++)); do
        instance_sockets+=("/run/baton-core-$index/control")
    done

    container_exec sed -i 's/^name = .*/name = cores/' "$config"
    container_exec systemctl reload batond
    wait_until cluster_matches 'all(.relays[]; .name == "cores")'
    container_exec batonctl --socket "${instance_sockets[0]}" --json status |
        jq --exit-status '.port == 24826 and .password' >/dev/null

    container_exec rm -r /etc/systemd/system/batond.service.d
    container_exec systemctl daemon-reload
    container_exec systemctl restart batond batond-cores
    run_during_match 15 restart_instances_in_turn
    run_during_match 10 container_exec systemctl restart batond batond-cores

    container_exec systemctl disable --quiet --now batond-cores
    wait_until assert_fails container_exec test -e "${instance_sockets[0]}"
    instance_sockets=()
    container_exec mv /lone.ini "$config"
}

service_starts_without_ipv6_and_before_listen_address_exists() {
    nsenter --target "$container_init_pid" --net tee /proc/sys/net/ipv6/conf/all/disable_ipv6 \
        <<<1 >/dev/null
    container_exec systemctl restart batond
    append_to_file /etc/baton/second.ini 'listen = 192.0.2.7, 2001:db8::7\n'
    container_exec systemctl restart batond@second
    nsenter --target "$container_init_pid" --net ip address add 192.0.2.7/32 dev lo
    container_exec baton ping 192.0.2.7:24900 >/dev/null
}

invalid_config_fails_startup_without_restart() {
    append_to_file /etc/baton/third.ini '[access]\nhosting = everyone\n'
    assert_fails container_exec systemctl start batond@third
    [[ $(get_property ActiveState batond@third) == failed ]]
    [[ $(get_property NRestarts batond@third) == 0 ]]
}

purge_stops_every_relay_and_removes_key() {
    container_exec dpkg --purge batond >/dev/null
    assert_fails container_exec pgrep -x batond
    assert_fails container_exec test -e /var/lib/baton/key
}

# The steps of CHANGELOG.md. One match outlasts the drain, so that there is a record to carry over.
upgrade_from_release_preserves_key_settings_and_records() {
    local before
    container_exec dpkg --purge baton-tools libbaton-dev libbaton0 libbaton-relay0 >/dev/null
    install_packages "$released_packages"
    container_exec cp /usr/bin/baton /released-baton
    append_to_file "$config" '[relay]\nname = released\n[limits]\ntimeout = 5min\n'
    container_exec systemctl reload batond
    before=$(container_exec sha256sum "$config" /var/lib/baton/key)
    container_exec systemd-run --quiet --unit bots /released-baton bots 127.0.0.1/den --players 3 --seconds 0
    wait_until status_matches '.sessions == 3'
    container_exec batonctl drain >/dev/null
    container_exec systemctl kill --signal KILL bots

    assert_process_replaced install_packages "$packages"
    status_matches ".version == \"$(dpkg-deb --field "$packages"/batond_*.deb Version)\""
    status_matches '.name == "released" and .health == "ok"'
    [[ $(container_exec sha256sum "$config" /var/lib/baton/key) == "$before" ]]
    [[ $(container_exec stat -c '%U:%G %a' "$config") == 'root:baton 640' ]]
    container_exec batonctl --json players den | jq --exit-status '.players | length == 3' >/dev/null
    assert_refused 'version' container_exec /released-baton bots 127.0.0.1 --seconds 1
    container_exec baton bots "baton://127.0.0.1#$(cut -d ' ' -f 3 "$container_root/var/lib/baton/key")" \
        --seconds 1 >/dev/null
}

trap clean_up EXIT
boot_container "$image" "$image.copy"
run_tests \
    packages_install_and_service_runs_unprivileged \
    units_pass_verify_and_security_threshold \
    control_socket_admits_only_root_and_service_user \
    match_survives_reload \
    invalid_config_fails_reload_and_changes_nothing \
    match_survives_restart \
    match_survives_crash \
    match_survives_watchdog_kill \
    service_restarts_after_repeated_crashes \
    template_instance_has_separate_settings_key_and_socket \
    upgrade_preserves_settings_key_and_match \
    credential_sets_password \
    one_command_runs_instance_per_core \
    service_starts_without_ipv6_and_before_listen_address_exists \
    invalid_config_fails_startup_without_restart \
    purge_stops_every_relay_and_removes_key \
    upgrade_from_release_preserves_key_settings_and_records
