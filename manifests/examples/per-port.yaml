# PROXY on the web ports, TLS ended on one of them, and plain TCP for SSH.
apiVersion: v1
kind: Service
metadata:
  name: per-port
  annotations:
    load-balancer.hetzner.cloud/uses-proxyprotocol: "true"
    hcloud-lb-sync/ports: |
      22: {uses-proxyprotocol: false}
      https:
        protocol: https
        certificate-type: managed
        http-managed-certificate-domains: [example.com, www.example.com]
spec:
  type: LoadBalancer
  loadBalancerClass: hcloud-lb-sync/hetzner
  selector: {app: forge}
  ports:
    - {name: ssh, port: 22}
    - {name: http, port: 80, targetPort: 8080}
    - {name: https, port: 443, targetPort: 8080}
