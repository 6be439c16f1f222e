{{- if not .Values.singleNode }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hcloud-lb-sync
  namespace: {{ .Release.Namespace }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hcloud-lb-sync
{{- end }}
