# Draining nodes evicts one relay at a time, so its rooms have a relay to move to.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "baton.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "baton.selectorLabels" . | nindent 6 }}
