package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
)

func deploymentIn(w *World, manifest string) (deployment appsv1.Deployment) {
	w.Must(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(objectsIn(w, manifest)["Deployment/hcloud-lb-sync"].Object, &deployment, true))
	return deployment
}

// withoutHelmLabels removes the labels that manifests/generate.sh leaves out.
func withoutHelmLabels(manifest string) string {
	var kept strings.Builder
	for line := range strings.Lines(manifest) {
		if !strings.Contains(line, "helm.sh/chart:") && !strings.Contains(line, "app.kubernetes.io/managed-by:") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func TestChartTakesTheImageInEveryForm(t *testing.T) {
	w := world(t)
	digest := "sha256:" + strings.Repeat("0a", 32)
	for values, want := range map[string]string{
		"evict=false":                 "hcloud-lb-sync:latest",
		"image=registry.example/a:v1": "registry.example/a:v1",
		"image.tag=20260102":          "hcloud-lb-sync:20260102",
		"image.digest=" + digest:      "hcloud-lb-sync@" + digest,
		"image.repository=registry.example:5000/a,image.tag=1.10,image.digest=" + digest: "registry.example:5000/a:1.10@" + digest,
	} {
		got := deploymentIn(w, helm(w, "kube-system", "--set="+values)).Spec.Template.Spec.Containers[0].Image
		w.Expect(got == want, "%s gives %s", values, got)
	}
}

func TestChartValuesReachThePod(t *testing.T) {
	w := world(t)
	values := filepath.Join(w.Dir, "values.yaml")
	w.Must(os.WriteFile(values, []byte(`
image: {pullPolicy: Always}
replicaCount: 3
priorityClassName: ""
nodeSelector: {edge: true}
tolerations: [{key: edge, operator: Exists}]
affinity:
  nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
podLabels: {tier: 1, app.kubernetes.io/name: other}
podAnnotations: {prometheus.io/port: 8234}
commonLabels: {team: platform}
env: {HCLOUD_NETWORK: {value: 1234567}}
evict: true
tlsSecrets: {namespaces: [default, default]}
`), 0o600))
	manifest := helm(w, "kube-system", "--values="+values)
	_, err := w.Kubectl(manifest, "apply", "--dry-run=server", "-f-")
	w.Must(err)
	deployment := deploymentIn(w, manifest)
	pod, spec := deployment.Spec.Template, deployment.Spec.Template.Spec
	for what, holds := range map[string]bool{
		"replicaCount":              *deployment.Spec.Replicas == 3,
		"pullPolicy":                spec.Containers[0].ImagePullPolicy == "Always",
		"priorityClassName":         spec.PriorityClassName == "",
		"nodeSelector":              spec.NodeSelector["edge"] == "true",
		"tolerations":               len(spec.Tolerations) == 1 && spec.Tolerations[0].Key == "edge",
		"affinity":                  spec.Affinity.NodeAffinity != nil && spec.Affinity.PodAntiAffinity != nil,
		"topologySpreadConstraints": len(spec.TopologySpreadConstraints) == 1,
		"podLabels":                 pod.Labels["tier"] == "1" && pod.Labels["app.kubernetes.io/name"] == "hcloud-lb-sync",
		"podAnnotations":            pod.Annotations["prometheus.io/port"] == "8234",
		"env":                       spec.Containers[0].Env[0].Value == "1234567",
		"tlsSecrets":                strings.Count(manifest, "resources: [secrets]") == 1,
	} {
		w.Expect(holds, "%s did not arrive: %+v", what, deployment.Spec)
	}
	for name, object := range objectsIn(w, manifest) {
		l := object.GetLabels()
		w.Expect(l["team"] == "platform" && l["tier"] == "" && l["app.kubernetes.io/managed-by"] == "Helm" && l["app.kubernetes.io/version"] != "", "%s has the labels %v", name, l)
	}
}

func TestPodMonitorFindsThePodsPort(t *testing.T) {
	w := world(t)
	manifest := helm(w, "kube-system", "--set=monitoring.podMonitor.enabled=true,monitoring.podMonitor.interval=30s,monitoring.podMonitor.labels.release=prometheus")
	monitor, pod := objectsIn(w, manifest)["PodMonitor/hcloud-lb-sync"], deploymentIn(w, manifest).Spec.Template
	selector, _, _ := unstructured.NestedStringMap(monitor.Object, "spec", "selector", "matchLabels")
	endpoints, _, _ := unstructured.NestedSlice(monitor.Object, "spec", "podMetricsEndpoints")
	w.Expect(len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels)) && monitor.GetLabels()["release"] == "prometheus" &&
		ContainsAll(fmt.Sprint(endpoints), "port:"+pod.Spec.Containers[0].Ports[0].Name, "interval:30s"), "PodMonitor: %v", monitor)
}

func TestPrometheusRuleHoldsTheAlerts(t *testing.T) {
	w := world(t)
	rule := objectsIn(w, helm(w, "kube-system", "--set=monitoring.prometheusRule.enabled=true"))["PrometheusRule/hcloud-lb-sync"]
	groups, _, _ := unstructured.NestedSlice(rule.Object, "spec", "groups")
	w.Expect(ContainsAll(fmt.Sprint(groups), "alert:LBSyncServiceNotReady", "{{ $labels.service }}"), "PrometheusRule: %v", rule)
}

func TestNullVariableCountsAsUnset(t *testing.T) {
	w := world(t)
	want := deploymentIn(w, helm(w, "kube-system")).Spec.Template.Spec.Containers[0].Env
	for _, flag := range []string{"--set=env=null", "--set=env.HCLOUD_TOKEN_FILE=null,env.HCLOUD_NETWORK=null"} {
		diff := cmp.Diff(want, deploymentIn(w, helm(w, "kube-system", flag)).Spec.Template.Spec.Containers[0].Env)
		w.Expect(diff == "", "%s:\n%s", flag, diff)
	}
}

func TestChartRefusesMistakes(t *testing.T) {
	w := world(t)
	path, err := Tool("helm")
	w.Must(err)
	for flag, field := range map[string]string{
		"--set-string=evict=false":                  "/evict",
		"--set=singelNode=true":                     "singelNode",
		"--set=image.tags=v1":                       "tags",
		"--set=image.repository=a/b:v1":             "/image/repository",
		"--set-json=image.tag=1.10":                 "/image/tag",
		"--set=tlsSecrets.namespaces=shop":          "/tlsSecrets/namespaces",
		"--set=tlsSecrets.namespaces={*}":           "/tlsSecrets/namespaces/0",
		"--set=monitoring.podMonitor.enable=true":   "enable",
		"--set=env.HCLOUD_NETWORK.valuefrom.a=true": "valuefrom",
		"--set=singleNode=true,replicaCount=2":      "singleNode allows only one",
	} {
		command := exec.Command(path, "template", Root("manifests", "chart"), flag)
		command.Env = []string{"HOME=" + w.Dir, "KUBECONFIG=" + w.Kubeconfig}
		output, err := command.CombinedOutput()
		w.Expect(err != nil && strings.Contains(string(output), field), "%s: %v\n%.300s", flag, err, output)
	}
}

func TestKustomizeComponentsCombine(t *testing.T) {
	w := world(t)
	manifests, err := filepath.Rel(w.Dir, Root("manifests")) // kustomize takes no absolute path
	w.Must(err)
	w.Must(os.WriteFile(filepath.Join(w.Dir, "kustomization.yaml"), fmt.Appendf(nil, `
resources: [%[1]s/base]
components: [%[1]s/components/single-node, %[1]s/components/claim-unclassed, %[1]s/components/evict]
images: [{name: hcloud-lb-sync, newName: registry.example/a, newTag: v1}]
`, manifests), 0o600))
	kustomized, err := w.Kubectl("", "kustomize", w.Dir)
	w.Must(err)
	rendered := helm(w, "kube-system", "--set=singleNode=true,claimUnclassed=true,evict=true,image=registry.example/a:v1")
	diff := cmp.Diff(objectsIn(w, withoutHelmLabels(rendered)), objectsIn(w, kustomized))
	w.Expect(diff == "", "the Components differ from the chart:\n%s", diff)
}
