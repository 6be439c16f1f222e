//go:build traffic && linux

package traffic

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner/hetznertest"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/traffic/internal/netns"
)

const (
	networkName = "private"
	// gateway is the host number of the bridge, which is the way to the balancers.
	gateway = 254
	// maxNodes is how many Nodes each Node has a route to.
	maxNodes = 5
)

// node is a network namespace on the run's bridge, with a kube-proxy and a kubelet.
type node struct {
	number    int
	shortName string
	server    hetznertest.Server
	namespace *netns.Namespace
	kubeProxy *harness.Process
	// stopKubelet also ends the pods.
	stopKubelet func()
}

func (r *run) publicIP(host int) string  { return fmt.Sprintf("198.18.%d.%d", r.number, host) }
func (r *run) privateIP(host int) string { return fmt.Sprintf("10.0.%d.%d", 100+r.number, host) }
func (r *run) bridge() string            { return fmt.Sprint("bridge", r.number) }
func (r *run) link(n *node) string       { return fmt.Sprintf("node%d-%d", r.number, n.number) }

func (r *run) shortName(node int) string { return fmt.Sprintf("run%d-node%d", r.number, node) }

// podIP may repeat between runs, because only a run's own Nodes have a route to it.
func podIP(node, host int) string { return fmt.Sprintf("10.244.%d.%d", node, host) }

// addBridge makes the public and the private network.
func (r *run) addBridge() {
	r.Cloud.Edit(func(s *hetznertest.State) { s.AddNetwork(networkName) })
	r.Must(netns.IP(
		// Without a fixed MAC, a bridge takes another one when a Node leaves it.
		fmt.Sprintf("link add %s address 02:00:00:00:00:%02x up type bridge", r.bridge(), r.number),
		"address add "+r.publicIP(gateway)+"/24 dev "+r.bridge(),
		"address add "+r.privateIP(gateway)+"/24 dev "+r.bridge(),
	))
}

// serveAPI lets the kube-proxies reach the API server. It hides the Services of other runs, to save CPU.
func (r *run) serveAPI() {
	config, err := clientcmd.BuildConfigFromFlags("", r.Kubeconfig)
	r.Must(err)
	transport, err := rest.TransportFor(config)
	r.Must(err)
	target, err := url.Parse(config.Host)
	r.Must(err)
	listener, err := net.Listen("tcp", r.publicIP(gateway)+":0")
	r.Must(err)
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(target)
			if group, plural := path.Split(request.In.URL.Path); slices.Contains([]string{"services", "endpointslices"}, plural) {
				request.Out.URL.Path = path.Join(group, "namespaces", r.podNamespace(), plural)
			}
		},
	}}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	r.Cleanup(func() { _ = server.Close() })
	r.apiURL = "http://" + listener.Addr().String()
}

func (r *run) addNode(number int) *node {
	r.log("node %d joins", number)
	n := &node{number: number, shortName: r.shortName(number)}
	r.nodes[number] = n
	r.Cloud.Edit(func(s *hetznertest.State) {
		server := s.AddServer(r.Name(n.shortName))
		server.IPv4, server.Private[s.Networks[0].ID] = r.publicIP(number), r.privateIP(number)
		n.server = *server
	})
	r.connect(n)
	r.AddBareNode(n.shortName, harness.OnServer(n.server), harness.Address(corev1.NodeInternalIP, r.privateIP(number)), func(object *corev1.Node) {
		pool := "a"
		if number > 2 {
			pool = "b"
		}
		maps.Copy(object.Labels, labels.Merge(r.ownLabels(), labels.Set{poolLabel: pool}))
		object.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("110")}
		object.Status.Capacity = object.Status.Allocatable
	})
	r.startKubeProxy(n)
	n.stopKubelet = r.startKubelet(n)
	r.Cleanup(n.stopKubelet)
	return n
}

// connect gives a Node its namespace, addresses and routes.
func (r *run) connect(n *node) {
	var err error
	n.namespace, err = netns.New()
	r.Must(err)
	r.Cleanup(n.namespace.Close)
	r.Must(netns.IP(fmt.Sprintf("link add %s master %s up type veth peer name eth0 netns %s", r.link(n), r.bridge(), n.namespace.Path())))
	commands := []string{
		"link set lo up", "link set eth0 up",
		"address add " + r.publicIP(n.number) + "/24 dev eth0",
		"address add " + r.privateIP(n.number) + "/24 dev eth0",
		"route add default via " + r.publicIP(gateway),
	}
	for other := 1; other <= maxNodes; other++ {
		if other != n.number {
			commands = append(commands, "route add "+podIP(other, 0)+"/24 via "+r.privateIP(other))
		}
	}
	r.Must(n.namespace.IP(commands...))
	// Each network namespace has its own copy of this setting.
	r.Must(n.namespace.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }))
}

func (r *run) startKubeProxy(n *node) {
	program, err := harness.Tool("kube-proxy")
	r.Must(err)
	r.Must(n.namespace.Do(func() (err error) {
		n.kubeProxy, err = harness.StartProcess(program, []string{"PATH=" + os.Getenv("PATH")},
			"--master="+r.apiURL, "--hostname-override="+n.server.Name, "--cluster-cidr=10.244.0.0/16", fmt.Sprint("--iptables-min-sync-period=", *minSyncPeriod),
			// With these it changes nothing that belongs to the whole machine.
			"--oom-score-adj=0", "--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0")
		return err
	}))
	r.Cleanup(n.kubeProxy.Kill)
}

// awaitKubeProxy waits until a Node's kube-proxy has written its first rules.
func (r *run) awaitKubeProxy(n *node) {
	r.Until(func() string {
		if !n.kubeProxy.Running() {
			r.Fatalf("kube-proxy has ended:\n%s", n.kubeProxy.Output(0))
		}
		ctx, cancel := context.WithTimeout(r.ctx, time.Second)
		defer cancel()
		conn, err := dial(ctx, n.server.IPv4+":10256")
		body := ""
		if err == nil {
			body, err = get(ctx, conn, "/livez")
		}
		// Before its first sync, it answers with the zero time as lastUpdated.
		return harness.Unless(err == nil && !strings.Contains(body, "0001-01-01"), "kube-proxy is not ready: %v %s\n%s", err, body, n.kubeProxy.Output(0))
	})
}

// powerOff makes a Node silent: it refuses nothing, and tells Kubernetes nothing.
func (r *run) powerOff(n *node) {
	r.Must(netns.IP("link set " + r.link(n) + " nomaster"))
	r.log("node %d is powered off", n.number)
	// The age of the last renewal would change by up to leaseRenewal how soon Kubernetes notices.
	r.Must(r.renewLease(r.ctx, n))
	n.stopKubelet()
	n.kubeProxy.Kill()
}
