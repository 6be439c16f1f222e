# Made from manifests/chart by `make generate`.
---
# Source: hcloud-lb-sync/templates/budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hcloud-lb-sync
  namespace: kube-system
  labels:
    app.kubernetes.io/instance: hcloud-lb-sync
    app.kubernetes.io/name: hcloud-lb-sync
    app.kubernetes.io/version: 0.2.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hcloud-lb-sync

---
# Source: hcloud-lb-sync/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hcloud-lb-sync
  namespace: kube-system
  labels:
    app.kubernetes.io/instance: hcloud-lb-sync
    app.kubernetes.io/name: hcloud-lb-sync
    app.kubernetes.io/version: 0.2.0
---
# Source: hcloud-lb-sync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hcloud-lb-sync
  labels:
    app.kubernetes.io/instance: hcloud-lb-sync
    app.kubernetes.io/name: hcloud-lb-sync
    app.kubernetes.io/version: 0.2.0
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
# Source: hcloud-lb-sync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hcloud-lb-sync
  labels:
    app.kubernetes.io/instance: hcloud-lb-sync
    app.kubernetes.io/name: hcloud-lb-sync
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hcloud-lb-sync
subjects:
  - kind: ServiceAccount
    name: hcloud-lb-sync
    namespace: kube-system
---
# Source: hcloud-lb-sync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hcloud-lb-sync
  namespace: kube-system
  labels:
    app.kubernetes.io/instance: hcloud-lb-sync
    app.kubernetes.io/name: hcloud-lb-sync
    app.kubernetes.io/version: 0.2.0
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
# Source: hcloud-lb-sync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hcloud-lb-sync
  namespace: kube-system
  labels:
    app.kubernetes.io/instance: hcloud-lb-sync
    app.kubernetes.io/name: hcloud-lb-sync
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hcloud-lb-sync
subjects:
  - kind: ServiceAccount
    name: hcloud-lb-sync
    namespace: kube-system

---
# Source: hcloud-lb-sync/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hcloud-lb-sync
  namespace: kube-system
  labels:
    app.kubernetes.io/instance: hcloud-lb-sync
    app.kubernetes.io/name: hcloud-lb-sync
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 2
  # An old pod goes first: with as many Nodes as replicas, an extra one could never be placed.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: hcloud-lb-sync
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: hcloud-lb-sync
        app.kubernetes.io/name: hcloud-lb-sync
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: hcloud-lb-sync
      priorityClassName: system-cluster-critical
      # The Node's resolver, so that balancers do not depend on CoreDNS.
      dnsPolicy: Default
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                app.kubernetes.io/name: hcloud-lb-sync
            topologyKey: kubernetes.io/hostname
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: hcloud-lb-sync
          image: "hcloud-lb-sync:latest"
          env:
            - name: HCLOUD_TOKEN_FILE
              value: "/etc/hcloud/token"
            - name: LBSYNC_CLAIM_UNCLASSED
              value: "false"
          ports:
            - {name: http, containerPort: 8234}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          resources: {"requests":{"cpu":"20m","memory":"64Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: token, mountPath: /etc/hcloud, readOnly: true}
      volumes:
        - name: token
          secret:
            secretName: hcloud
            items:
              - {key: token, path: token}
