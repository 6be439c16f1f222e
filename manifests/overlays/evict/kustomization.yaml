# Grants the right to evict pods, for Services annotated hcloud-lb-sync/spread: evict.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, generated.yaml]
