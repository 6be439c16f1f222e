// This file lets a subcommand find the daemon's namespace, and the settings that the leader has stored there.

package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// settingsAnnotation is on the ConfigMap of the records. Earlier releases read only its data.
const settingsAnnotation = "leader.hcloud-lb-sync/settings"

// storedSettings are the variables that the leader was started with, except those about the token and the process.
type storedSettings struct {
	Pod       string            `json:"pod"`
	Variables map[string]string `json:"variables"`
}

// storeSettings writes only if the ConfigMap has other settings, or none.
func (a *App) storeSettings(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, wait.APIRequestTimeout)
	defer cancel()
	host, _ := os.Hostname() // as in the Lease
	text, _ := json.Marshal(storedSettings{host, lo.PickByKeys(a.config.Stated, config.SharedVariables())})
	configMaps := a.clients.Core.ConfigMaps(a.config.Namespace)
	live, err := configMaps.Get(ctx, kube.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && live.Annotations[settingsAnnotation] != string(text) {
		wanted := corev1apply.ConfigMap(kube.Name, a.config.Namespace).
			WithAnnotations(map[string]string{settingsAnnotation: string(text)})
		_, err = configMaps.Apply(ctx, wanted, metav1.ApplyOptions{FieldManager: kube.Name + "-settings", Force: true})
	}
	a.journal.ClusterAnswered("settings", err)
}

// findInstallation returns the daemon's ConfigMap, or nil, and makes its namespace that of this run.
// It looks in LBSYNC_NAMESPACE. Without that, it tries the kubeconfig's namespace, kube-system, and then all others.
func (a *App) findInstallation(ctx context.Context) (*corev1.ConfigMap, error) {
	for _, namespace := range []string{a.config.Namespace, metav1.NamespaceSystem} {
		found, err := a.clients.Core.ConfigMaps(namespace).Get(ctx, kube.Name, metav1.GetOptions{})
		switch {
		case err == nil:
			a.config.Namespace = namespace
			return found, nil
		case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
			return nil, fmt.Errorf("look for the daemon: %w", err)
		case a.states(namespaceVariable):
			return nil, nil
		}
	}
	all, err := a.listInstallations(ctx)
	switch {
	case apierrors.IsForbidden(err):
		return nil, nil
	case len(all) == 0:
		return nil, err
	case len(all) > 1:
		namespaces := lo.Map(all, func(c corev1.ConfigMap, _ int) string { return c.Namespace })
		return nil, fmt.Errorf("the daemon is installed in the namespaces %s; set LBSYNC_NAMESPACE to one of them",
			problem.List(namespaces))
	}
	a.config.Namespace = all[0].Namespace
	return &all[0], nil
}

func (a *App) listInstallations(ctx context.Context) ([]corev1.ConfigMap, error) {
	byName := metav1.ListOptions{FieldSelector: "metadata.name=" + kube.Name}
	found, err := a.clients.Core.ConfigMaps("").List(ctx, byName)
	if err != nil {
		return nil, fmt.Errorf("look for the daemon in all namespaces: %w", err)
	}
	return found.Items, nil
}

// settingsOrigin says whose settings a plan uses.
type settingsOrigin struct {
	// Warning says why they are not the daemon's, and what to do. Source is nil then.
	Warning string          `json:"warning,omitempty"`
	Source  *settingsSource `json:"settings,omitempty"`

	// daemon has the daemon's settings without those of the shell. It is nil if they are not known.
	daemon *config.Config
}

// settingsSource is the Pod that has stored the settings, as "namespace/name".
type settingsSource struct {
	Pod       string     `json:"pod"`
	Overrides []override `json:"overrides"`
}

// override is a variable of the shell that differs from the daemon's.
type override struct {
	Name   string `json:"name"`
	Shell  string `json:"shell"`
	Daemon string `json:"daemon"`
}

// useDaemonSettings adds the variables that the daemon has stored to those of the shell, which win.
func (a *App) useDaemonSettings(ctx context.Context) (settingsOrigin, error) {
	configMap, err := a.findInstallation(ctx)
	if configMap == nil {
		return shellOnly("it found no daemon; if there is one, set LBSYNC_NAMESPACE to its namespace, " +
			"and ask for the right to get the ConfigMap hcloud-lb-sync there"), err
	}
	var stored storedSettings
	isStored := json.Unmarshal([]byte(configMap.Annotations[settingsAnnotation]), &stored) == nil
	if !isStored || a.isLedByAnother(ctx, stored.Pod) {
		return shellOnly("the daemon in namespace " + configMap.Namespace + " has stored no settings, " +
			"because it is of an earlier release; upgrade it, or run plan in its Pod"), nil
	}
	source := &settingsSource{Pod: configMap.Namespace + "/" + stored.Pod, Overrides: []override{}}
	var ofDaemon []string
	for _, name := range config.SharedVariables() { // no other name may come from the cluster
		shell, text := a.config.Stated[name], stored.Variables[name]
		ofDaemon = append(ofDaemon, name+"="+text)
		if shell != "" && shell != text && name != namespaceVariable {
			source.Overrides = append(source.Overrides, override{name, shell, text})
		}
	}
	ofShell := lo.MapToSlice(a.config.Stated, func(name, text string) string { return name + "=" + text })
	merged, err := config.Load(append(ofDaemon, ofShell...), false)
	if err != nil {
		return settingsOrigin{}, fmt.Errorf("the daemon in Pod %s has settings that this release cannot read; "+
			"use the daemon's version of hcloud-lb-sync, or set a valid value in this shell:\n%w",
			printable(source.Pod), err)
	}
	daemon, _ := config.Load(ofDaemon, false) // only a value that the shell replaces can be bad
	merged.Namespace, merged.DryRun, merged.LeaderElect = configMap.Namespace, true, false
	a.config = &merged
	return settingsOrigin{Source: source, daemon: &daemon}, nil
}

// isLedByAnother notices a rollback. An earlier release leaves the settings of the last leader as they are.
func (a *App) isLedByAnother(ctx context.Context, pod string) bool {
	lease := kube.ReadLease(ctx, a.clients.Leases, a.config.Namespace)
	return lease.Holder != "" && !strings.HasPrefix(lease.Holder, pod+"_")
}

func shellOnly(why string) settingsOrigin {
	return settingsOrigin{Warning: "plan uses only the variables of this shell, so it may be wrong: " + why}
}

// describe returns the lines that say whose settings are used.
func (o settingsOrigin) describe() string {
	if o.Source == nil {
		return "Warning: " + o.Warning
	}
	text := "Using the settings of the daemon in Pod " + printable(o.Source.Pod)
	for _, v := range o.Source.Overrides {
		text += fmt.Sprintf("\n  except %s=%q from this shell; the daemon has %q", v.Name, v.Shell, v.Daemon)
	}
	return text
}
