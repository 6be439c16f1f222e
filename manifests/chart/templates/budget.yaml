{{- if not .Values.singleNode }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hcloud-lb-sync
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "hcloud-lb-sync.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "hcloud-lb-sync.selector" . | nindent 6 }}
{{- end }}
