package observe

import (
	"strings"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/tlssecret"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// Secrets answers lookups from the TLS Secrets that were read earlier. Like the
// Catalog, it notes what has to be read, or read again, for the answers to hold.
type Secrets struct {
	known    map[cache.ObjectName]tlssecret.Secret
	resolver ownership.Resolver
	catalog  *Catalog

	needs map[cache.ObjectName]time.Time
}

func newSecrets(in Input, catalog *Catalog) *Secrets {
	return &Secrets{known: in.Secrets, resolver: in.Resolver, catalog: catalog}
}

// Needs returns the Secrets to read, each with the time from which a read is new enough.
func (s *Secrets) Needs() map[cache.ObjectName]time.Time { return s.needs }

// Get returns a Secret. There is no watch, so it also has the key queued for the next read.
func (s *Secrets) Get(namespace, name string) tlssecret.Secret {
	c, key := s.catalog, cache.NewObjectName(namespace, name)
	secret, maxAge := s.known[key], c.timings.SecretMaxAge
	if secret.State != tlssecret.Valid {
		// Soon after an edit, somebody is probably about to create or correct the Secret.
		maxAge = min(max(c.now.Sub(c.editedAt)/4, timing.MinPoll), maxAge)
	}
	expiry := secret.ReadAt.Add(maxAge)
	if expiry.After(c.now) && !secret.ReadAt.Before(c.editedAt) {
		c.requeue(expiry)
		return secret
	}
	if s.needs == nil {
		s.needs = map[cache.ObjectName]time.Time{}
	}
	s.needs[key] = c.now
	return secret
}

// Served returns all Services of a namespace that we serve. They share what is uploaded from its Secrets.
func (s *Secrets) Served(namespace string) (served []ownership.Member) {
	for key, service := range s.resolver.Services {
		if service.Namespace == namespace && ownership.Serves(s.resolver.Config, service) {
			served = append(served, ownership.Member{Key: key, Role: ownership.Active, Service: service, Record: s.resolver.Records[key]})
		}
	}
	return served
}

// HasCertificateRecord reports whether any Service of a namespace is recorded as having certificates.
func (s *Secrets) HasCertificateRecord(namespace string) bool {
	for key, known := range s.resolver.Records {
		if known.Certificates && strings.HasPrefix(key, namespace+"/") {
			return true
		}
	}
	return false
}
