# A TCP balancer near the Nodes, with every Node as a target.
apiVersion: v1
kind: Service
metadata:
  name: basic
spec:
  type: LoadBalancer
  loadBalancerClass: hcloud-lb-sync/hetzner
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
