package cli

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
)

// risk is a change that is hard to take back, or that clients notice.
type risk struct {
	Kind     riskKind `json:"kind"`
	Services []string `json:"services"`
	Message  string   `json:"message"`

	// isLive is false for a new balancer, whose ports are expected to open.
	isLive bool
}

type riskKind string

const (
	becomesPublic riskKind = "public"
	addressLost   riskKind = "address"
	trafficGap    riskKind = "gap"
)

func byKind(a, b risk) int {
	order := []riskKind{becomesPublic, addressLost, trafficGap}
	return slices.Index(order, a.Kind) - slices.Index(order, b.Kind)
}

// findRisks takes nil for a balancer that does not exist.
func findRisks(before, after *hetzner.Balancer, r *syncer.StageResult) (found []risk) {
	add := func(kind riskKind, format string, args ...any) {
		found = append(found, risk{Kind: kind, Message: fmt.Sprintf(format, args...)})
	}
	for _, port := range lo.Without(publicPorts(after), publicPorts(before)...) {
		add(becomesPublic, "port %d becomes reachable from the internet", port)
	}
	if before == nil {
		return found
	}
	for _, message := range lostAddresses(before, after) {
		add(addressLost, "%s", message)
	}
	for _, port := range lo.Without(openPorts(before), openPorts(after)...) {
		add(trafficGap, "port %d is closed", port)
	}
	for _, step := range r.Plan.All() {
		if step.Gap != "" {
			add(trafficGap, "%s", step.Gap)
		}
	}
	for _, old := range before.Listeners {
		l, stays := r.Wanted.Balancer.Listener(old.Port)
		if stays && after != nil && l.Proxy != old.Proxy {
			add(trafficGap, "port %d changes its use of the PROXY protocol, "+
				"so requests fail while the pods expect the other setting", l.Port)
		}
	}
	return found
}

// withRetirement adds the addresses of a balancer whose location has left the list. Traffic moves without a gap.
func withRetirement(found []risk, b *hetzner.Balancer, deleted bool) []risk {
	messages := []string{"its addresses stop answering: the balancer is retained without its ports"}
	if deleted {
		messages = lostAddresses(b, nil)
	}
	for _, message := range messages {
		found = append(found, risk{Kind: addressLost, Message: message + " when it retires"})
	}
	return found
}

func openPorts(b *hetzner.Balancer) (ports []int) {
	for _, listener := range lo.FromPtr(b).Listeners {
		ports = append(ports, listener.Occupies()...)
	}
	return hetzner.SortedSet(ports)
}

func publicPorts(b *hetzner.Balancer) []int {
	if b == nil || !b.Public {
		return nil
	}
	return openPorts(b)
}

func lostAddresses(before, after *hetzner.Balancer) (messages []string) {
	public := map[string]int64{before.IPv4.IP: before.IPv4.PrimaryIP, before.IPv6.IP: before.IPv6.PrimaryIP}
	for ip, primaryIP := range public {
		switch {
		case ip == "" || !before.Public:
		case after == nil && primaryIP != 0:
			messages = append(messages, "address "+ip+" stops answering: the balancer goes, and the Primary IP stays")
		case after == nil:
			messages = append(messages, "address "+ip+" is lost for good: the balancer is deleted")
		case !after.Public:
			messages = append(messages, "address "+ip+" stops answering: the balancer becomes private")
		}
	}
	slices.Sort(messages)
	private := before.Attachment
	if private.IP != "" && (after == nil || !private.Satisfies(after.Attachment)) {
		messages = append(messages, "private address "+private.IP+" is lost")
	}
	return messages
}
