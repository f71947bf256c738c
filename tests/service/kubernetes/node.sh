# shellcheck shell=bash
# A Kubernetes of one node, for the container of boot.sh. It has no kube-proxy or cluster DNS.

node_ip=10.88.0.1
export KUBECONFIG=/test/kubeconfig

# start_program NAME ARGUMENT...
start_program() { "$@" >"/var/log/$1.log" 2>&1 & }

configure_network() {
    hostname node
    echo '127.0.0.1 localhost node' >/etc/hosts
    : >/etc/resolv.conf
    ip link set lo up
    ip link add pods address 02:00:00:00:00:01 type bridge
    ip address add "$node_ip/24" dev pods
    ip link set pods up
    mkdir -p /etc/cni/net.d
    cat >/etc/cni/net.d/pods.conf <<END
{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": "pods",
 "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "gateway": "$node_ip"}}
END
}

start_control_plane() {
    openssl genrsa -out sa.key 2048 2>/dev/null
    echo test-token,admin,1,system:masters >tokens.csv
    cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users: [{name: test, user: {token: test-token}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
END
    chmod 600 "$KUBECONFIG"
    start_program etcd --data-dir /run/etcd
    start_program kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs \
        --advertise-address "$node_ip" --bind-address 127.0.0.1 --token-auth-file tokens.csv \
        --service-cluster-ip-range 10.96.0.0/24 --service-account-key-file sa.key \
        --service-account-signing-key-file sa.key --service-account-issuer https://cluster.test \
        --authorization-mode RBAC --kubelet-preferred-address-types InternalIP
    wait_until kubectl get --raw /readyz
    local options=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
    start_program kube-scheduler "${options[@]}"
    start_program kube-controller-manager "${options[@]}" \
        --service-account-private-key-file sa.key --root-ca-file certs/apiserver.crt
}

start_container_runtime() {
    cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = "localhost/sandbox:1"
cni = {bin_dir = "/opt/cni/bin"}
END
    start_program containerd --config containerd.toml
    wait_until ctr version
    for archive in sandbox.tar batond.tar; do ctr -n k8s.io images import "$archive" >/dev/null; done
}

start_kubelet() {
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
failSwapOn: false
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%"}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
    start_program kubelet --kubeconfig "$KUBECONFIG" --config kubelet.yaml --node-ip "$node_ip"
    wait_until kubectl wait --for condition=Ready node/node
    wait_until kubectl get serviceaccount default
}

start_kubernetes() {
    local outer_id
    read -r _ outer_id _ </proc/self/uid_map
    ((outer_id != 0)) || { echo 'kubelet must not run as real root: use boot.sh.' >&2 && exit 1; }
    mkdir /sys/fs/cgroup/init
    echo $$ >/sys/fs/cgroup/init/cgroup.procs
    configure_network
    start_container_runtime
    start_control_plane
    start_kubelet
}
