package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const configMapName = "hcloud-lb-sync"

// ErrFull means that the records do not fit into the ConfigMap.
var ErrFull = errors.New("the ConfigMap " + configMapName + " is full")

// Store is the records in memory, written through to the ConfigMap. Only the
// leader writes, so once they are loaded, memory is right.
type Store struct {
	// OnChange is told of each key whose record has changed. It must not call the Store.
	OnChange func(key string)

	client    corev1client.ConfigMapInterface
	namespace string
	// requests lets one batch, Load or Repair run at a time, so that a read
	// cannot bring back a record that is being removed.
	requests *semaphore.Weighted

	mu      sync.Mutex
	records map[string]Record // All shares it, so it is copied before a change
	// locations has every location that a key has had.
	locations sets.Set[string]
	// stored has each record as it stands in the ConfigMap. Only the holder of requests changes it.
	stored     map[string]encoded
	unfinished []*put // in the order of their calls
	limiter    *rate.Limiter
}

// NewStore returns an empty store for the ConfigMap in a namespace.
func NewStore(client corev1client.ConfigMapsGetter, namespace string) *Store {
	return &Store{
		client: client.ConfigMaps(namespace), namespace: namespace, requests: semaphore.NewWeighted(1),
		records: map[string]Record{}, stored: map[string]encoded{}, locations: sets.New[string](),
		OnChange: func(string) {}, limiter: rate.NewLimiter(rate.Every(writeInterval), writeBurst),
	}
}

// All returns the records by Service key. The caller must not modify them.
func (s *Store) All() map[string]Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records
}

// LocationsOf returns the locations for which a Service has a record. That of its own key is "".
func (s *Store) LocationsOf(serviceKey string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(s.locations.UnsortedList(), func(name string) bool {
		return s.stored[BalancerKey(serviceKey, name)].text == ""
	})
}

// Load reads the records that memory lacks.
func (s *Store) Load(ctx context.Context) error { return s.load(ctx, false) }

// Repair is Load, and also writes back the records that the ConfigMap has lost.
func (s *Store) Repair(ctx context.Context) error { return s.load(ctx, true) }

func (s *Store) load(ctx context.Context, repair bool) error {
	if err := s.requests.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("read the records: %w", err)
	}
	defer s.requests.Release(1)
	configMap, err := s.client.Get(ctx, configMapName, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read the records: %w", err)
	}
	data, missing := lo.FromPtr(configMap).Data, map[string]encoded{}
	for entry, text := range data {
		key := keyFor(entry)
		if s.stored[key].text != "" || key == entry {
			continue
		}
		if record, ok := decode(text); ok {
			missing[key] = encoded{record, text}
		}
	}
	s.mu.Lock()
	s.setLocked(missing)
	s.mu.Unlock()
	lost := lo.OmitBy(s.stored, func(key string, value encoded) bool { return data[entryFor(key)] == value.text })
	if !repair || len(lost) == 0 {
		return nil
	}
	return s.patch(ctx, lost)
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

// entryFor is unambiguous because neither namespaces nor Services have dots or underscores in their names.
// The entry of a location has no dot, so the releases without locations ignore it and leave it as it is.
func entryFor(key string) string {
	if serviceKey, name := SplitKey(key); name != "" {
		return strings.Replace(serviceKey, "/", "_", 1) + "_" + name
	}
	return strings.Replace(key, "/", ".", 1)
}

// keyFor undoes entryFor. It returns any other entry as it is.
func keyFor(entry string) string {
	if parts := strings.Split(entry, "_"); len(parts) == 3 {
		return BalancerKey(parts[0]+"/"+parts[1], parts[2])
	}
	return strings.Replace(entry, ".", "/", 1)
}

// encoded is a record and its JSON. The zero value stands for no record.
type encoded struct {
	record Record
	text   string
}

func (s *Store) setLocked(changes map[string]encoded) {
	s.records = maps.Clone(s.records)
	for key, value := range changes {
		_, location := SplitKey(key)
		s.locations.Insert(location)
		s.records[key], s.stored[key] = value.record, value
		if value.text == "" {
			delete(s.records, key)
			delete(s.stored, key)
		}
		s.OnChange(key)
	}
}

// patch sets the given entries and removes those with an empty text.
func (s *Store) patch(ctx context.Context, changes map[string]encoded) error {
	data := map[string]*string{}
	for key, value := range changes {
		data[entryFor(key)] = lo.EmptyableToPtr(value.text)
	}
	patch, _ := json.Marshal(map[string]map[string]*string{"data": data}) // it has only texts
	send := func() error {
		_, err := s.client.Patch(ctx, configMapName, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}
	err := send()
	if apierrors.IsNotFound(err) {
		// RBAC can limit a creation to one name only if it is made by apply.
		empty := corev1apply.ConfigMap(configMapName, s.namespace)
		if _, err = s.client.Apply(ctx, empty, metav1.ApplyOptions{FieldManager: configMapName}); err == nil {
			err = send()
		}
	}
	switch {
	case err == nil:
		return nil
	case isTooLarge(err):
		err = fmt.Errorf("%w: %w", ErrFull, err)
	}
	return fmt.Errorf("write the records: %w", err)
}

// isTooLarge knows three limits: the ConfigMap's own, the API server's for a
// request, and etcd's for an object, which arrives without a reason code.
func isTooLarge(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeTooLong) || apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "etcdserver: request is too large")
}
