// This file finds our annotations wherever they stand, and checks each by itself.

package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// The reasons that only manifests can have.
const (
	// Invalid is for an annotation that Kubernetes would refuse.
	Invalid problem.Reason = "InvalidManifest"
	// NotChecked is for a part of the input about which nothing can be said.
	NotChecked problem.Reason = "NotChecked"
)

// maxDepth bounds Lists in Lists, and YAML in the strings of YAML.
const maxDepth = 8

var (
	annotationPrefixes = []string{"load-balancer.hetzner.cloud", "hcloud-lb-sync/", "robotlb/"}
	// hints are the parts of the prefixes, so that one is left after a typo.
	hints = []string{"load-balancer", "hetzner", "hcloud-", "lb-sync", "robotlb"}
	// placeholders begin what Flux, Terraform, Helm, kustomize or SOPS will replace.
	placeholders = []string{"${", "{{", "$(", "ENC["}
	// pointer matches the path of a JSON patch, and the name of a Helm parameter.
	pointer   = regexp.MustCompile(`[aA]nnotations[./]"?([^"]+)`)
	unescaper = strings.NewReplacer("~1", "/", `\`, "")
)

func containsAny(text string, parts []string) bool {
	return lo.SomeBy(parts, func(part string) bool { return strings.Contains(text, part) })
}

func isPlaceholder(text string) bool { return containsAny(text, placeholders) }

// isOurAnnotation also takes a misspelt name for one. The hints only save time.
func isOurAnnotation(name string) bool {
	return containsAny(strings.ToLower(name), hints) && config.IsOurs(name) && !isPlaceholder(name)
}

func textOf(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// annotationSearch reads a value token by token, so that its size costs no memory.
type annotationSearch struct {
	*manifests
	document *document
	tokens   *json.Decoder
	// service is the key of the whole Service whose annotations are read, or empty.
	service string
	depth   int
}

// addAnnotations looks for our annotations in the JSON that a document has at a path.
func (s *manifests) addAnnotations(d *document, path []string, value []byte, service string) {
	annotationSearch{manifests: s, service: service}.in(d, path, value)
}

func (s annotationSearch) in(d *document, path []string, value []byte) {
	if containsAny(strings.ToLower(string(value)), hints) {
		s.document, s.tokens = d, json.NewDecoder(bytes.NewReader(value))
		s.tokens.UseNumber()
		s.value(slices.Clone(path), "")
	}
}

// value reads the next value, which has a name unless it is in a list. It returns the value's first token.
func (s annotationSearch) value(path []string, name string) json.Token {
	token, _ := s.tokens.Token() // the JSON is valid
	text, isText := token.(string)
	switch {
	case name == "managedFields" || name == corev1.LastAppliedConfigAnnotation: // Kubernetes' own copies
		s.manifests = &manifests{}
	case isOurAnnotation(name):
		s.check(path, name, token)
	case name == "loadBalancerClass":
		s.report(path, problem.OfMistakes(problem.NotServed, config.MisspeltClass(text, s.classes))...)
	case isText && s.service == "" && s.depth < maxDepth && containsAny(text, hints):
		s.inText(path, text)
	}
	if _, opens := token.(json.Delim); !opens {
		return token
	}
	pointedAt := ""
	for i := 0; s.tokens.More(); i++ {
		step := strconv.Itoa(i)
		if token == json.Delim('{') {
			key, _ := s.tokens.Token()
			step = textOf(key)
		}
		name := step
		if step == "value" {
			name = pointedAt
		}
		child := s.value(append(path, step), name)
		if step != "path" && step != "name" {
			continue
		}
		if match := pointer.FindStringSubmatch(textOf(child)); match != nil {
			pointedAt = unescaper.Replace(match[1])
		}
	}
	_, _ = s.tokens.Token() // the closing bracket
	return token
}

// inText looks into a string that holds YAML, such as the values of an Argo CD Application, or an inline patch.
func (s annotationSearch) inText(path []string, text string) {
	if !strings.Contains(text, ": ") && !strings.Contains(text, `":`) {
		return
	}
	s.depth++
	line := s.document.lineOf(path...)
	if strings.Contains(text, "\n") {
		line++ // a block begins below its key
	}
	err := eachDocument(s.document.file, line, []byte(text), func(d *document, value []byte) { s.in(d, nil, value) })
	if err != nil && containsAny(text, annotationPrefixes) {
		s.report(path, notChecked("this text names our annotations, but cannot be read as YAML"))
	}
}

func (s annotationSearch) check(path []string, name string, value json.Token) {
	s.annotations++
	_, isText := value.(string)
	_, isMapOrList := value.(json.Delim)
	text := textOf(value)
	// A chart may put quotes around a number or a switch, so only in a Service is it certain that they are missing.
	if isMapOrList || s.service != "" && !isText && value != nil {
		s.report(path, Invalid.Warning(
			name+": YAML does not read the value as text, so Kubernetes refuses the Service",
			"write it in quotes, or put | after the colon",
		).About(name))
	}
	invalid, unknown := config.CheckAnnotations(map[string]string{name: text})
	s.report(path, problem.OfMistakes(problem.UnknownAnnotation, unknown)...)
	switch {
	case isMapOrList:
	case isPlaceholder(text):
		s.report(path, notChecked(name+": "+config.Quote(text)+" is not the final value"))
	default:
		s.report(path, problem.OfMistakes(problem.InvalidAnnotation, invalid)...)
	}
}

func (s annotationSearch) report(path []string, found ...problem.Problem) {
	for _, p := range found {
		s.findings = append(s.findings, finding{s.document.file, s.document.lineOf(path...), s.service, p})
	}
}
