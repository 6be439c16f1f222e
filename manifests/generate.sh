#!/bin/sh
# Renders the chart into the files that kustomize reads. $1 is the path of helm.
set -eu
helm=$1
cd "$(dirname "$0")"

# The labels that name Helm would be wrong on objects that kustomize installs.
render() {
	file=$1
	shift
	rendered=$("$helm" template hcloud-lb-sync chart --namespace kube-system "$@")
	printf '%s\n' '# Made from manifests/chart by `make generate`.' "$rendered" | grep -v -e 'helm.sh/chart:' -e 'app.kubernetes.io/managed-by:' >"$file"
}

render base/generated.yaml
render components/evict/generated.yaml --set evict=true --show-only templates/evict.yaml
