# Chart values for a shared cluster. Every namespace but these two is a tenant.
env:
  LBSYNC_TRUSTED_NAMESPACES: kube-system,ingress-nginx
  LBSYNC_TENANT_MAX_TYPE: lb21
  LBSYNC_TENANT_MAX_BALANCERS: "2"
