// Package firewall decides which rules the operator's firewall needs, and which steps wait for them.
// It sends no request.
package firewall

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

const (
	// markPrefix and the cluster's ID are the description of our rules.
	markPrefix = "hcloud-lb-sync cluster="
	// addressesPerRule is Hetzner's limit.
	addressesPerRule = 100
	// These are Kubernetes' default node ports.
	firstNodePort, lastNodePort = 30000, 32767
)

// Mark returns the cluster that has written a rule. marked is false for a rule of the operator.
func Mark(rule hetzner.FirewallRule) (cluster string, marked bool) {
	text, marked := strings.CutPrefix(ptr.Deref(rule.Description, ""), markPrefix)
	// Release 16a6bed added the IDs of the balancers.
	cluster, ids, _ := strings.Cut(text, " balancers=")
	if !marked || strings.Contains(cluster+ids, " ") {
		return "", false
	}
	return cluster, true
}

// split returns the rules of a cluster, and all others.
func split(rules []hetzner.FirewallRule, cluster string) (own, others []hetzner.FirewallRule) {
	return lo.FilterReject(rules, func(rule hetzner.FirewallRule, _ int) bool {
		markedFor, marked := Mark(rule)
		return marked && markedFor == cluster
	})
}

// Opening lets one address reach a port, or a range of ports.
type Opening struct{ Ports, Source string }

// Openings are what rules allow, in a form that does not depend on how they are divided or ordered.
type Openings = sets.Set[Opening]

// OpeningsOf returns what the rules of a cluster allow.
func OpeningsOf(rules []hetzner.FirewallRule, cluster string) Openings {
	openings := Openings{}
	own, _ := split(rules, cluster)
	for _, rule := range own {
		for _, source := range rule.SourceIPs {
			openings.Insert(Opening{ptr.Deref(rule.Port, ""), source})
		}
	}
	return openings
}

// Source returns a balancer's address as a rule has it.
func Source(b *hetzner.Balancer) string { return b.IPv4.IP + "/32" }

// PortsFor returns the ports of the rule that opens a port. All node ports share one rule: a balancer connects
// only to the ports that its listeners name, so a rule for each would protect nothing more.
func PortsFor(port int) string {
	if firstNodePort <= port && port <= lastNodePort {
		return fmt.Sprintf("%d-%d", firstNodePort, lastNodePort)
	}
	return strconv.Itoa(port)
}

// rulesFor returns one rule for each port or range, or several if it has more addresses than one may have.
func rulesFor(openings Openings, cluster string) (rules []hetzner.FirewallRule) {
	sources := map[string][]string{}
	for opening := range openings {
		sources[opening.Ports] = append(sources[opening.Ports], opening.Source)
	}
	for _, ports := range slices.Sorted(maps.Keys(sources)) {
		slices.Sort(sources[ports])
		for addresses := range slices.Chunk(sources[ports], addressesPerRule) {
			rules = append(rules, hetzner.FirewallRule{
				Direction: "in", Protocol: "tcp", Port: &ports, SourceIPs: addresses,
				Description: new(markPrefix + cluster),
			})
		}
	}
	return rules
}

// Describe puts openings in words, with one text for each rule.
func Describe(openings Openings) []string {
	return lo.Map(rulesFor(openings, ""), func(rule hetzner.FirewallRule, _ int) string {
		return fmt.Sprintf("tcp %s from %s", *rule.Port, strings.Join(rule.SourceIPs, ", "))
	})
}

// hasPort reports whether a rule's port, range or "any" includes a port.
func hasPort(ports string, port int) bool {
	portRange, err := utilnet.ParsePortRange(ports)
	return ports == "any" || err == nil && portRange.Contains(port)
}

// admits reports whether one of the rules lets an address reach a TCP port.
func admits(rules []hetzner.FirewallRule, source string, port int) bool {
	address, _ := netip.ParseAddr(source)
	hasAddress := func(cidr string) bool {
		prefix, _ := netip.ParsePrefix(cidr)
		return prefix.Contains(address)
	}
	return slices.ContainsFunc(rules, func(rule hetzner.FirewallRule) bool {
		return rule.Direction == "in" && rule.Protocol == "tcp" && hasPort(ptr.Deref(rule.Port, ""), port) &&
			slices.ContainsFunc(rule.SourceIPs, hasAddress)
	})
}
