# Grants the right to evict pods, for Services annotated hcloud-lb-sync/spread: evict.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [generated.yaml]
