package hetzner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// maxFirewallActions bounds the polls of one write. Hetzner answers with an action for each server.
const maxFirewallActions = 4 * idsPerPoll

// Firewall is a Cloud Firewall.
type Firewall struct {
	ID    int64
	Name  string
	Rules []FirewallRule
	// Servers are those that it is applied to, by ID or through a label selector.
	Servers []int64
}

// FirewallRule has Hetzner's own text, so that a rule can be written back exactly as it was read.
type FirewallRule struct {
	Direction      string   `json:"direction"`
	SourceIPs      []string `json:"source_ips,omitempty"`
	DestinationIPs []string `json:"destination_ips,omitempty"`
	Protocol       string   `json:"protocol"`
	Port           *string  `json:"port,omitempty"`
	Description    *string  `json:"description,omitempty"`
}

// firewallFrom reads the schema, because hcloud.Firewall rewrites addresses.
func firewallFrom(read schema.Firewall) *Firewall {
	f := &Firewall{ID: read.ID, Name: read.Name}
	for _, rule := range read.Rules {
		f.Rules = append(f.Rules, FirewallRule(rule))
	}
	for _, applied := range read.AppliedTo {
		for _, resource := range append(applied.AppliedToResources, applied) {
			if resource.Server != nil {
				f.Servers = append(f.Servers, resource.Server.ID)
			}
		}
	}
	return f
}

// Firewalls lists the firewalls of the project.
func (p *Project) Firewalls(ctx context.Context) ([]*Firewall, error) {
	list := func(ctx context.Context, page hcloud.ListOpts) ([]schema.Firewall, *hcloud.Response, error) {
		var reply schema.FirewallListResponse
		path := "/firewalls?sort=id:asc&" + page.Values().Encode()
		response, err := p.request(ctx, http.MethodGet, path, nil, &reply)
		return reply.Firewalls, response, err
	}
	all, err := paged(list, func(f schema.Firewall) int64 { return f.ID }, firewallFrom)(ctx)
	return all, classify(err)
}

// EditFirewall reads a firewall, writes the rules that edit returns, and waits until they apply. It returns the
// firewall as it then is. Hetzner replaces all rules and has no conditional write, so a write that cannot
// follow the read at once fails with ErrSuperseded.
func (p *Project) EditFirewall(
	ctx context.Context, id int64, edit func(*Firewall) (rules []FirewallRule, write bool),
) (*Firewall, error) {
	path := fmt.Sprint("/firewalls/", id)
	var read schema.FirewallGetResponse
	if _, err := p.request(ctx, http.MethodGet, path, nil, &read); err != nil {
		return nil, classify(err)
	}
	if read.Firewall.Rules == nil { // to take this for an empty list would delete every rule
		return nil, &Error{Kind: Unanswered, Message: "Hetzner's reply lacks the rules of the firewall"}
	}
	f, fresh := firewallFrom(read.Firewall), whileFresh(ctx, time.Now())
	rules, write := edit(f)
	if !write {
		return f, nil
	}
	body, _ := json.Marshal(map[string][]FirewallRule{"rules": append([]FirewallRule{}, rules...)}) // it has only texts
	var reply schema.FirewallActionSetRulesResponse
	if _, err := p.request(fresh, http.MethodPost, path+"/actions/set_rules", body, &reply); err != nil {
		return nil, classify(err)
	}
	written := *f
	written.Rules = rules
	return &written, p.await(ctx, reply.Actions[:min(len(reply.Actions), maxFirewallActions)])
}

func (p *Project) request(ctx context.Context, method, path string, body []byte, reply any) (*hcloud.Response, error) {
	request, err := p.api.NewRequest(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return p.api.Do(request, reply)
}

// await returns when all actions have ended, with the first failure.
func (p *Project) await(ctx context.Context, actions []schema.Action) (err error) {
	ended := make(chan error, len(actions))
	for _, action := range actions {
		p.connection.poller.add(hcloud.ActionFromSchema(action), &watch{done: func(err error) { ended <- err }})
	}
	for range actions {
		select {
		case failure := <-ended:
			err = cmp.Or(err, failure)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
