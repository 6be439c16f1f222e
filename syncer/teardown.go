package syncer

import (
	"context"
	"io"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/teardown"
)

// Teardown lists what the command's cluster has at Hetzner, and with --yes deletes it. It needs no Kubernetes.
func Teardown(ctx context.Context, c *config.Config, command config.Command, project *hetzner.Project, out io.Writer) error {
	return teardown.Run(ctx, project, teardown.Options{Cluster: command.Cluster, Delete: command.Yes, Config: c, Out: out})
}
