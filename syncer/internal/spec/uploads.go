package spec

import (
	"fmt"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/tlssecret"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// IsOthersUpload reports whether a certificate is the upload of another namespace. No label lets a Service name one.
func IsOthersUpload(c hetzner.Certificate, namespace string) bool {
	return tlssecret.IsUpload(c) && c.Labels[ownership.LabelNamespace] != namespace
}

// OthersUploadRemedy is for a Service that names the upload of another namespace.
func OthersUploadRemedy(namespace string) string {
	return fmt.Sprintf("remove it from %s, put a certificate and its key into a TLS Secret in namespace %s, and name that Secret in %s",
		annotation.HTTPCertificates.Name(), namespace, annotation.TLSSecrets.Name())
}
