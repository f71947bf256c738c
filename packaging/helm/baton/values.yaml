# See docs/deploying.md.

# `make image` builds the image. The default tag is the chart's appVersion.
image:
  repository: localhost/batond
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# With hostNetwork, at least 2, and each needs a node of its own.
replicas: 3

# Required: the Secret whose entry `key` is the output of `batond --generate-key`.
keySecret: ""

store:
  # Required: the Valkey or Redis, such as redis://valkey:6379.
  url: ""
  # The Secret whose entry `password` is the store's password.
  passwordSecret: ""

# The DNS name of all relays, which games ship with and invites hold.
publicAddress: ""

# The address or name at which players reach one pod. Kubernetes expands $(POD_IP), $(HOST_IP),
# $(POD_NAME) and $(NODE_NAME). Where a node's public address is behind NAT, give each node a DNS
# name: $(NODE_NAME).relays.example.org.
advertise: $(POD_IP)

# Players connect to a pod directly, so no load balancer can be in between. Set this to false only
# if they can reach pod addresses.
hostNetwork: true
port: 24816

# Settings of batond.ini, by section and key. No address may host until `access` allows it:
#   access: {hosting: anyone, token_public_key_file: /etc/baton/files/token.pem}
settings: {}

# A Secret whose entries become files in /etc/baton/files: passwords, token keys and certificates.
filesSecret: ""

metrics:
  # For the probes too. It is unauthenticated, so keep it closed in the nodes' firewall.
  port: 24818
  # Needs the Prometheus Operator.
  podMonitor: false
  podMonitorLabels: {}

# A relay uses one core. A CPU limit would stall it for the rest of each 100 ms period.
resources:
  requests: {cpu: 500m, memory: 128Mi}

podAnnotations: {}
serviceAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
