package spec

import "github.com/hcloud-lb-sync/hcloud-lb-sync/config"

// Stated returns the listener annotations of the Service, and after them the port's entries in "ports".
func (p Port) Stated() config.Layer { return p.stated }

// Origin names a setting for a message, with the layer that its value came from.
func Origin(key config.Key, source config.Source, stated config.Layer) string {
	if entry, ok := stated.Find(key); ok && source == config.Annotation {
		return entry.Name
	}
	return key.Name() + map[config.Source]string{
		config.Default: " (by default)", config.Variable: " (from the daemon's variable)", config.Inherited: " (inherited)",
	}[source]
}
