# Only the Nodes with the Service's pods are targets. A port with no healthy
# target shows in the condition LoadBalancerReady, as on every Service.
apiVersion: v1
kind: Service
metadata:
  name: follow-pods
  annotations:
    hcloud-lb-sync/targets: endpoints
spec:
  type: LoadBalancer
  loadBalancerClass: hcloud-lb-sync/hetzner
  externalTrafficPolicy: Local
  selector: {app: ingress}
  ports:
    - {port: 443}
