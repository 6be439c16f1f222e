package spec

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// Edited returns a copy of the spec with other settings. edit may assign to the
// fields of the copy, of its Services and of their ports.
func (s *Spec) Edited(b *hetzner.Balancer, edit func(*Spec)) *Spec {
	edited := *s
	edited.Services, edited.Active, edited.Problems = nil, nil, slices.Clone(s.Problems)
	for _, original := range s.Services {
		service := *original
		service.Ports = slices.Clone(original.Ports)
		if edited.Services = append(edited.Services, &service); service.Role == ownership.Active {
			edited.Active = append(edited.Active, &service)
		}
	}
	edit(&edited)
	edited.PauseProblems = findPauses(edited.Services, b)
	edited.Paused = len(edited.PauseProblems) > 0
	return &edited
}
