apiVersion: v2
name: hcloud-lb-sync
description: Keeps Hetzner Cloud Load Balancers in step with Kubernetes Services
version: 0.1.0
kubeVersion: ">=1.30.0-0"
