apiVersion: apps/v1
kind: Deployment
metadata:
  name: hcloud-lb-sync
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ if .Values.singleNode }}1{{ else }}2{{ end }}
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
        app.kubernetes.io/name: hcloud-lb-sync
    spec:
      serviceAccountName: hcloud-lb-sync
      priorityClassName: system-cluster-critical
      # The Node's resolver, so that balancers do not depend on CoreDNS.
      dnsPolicy: Default
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: hcloud-lb-sync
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
          image: {{ .Values.image | quote }}
          env:
            {{- $shipped := dict "HCLOUD_TOKEN_FILE" "/etc/hcloud/token" "LBSYNC_CLAIM_UNCLASSED" .Values.claimUnclassed }}
            {{- range $name, $value := mergeOverwrite $shipped .Values.env }}
            - name: {{ $name }}
              {{- if kindIs "map" $value }}
              {{- toYaml $value | nindent 14 }}
              {{- else }}
              {{- /* A bare number in values.yaml is a float, and a network's ID must not become 1.234567e+06. */}}
              value: {{ if kindIs "string" $value }}{{ quote $value }}{{ else }}{{ toJson $value | quote }}{{ end }}
              {{- end }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8234}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          resources: {{ toJson .Values.resources }}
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
            secretName: {{ .Values.secret.name }}
            items:
              - {key: {{ .Values.secret.key }}, path: token}
