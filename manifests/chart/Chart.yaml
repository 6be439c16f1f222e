apiVersion: v2
name: hcloud-lb-sync
description: Keeps Hetzner Cloud Load Balancers in step with Kubernetes Services
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [hetzner, hcloud, load-balancer]
