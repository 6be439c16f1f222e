{{- $rule := ((.Values.monitoring).prometheusRule) | default dict }}
{{- if $rule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: hcloud-lb-sync
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "hcloud-lb-sync.labelsWith" (list . $rule.labels) | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
