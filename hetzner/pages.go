package hetzner

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/samber/lo"
)

// pageSize is the largest page that Hetzner returns.
const pageSize = 50

// pagesFor is the number of requests that listing so many items takes.
func pagesFor(items int) int { return items/pageSize + 1 }

// byID keeps new items at the end of a listing, where they move no others.
var byID = []string{"id:asc"}

// paged returns a function that lists all items by ID, and converts them. Its calls must not overlap.
//
// It loses no item when pages shift. When an item is deleted, all later ones move forward. A reader that goes from
// page 1 to page 2 then misses the item that has moved to page 1. So it finds the last page and reads backwards:
// an item can only move to a page that is still to be read.
func paged[T, To any](
	list func(context.Context, hcloud.ListOpts) ([]T, *hcloud.Response, error), id func(T) int64, convert func(T) To,
) func(context.Context) ([]To, error) {
	lastPage := 1 // starting where the previous listing ended saves the search for the last page
	return func(ctx context.Context) ([]To, error) {
		found := map[int64]T{}
		read := func(page int) (position hcloud.Pagination, items int, err error) {
			listed, response, err := list(ctx, hcloud.ListOpts{Page: page, PerPage: pageSize})
			maps.Copy(found, lo.KeyBy(listed, id))
			position = lo.FromPtr(lo.FromPtr(response).Meta.Pagination)
			position.Page = cmp.Or(position.Page, page) // Hetzner may answer a page beyond the end with another page
			return position, len(listed), err
		}
		position, items, err := read(lastPage)
		for err == nil && position.NextPage > position.Page {
			position, items, err = read(max(position.NextPage, position.LastPage))
		}
		lastPage = position.Page
		for page := lastPage - 1; err == nil && page >= 1; page-- {
			if items == 0 {
				lastPage = page
			}
			_, items, err = read(page)
		}
		if err != nil {
			return nil, err
		}
		return mapEach(slices.Sorted(maps.Keys(found)), func(id int64) To { return convert(found[id]) }), nil
	}
}

func balancerReader(api *hcloud.Client) func(context.Context) ([]*Balancer, error) {
	list := func(ctx context.Context, page hcloud.ListOpts) ([]*hcloud.LoadBalancer, *hcloud.Response, error) {
		return api.LoadBalancer.List(ctx, hcloud.LoadBalancerListOpts{ListOpts: page, Sort: byID})
	}
	return paged(list, func(b *hcloud.LoadBalancer) int64 { return b.ID }, balancerFrom)
}

func serverListing(api *hcloud.Client) *listing[Servers] {
	list := func(ctx context.Context, page hcloud.ListOpts) ([]*hcloud.Server, *hcloud.Response, error) {
		return api.Server.List(ctx, hcloud.ServerListOpts{ListOpts: page, Sort: byID})
	}
	read := paged(list, func(s *hcloud.Server) int64 { return s.ID }, serverFrom)
	return newListing(func(ctx context.Context) (Servers, error) {
		all, err := read(ctx)
		return indexServers(all), err
	})
}

func networkListing(api *hcloud.Client) *listing[[]Network] {
	list := func(ctx context.Context, page hcloud.ListOpts) ([]*hcloud.Network, *hcloud.Response, error) {
		return api.Network.List(ctx, hcloud.NetworkListOpts{ListOpts: page, Sort: byID})
	}
	return newListing(paged(list, func(n *hcloud.Network) int64 { return n.ID }, networkFrom))
}

func certificateListing(api *hcloud.Client) *listing[[]Certificate] {
	list := func(ctx context.Context, page hcloud.ListOpts) ([]*hcloud.Certificate, *hcloud.Response, error) {
		return api.Certificate.List(ctx, hcloud.CertificateListOpts{ListOpts: page, Sort: byID})
	}
	return newListing(paged(list, func(c *hcloud.Certificate) int64 { return c.ID }, certificateFrom))
}

func typeListing(api *hcloud.Client) *listing[[]Type] {
	return newListing(func(ctx context.Context) ([]Type, error) {
		all, err := api.LoadBalancerType.All(ctx) // one page
		types := mapEach(all, typeFrom)
		slices.SortFunc(types, Type.compare)
		return types, err
	}).startingWith(Types)
}

func locationListing(api *hcloud.Client) *listing[[]Location] {
	return newListing(func(ctx context.Context) ([]Location, error) {
		all, err := api.Location.All(ctx) // one page
		return mapEach(all, func(l *hcloud.Location) Location { return Location{l.Name, string(l.NetworkZone)} }), err
	}).startingWith(KnownLocations)
}
