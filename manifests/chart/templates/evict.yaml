{{- if .Values.evict }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hcloud-lb-sync-evict
  labels:
    {{- include "hcloud-lb-sync.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hcloud-lb-sync-evict
  labels:
    {{- include "hcloud-lb-sync.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hcloud-lb-sync-evict
subjects:
  - kind: ServiceAccount
    name: hcloud-lb-sync
    namespace: {{ .Release.Namespace }}
{{- end }}
