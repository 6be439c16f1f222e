package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner/hetznertest"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
)

// startCost is what it takes to give new Services their addresses.
type startCost struct {
	took, cpu              time.Duration
	requests, recordWrites int
}

// largeColdStart starts the daemon as the manifests do, on 50 and on 500 new Services.
func largeColdStart(t harness.T, binary string, contenders []contender) (met bool) {
	const goalTime, goalWrites, goalGrowth = 30 * time.Second, 100, 10
	var tenth startCost
	harness.RunScript(func(s *harness.Script) { tenth = startCostOf(s, binary, contenders[0], 50) })
	full := startCostOf(t, binary, contenders[0], 500)

	row, flush := table("COLD START, 3 NODES, ACTIONS OF 0.2 S\t50 SERVICES\t500 SERVICES\tGROWTH\tGOAL")
	defer flush()
	met = true
	compare := func(what, format string, small, large float64, goal string, reached bool) {
		reached = reached && large <= goalGrowth*small
		met = met && reached
		row("%s\t"+format+"\t"+format+"\t%.1f\t%sgrowth %d: %s", what, small, large, large/small, goal, goalGrowth, verdict(reached))
	}
	compare("Time until all have an address", "%.1f s", tenth.took.Seconds(), full.took.Seconds(), fmt.Sprint(goalTime, ", "), full.took <= goalTime)
	compare("Writes of the records", "%.0f", float64(tenth.recordWrites), float64(full.recordWrites), fmt.Sprint(goalWrites, ", "), full.recordWrites <= goalWrites)
	compare("Requests to Hetzner", "%.0f", float64(tenth.requests), float64(full.requests), "", true)
	compare("The daemon's CPU time", "%.2f s", tenth.cpu.Seconds(), full.cpu.Seconds(), "", true)
	return met
}

func startCostOf(t harness.T, binary string, ours contender, services int) startCost {
	w := harness.Private(t, binary).Whole(t, hetznertest.Options{Latency: hetzner.Latency, ActionTime: 200 * time.Millisecond})
	w.Bypass()
	w.AddNodes("node", 3)
	inParallel(services, func(i int) { w.AddService(fmt.Sprint("web-", i), harness.Ports(80, 443)) })

	// A watch costs the API server less than polling would.
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	listed, err := w.CoreV1().Services(w.Name("shop")).List(ctx, metav1.ListOptions{})
	w.Must(err)
	// The API server may end a watch at any time.
	watch, err := watchtools.NewRetryWatcherWithContext(ctx, listed.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: w.CoreV1().Services(w.Name("shop")).Watch})
	w.Must(err)
	defer watch.Stop()

	writesBefore, began := configMapPatches(ctx, w), time.Now()
	process := ours.start(w, "LBSYNC_LEADER_ELECT=true")
	defer process.Kill()
	for published := sets.New[string](); published.Len() < services; {
		service, ok := (<-watch.ResultChan()).Object.(*corev1.Service)
		if !ok {
			w.Fatalf("the watch ended with %d of %d addresses", published.Len(), services)
		}
		if len(harness.Addresses(service)) > 0 {
			published.Insert(service.Name)
		}
	}
	took := time.Since(began)
	settle(w)
	return startCost{took, cpuTime(w, process), len(w.Cloud.Requests()), configMapPatches(ctx, w) - writesBefore}
}

// configMapPatches reads the API server's own count. Only the daemon patches ConfigMaps.
func configMapPatches(ctx context.Context, w *harness.World) (patches int) {
	metrics, err := w.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	w.Must(err)
	for line := range strings.Lines(string(metrics)) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), "} ")
		isPatch := strings.Contains(series, `verb="PATCH"`) || strings.Contains(series, `verb="APPLY"`)
		if isPatch && harness.ContainsAll(series, "apiserver_request_total{", `resource="configmaps"`) {
			count, err := strconv.Atoi(value)
			w.Must(err)
			patches += count
		}
	}
	return patches
}
