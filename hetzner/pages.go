package hetzner

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// pageSize is the largest page that Hetzner returns.
const pageSize = 50

// pagesFor is the number of requests that listing so many items takes.
func pagesFor(items int) int { return items/pageSize + 1 }

// byID keeps new items at the end of a listing, where they move no others.
var byID = []string{"id:asc"}

// pager lists one kind of resource without losing items when pages shift.
//
// When an item is deleted, all later ones move forward. A reader that goes from
// page 1 to page 2 then misses the item that has moved to page 1. The pager
// therefore finds the last page and reads backwards: an item can only move to a
// page that is still to be read.
type pager[T any] struct {
	list func(context.Context, hcloud.ListOpts) ([]T, *hcloud.Response, error)
	id   func(T) int64
	// lastPage is where the previous listing ended. Starting there saves the search.
	lastPage int
}

// all returns the items by ID. Calls must not overlap.
func (p *pager[T]) all(ctx context.Context) ([]T, error) {
	found := map[int64]T{}
	read := func(page int) (position hcloud.Pagination, items int, err error) {
		listed, response, err := p.list(ctx, hcloud.ListOpts{Page: page, PerPage: pageSize})
		if err != nil {
			return position, 0, err
		}
		for _, item := range listed {
			found[p.id(item)] = item
		}
		if response.Meta.Pagination != nil {
			position = *response.Meta.Pagination
		}
		// Hetzner may answer a page beyond the end with another page.
		position.Page = cmp.Or(position.Page, page)
		return position, len(listed), nil
	}
	position, items, err := read(max(p.lastPage, 1))
	for err == nil && position.NextPage > position.Page {
		position, items, err = read(max(position.NextPage, position.LastPage))
	}
	lastPage := position.Page
	for page := lastPage - 1; err == nil && page >= 1; page-- {
		if items == 0 {
			lastPage = page
		}
		_, items, err = read(page)
	}
	if err != nil {
		return nil, err
	}
	p.lastPage = lastPage
	return slices.SortedFunc(maps.Values(found), func(a, b T) int { return cmp.Compare(p.id(a), p.id(b)) }), nil
}

func balancerPager(api *hcloud.Client) *pager[*hcloud.LoadBalancer] {
	return &pager[*hcloud.LoadBalancer]{
		id: func(b *hcloud.LoadBalancer) int64 { return b.ID },
		list: func(ctx context.Context, page hcloud.ListOpts) ([]*hcloud.LoadBalancer, *hcloud.Response, error) {
			return api.LoadBalancer.List(ctx, hcloud.LoadBalancerListOpts{ListOpts: page, Sort: byID})
		},
	}
}

func serverListing(api *hcloud.Client) *listing[Servers] {
	pages := pager[*hcloud.Server]{
		id: func(s *hcloud.Server) int64 { return s.ID },
		list: func(ctx context.Context, page hcloud.ListOpts) ([]*hcloud.Server, *hcloud.Response, error) {
			return api.Server.List(ctx, hcloud.ServerListOpts{ListOpts: page, Sort: byID})
		},
	}
	return newListing(func(ctx context.Context) (Servers, error) {
		all, err := pages.all(ctx)
		return indexServers(mapEach(all, serverFrom)), err
	})
}

func networkListing(api *hcloud.Client) *listing[[]Network] {
	pages := pager[*hcloud.Network]{
		id: func(n *hcloud.Network) int64 { return n.ID },
		list: func(ctx context.Context, page hcloud.ListOpts) ([]*hcloud.Network, *hcloud.Response, error) {
			return api.Network.List(ctx, hcloud.NetworkListOpts{ListOpts: page, Sort: byID})
		},
	}
	return newListing(func(ctx context.Context) ([]Network, error) {
		all, err := pages.all(ctx)
		return mapEach(all, networkFrom), err
	})
}

func certificateListing(api *hcloud.Client) *listing[[]Certificate] {
	pages := pager[*hcloud.Certificate]{
		id: func(c *hcloud.Certificate) int64 { return c.ID },
		list: func(ctx context.Context, page hcloud.ListOpts) ([]*hcloud.Certificate, *hcloud.Response, error) {
			return api.Certificate.List(ctx, hcloud.CertificateListOpts{ListOpts: page, Sort: byID})
		},
	}
	return newListing(func(ctx context.Context) ([]Certificate, error) {
		all, err := pages.all(ctx)
		return mapEach(all, certificateFrom), err
	})
}

func typeListing(api *hcloud.Client) *listing[[]TypeInfo] {
	return newListing(func(ctx context.Context) ([]TypeInfo, error) {
		all, err := api.LoadBalancerType.All(ctx) // one page
		types := mapEach(all, typeInfoFrom)
		slices.SortFunc(types, func(a, b TypeInfo) int {
			return cmp.Or(cmp.Compare(a.MaxTargets, b.MaxTargets), cmp.Compare(a.MaxListeners, b.MaxListeners), cmp.Compare(a.Name, b.Name))
		})
		return types, err
	})
}
