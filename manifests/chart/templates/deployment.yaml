apiVersion: apps/v1
kind: Deployment
metadata:
  name: hcloud-lb-sync
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "hcloud-lb-sync.labels" . | nindent 4 }}
spec:
  replicas: {{ include "hcloud-lb-sync.replicas" . }}
  # An old pod goes first: with as many Nodes as replicas, an extra one could never be placed.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "hcloud-lb-sync.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "hcloud-lb-sync.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "hcloud-lb-sync.stringMap" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: hcloud-lb-sync
      {{- with ternary "system-cluster-critical" .Values.priorityClassName (kindIs "invalid" .Values.priorityClassName) }}
      priorityClassName: {{ . }}
      {{- end }}
      # The Node's resolver, so that balancers do not depend on CoreDNS.
      dnsPolicy: Default
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "hcloud-lb-sync.stringMap" . | nindent 8 }}
      {{- end }}
      {{- $affinity := include "hcloud-lb-sync.defaultAffinity" . | fromYaml }}
      {{- range $kind, $rules := .Values.affinity }}
      {{- $_ := set $affinity $kind $rules }}
      {{- end }}
      affinity:
        {{- toYaml $affinity | nindent 8 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson . }}
      {{- end }}
      {{- if kindIs "slice" .Values.tolerations }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- else }}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: hcloud-lb-sync
          image: {{ include "hcloud-lb-sync.image" . | quote }}
          {{- if and (kindIs "map" .Values.image) .Values.image.pullPolicy }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- end }}
          env:
            {{- $shipped := dict "HCLOUD_TOKEN_FILE" "/etc/hcloud/token" "LBSYNC_CLAIM_UNCLASSED" .Values.claimUnclassed }}
            {{- $stated := dict }}
            {{- range $name, $value := .Values.env }}
            {{- if not (kindIs "invalid" $value) }}{{ $_ := set $stated $name $value }}{{ end }}
            {{- end }}
            {{- range $name, $value := mergeOverwrite $shipped $stated }}
            - name: {{ $name }}
              {{- if not (kindIs "map" $value) }}
              value: {{ include "hcloud-lb-sync.string" $value | quote }}
              {{- else if hasKey $value "value" }}
              value: {{ include "hcloud-lb-sync.string" $value.value | quote }}
              {{- else }}
              {{- toYaml $value | nindent 14 }}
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
