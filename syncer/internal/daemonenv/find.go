package daemonenv

import (
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

const (
	setNamespace = "set LBSYNC_NAMESPACE to the daemon's namespace"
	setVariables = "set the daemon's variables in this shell"
)

// chooseDaemon returns the holder of the only Lease that has one.
func chooseDaemon(leases []coordinationv1.Lease) Daemon {
	held := slices.DeleteFunc(slices.Clone(leases), func(l coordinationv1.Lease) bool {
		return l.Spec.HolderIdentity == nil || *l.Spec.HolderIdentity == ""
	})
	switch {
	case len(held) == 1:
		return Daemon{Namespace: held[0].Namespace, Pod: podName(*held[0].Spec.HolderIdentity)}
	case len(held) > 1:
		return Daemon{Err: fmt.Errorf("several daemons hold a Lease, in the namespaces %s; set LBSYNC_NAMESPACE to one of them", namespacesOf(held))}
	case len(leases) == 0:
		return Daemon{Err: fmt.Errorf("no namespace has a Lease %s, so the daemon is not installed, is in a dry run or has no leader election; %s", kube.Name, setVariables)}
	}
	d := Daemon{Err: fmt.Errorf("no daemon holds the Lease in namespace %s; start the daemon, or %s", namespacesOf(leases), setVariables)}
	if len(leases) == 1 {
		d.Namespace = leases[0].Namespace
	}
	return d
}

func namespacesOf(leases []coordinationv1.Lease) string {
	var names []string
	for _, lease := range leases {
		names = append(names, lease.Namespace)
	}
	return problem.List(names)
}

// podName reads an identity from leader.Lead: the host name, "_" and a random suffix.
func podName(identity string) string {
	name, _, _ := strings.Cut(identity, "_")
	return name
}

// daemonContainer skips the containers that a service mesh or a log shipper has added.
func daemonContainer(pod *corev1.Pod) (*corev1.Container, error) {
	containers := pod.Spec.Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == kube.Name })
	switch {
	case pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		return nil, fmt.Errorf("the Pod %s/%s holds the Lease but has ended; start the daemon, or %s", pod.Namespace, pod.Name, setVariables)
	case i >= 0:
		return &containers[i], nil
	case len(containers) == 1:
		return &containers[0], nil
	}
	return nil, fmt.Errorf("the Pod %s/%s has several containers, and none is named %s; %s", pod.Namespace, pod.Name, kube.Name, setVariables)
}
