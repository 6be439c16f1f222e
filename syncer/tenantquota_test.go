package syncer_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
)

// The quota refills one request a second, and the tenant makes two edits in that time.
func TestTenantsChurnLeavesQuotaForOthers(t *testing.T) {
	const services, pause = 2, time.Second
	for name, churn := range map[string]func(w *World, service string, round int){
		"changing ports": func(w *World, service string, round int) { w.EditService(service, Ports(int32(1000+round))) },
		"creating and deleting": func(w *World, service string, _ int) {
			if w.Service(service) == nil {
				w.AddService(service)
			} else {
				w.DeleteService(service)
			}
		},
		"adding Services that name certificates": func(w *World, _ string, round int) {
			w.AddService(fmt.Sprint("new-", time.Now().UnixMilli()), Ports(443),
				Set("name=shared", "protocol=https", fmt.Sprint("http-certificates=missing-", round), fmt.Sprint("network=missing-", round)))
		},
		"naming Primary IPs": func(w *World, service string, round int) {
			w.Vanish(service + "-ip")
			w.AddService(service+"-ip", at(fmt.Sprint("192.0.2.", round%250+1)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *World) {
				w.AddNode("node")
				w.AddService("other/web")
				for i := range services {
					w.AddService(fmt.Sprint("noisy-", i))
				}
				w.Start(shopIsTenant, "LBSYNC_TENANT_MAX_BALANCERS=8")
				w.AwaitReady("other/web")
				w.Cloud.SetQuota(0)
				round := 0
				churnUntil := func(done func() bool) {
					for ; !done(); round++ {
						for i := range services {
							churn(w, fmt.Sprint("noisy-", i), round)
							w.Wait(pause / services)
						}
					}
				}
				churnUntil(func() bool { return round == 8 })

				began, limit := time.Now(), 20*time.Second
				w.EditService("other/web", Ports(80, 81, 82))
				w.AddService("other/new")
				served := func() bool { return len(w.Balancer("other/web").Services) == 3 && w.Balancer("other/new") != nil }
				churnUntil(func() bool { return served() || time.Since(began) > limit })
				w.Expect(served(), "three changes of another namespace took over %v", limit)
			})
		})
	}
}
