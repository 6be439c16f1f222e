package config

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// kind is a type of value: how to read it, and how to describe it to somebody
// who got it wrong. parse is given text without surrounding spaces.
type kind[T any] struct {
	accepts string
	parse   func(string) (T, error)
}

// errRejected is a parse error with nothing to add to the kind's description.
var errRejected = errors.New("rejected")

func check[T any](value T, ok bool) (T, error) {
	if !ok {
		return value, errRejected
	}
	return value, nil
}

var boolean = kind[bool]{"true or false", func(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "t", "1", "yes", "y", "on":
		return true, nil
	case "false", "f", "0", "no", "n", "off":
		return false, nil
	}
	return false, errRejected
}}

func integer(least, most int) kind[int] {
	return kind[int]{fmt.Sprintf("a whole number from %d to %d", least, most), func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		return check(n, err == nil && least <= n && n <= most)
	}}
}

func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	return time.ParseDuration(strings.ToLower(unitGap.ReplaceAllString(text, "$1$2")))
}

var unitGap = regexp.MustCompile(`(\d)\s+([a-zA-Z])`)

// maxDuration is far above any useful interval, so a larger value is a typo.
const maxDuration = 24 * time.Hour

func duration(least time.Duration) kind[time.Duration] {
	accepts := fmt.Sprintf("seconds or a duration, from %v to 24h", least)
	return kind[time.Duration]{accepts, func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		return check(d, err == nil && least <= d && d <= maxDuration)
	}}
}

func seconds(least, most int) kind[int] {
	return kind[int]{fmt.Sprintf("%d to %d whole seconds", least, most), func(text string) (int, error) {
		d, err := parseDuration(text)
		n := int(d / time.Second)
		return check(n, err == nil && d%time.Second == 0 && least <= n && n <= most)
	}}
}

var percentage = kind[float64]{"a percentage from 0% to 90%", func(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(text, "%")), 64)
	return check(n/100, err == nil && 0 <= n && n <= 90)
}}

var separators = strings.NewReplacer("_", "-", " ", "-")

// fold makes the spellings of one name equal.
func fold(text string) string { return separators.Replace(strings.ToLower(text)) }

func oneOf[T ~string](names ...T) kind[T] {
	words := lo.Map(names, func(name T, _ int) string { return string(name) })
	last := len(words) - 1
	return kind[T]{strings.Join(words[:last], ", ") + " or " + words[last], func(text string) (T, error) {
		return check(lo.Find(names, func(name T) bool { return fold(string(name)) == fold(text) }))
	}}
}

// alias lets another spelling stand for a value.
func (k kind[T]) alias(spelling string, value T) kind[T] {
	return kind[T]{k.accepts, func(text string) (T, error) {
		if fold(text) == spelling {
			return value, nil
		}
		return k.parse(text)
	}}
}

// hetznerName is the name of something that Hetzner offers. Only the API knows whether it exists.
func hetznerName(accepts string) kind[string] {
	return kind[string]{accepts, func(text string) (string, error) {
		name := fold(text)
		return check(name, len(name) <= 32 && len(validation.IsDNS1123Label(name)) == 0)
	}}
}

// matching checks the length separately, because a counted repetition
// compiles to megabytes.
func matching(accepts, shape string, longest int) kind[string] {
	pattern := regexp.MustCompile(`^(?:` + shape + `)$`)
	return kind[string]{accepts, func(text string) (string, error) {
		return check(text,
			utf8.RuneCountInString(text) <= longest && utf8.ValidString(text) && pattern.MatchString(text))
	}}
}

// listOf reads a comma-separated set, and returns it sorted.
func listOf(accepts string, most int, item kind[string]) kind[[]string] {
	return kind[[]string]{accepts, func(text string) ([]string, error) {
		var values []string
		for _, part := range splitList(text) {
			value, err := item.parse(part)
			if err != nil {
				return nil, fmt.Errorf("%s is not %s", Quote(part), item.accepts)
			}
			values = append(values, value)
		}
		slices.Sort(values)
		values = slices.Compact(values)
		return check(values, len(values) > 0 && len(values) <= most)
	}}
}

// withSpaces lets a space separate the items of a list too. They must be in lower case and have none.
func withSpaces(list kind[[]string]) kind[[]string] {
	return kind[[]string]{list.accepts, func(text string) ([]string, error) {
		return list.parse(strings.Join(strings.Fields(strings.ToLower(text)), ","))
	}}
}

var locationList = withSpaces(listOf("up to 10 locations such as fsn1, nbg1, hel1", 10, locationName))

// longDuration needs a unit, because "2" may be meant as hours.
var longDuration = kind[time.Duration]{
	"a duration such as 30m or 48h, from 0s to 720h",
	func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
		return check(d, err == nil && 0 <= d && d <= 30*24*time.Hour)
	},
}

func splitList(text string) []string {
	parts := strings.Split(strings.ReplaceAll(text, "\n", ","), ",")
	return lo.Compact(lo.Map(parts, func(part string, _ int) string { return strings.TrimSpace(part) }))
}

func dnsName(accepts string, validate func(string) []string) kind[string] {
	return kind[string]{accepts, func(text string) (string, error) {
		name := strings.TrimSuffix(strings.ToLower(text), ".")
		_, notAnAddress := netip.ParseAddr(name)
		return check(name, len(validate(name)) == 0 && notAnAddress != nil)
	}}
}

var (
	resourceName = matching("a name of up to 128 characters", `\PC+`, 128)
	nameOrID     = matching("a name or an ID", `\PC+`, 128)
	labelValue   = matching("up to 63 letters, digits, '-', '_' and '.', with a letter or digit at both ends",
		`[[:alnum:]]([-\w.]*[[:alnum:]])?`, 63)
	namespaceName = dnsName("a namespace name", validation.IsDNS1123Label)
	secretName    = dnsName("the name of a Secret, without a namespace", validation.IsDNS1123Subdomain)
	hostName      = dnsName("a DNS name such as lb.example.com", validation.IsDNS1123Subdomain)
	domainName    = dnsName("a DNS name or a wildcard", func(name string) []string {
		return validation.IsDNS1123Subdomain(strings.TrimPrefix(name, "*."))
	})
	balancerType = hetznerName("a type such as lb21")
	portNumber   = integer(1, 65535)
	locationName = hetznerName("a location such as fsn1")
	zoneName     = hetznerName("a zone such as eu-central")

	algorithm       = oneOf("round_robin", "least_connections").alias("least-connection", "least_connections")
	targetMode      = oneOf(ByServer, ByLabel)
	deletePolicy    = oneOf(Delete, Retain)
	namespaceList   = listOf("namespaces, comma separated", 500, namespaceName)
	targetSource    = oneOf(TargetNodes, TargetEndpoints, TargetNone)
	drainPolicy     = oneOf(DrainAuto, DrainCordon, DrainOff).alias("false", DrainOff).alias("true", DrainAuto)
	spreadPolicy    = oneOf(SpreadOff, SpreadWarn, SpreadEvict).alias("false", SpreadOff)
	protocol        = oneOf("tcp", "http", "https")
	cookieName      = matching("up to 100 characters without spaces", `[!-~]+`, 100)
	cookieLifetime  = seconds(30, 86400)
	idleTimeout     = seconds(30, 300)
	certificateType = oneOf(Uploaded, Managed)
	certificateList = listOf("names or IDs, comma separated", 100, nameOrID)
	secretList      = listOf("names, comma separated", 50, secretName)
	domainList      = listOf("domains, comma separated", 100, domainName)
	checkInterval   = seconds(3, 60)
	checkTimeout    = seconds(1, 60)
	checkRetries    = integer(1, 5)
	checkHost       = matching("a host of up to 128 characters", `[^\s\pC%\\]+`, 128)
	statusCodeList  = listOf("up to 20 codes such as 200,3??", 20, statusCode)
)

var resourceID = kind[string]{"a numeric ID", func(text string) (string, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	return check(fmt.Sprint(id), err == nil && id > 0)
}}

var portList = withSpaces(listOf("port numbers or names, comma separated", 1000,
	matching("a port such as 53, 53/udp or dns", `[a-z0-9-]+(/(tcp|udp|sctp))?`, 68)))

var ipv4Address = kind[netip.Addr]{"an IPv4 address", func(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	return check(address, err == nil && address.Is4())
}}

var ipv4Range = kind[netip.Prefix]{"an IPv4 range such as 10.0.1.0/24", func(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	return check(prefix.Masked(), err == nil && prefix.Addr().Is4())
}}

var labelSelector = kind[labels.Selector]{
	"a label selector such as pool=edge,!spot",
	func(text string) (labels.Selector, error) {
		selector, err := labels.Parse(strings.Trim(text, ", "))
		return check(selector, err == nil)
	},
}

var urlPath = kind[string]{"a path of up to 255 characters without spaces", func(text string) (string, error) {
	path := "/" + strings.TrimPrefix(text, "/")
	return check(path, len(path) <= 256 && !strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' }))
}}

var statusCode = kind[string]{"a status code such as 200 or 2??", func(text string) (string, error) {
	code := strings.ReplaceAll(strings.ToLower(text), "x", "?")
	return check(code, statusCodeShape.MatchString(code))
}}

var statusCodeShape = regexp.MustCompile(`^([1-5?][\d?]{2}|([1-5?][\d?]?)?\*)$`)

var labelSet = kind[map[string]string]{
	"key=value pairs, comma separated, of up to 1 KiB in all",
	func(text string) (map[string]string, error) {
		if len(text) > 1<<10 { // the keys go into the records, which all Services have to fit into
			return nil, errRejected
		}
		set := map[string]string{}
		for _, pair := range splitList(text) {
			key, value, _ := strings.Cut(pair, "=")
			key, value = strings.TrimSpace(key), strings.TrimSpace(value)
			if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 {
				return nil, fmt.Errorf("%s is not a label", Quote(pair))
			}
			if prefix, _, ok := strings.Cut(key, "/"); ok && slices.Contains(reservedLabelPrefixes, prefix) {
				return nil, fmt.Errorf("the prefix %s/ is reserved", prefix)
			}
			set[key] = value
		}
		return set, nil
	},
}

var reservedLabelPrefixes = []string{"hetzner.cloud", "hcloud-lb-sync", "hcloud-ccm"}

// Quote makes text that a user wrote safe and short enough for a message.
func Quote(text string) string {
	const most = 120
	if len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(text[:most], "")) + "…"
	}
	return strconv.Quote(text)
}
