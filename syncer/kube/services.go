package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Services writes to Services, and remembers the results until the cache has them.
type Services struct {
	client corev1client.ServicesGetter

	mu      sync.Mutex
	written map[string]*corev1.Service
	// OnWrite is called whenever Latest may have a different result for a key.
	OnWrite func(key string)
}

// NewServices returns a writer.
func NewServices(client corev1client.ServicesGetter) *Services {
	return &Services{client: client, written: map[string]*corev1.Service{}, OnWrite: func(string) {}}
}

// Latest returns the cached Service, or the result of our own write if the cache does not have that yet.
func (s *Services) Latest(key string, cached *corev1.Service) *corev1.Service {
	s.mu.Lock()
	defer s.mu.Unlock()
	written := s.written[key]
	if written != nil && cached != nil && cached.UID == written.UID && !isNewer(cached, written) {
		return written
	}
	delete(s.written, key)
	return cached
}

func isNewer(a, b *corev1.Service) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err != nil || order > 0
}

// Live reads a Service from the API server. It returns nil if there is none.
func (s *Services) Live(ctx context.Context, key string) (*corev1.Service, error) {
	namespace, name, _ := strings.Cut(key, "/")
	service, err := s.client.Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return service, err
}

// patch is a merge patch that fails if the Service is not the one that was read.
type patch struct {
	Metadata struct {
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion"`
		Finalizers      *[]string `json:"finalizers,omitempty"`
	} `json:"metadata"`
	Status *statusPatch `json:"status,omitempty"`
}

// statusPatch has no omitempty, because an empty list has to clear the field.
type statusPatch struct {
	LoadBalancer struct {
		Ingress []corev1.LoadBalancerIngress `json:"ingress"`
	} `json:"loadBalancer"`
	Conditions []metav1.Condition `json:"conditions"`
}

// SetFinalizers returns the Service as it is afterwards.
func (s *Services) SetFinalizers(ctx context.Context, service *corev1.Service, finalizers []string) (*corev1.Service, error) {
	var p patch
	p.Metadata.Finalizers = &finalizers
	return s.send(ctx, service, p)
}

// SetStatus returns the Service as it is afterwards.
func (s *Services) SetStatus(ctx context.Context, service *corev1.Service, status corev1.ServiceStatus) (*corev1.Service, error) {
	p := patch{Status: &statusPatch{Conditions: status.Conditions}}
	p.Status.LoadBalancer.Ingress = status.LoadBalancer.Ingress
	return s.send(ctx, service, p, "status")
}

func (s *Services) send(ctx context.Context, service *corev1.Service, p patch, subresource ...string) (*corev1.Service, error) {
	p.Metadata.UID, p.Metadata.ResourceVersion = service.UID, service.ResourceVersion
	body, _ := json.Marshal(p) // it has only types that can be encoded
	written, err := s.client.Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: Name}, subresource...)
	key := service.Namespace + "/" + service.Name
	defer s.OnWrite(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		delete(s.written, key)
		return nil, fmt.Errorf("write to Service %s: %w", key, err)
	}
	s.written[key] = written
	return written, nil
}
