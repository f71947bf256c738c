{{- define "baton.selectorLabels" -}}
app.kubernetes.io/name: baton
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "baton.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "baton.selectorLabels" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* batond's settings as environment variables: `settings` over those that the chart derives. */}}
{{- define "baton.settings" -}}
{{- $relay := dict "port" .Values.port "key_file" "/etc/baton/key/key" "public_address" .Values.publicAddress }}
{{- $cluster := dict "store" (required "store.url is required, such as redis://valkey:6379" .Values.store.url) "advertise" .Values.advertise }}
{{- if .Values.store.passwordSecret }}
{{- $_ := set $cluster "store_password_file" "/etc/baton/store/password" }}
{{- end }}
{{- $metrics := dict "listen" (printf "[$(POD_IP)]:%d" (int .Values.metrics.port)) }}
{{- $derived := dict "relay" $relay "cluster" $cluster "metrics" $metrics "log" (dict "format" "json") }}
{{- range $section, $keys := mergeOverwrite $derived .Values.settings }}
{{- range $key, $value := $keys }}
- name: {{ printf "BATON_%s_%s" $section $key | upper | quote }}
  {{- /* Helm would print 1000000 as 1e+06. */}}
  value: {{ kindIs "float64" $value | ternary (toJson $value) (toString $value) | quote }}
{{- end }}
{{- end }}
{{- end }}
