package config

import (
	"strings"
	"testing"
)

// The names in the references of HCCM v1.39.0, of 2026-10-06, and in robotlb's README as it was on 2027-01-02.
const (
	hccmAnnotations = `algorithm-type certificate-type disable-private-ingress disable-public-network
		health-check-http-domain health-check-http-path health-check-http-validate-certificate health-check-interval
		health-check-port health-check-protocol health-check-retries health-check-timeout hostname http-certificates
		http-cookie-lifetime http-cookie-name http-managed-certificate-domains http-managed-certificate-name
		http-redirect-http http-status-codes http-sticky-sessions http-timeout-idle ipv4-rdns ipv6-disabled ipv6-rdns
		location name network-zone node-selector private-ipv4 private-subnet-ip-range protocol public-net-ipv4
		public-net-ipv6 type use-private-ip uses-proxyprotocol`
	hccmVariables = `ALGORITHM_TYPE=round_robin DISABLE_IPV6=true DISABLE_PRIVATE_INGRESS=true DISABLE_PUBLIC_NETWORK=true
		ENABLED=false HEALTH_CHECK_INTERVAL=10 HEALTH_CHECK_RETRIES=3 HEALTH_CHECK_TIMEOUT=15 LOCATION=fsn1
		NETWORK_ZONE=eu-central PRIVATE_SUBNET_IP_RANGE=10.0.1.0/24 TYPE=lb11 USES_PROXYPROTOCOL=true USE_PRIVATE_IP=true`
	robotlbAnnotations = `balancer=web balancer-type=lb11 lb-algorithm=least-connection lb-check-interval=5
		lb-location=hel1 lb-network=net lb-private-ip=10.10.10.10 lb-proxy-mode=false lb-retries=3 lb-timeout=3
		node-selector=pool!=a,!spot`
	robotlbVariables = `HCLOUD_TOKEN CLUSTER_NAME DEFAULT_NETWORK DYNAMIC_NODE_SELECTOR DEFAULT_LB_RETRIES
		DEFAULT_LB_TIMEOUT DEFAULT_LB_INTERVAL DEFAULT_LB_LOCATION DEFAULT_LB_TYPE DEFAULT_LB_ALGORITHM
		DEFAULT_LB_PROXY_MODE_ENABLED IPV6_INGRESS RESYNC_INTERVAL LOG_LEVEL`
)

func TestEveryAnnotationOfHCCMAndRobotlbIsRead(t *testing.T) {
	for _, key := range strings.Fields(hccmAnnotations) {
		if stated, unknown := ReadAnnotations(map[string]string{hccm + key: "1"}); len(stated) != 1 || unknown != nil {
			t.Errorf("%s: got %v, %v", key, stated, unknown)
		}
	}
	for _, pair := range strings.Fields(robotlbAnnotations) {
		key, text, _ := strings.Cut(pair, "=")
		if invalid, unknown := CheckAnnotations(map[string]string{robotlb + key: text}); invalid != nil || unknown != nil {
			t.Errorf("%s: got %v, %v", key, invalid, unknown)
		}
	}
}

func TestEveryVariableOfHCCMWorksAndThoseOfRobotlbAreExplained(t *testing.T) {
	for _, pair := range strings.Fields(hccmVariables) {
		if c, err := Load([]string{hccmVariable + pair}, false); err != nil || c.Unknown != nil {
			t.Errorf("%s: got %v, %v", pair, err, c.Unknown)
		}
	}
	for _, name := range strings.Fields(robotlbVariables) {
		c, _ := Load([]string{"ROBOTLB_" + name + "=secret", "ROBOTLB_SERVICE_HOST=10.0.0.1"}, false)
		if len(c.Unknown) != 1 || c.Unknown[0].Remedy == "" || strings.Contains(c.Unknown[0].Error(), "secret") {
			t.Errorf("%s: got %v", name, c.Unknown)
		}
	}
}

func TestAnnotationsAreCheckedWithoutAService(t *testing.T) {
	for annotation, want := range map[[2]string][2]int{
		{hccm + "type", "LB21"}:                    {0, 0},
		{hccm + "type", "lb99"}:                    {1, 0},
		{hccm + "network-zone", "EU central"}:      {0, 0},
		{own + "locations", "fsn1, NBG1"}:          {0, 0},
		{own + "locations", "fsn1,muc1"}:           {1, 0},
		{own + "ports", "80: {protocol: x, y: 1}"}: {1, 1},
		{own + "ports", "80:"}:                     {0, 0},
		{own + "ports", "!!null [a]"}:              {1, 0},
		{own + "ports", "80: !!null [a]"}:          {1, 0},
		{own + "ports", "80: !!map [a]"}:           {1, 0},
		{own + "protcet", "true"}:                  {0, 1},
	} {
		invalid, unknown := CheckAnnotations(map[string]string{annotation[0]: annotation[1]})
		if [2]int{len(invalid), len(unknown)} != want {
			t.Errorf("%v: got %v, %v", annotation, invalid, unknown)
		}
	}
}

func TestEveryDefaultIsValid(t *testing.T) {
	for _, row := range annotations {
		if _, mistakes := (Settings{}).With(Layer{{row.key, row.name, row.fallback}}, Default); mistakes != nil {
			t.Error(mistakes)
		}
	}
}
