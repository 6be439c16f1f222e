package settings

import (
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
)

// checkDestinations keeps a Service from publishing the Nodes' SSH, or the node port of another Service.
func checkDestinations(c check) {
	if !c.limits.IsTenant(c.namespace) {
		c.limitDestinations(c.Config.DestinationPorts, "add this port to LBSYNC_DESTINATION_PORTS")
	}
}

// checkNodePorts is the same for tenants, who get no other port, not even for a health check.
func checkNodePorts(c check) {
	remedy := "add namespace " + c.namespace + " to LBSYNC_TRUSTED_NAMESPACES"
	c.limitDestinations(nil, remedy)
	for _, port := range c.service.Ports {
		setting := &port.Settings.CheckPort
		c.limitPort(setting, port.Live.Check.Port, nil, violation{
			fmt.Sprintf("port %d checking port %d on the Nodes", port.Port, setting.Value),
			"remove load-balancer.hetzner.cloud/health-check-port, or ask the operator to " + remedy,
		})
	}
}

func (c check) limitDestinations(allowed config.PortRanges, remedy string) {
	for _, port := range c.service.Ports {
		setting := &port.Settings.DestinationPort
		c.limitPort(setting, port.Live.Destination, allowed, violation{
			fmt.Sprintf("port %d leading to port %d on the Nodes", port.Port, setting.Value),
			"remove destination-port, or ask the operator to " + remedy,
		})
	}
}

// limitPort refuses a port of the Nodes that is neither the Service's own nor allowed. The live one may stay, unless it
// is a node port that the Service has given up: Kubernetes gives that to another Service.
func (c check) limitPort(setting *config.Setting[int], live int, allowed config.PortRanges, v violation) {
	port, mayStay := setting.Value, !c.service.GaveUp(live)
	isOwn := c.service.HasNodePort(port) || port == int(c.service.Service.Spec.HealthCheckNodePort)
	if port != 0 && !isOwn && !allowed.Has(port) && c.refuseUnless(port == live && mayStay, v) {
		*setting = config.Setting[int]{KeepLive: true}
	}
	setting.KeepLive = setting.KeepLive && mayStay
}

func checkCertificates(c check) {
	for _, port := range c.service.Ports {
		switch s := &port.Settings; {
		case s.Protocol.Value != "https":
		case s.CertificateType.Value == config.Managed:
			// A managed certificate with the stated name and domains is used instead of ordering one.
			for _, certificate := range c.Catalog.Certificates() {
				reused := certificate.Managed && certificate.Name == s.ManagedName.Value &&
					slices.Equal(certificate.Domains, s.ManagedDomains.Value)
				if reused && !c.mayServe(certificate, port.Live) {
					s.ManagedName.KeepLive = true
				}
			}
		case s.Certificates.Stated() || len(s.TLSSecrets.Value) == 0: // Secrets replace inherited certificates
			for _, reference := range s.Certificates.Value {
				certificate, found := c.Catalog.Certificate(reference)
				if found && !c.mayServe(certificate, port.Live) {
					s.Certificates.KeepLive = true
				}
			}
		}
	}
}

// mayServe reports a certificate that is not the tenant's. It may stay on a listener that has it.
func (c check) mayServe(certificate hetzner.Certificate, current hetzner.Listener) bool {
	if permits(certificate.Labels, c.namespace) || c.OwnerOf(certificate).Namespace == c.namespace {
		return true
	}
	c.Catalog.RecheckCertificates()
	what := "certificate " + config.Quote(certificate.Name)
	v := needsLabel(what,
		"remove it from the Service and name a TLS Secret of your own in hcloud-lb-sync/tls-secrets", c.namespace,
		"certificate", certificate.ID)
	if observe.IsOthersUpload(certificate, c.namespace) {
		v = violation{what + ", which comes from a Secret of another namespace,", OthersUploadRemedy(c.namespace)}
	}
	return !c.refuseUnless(slices.Contains(current.HTTP.Certificates, certificate.ID), v)
}
