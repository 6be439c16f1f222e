# Made from manifests/chart by `make generate`.
---
# Source: hcloud-lb-sync/templates/evict.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hcloud-lb-sync-evict
  labels:
    app.kubernetes.io/instance: hcloud-lb-sync
    app.kubernetes.io/name: hcloud-lb-sync
    app.kubernetes.io/version: 0.2.0
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
# Source: hcloud-lb-sync/templates/evict.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hcloud-lb-sync-evict
  labels:
    app.kubernetes.io/instance: hcloud-lb-sync
    app.kubernetes.io/name: hcloud-lb-sync
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hcloud-lb-sync-evict
subjects:
  - kind: ServiceAccount
    name: hcloud-lb-sync
    namespace: kube-system
