package teardown

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	k8swait "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// listBackoff is short, because a person is waiting.
var listBackoff = k8swait.Backoff{Duration: time.Second, Factor: 2, Steps: 4}

// maxIdleRounds limits the rounds that delete nothing. Their pauses double, and outlast a lock by another action.
const maxIdleRounds = 5

// Teardown is one run of the command.
type Teardown struct {
	Project *hetzner.Project
	// Cluster is the ID on the cluster's resources.
	Cluster string
	// Delete is false for a run that only lists.
	Delete bool
	Config *config.Config
	Out    io.Writer
}

// Run lists what the cluster has at Hetzner and, if asked to, deletes it and waits until it is gone.
// clients lead to the kubeconfig's cluster, unless noClients says why there is none.
func (r *Teardown) Run(ctx context.Context, clients *kube.Clients, noClients error) error {
	view := clusterView{err: noClients}
	if noClients == nil && r.Cluster != "" { // this can take long, and the listing has to be fresh
		view = readCluster(ctx, clients, r.Config.Namespace)
	}
	return r.run(ctx, view)
}

func (r *Teardown) run(ctx context.Context, view clusterView) error {
	l, err := r.list(ctx)
	if err != nil {
		return err
	}
	if r.Cluster == "" {
		return fmt.Errorf("teardown needs a cluster ID; %s", knownClusters(l))
	}
	items := decide(l, r.Cluster, view)
	if len(items) == 0 {
		r.printf("Nothing in this project belongs to cluster %q; %s.\n", r.Cluster, knownClusters(l))
	} else {
		printItems(r.Out, items)
	}
	if daemon, ok := view.runningDaemon(r.Cluster, r.Config.ClusterID); ok {
		return fmt.Errorf("the cluster's daemon is running, as %s in namespace %s, and would create the "+
			"balancers again; uninstall it or scale it to zero first", daemon.lease.Holder, daemon.namespace)
	}
	if slices.ContainsFunc(items, item.isDeleted) {
		err = r.deleteOrExplain(ctx, items, view)
	}
	if r.Delete && slices.ContainsFunc(items, func(it item) bool { return it.serves }) {
		return errors.Join(err, errStillServing)
	}
	return err
}

func (r *Teardown) deleteOrExplain(ctx context.Context, items []item, view clusterView) error {
	if view.err != nil && r.Delete && view.answers {
		return fmt.Errorf("nothing was deleted, because the cluster answers but could not be read in full: %w; "+
			"correct that and run the command again, "+
			"or set KUBECONFIG=/dev/null to continue without the cluster", view.err)
	}
	const unseen = "So it is not known whether the daemon still runs, or whether a Service is paused."
	if view.err != nil {
		r.printf("Kubernetes could not be read in full (%v).\n%s\n", view.err, unseen)
	} else if !view.isOf(r.Cluster) {
		r.printf("The kubeconfig seems to lead to another cluster.\n%s\n", unseen)
	}
	switch {
	case !r.Delete:
		r.printf("Nothing was changed. To delete, run: %s teardown %s --yes\n", kube.Name, r.Cluster)
	case r.Config.DryRun:
		r.printf("Nothing was changed, because LBSYNC_DRY_RUN is set.\n")
	default:
		if err := r.deleteListed(ctx, items, view); err != nil {
			return fmt.Errorf("%w\nthe teardown is not complete; it is safe to run it again", err)
		}
		r.printf("Done.\n")
	}
	return nil
}

// deleteListed works in rounds. Each deletes what nothing uses, and then decides
// again on a new listing. An item is gone when a listing no longer has it.
func (r *Teardown) deleteListed(ctx context.Context, items []item, view clusterView) error {
	pending := lo.Filter(items, func(it item, _ int) bool { return it.isDeleted() })
	for idleRounds := 0; canProgress(pending) && idleRounds < maxIdleRounds; {
		r.deleteUnused(ctx, pending)
		if idleRounds > 0 {
			if err := wait.Sleep(ctx, hetzner.ReadLag<<idleRounds); err != nil {
				return err
			}
		}
		l, err := r.list(ctx)
		if err != nil {
			return err
		}
		items = decide(l, r.Cluster, view)
		still := r.stillPending(pending, items)
		idleRounds++
		if len(still) < len(pending) {
			idleRounds = 0
		}
		pending = still
	}
	return leftOver(items)
}

// stillPending returns the pending items as the latest decision has them, and reports the others.
// It notes their failures in latest too.
func (r *Teardown) stillPending(pending, latest []item) (still []item) {
	for _, was := range pending {
		i := slices.IndexFunc(latest, func(it item) bool { return it.itemKey == was.itemKey })
		switch {
		case i < 0:
			r.printf("deleted %s\n", was)
		case !latest[i].isDeleted():
			r.printf("kept %s: %s\n", was, latest[i].keptBecause)
		default:
			if was.failure != nil && !was.isRefused() {
				r.printf("could not delete %s yet: %v\n", was, was.failure)
			}
			latest[i].failure = was.failure
			still = append(still, latest[i])
		}
	}
	return still
}

// canProgress reports whether another round may delete something.
func canProgress(pending []item) bool {
	balancerStays := lo.SomeBy(pending, func(it item) bool { return it.kind == balancerKind && it.isRefused() })
	return lo.SomeBy(pending, func(it item) bool { return !it.isRefused() && (!it.inUse || !balancerStays) })
}

// leftOver returns an error for each item that should be gone and is not.
func leftOver(latest []item) (err error) {
	for _, it := range latest {
		switch {
		case !it.isDeleted():
		case it.failure != nil:
			err = errors.Join(err, fmt.Errorf("delete %s: %w", it, withRemedy(it.failure)))
		case it.inUse:
			err = errors.Join(err, fmt.Errorf("%s is still in use", it))
		default:
			err = errors.Join(err, fmt.Errorf("%s is new or still there; make sure that the daemon is stopped", it))
		}
	}
	return err
}

func (r *Teardown) list(ctx context.Context) (l listing, err error) {
	err = retry.OnError(listBackoff, isTransient, func() error {
		l, err = list(ctx, r.Project)
		return err
	})
	if err != nil {
		return l, fmt.Errorf("read the Hetzner project: %w", withRemedy(err))
	}
	return l, nil
}

func withRemedy(err error) error {
	if observe.IsAboutToken(err) {
		return fmt.Errorf("%w; set HCLOUD_TOKEN to a read and write token of the project", err)
	}
	return err
}

func knownClusters(l listing) string {
	if ids := clusterIDs(l); len(ids) > 0 {
		return "the project has these cluster IDs: " + strings.Join(ids, ", ")
	}
	return "the project has nothing of any cluster"
}

func (r *Teardown) printf(format string, args ...any) { fmt.Fprintf(r.Out, format, args...) }
