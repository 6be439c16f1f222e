# Built and pushed with `make image`.
image: hcloud-lb-sync:latest
imagePullSecrets: []

# The Secret that HCCM uses, in the release's namespace.
secret:
  name: hcloud
  key: token

# Also serve Services without a loadBalancerClass. Turn HCCM's balancer controller off first.
claimUnclassed: false

# One replica and no disruption budget.
singleNode: false

# Grant the right to evict pods, for Services annotated hcloud-lb-sync/spread: evict.
evict: false

tlsSecrets:
  # The namespaces in which the daemon may read Secrets, for Services annotated hcloud-lb-sync/tls-secrets. They must exist.
  namespaces: []

# More variables, by name: see docs/variables.md. Each is a plain value or, as in HCCM's chart, has `value` or `valueFrom`.
env: {}

resources:
  requests:
    cpu: 20m
    memory: 64Mi
