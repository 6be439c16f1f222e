package informer

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const (
	pageSize      = 250
	relistTimeout = 2 * time.Minute
	// grace is how long an event may be on its way before it counts as missed.
	grace = 1500 * time.Millisecond
)

// Missed names the objects of one kind whose events a watch did not deliver.
type Missed struct {
	Kind string
	Keys []string
}

// versions maps keys to resource versions.
type versions map[string]string

// unexplained returns the keys that the listing shows differently although the
// cache has heard nothing of them from before the listing until now. The cache
// was not ahead when the listing began, so this needs no order of versions,
// which an etcd restore would break.
func unexplained(before, listed, now versions) (keys []string) {
	for _, side := range []versions{listed, now} {
		for key := range side {
			if now[key] != listed[key] && now[key] == before[key] {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (r *resource[T]) relist(ctx context.Context) (Missed, error) {
	ctx, cancel := context.WithTimeout(ctx, relistTimeout)
	defer cancel()
	before := r.cached()
	listed, err := r.list(ctx)
	if err != nil {
		return Missed{}, fmt.Errorf("list %ss: %w", r.kind, err)
	}
	if len(unexplained(before, listed, r.cached())) == 0 {
		return Missed{}, nil
	}
	select {
	case <-time.After(grace):
	case <-ctx.Done():
		return Missed{}, ctx.Err()
	}
	keys := unexplained(before, listed, r.cached())
	if !slices.ContainsFunc(keys, func(key string) bool { return before[key] != "" || !r.isGone(ctx, key) }) {
		return Missed{}, nil
	}
	return Missed{r.kind, keys}, r.replace(ctx)
}

// isGone tells a missed addition from an object that came and went meanwhile.
func (r *resource[T]) isGone(ctx context.Context, key string) bool {
	name, _ := cache.ParseObjectName(key)
	_, err := r.lister.Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

func (r *resource[T]) cached() versions {
	objects := typed[T](r.store().List())
	cached := make(versions, len(objects))
	for _, object := range objects {
		cached[cache.MetaObjectToName(object).String()] = object.GetResourceVersion()
	}
	return cached
}

// list reads consistently and page by page. Versions tell all that is needed,
// so it asks for metadata only.
func (r *resource[T]) list(ctx context.Context) (versions, error) {
	listed := versions{}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := r.lister.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			listed[cache.MetaObjectToName(&page.Items[i]).String()] = page.Items[i].ResourceVersion
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return listed, nil
		}
	}
}
