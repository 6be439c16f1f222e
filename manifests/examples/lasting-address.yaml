# A balancer on a Primary IP of yours. It outlives its Service.
apiVersion: v1
kind: Service
metadata:
  name: lasting-address
  annotations:
    hcloud-lb-sync/on-delete: retain
    hcloud-lb-sync/protect: "true"
    hcloud-lb-sync/labels: team=shop,env=production
spec:
  type: LoadBalancer
  loadBalancerClass: hcloud-lb-sync/hetzner
  loadBalancerIP: 192.0.2.10
  selector: {app: web}
  ports:
    - {port: 443}
