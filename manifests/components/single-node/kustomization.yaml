# One replica and no disruption budget.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replicas:
  - {name: hcloud-lb-sync, count: 1}
patches:
  - patch: |
      $patch: delete
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: hcloud-lb-sync, namespace: kube-system}
