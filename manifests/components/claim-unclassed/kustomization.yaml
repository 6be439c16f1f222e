# Also serves Services without a loadBalancerClass. Turn HCCM's balancer controller off first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/env/1/name, value: LBSYNC_CLAIM_UNCLASSED}
      - {op: replace, path: /spec/template/spec/containers/0/env/1/value, value: "true"}
