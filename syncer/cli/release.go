package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// release takes our finalizers and conditions off the Services, for an uninstall.
// Balancers, addresses and records stay, so HCCM or a later installation can take over.
func (a *App) release(ctx context.Context) error {
	if err := a.connectCluster(); err != nil {
		return err
	}
	daemon, err := a.runningDaemon(ctx)
	if err != nil {
		return err
	}
	if daemon.Running {
		return fmt.Errorf("the daemon is still running, as %s in namespace %s, and would put the finalizers back; "+
			"scale it to zero first", daemon.Holder, daemon.Namespace)
	}
	installed, err := a.findInstallation(ctx)
	if err != nil {
		return err
	}
	records, err := a.recordsIn(ctx, a.config.Namespace)
	if err != nil {
		return err
	}
	all, err := a.clients.Core.Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the Services: %w", err)
	}
	marked := lo.Filter(lo.ToSlicePtr(all.Items), func(s *corev1.Service, _ int) bool {
		return ownership.HasOwnFinalizer(s) || ownership.HasFinalizer(s) && records[s.UID] != nil || report.HasConditions(s)
	})
	others, err := a.otherOwners(ctx, lo.Filter(marked, func(s *corev1.Service, _ int) bool { return records[s.UID] == nil }))
	if err != nil {
		return err
	}
	for _, service := range marked {
		key := ownership.Key(service)
		if others[key] != "" {
			say(a.process.Out, "skipped %s: it belongs to the installation in namespace %s", key, others[key])
			continue
		}
		if err := a.releaseService(ctx, key); err != nil {
			return err
		}
		a.warnAboutHCCM(service, records[service.UID])
	}
	if installed == nil && len(others) > 0 {
		return fmt.Errorf("namespace %s has no installation, so Services were skipped; "+
			"name the daemon's namespace with -n", a.config.Namespace)
	}
	say(a.process.Out, "%s of the installation in namespace %s; "+
		"the balancers are kept, and Hetzner continues to bill them", problem.Count(len(marked)-len(others), "Service"), a.config.Namespace)
	return nil
}

func (a *App) releaseService(ctx context.Context, key string) error {
	if a.config.DryRun {
		say(a.process.Out, "would release %s", key)
		return nil
	}
	services := kube.NewServices(a.clients.Core)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := services.Live(ctx, key)
		if live == nil || err != nil {
			return err
		}
		return syncer.ReleaseService(ctx, services, live, ownership.Class(live), false)
	})
	if err == nil {
		say(a.process.Out, "released %s", key)
	}
	return err
}

// recordedBalancers has the ID of each balancer of a Service by its location, which is empty for the usual one.
type recordedBalancers map[string]int64

// recordsIn returns what an installation has recorded, by the UID of the Service.
func (a *App) recordsIn(ctx context.Context, namespace string) (map[types.UID]recordedBalancers, error) {
	store, byUID := record.NewStore(a.clients.Core, namespace), map[types.UID]recordedBalancers{}
	err := store.Load(ctx)
	for key, known := range store.All() {
		_, location := record.SplitKey(key)
		byUID[known.UID] = lo.Assign(byUID[known.UID], recordedBalancers{location: known.Balancer.ID})
	}
	return byUID, err
}

// warnAboutHCCM names the balancers of a Service that HCCM will neither update nor delete.
func (a *App) warnAboutHCCM(service *corev1.Service, balancers recordedBalancers) {
	for _, location := range slices.Sorted(maps.Keys(balancers)) {
		switch id := balancers[location]; {
		case id == 0:
		case location != "":
			say(a.process.Out, "  HCCM will not find its balancer in %s (ID %s); "+
				"once you no longer need it, run: hcloud load-balancer delete %[2]s", location, id)
		case ownership.Class(service) != "":
			say(a.process.Out, "  HCCM will not find its balancer (ID %s): the Service has a class", id)
		}
	}
}

// otherOwners names, by key, the namespace of the other installation that a Service belongs to. All use the same
// finalizers and conditions. So the records decide.
func (a *App) otherOwners(ctx context.Context, services []*corev1.Service) (map[string]string, error) {
	if len(services) == 0 {
		return nil, nil
	}
	others := map[string]string{}
	installations, err := a.listInstallations(ctx)
	for _, configMap := range installations {
		records, failure := a.recordsIn(ctx, configMap.Namespace)
		err = cmp.Or(err, failure)
		for _, service := range services {
			if records[service.UID] != nil {
				others[ownership.Key(service)] = configMap.Namespace
			}
		}
	}
	return others, err
}
