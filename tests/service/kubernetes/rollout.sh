#!/usr/bin/env bash
# Installs the Helm chart, and runs matches across a rolling restart. Only boot.sh starts it.
set -Eeuo pipefail
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR
cd /test
# shellcheck source=tests/service/common.sh
source common.sh
# shellcheck source=tests/service/kubernetes/node.sh
source node.sh

WAIT_TIMEOUT_S=300
POLL_INTERVAL_S=1
rooms=4
players=8

print_diagnostics() {
    (($? != 0)) || return 0
    set +e
    tail -n 8 /var/log/{kube*,containerd}.log bots.*
    kubectl get pods --output wide
    kubectl get events --field-selector type=Warning
    kubectl logs --selector app.kubernetes.io/name=baton --prefix --tail 20
}

get_pods() { kubectl get pods --output json | jq --raw-output ".items | $1"; }
pods_match() { [[ $(get_pods "$1") == true ]]; }
run_batonctl() { kubectl exec deployment/baton -- batonctl --json "$@"; }

all_bots_joined() {
    run_batonctl relays |
        jq --exit-status "[.relays[] | select(.health == \"ok\").sessions] | add == $rooms * $players"
}

wait_for_rollout() {
    kubectl rollout status deployment/baton --timeout "${WAIT_TIMEOUT_S}s" >/dev/null
    wait_until pods_match 'all(.metadata.deletionTimestamp == null)'
}

# In place of the DNS record that an operator keeps for publicAddress.
publish_addresses() {
    { echo '127.0.0.1 localhost node' && get_pods '.[].status.podIP // empty | . + " play.test"'; } >/etc/hosts
}

install_chart() {
    helm upgrade --install baton ./baton --set image.pullPolicy=Never,resources.requests.cpu=10m \
        --set "keySecret=key,publicAddress=play.test,store.url=redis://$node_ip,store.passwordSecret=store" \
        "$@" >/dev/null
}

# ---- The tests, in order ----

image_generates_key() {
    kubectl run generate --image "$(ctr -n k8s.io images list --quiet | grep batond)" \
        --image-pull-policy Never --restart Never -- --generate-key >/dev/null
    wait_until pods_match 'any(.status.phase == "Succeeded")'
    kubectl logs generate >key
    kubectl delete pod generate >/dev/null
    kubectl create secret generic key --from-file key >/dev/null
    url="baton://play.test#$(cut -d ' ' -f 3 key)"
}

pods_are_not_ready_without_store() {
    kubectl create secret generic store --from-literal password=hunter2 >/dev/null
    install_chart --set hostNetwork=false
    wait_until pods_match 'length == 3 and all(.status.phase == "Running")'
    assert_fails kubectl rollout status deployment/baton --timeout 5s
    # Debian's redis-server is a link to this program, which chooses its mode by name.
    ln -s /usr/bin/redis-check-rdb /usr/local/bin/redis-server
    start_program redis-server --bind "$node_ip" --requirepass hunter2 --save ''
    wait_for_rollout
}

default_settings_refuse_hosting_from_private_address() {
    publish_addresses
    assert_refused 'hosting' baton bots "$url" --seconds 1
}

logs_are_json() {
    kubectl logs deployment/baton 2>/dev/null |
        jq --exit-status --slurp 'any(.message | startswith("ready at"))' >/dev/null
}

rollout_restart_drops_nobody() {
    local bots_pid old_pods
    install_chart --set hostNetwork=false,settings.access.hosting=anyone
    wait_for_rollout
    publish_addresses
    old_pods=$(get_pods 'map(.metadata.name) | tojson')
    baton bots "$url" --rooms "$rooms" --players "$players" --messages 2 --seconds 0 --json \
        >bots.json 2>bots.log &
    bots_pid=$!
    wait_until all_bots_joined
    kubectl rollout restart deployment/baton >/dev/null
    wait_for_rollout
    pods_match "map(.metadata.name) - $old_pods | length == 3"
    wait_until all_bots_joined
    kill -INT "$bots_pid"
    wait "$bots_pid"
    assert_nobody_dropped bots.json
}

# The node has one such port, so the second replica stays pending.
host_network_pod_serves_at_node_address() {
    helm uninstall baton >/dev/null
    wait_until pods_match 'length == 0'
    install_chart --set replicas=2,settings.access.hosting=anyone
    wait_until pods_match 'any(.status.containerStatuses[0].ready)'
    publish_addresses
    grep --quiet "^$node_ip play.test" /etc/hosts
    baton bots "$url" --players 2 --seconds 1 >bots.log 2>&1
}

trap print_diagnostics EXIT
helm lint --quiet --strict ./baton --set keySecret=key,store.url=redis://store,metrics.podMonitor=true
start_kubernetes
run_tests \
    image_generates_key \
    pods_are_not_ready_without_store \
    default_settings_refuse_hosting_from_private_address \
    logs_are_json \
    rollout_restart_drops_nobody \
    host_network_pod_serves_at_node_address
