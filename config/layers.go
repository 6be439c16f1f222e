package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
)

const maxValueSize = 16 << 10

var errTooLong = errors.New("it is longer than 16 KiB")

// Entry is one setting as the user wrote it.
type Entry struct {
	Key  Key
	Name string // the annotation or variable, for messages
	Text string
}

// Layer is the settings from one source. Of two entries for a key, the later counts.
type Layer []Entry

// Find returns the entry that counts for key.
func (l Layer) Find(key Key) (Entry, bool) {
	entry, _, found := lo.FindLastIndexOf(l, func(e Entry) bool { return e.Key == key })
	return entry, found
}

// Mistake is a name or a value that could not be used.
type Mistake struct {
	Name    string
	Message string
	Remedy  string
	// Restricts means that the name is close to a setting that keeps ports off the internet.
	Restricts bool
}

func (m Mistake) Error() string { return m.Message + "; " + m.Remedy }

func invalid(name, text, accepts string, cause error) Mistake {
	message := fmt.Sprintf("%s: %s is not valid", name, Quote(text))
	if !errors.Is(cause, errRejected) {
		message += ": " + cause.Error()
	}
	return Mistake{Name: name, Message: message, Remedy: "use " + accepts}
}

// ReadAnnotations picks the settings out of a Service's annotations. It also returns the unknown names under the
// prefixes that are read, and misspelt restrictions under any prefix.
func ReadAnnotations(all map[string]string) (stated Layer, unknowns []Mistake) {
	var fromRobotlb Layer
	for _, name := range slices.Sorted(maps.Keys(all)) {
		row, text := byName[name], strings.TrimSpace(all[name])
		switch {
		case row == nil:
			unknowns = appendUnknownAnnotation(unknowns, name, text)
		case text == "" && !row.blank:
		case strings.HasPrefix(name, robotlb):
			fromRobotlb = append(fromRobotlb, robotlbEntries(Entry{row.key, name, text})...)
		default:
			stated = append(stated, Entry{row.key, name, text})
		}
	}
	return append(fromRobotlb, stated...), unknowns
}

// CheckAnnotations checks names and values without a Service or Hetzner's API. So types, locations and zones are
// compared with the built-in lists.
func CheckAnnotations(all map[string]string) (invalid, unknown []Mistake) {
	stated, unknown := ReadAnnotations(all)
	settings, invalid := Settings{}.With(stated, Annotation)
	for _, port := range settings.Ports.Value {
		_, ofPort := Settings{}.With(port.Layer, Annotation)
		invalid, unknown = append(invalid, ofPort...), append(unknown, port.Unknown...)
	}
	for _, entry := range stated {
		known, names := knownValues[entry.Key], []string{entry.Text}
		if entry.Key == LocationsKey {
			names = settings.Locations.Value
		}
		typo, found := lo.Find(names, func(name string) bool { return !slices.Contains(known, fold(name)) })
		if found && known != nil && typo != "" && entry.IsValid() {
			invalid = append(invalid, Mistake{
				Name:    entry.Name,
				Remedy:  "use one of " + strings.Join(known, ", ") + "; the daemon also accepts any that Hetzner has added since this release",
				Message: entry.Name + ": " + Quote(typo) + " is not known to this release",
			})
		}
	}
	return invalid, unknown
}

// SameSettings reports whether ReadAnnotations finds the same settings in two sets
// of annotations. Its cost does not grow with their number, so it suits event handlers.
func SameSettings(a, b map[string]string) bool {
	for name, row := range byName {
		textA, inA := a[name]
		textB, inB := b[name]
		if strings.TrimSpace(textA) != strings.TrimSpace(textB) || row.blank && inA != inB {
			return false
		}
	}
	return true
}

// robotlbEntries adds what a robotlb annotation implies.
func robotlbEntries(entry Entry) Layer {
	switch {
	case entry.Key == NetworkKey && entry.Text != "":
		return Layer{entry, {UsePrivateIPKey, entry.Name, "true"}}
	case entry.Key == NodeSelectorKey:
		return Layer{entry, {TargetsKey, entry.Name, string(TargetNodes)}}
	}
	return Layer{entry}
}

var robotlbDefaults = Layer{
	EntryOf(LocationKey, "hel1"),
	EntryOf(AlgorithmTypeKey, "least_connections"),
	EntryOf(TargetsKey, TargetEndpoints),
	EntryOf(IPv6DisabledKey, true),
	EntryOf(DisablePrivateIngressKey, true),
}

// With returns s with a stronger layer on top, and the values it could not read.
func (s Settings) With(layer Layer, source Source) (Settings, []Mistake) {
	if len(layer) == 0 {
		return s, nil
	}
	var mistakes []Mistake
	table := s.table()
	for _, entry := range layer {
		row := byKey[entry.Key]
		field := table[row.scope][row.position].field
		text := entry.Text
		if entry.Key == LocationsKey && text == "" && source == Annotation {
			text = "," // this is invalid; to ignore an empty list would retire balancers
		}
		if err := field.set(text, source); err != nil {
			mistakes = append(mistakes, invalid(entry.Name, entry.Text, field.accepts, err))
		}
	}
	return s, mistakes
}

// Alone parses this entry without any defaults. It returns mistakes if the text is not valid.
func (e Entry) Alone() (Settings, []Mistake) { return Settings{}.With(Layer{e}, Annotation) }

// IsValid reports whether the entry's text can be read.
func (e Entry) IsValid() bool {
	_, mistakes := e.Alone()
	return mistakes == nil
}

// Agrees reports whether two entries for one key mean the same.
func (e Entry) Agrees(other Entry) bool {
	a, _ := e.Alone()
	b, _ := other.Alone()
	return reflect.DeepEqual(a, b)
}

// In returns the key's text among a Service's annotations, unparsed.
func (k Key) In(all map[string]string) string {
	row := byKey[k]
	return cmp.Or(strings.TrimSpace(all[row.name]), strings.TrimSpace(all[row.robotlb]))
}

// Read parses one annotation alone, for a caller that looks at many Services.
func (k Key) Read(all map[string]string) (Settings, []Mistake) {
	if text := k.In(all); text != "" {
		return tableDefaults.With(Layer{EntryOf(k, text)}, Annotation)
	}
	return tableDefaults, nil
}

// OwnAnnotations returns, sorted, the names that are under hcloud-lb-sync/.
func OwnAnnotations(all map[string]string) (names []string) {
	for name := range all {
		if strings.HasPrefix(name, own) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

var tableDefaults, _ = Settings{}.With(lo.Map(annotations, func(row annotation, _ int) Entry {
	return Entry{row.key, row.name, row.fallback}
}), Default)

// Defaults are the settings of a Service that states none.
type Defaults struct {
	Standard Settings
	// Robotlb is for the Services that robotlb left behind.
	Robotlb Settings
}

// IsDefault reports whether the entry asks for what applies without any setting.
func (e Entry) IsDefault() bool { return e.Agrees(EntryOf(e.Key, byKey[e.Key].fallback)) }

// EntryOf writes a value as an annotation would have it.
func EntryOf[T any](key Key, value T) Entry {
	return Entry{Key: key, Name: key.Name(), Text: fmt.Sprint(value)}
}

// String is the entry as a message shows it.
func (e Entry) String() string { return e.Name + ": " + Quote(e.Text) }
