package syncer

import (
	"context"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/daemonenv"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
)

// PreviewSettings are the settings for a preview, and where they came from.
type PreviewSettings struct{ found daemonenv.Settings }

// FindSettings adds the running daemon's variables to environ, from which own was loaded.
// A pod without a kubeconfig is taken to be the daemon's, and keeps its own.
func FindSettings(ctx context.Context, clients *kube.Clients, environ []string, own *config.Config) PreviewSettings {
	if _, err := rest.InClusterConfig(); err == nil && os.Getenv("KUBECONFIG") == "" {
		return PreviewSettings{daemonenv.Settings{Config: own, Daemon: own}}
	}
	return PreviewSettings{daemonenv.Merge(environ, own, daemonenv.Read(ctx, clients, own.Namespace))}
}

// Config returns the settings with which to build the Syncer.
func (p PreviewSettings) Config() *config.Config { return p.found.Config }

// PreviewWith is Preview for a Syncer that was built from settings. Its result and its error say whose they are.
func (s *Syncer) PreviewWith(ctx context.Context, only string, settings PreviewSettings) (*Preview, error) {
	found := settings.found
	preview, err := s.preview(ctx, only, found.Daemon)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, prefixed("\n", strings.TrimSpace(daemonenv.Describe(found.Warning, found.Source))))
	}
	preview.Warning, preview.Settings = found.Warning, found.Source
	return preview, nil
}
