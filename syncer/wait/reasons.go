package wait

import (
	"time"
)

// To add a reason to wait, add a Reason here, with a Deadline if it can become a problem. In a stage, pass
// live.Wait(reason) to live.Await, with At or Lasting if a time ends it. To hold a step back, return it from
// Holds.WaitOf in package diff.

// Reason is one kind of wait.
type Reason struct {
	// Name is shown by plan and in the metrics. For completes the sentence "the Service waits for".
	Name, For string
	// Unfinished marks the waits between an event and the last step that it causes. Each step restarts their deadline.
	Unfinished bool
	// Routine marks a read that traffic does not wait for. It does not end the backoff of a failing reconcile.
	Routine bool
	// Deadline is when the wait becomes a problem of the Service. Without one, a stage reports the cause, or there is none.
	Deadline time.Duration
	Remedy   string
}

func reason(name, waitsFor string) *Reason { return &Reason{Name: name, For: waitsFor} }

func unfinished(name, waitsFor, remedy string) *Reason {
	return &Reason{Name: name, For: waitsFor, Unfinished: true, Deadline: ProgressDeadline, Remedy: remedy}
}

const (
	checkStatus   = "check Hetzner's status page and the API server; the daemon keeps trying"
	lookAtActions = "look at the balancer's actions in Hetzner's console, and at Hetzner's status page; "
	actionRemedy  = lookAtActions + "the daemon keeps trying; attaching a network can take minutes"
)

// Waits of the runtime.
var (
	Worker = unfinished("Worker", "a free worker, or an answer from Hetzner or the API server", checkStatus)
	Retry  = unfinished("Retry", "another try", checkStatus)
)

// Waits for Hetzner.
var (
	Listing = unfinished("Listing", "a read that shows whether it has a balancer", checkStatus)
	Reread  = unfinished("Reread", "a read of the balancer that shows our last change", checkStatus)
	Address = unfinished("Address", "Hetzner to give the balancer an address", lookAtActions+"if you delete the balancer, a new one is created")
	// Create and Change last from before the request until the end of its action.
	Create       = unfinished("Create", "Hetzner to", actionRemedy)
	Change       = unfinished("Change", "Hetzner to", actionRemedy)
	ServerLabels = unfinished("ServerLabels", "the write of a server's labels", checkStatus)
	Reserve      = unfinished("Reserve", "the quota to rise above the reserve", checkStatus)
	Certificate  = &Reason{
		Name: "Certificate", For: "a certificate that is not issued yet:", Deadline: CertificateDeadline, Routine: true,
		Remedy: "check that each of its domains is on Hetzner DNS, and look at the certificate in Hetzner's console",
	}
)

// Waits that hold a step back.
var (
	Backoff  = reason("Backoff", "the next try to")
	Records  = reason("Records", "the records to be written")
	Leader   = reason("Leader", "reads to show the last changes of the previous leader")
	Firewall = reason("Firewall", "the firewall to open port")
)

// Waits of the steps that the guard holds back.
var (
	Replacement = reason("Replacement", "a replacement that works, before it can")
	PutBack     = reason("PutBack", "another Node to be back, before it can")
	ReadyPod    = reason("ReadyPod", "a ready pod on one of its own targets, before it can")
	Private     = reason("Private", "no port to become public that may not, before it can")
)

// Waits for health checks.
var (
	Health      = reason("Health", "a passed health check of")
	AnyHealthy  = &Reason{Name: "AnyHealthy", For: "a target to pass the health check of port", Routine: true}
	HealthRead  = reason("HealthRead", "the next read of the health checks")
	Recovery    = reason("Recovery", "the health check to pass again on Node")
	OldAddress  = reason("OldAddress", "the old address of its targets to pass, before it tries the new one again")
	CheckToFail = reason("CheckToFail", "the health check to notice that the pods are gone from Node")
)

// Waits of one of a Service's several balancers.
var (
	LocationHealthy = reason("LocationHealthy", "a healthy target in this location")
	LocationStable  = reason("LocationStable", "this location to stay healthy, before its address is published again")
	Retirement      = reason("Retirement", "the end of retire-after, at")
)

// Waits for the cluster.
var (
	PodsToLeave     = reason("PodsToLeave", "its pods to leave Node")
	PodsToReturn    = reason("PodsToReturn", "a pod to return to Node")
	NodesToJoin     = reason("NodesToJoin", "Nodes to join before the last targets go")
	KubeProxy       = reason("KubeProxy", "kube-proxy to see the pod on Node")
	Original        = reason("Original", "the servers of the original cluster to stop serving")
	ServiceToReturn = reason("ServiceToReturn", "the end of the time for which its certificates are kept")
	Secret          = &Reason{Name: "Secret", For: "the next read of Secret", Routine: true}
)
