{{- $monitor := ((.Values.monitoring).podMonitor) | default dict }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: hcloud-lb-sync
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "hcloud-lb-sync.labelsWith" (list . $monitor.labels) | nindent 4 }}
spec:
  # This makes the label job "hcloud-lb-sync".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "hcloud-lb-sync.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      # A series about a Service keeps its own labels, instead of those of the daemon's pod.
      honorLabels: true
      {{- with $monitor.interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
