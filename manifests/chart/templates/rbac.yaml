apiVersion: v1
kind: ServiceAccount
metadata:
  name: hcloud-lb-sync
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "hcloud-lb-sync.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hcloud-lb-sync
  labels:
    {{- include "hcloud-lb-sync.labels" . | nindent 4 }}
rules:
  # get settles doubts about the cache; patch is for the finalizer.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Its UID is the cluster's ID.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hcloud-lb-sync
  labels:
    {{- include "hcloud-lb-sync.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hcloud-lb-sync
subjects:
  - kind: ServiceAccount
    name: hcloud-lb-sync
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hcloud-lb-sync
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "hcloud-lb-sync.labels" . | nindent 4 }}
rules:
  # The daemon creates both by server-side apply, to which resourceNames applies.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hcloud-lb-sync]
    verbs: [get, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [hcloud-lb-sync]
    verbs: [get, create, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hcloud-lb-sync
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "hcloud-lb-sync.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hcloud-lb-sync
subjects:
  - kind: ServiceAccount
    name: hcloud-lb-sync
    namespace: {{ .Release.Namespace }}
