package informer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const (
	pageSize      = 250
	relistTimeout = time.Minute
	// grace is how long an event may be on its way before it counts as missed.
	grace = 1500 * time.Millisecond
)

// Missed is an event that a watch did not deliver.
type Missed struct {
	Kind string
	Key  string
	// Event is "added", "changed" or "deleted".
	Event string
}

// versions maps keys to resource versions.
type versions map[string]string

// unexplained returns the objects that the listing shows differently although
// the cache has heard nothing of them from before the listing until now. The
// cache was not ahead when the listing began, so these need no order of
// versions, which an etcd restore would break.
func unexplained(kind string, before, listed, now versions) (missed []Missed) {
	for key, version := range listed {
		switch cached, known := now[key]; {
		case cached == version || cached != before[key]:
		case known:
			missed = append(missed, Missed{kind, key, "changed"})
		default:
			missed = append(missed, Missed{kind, key, "added"})
		}
	}
	for key, cached := range now {
		if _, exists := listed[key]; !exists && cached == before[key] {
			missed = append(missed, Missed{kind, key, "deleted"})
		}
	}
	slices.SortFunc(missed, func(a, b Missed) int { return strings.Compare(a.Key, b.Key) })
	return missed
}

func (r *resource[T]) relist(ctx context.Context) ([]Missed, error) {
	ctx, cancel := context.WithTimeout(ctx, relistTimeout)
	defer cancel()
	before := r.cached()
	listed, err := r.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("list %ss: %w", r.kind, err)
	}
	if len(unexplained(r.kind, before, listed, r.cached())) == 0 {
		return nil, nil
	}
	select {
	case <-time.After(grace):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	missed := unexplained(r.kind, before, listed, r.cached())
	if !slices.ContainsFunc(missed, func(m Missed) bool { return m.Event != "added" || !r.isGone(ctx, m.Key) }) {
		return nil, nil
	}
	return missed, r.replace(ctx)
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
