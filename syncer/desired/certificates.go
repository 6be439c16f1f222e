package desired

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

const stagingLabel = "HC-Use-Staging-CA"

// certificateGrace is how long a deleted Service's certificates wait for its
// return. Let's Encrypt issues only a few for the same domains in a week.
func (b *builder) certificateGrace() time.Duration { return 5 * b.Config.ResyncInterval }

// certificatesFor returns the certificates of an HTTPS listener, if all are usable.
func (b *builder) certificatesFor(m *Member, s config.Settings, live hetzner.Listener) (ids []int64, ok bool) {
	managed := s.CertificateType.Value == config.Managed
	if s.CertificateType.Invalid || !managed && s.Certificates.Invalid || managed && (s.ManagedDomains.Invalid || s.ManagedName.Invalid || s.ManagedStaging.Invalid) {
		m.certificatesKnown = false
		return nil, false
	}
	if managed && len(s.ManagedDomains.Value) == 0 || !managed && len(s.Certificates.Value) == 0 {
		m.certificatesKnown = false
		m.report(problem.Problem{
			Reason: problem.CertificateMissing, Message: "an https listener needs a certificate, and none is stated",
			Remedy: fmt.Sprintf("set %s, or set %s to managed and %s; to pass TLS through, use the protocol tcp",
				config.Key("http-certificates").Name(), config.Key("certificate-type").Name(), config.Key("http-managed-certificate-domains").Name()),
		})
		return nil, false
	}
	need(&b.Needs.Certificates, b.routine())
	if managed {
		return b.managedCertificate(m, s, live)
	}
	ok = true
	for _, reference := range s.Certificates.Value {
		c, found := findByNameOrID(b.Project.Certificates.Items, reference, func(c hetzner.Certificate) (int64, string) { return c.ID, c.Name })
		if !found {
			need(&b.Needs.Certificates, b.doubt())
			m.report(problem.Problem{
				Reason: problem.CertificateMissing, Subject: reference,
				Message: fmt.Sprintf("%s: the project has no certificate %s", config.Key("http-certificates").Name(), config.Quote(reference)),
				Remedy:  "upload it, or use a name or ID from: hcloud certificate list",
			})
		}
		ids, ok = append(ids, c.ID), found && b.isUsable(m, c) && ok
	}
	return ids, ok
}

// findByNameOrID prefers an ID, as Hetzner's own tools do.
func findByNameOrID[T any](items []T, reference string, identify func(T) (int64, string)) (found T, ok bool) {
	for _, item := range items {
		id, name := identify(item)
		if strconv.FormatInt(id, 10) == reference {
			return item, true
		}
		if name == reference {
			found, ok = item, true
		}
	}
	return found, ok
}

func (b *builder) isUsable(m *Member, c hetzner.Certificate) bool {
	b.certificates[c.ID] = true
	switch {
	case c.Pending:
		b.await(&b.Needs.Certificates, c.Created)
		m.reportPending(c)
	case c.Failure != "":
		need(&b.Needs.Certificates, b.doubt())
		m.report(problem.Problem{
			Reason: problem.CertificateFailed, Subject: c.Name,
			Message: fmt.Sprintf("Hetzner could not issue or renew certificate %s: %s", config.Quote(c.Name), c.Failure),
			Remedy:  "check that each domain is on Hetzner DNS and that its CAA records allow Let's Encrypt",
		})
	}
	return !c.Pending && !c.Unissued
}

func (m *Member) reportPending(c hetzner.Certificate) {
	m.report(problem.Problem{
		Reason: problem.CertificatePending, Subject: c.Name, Notice: true,
		Message: "a certificate for " + problem.List(c.Domains) + " is being issued", Remedy: "wait; the listener gets it when it is ready",
	})
}

func (b *builder) managedCertificate(m *Member, s config.Settings, live hetzner.Listener) (ids []int64, ok bool) {
	m.managed = true
	labels := ownership.Labels(b.Config.ClusterID, m.Key)
	labels[ownership.LabelHCCM] = string(m.Service.UID)
	var found *hetzner.Certificate
	for _, c := range b.Project.Certificates.Items {
		inUse := slices.Contains(live.HTTP.Certificates, c.ID)
		fits := c.Managed && slices.Equal(c.Domains, s.ManagedDomains.Value) && (c.Labels[stagingLabel] == "true") == s.ManagedStaging.Value
		if fits && (inUse || found == nil && (b.ownsCertificate(m, c) || c.Name == s.ManagedName.Value)) {
			found = &c
		}
	}
	if found == nil {
		need(&b.Needs.Certificates, b.doubt())
		if s.ManagedStaging.Value {
			labels[stagingLabel] = "true"
		}
		wanted := hetzner.Certificate{Name: b.freeCertificateName(m, s), Domains: s.ManagedDomains.Value, Labels: labels}
		b.addBeside(hetzner.IssueCertificate{Certificate: wanted})
		m.reportPending(wanted)
		return nil, false
	}
	if b.ownsCertificate(m, *found) {
		relabelled := *found
		relabelled.Labels = maps.Clone(found.Labels)
		if maps.Copy(relabelled.Labels, labels); !maps.Equal(relabelled.Labels, found.Labels) {
			b.addBeside(hetzner.LabelCertificate{Certificate: relabelled})
		}
		if found.Failure != "" {
			b.addBeside(hetzner.RetryCertificate{Certificate: *found})
		}
	}
	return []int64{found.ID}, b.isUsable(m, *found)
}

func (b *builder) freeCertificateName(m *Member, s config.Settings) string {
	name := cmp.Or(s.ManagedName.Value, "ccm-managed-certificate-"+string(m.Service.UID))
	if !slices.ContainsFunc(b.Project.Certificates.Items, func(c hetzner.Certificate) bool { return c.Name == name }) {
		return name
	}
	digest := sha256.Sum256(fmt.Append(nil, m.Key, s.ManagedDomains.Value, s.ManagedStaging.Value))
	return fmt.Sprintf("%.119s-%x", name, digest[:4])
}

func (b *builder) addBeside(change hetzner.Change) {
	if !slices.ContainsFunc(b.Beside, func(other hetzner.Change) bool { return reflect.DeepEqual(change, other) }) {
		b.Beside = append(b.Beside, change)
	}
}

// ownsCertificate reports whether we, or HCCM before us, had c issued for the member.
func (b *builder) ownsCertificate(m *Member, c hetzner.Certificate) bool {
	if cluster := c.Labels[ownership.LabelCluster]; cluster != "" {
		ours := cluster == b.Config.ClusterID || m.Role == ownership.Active && slices.Contains(b.Config.TakeOverFrom, cluster)
		return c.Managed && ours && ownership.KeyIn(c.Labels) == m.Key
	}
	uid := c.Labels[ownership.LabelHCCM]
	return c.Managed && uid != "" && (uid == string(m.Record.UID) || m.Service != nil && uid == string(m.Service.UID))
}

// cleanCertificates deletes the members' own certificates that nothing uses.
func (b *builder) cleanCertificates() {
	for _, listener := range b.Want.Listeners {
		for _, id := range listener.HTTP.Certificates {
			b.certificates[id] = true
		}
	}
	for _, m := range b.Members {
		mayHaveSome := m.managed || m.Record.Certificates || m.settings.CertificateType.Value == config.Managed && m.Role == ownership.Leaving
		if !mayHaveSome {
			continue
		}
		left := m.Record.Left
		if m.Role != ownership.Active && (left.IsZero() || b.Now.Sub(left) < b.certificateGrace()) {
			m.managed = true
			b.WakeAt(cmp.Or(left, b.Now).Add(b.certificateGrace()))
			continue
		}
		need(&b.Needs.Certificates, b.routine())
		need(&b.Needs.Certificates, left)
		for _, c := range b.Project.Certificates.Items {
			if !b.ownsCertificate(m, c) {
				continue
			}
			m.managed = m.Role == ownership.Active
			usedElsewhere := slices.ContainsFunc(c.UsedBy, func(id int64) bool { return id != b.Have.ID && b.Project.Balancer(id) != nil })
			if m.certificatesKnown && !b.certificates[c.ID] && !usedElsewhere {
				b.addBeside(hetzner.DeleteCertificate{Certificate: c})
			}
		}
	}
}
