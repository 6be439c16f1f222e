package config

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
)

// PortLayer is what the annotation "ports" says about one port. Its values are not checked yet, so that one bad entry
// does not invalidate the others.
type PortLayer struct {
	// Port is a port's number or name.
	Port  string
	Layer Layer
	// Unknown are the keys that are not listener settings.
	Unknown []Mistake
}

// NamesPort reports whether a text is the name of a port, its number, or its number and protocol such as 53/udp.
func NamesPort(text string, port corev1.ServicePort) bool {
	number := strconv.Itoa(int(port.Port))
	return text == number || strings.EqualFold(text, number+"/"+string(port.Protocol)) ||
		text != "" && text == port.Name
}

// listenerKeys is set in init, because the table of annotations refers to the parser that uses it.
var listenerKeys []string

func init() {
	for _, row := range annotations {
		if row.scope == ListenerScope {
			listenerKeys = append(listenerKeys, string(row.key))
		}
	}
}

var portLayers = kind[[]PortLayer]{"a YAML map from ports to listener settings", parsePorts}

func parsePorts(text string) (layers []PortLayer, err error) {
	// A tree of nodes keeps aliases unexpanded, and scalars as they were typed.
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, errors.New(Quote(err.Error()))
	}
	if len(document.Content) == 0 {
		return nil, nil
	}
	unknowns := 0
	err = eachPair(document.Content[0], func(port string, settings *yaml.Node) error {
		layer, place := PortLayer{Port: port}, own+"ports, port "+Quote(port)
		err := eachPair(settings, func(typed string, value *yaml.Node) error {
			text, err := flatten(value)
			key, name := fold(path.Base(typed)), place+", "+Quote(typed)
			if !slices.Contains(listenerKeys, key) {
				mistake := unknown(key, listenerKeys, unknowns)
				if meant := meantRestriction(key, text, true); meant != "" {
					mistake = misspelt(key, "the annotation "+meant+" outside of ports")
				}
				mistake.Name, mistake.Message = name, place+": "+mistake.Message
				layer.Unknown = append(layer.Unknown, mistake)
				unknowns++
			} else if text != "" {
				layer.Layer = append(layer.Layer, Entry{Key(key), name, text})
			}
			return err
		})
		layers = append(layers, layer)
		return err
	})
	return layers, err
}

func eachPair(node *yaml.Node, visit func(key string, value *yaml.Node) error) error {
	isEmpty := node.Tag == "!!null" && node.Content == nil // a list can have that tag too
	if node.Kind != yaml.MappingNode && !isEmpty {
		return fmt.Errorf("line %d should be a map, without YAML aliases", node.Line)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := strings.ToLower(strings.TrimSpace(pair[0].Value))
		if seen[key] {
			return fmt.Errorf("%s stands twice", Quote(key))
		}
		seen[key] = true
		if err := visit(key, pair[1]); err != nil {
			return err
		}
	}
	return nil
}

// flatten writes a scalar or a list of scalars as an annotation would.
func flatten(node *yaml.Node) (string, error) {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	var texts []string
	for _, item := range items {
		if item.Kind != yaml.ScalarNode {
			return "", fmt.Errorf("line %d should be a value or a list of values, without YAML aliases", item.Line)
		}
		if item.Tag != "!!null" {
			texts = append(texts, strings.TrimSpace(item.Value))
		}
	}
	return strings.Join(texts, ","), nil
}
