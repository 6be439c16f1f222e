// Package kube is the Kubernetes side: clients, the Lease, writes to Services, and
// Nodes, EndpointSlices and Secrets in the reduced form that the stages read.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Name is the daemon's name as a user agent, field manager and Event source.
const Name = "hcloud-lb-sync"

// Clients are the API clients for one cluster. A whole clientset would keep the code
// of every API group in the binary, and so in memory.
type Clients struct {
	Core      corev1client.CoreV1Interface
	Discovery discoveryclient.DiscoveryV1Interface
	Metadata  metadata.Interface
	// Leases can write while the daemon is not the leader.
	Leases coordinationclient.LeasesGetter
	// Namespace is the pod's, else the kubeconfig's.
	Namespace string
}

// Hooks are called for every request.
type Hooks struct {
	// PermitWrite stops a write with an error. The Lease client does not ask it.
	PermitWrite func() error
	// Reached is called with nil when the API server answers, and with the error when it does not.
	Reached func(error)
}

// Kubeconfig holds the flags --kubeconfig and --context. The zero value stands for KUBECONFIG, or else for the pod.
type Kubeconfig struct{ Path, Context string }

// Connect reads the pod's service account or the kubeconfig. It sends no request.
func Connect(kubeconfig Kubeconfig, hooks Hooks) (*Clients, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig.Path
	overrides := &clientcmd.ConfigOverrides{CurrentContext: kubeconfig.Context}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; run in a pod, or set KUBECONFIG to a kubeconfig file that exists")
	}
	namespace, _, namespaceErr := loader.Namespace()
	if err := cmp.Or(err, namespaceErr); err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	// There is no rate limit here. The number of workers limits the requests in flight, and the API
	// server's priority and fairness does the rest. A limit would make urgent writes wait behind all others.
	config.UserAgent, config.QPS = Name, -1
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	with := func(hooks Hooks) *rest.Config {
		wrapped := rest.CopyConfig(config)
		wrapped.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{hooks, next} })
		return wrapped
	}
	c, errs := &Clients{Namespace: namespace}, [4]error{}
	c.Core, errs[0] = corev1client.NewForConfig(with(hooks))
	c.Discovery, errs[1] = discoveryclient.NewForConfig(with(hooks))
	c.Metadata, errs[2] = metadata.NewForConfig(with(hooks))
	unfenced := Hooks{PermitWrite: func() error { return nil }, Reached: hooks.Reached}
	c.Leases, errs[3] = coordinationclient.NewForConfig(with(unfenced))
	return c, cmp.Or(errs[:]...)
}

type transport struct {
	Hooks
	next http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		if err := t.PermitWrite(); err != nil {
			return nil, err
		}
	}
	response, err := t.next.RoundTrip(request)
	if !errors.Is(request.Context().Err(), context.Canceled) {
		t.Reached(err)
	}
	return response, err
}

// ClusterID returns the UID of kube-system, which never changes.
func (c *Clients) ClusterID(ctx context.Context) (string, error) {
	namespace, err := c.Core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("read the cluster's ID: %w", err)
	}
	return string(namespace.UID), nil
}
