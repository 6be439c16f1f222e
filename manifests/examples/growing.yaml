# For a cluster that scales in bursts: one label-selector target, and a larger type when needed.
apiVersion: v1
kind: Service
metadata:
  name: growing
  annotations:
    hcloud-lb-sync/max-type: lb31
    hcloud-lb-sync/target-mode: label
spec:
  type: LoadBalancer
  loadBalancerClass: hcloud-lb-sync/hetzner
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080}
