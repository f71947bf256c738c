# Headless: its name resolves to every ready relay. ExternalDNS can publish it as publicAddress.
apiVersion: v1
kind: Service
metadata:
  {{- include "baton.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAnnotations }}
spec:
  clusterIP: None
  selector:
    {{- include "baton.selectorLabels" . | nindent 4 }}
  ports:
    - {name: udp, port: {{ .Values.port }}, protocol: UDP}
    - {name: tcp, port: {{ .Values.port }}, protocol: TCP}
