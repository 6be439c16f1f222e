package record

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const configMapName = "hcloud-lb-sync"

// Store is the records in memory, written through to the ConfigMap. Only the
// leader writes, so once they are loaded, memory is right.
type Store struct {
	client    corev1client.ConfigMapInterface
	namespace string
	repairing sync.RWMutex // shared by writers of single records

	mu      sync.Mutex
	records map[string]Record // replaced, never modified
	stored  map[string]string // each record as it stands in the ConfigMap
	changes atomic.Int64
}

// NewStore returns an empty store for the ConfigMap in a namespace.
func NewStore(client corev1client.ConfigMapsGetter, namespace string) *Store {
	return &Store{client: client.ConfigMaps(namespace), namespace: namespace, records: map[string]Record{}, stored: map[string]string{}}
}

// All returns the records by Service key. The caller must not modify them.
func (s *Store) All() map[string]Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records
}

// Changes is a count that grows whenever All may have changed.
func (s *Store) Changes() int64 { return s.changes.Load() }

// Load reads the records that memory lacks.
func (s *Store) Load(ctx context.Context) error {
	_, err := s.load(ctx)
	return err
}

// Repair is Load, and also writes back the records that the ConfigMap has lost.
func (s *Store) Repair(ctx context.Context) error {
	s.repairing.Lock()
	defer s.repairing.Unlock()
	lost, err := s.load(ctx)
	if err != nil || len(lost) == 0 {
		return err
	}
	return s.patch(ctx, lost)
}

func (s *Store) load(ctx context.Context) (lost map[string]*string, err error) {
	configMap, err := s.client.Get(ctx, configMapName, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read the records: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changes.Add(1)
	s.records = maps.Clone(s.records)
	for entry, text := range configMap.Data {
		key := strings.Replace(entry, ".", "/", 1)
		if record, ok := decode(text); ok && s.stored[key] == "" && key != entry {
			s.records[key], s.stored[key] = record, text
		}
	}
	lost = map[string]*string{}
	for key, text := range s.stored {
		if configMap.Data[entryFor(key)] != text {
			lost[key] = &text
		}
	}
	return lost, nil
}

// decode gives only the version of a record from a later release. A damaged one
// counts as lost: the labels on the balancer stand in for it.
func decode(text string) (record Record, ok bool) {
	err := json.Unmarshal([]byte(text), &record)
	if record.Version > Version {
		return Record{Version: record.Version}, true
	}
	return record, err == nil && record.Version > 0
}

// entryFor is unambiguous because neither namespaces nor Services have dots in their names.
func entryFor(key string) string { return strings.Replace(key, "/", ".", 1) }

// Put writes the records that differ, all or none. A nil record is removed.
func (s *Store) Put(ctx context.Context, records map[string]*Record) error {
	s.repairing.RLock()
	defer s.repairing.RUnlock()
	changes, err := s.changesFor(records)
	if err != nil || len(changes) == 0 {
		return err
	}
	if err := s.patch(ctx, changes); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changes.Add(1)
	s.records = maps.Clone(s.records)
	for key, text := range changes {
		if text == nil {
			delete(s.records, key)
			delete(s.stored, key)
		} else {
			s.records[key], s.stored[key] = *records[key], *text
		}
	}
	return nil
}

func (s *Store) changesFor(records map[string]*Record) (map[string]*string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := map[string]*string{}
	for key, record := range records {
		encoded, err := json.Marshal(record)
		switch {
		case err != nil:
			return nil, err
		case record == nil && s.stored[key] != "":
			changes[key] = nil
		case record != nil && s.stored[key] != string(encoded):
			changes[key] = new(string(encoded))
		}
	}
	return changes, nil
}

// patch touches only the given entries, so workers do not conflict.
func (s *Store) patch(ctx context.Context, changes map[string]*string) error {
	body := struct {
		Data map[string]*string `json:"data"`
	}{map[string]*string{}}
	for key, text := range changes {
		body.Data[entryFor(key)] = text
	}
	patch, err := json.Marshal(body)
	if err != nil {
		return err
	}
	_, err = s.client.Patch(ctx, configMapName, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		// RBAC can limit a creation to one name only if it is made by apply.
		_, err = s.client.Apply(ctx, corev1apply.ConfigMap(configMapName, s.namespace), metav1.ApplyOptions{FieldManager: configMapName})
		if err == nil {
			_, err = s.client.Patch(ctx, configMapName, types.MergePatchType, patch, metav1.PatchOptions{})
		}
	}
	if err != nil {
		return fmt.Errorf("write the records: %w", err)
	}
	return nil
}
