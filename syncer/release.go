package syncer

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// letGo removes our conditions and then our finalizers from a Service.
func letGo(ctx context.Context, services *kube.Services, service *corev1.Service, recordedClass string, clearAddresses bool) (err error) {
	status := report.WithoutConditions(service.Status)
	if clearAddresses {
		status.LoadBalancer.Ingress = nil
	}
	if !equality.Semantic.DeepEqual(status, service.Status) {
		service, err = services.SetStatus(ctx, service, status)
	}
	if err == nil {
		if kept := ownership.WithoutFinalizers(service, recordedClass); len(kept) != len(service.Finalizers) {
			_, err = services.SetFinalizers(ctx, service, kept)
		}
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Release lets go of every Service that we hold, for an uninstall. Balancers,
// addresses and records stay, so HCCM or a later installation can carry on.
func Release(ctx context.Context, c *config.Config, clients *kube.Clients, out io.Writer) error {
	records, services := record.NewStore(clients.Core, c.Namespace), kube.NewServices(clients.Core)
	if err := records.Load(ctx); err != nil {
		return err
	}
	all, err := clients.Core.Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the Services: %w", err)
	}
	released := 0
	for _, service := range all.Items {
		key := ownership.Key(&service)
		ours := records.All()[key].UID == service.UID && ownership.HasFinalizer(&service)
		if !ours && !ownership.HasOwnFinalizer(&service) && !report.HasConditions(&service) {
			continue
		}
		released++
		if c.DryRun {
			fmt.Fprintln(out, "would release", key)
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live, err := services.Live(ctx, key)
			if live == nil || err != nil {
				return err
			}
			return letGo(ctx, services, live, ownership.Class(live), false)
		})
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "released", key)
	}
	_, err = fmt.Fprintf(out, "%d Services; their balancers are kept, and Hetzner goes on billing them\n", released)
	return err
}
