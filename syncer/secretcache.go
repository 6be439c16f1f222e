package syncer

import (
	"context"
	"sync"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// secretCache holds the last read of each TLS Secret that a Service names. It is
// not an informer, because that needs the right to list, and would hold every Secret.
type secretCache struct {
	client corev1client.SecretsGetter
	reads  singleflight.Group

	mu     sync.Mutex
	byName map[types.NamespacedName]kube.Secret // the stages share it, so it is replaced, never modified
}

func (c *secretCache) all() map[types.NamespacedName]kube.Secret {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byName
}

// prune drops the Secrets that no Service asks for any more, so that their private keys leave memory.
func (c *secretCache) prune(readBefore time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byName = lo.OmitBy(c.byName, func(_ types.NamespacedName, secret kube.Secret) bool { return secret.ReadAt.Before(readBefore) })
}

// refresh reads a Secret unless it was read since notBefore. It tells one caller that the certificate is new.
func (c *secretCache) refresh(ctx context.Context, name types.NamespacedName, notBefore time.Time) (renewed bool) {
	_, _, _ = c.reads.Do(name.String(), func() (any, error) {
		if last := c.all()[name]; last.ReadAt.Before(notBefore) {
			secret := c.read(ctx, name)
			renewed = last.State != kube.Unread && secret.State == kube.Valid && secret.Pair.Digest != last.Pair.Digest
			c.mu.Lock()
			defer c.mu.Unlock()
			c.byName = lo.Assign(c.byName) // a copy
			c.byName[name] = secret
		}
		return nil, nil
	})
	return renewed
}

// read returns a failure as a state, so that it does not stop the rest of the reconcile.
func (c *secretCache) read(ctx context.Context, name types.NamespacedName) (secret kube.Secret) {
	began := time.Now()
	switch object, err := c.client.Secrets(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}); {
	case err == nil:
		secret = kube.ParseSecret(object)
	case apierrors.IsNotFound(err):
		secret = kube.Secret{State: kube.Missing, Cause: "it does not exist"}
	case apierrors.IsForbidden(err):
		secret = kube.Secret{State: kube.Forbidden}
	default:
		// Only the reason is kept. The error of a reply that cannot be decoded may quote it.
		secret = kube.Secret{State: kube.Unavailable, Cause: string(apierrors.ReasonForError(err))}
	}
	secret.ReadAt = began
	return secret
}

// readSecrets reads those that were not read since notBefore. If a certificate is new,
// it queues the Services of the namespace, because they share its upload.
func (s *Syncer) readSecrets(ctx context.Context, names []types.NamespacedName, notBefore time.Time) {
	ctx, cancel := context.WithTimeout(ctx, wait.APIRequestTimeout)
	defer cancel()
	for _, name := range names {
		if !s.Caches.secrets.refresh(ctx, name, notBefore) {
			continue
		}
		for _, service := range s.Caches.Served() {
			if service.Namespace == name.Namespace {
				s.enqueueService(ownership.Key(service), triggerSecret)
			}
		}
	}
}
