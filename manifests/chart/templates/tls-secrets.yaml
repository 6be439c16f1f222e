{{- range (.Values.tlsSecrets).namespaces | default list | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hcloud-lb-sync-tls-secrets
  namespace: {{ quote . }}
  labels:
    {{- include "hcloud-lb-sync.labels" $ | nindent 4 }}
rules:
  # Without list and watch, the daemon can read a Secret only if it knows the name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hcloud-lb-sync-tls-secrets
  namespace: {{ quote . }}
  labels:
    {{- include "hcloud-lb-sync.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hcloud-lb-sync-tls-secrets
subjects:
  - kind: ServiceAccount
    name: hcloud-lb-sync
    namespace: {{ $.Release.Namespace }}
{{- end }}
