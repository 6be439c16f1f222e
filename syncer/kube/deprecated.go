package kube

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Changes is a count that grows with every write.
//
// Deprecated: Use OnWrite.
func (s *Services) Changes() int64 { return s.changes.Load() }

// Overlay replaces the cached Services that our own writes have outdated.
//
// Deprecated: Use Latest.
func (s *Services) Overlay(cached map[string]*corev1.Service) {
	s.mu.Lock()
	keys := slices.Collect(maps.Keys(s.written))
	s.mu.Unlock()
	for _, key := range keys {
		if latest := s.Latest(key, cached[key]); latest != nil {
			cached[key] = latest
		}
	}
}
