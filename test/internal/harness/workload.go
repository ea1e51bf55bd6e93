package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

// Workload is a manifest whose pods have the label app=Name. Its strings are YAML fields in flow style, without braces.
type Workload struct {
	// Kind is Deployment if empty. A Rollout is Argo's, and a CloneSet is OpenKruise's.
	Kind, Name string
	// Meta and Spec are added to metadata and spec, and PodMeta and Pod to those of the template.
	Meta, Spec, PodMeta, Pod string
	// Container is added to the container "main", which has Image, or "app". Sidecars follow it, each with braces.
	Container, Image, Sidecars string
}

func (w Workload) String() string {
	kind, apiVersion := cmp.Or(w.Kind, "Deployment"), "apps/v1"
	apiVersion = cmp.Or(map[string]string{"Rollout": "argoproj.io/v1alpha1", "CloneSet": "apps.kruise.io/v1alpha1"}[kind], apiVersion)
	main := "{" + fields("name: main", "image: "+cmp.Or(w.Image, "app"), w.Container) + "}"
	template := fmt.Sprintf("template: {metadata: {%s}, spec: {%s}}",
		fields("labels: {app: "+w.Name+"}", w.PodMeta), fields("containers: ["+fields(main, w.Sidecars)+"]", w.Pod))
	spec := fields("selector: {matchLabels: {app: "+w.Name+"}}", template, w.Spec)
	switch kind {
	case "CronJob":
		apiVersion, spec = "batch/v1", fields(`schedule: "0 0 1 1 *"`, "jobTemplate: {spec: {"+template+"}}", w.Spec)
	case "Job":
		apiVersion, spec = "batch/v1", fields(template, w.Spec)
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, spec: {%s}}", apiVersion, kind, fields("name: "+w.Name, w.Meta), spec)
}

func fields(all ...string) string {
	var set []string
	for _, field := range all {
		if field != "" {
			set = append(set, field)
		}
	}
	return strings.Join(set, ", ")
}

// OneDown returns a Deployment with the Recreate strategy and four replicas, of which the nodes have room for three.
func (w Workload) OneDown() Workload {
	w.Spec, w.PodMeta = "replicas: 4, strategy: {type: Recreate}", "annotations: {"+nodesim.RoomAnnotation+": "+w.Name+"=3}"
	return w
}

// AwaitAvailable waits until each of some Deployments has that many available pods.
func (n Namespace) AwaitAvailable(count int32, names ...string) {
	GinkgoHelper()
	for _, name := range names {
		Eventually(n.Deployment).WithArguments(name).Should(HaveField("Status.AvailableReplicas", count))
	}
}

// ConfigMap is a manifest with the given data, and any more top-level fields.
func ConfigMap(name, data string, more ...string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, %s}", name, fields(append(more, "data: {"+data+"}")...))
}

// Secret is a manifest with the given data, in the clear.
func Secret(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {%s}}", name, data)
}

// Policy is the manifest of one of Upkeep's kinds. Most specs are not about the default canary, and cannot wait for its bake: a
// kind that restarts gets neither, unless the spec names it.
func Policy(kind, name string, spec ...string) string {
	all := strings.TrimSuffix(fields(spec...), ", ")
	if kind == "PruneSet" {
		return AsWritten(kind, name, all)
	}
	if !strings.Contains(all, "rollout: {") {
		all = fields(all, "rollout: {}")
	}
	for field, off := range map[string]string{"canary: ": "0", "bake: ": "0s"} {
		if !strings.Contains(all, field) {
			all = strings.Replace(all, "rollout: {", "rollout: {"+field+off+", ", 1)
		}
	}
	return AsWritten(kind, name, all)
}

// AsWritten is the manifest of one of Upkeep's kinds, with no field but those given.
func AsWritten(kind, name string, spec ...string) string {
	return fmt.Sprintf("{apiVersion: upkeep.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, fields(spec...))
}

// Documents joins manifests.
func Documents(manifests ...string) string { return strings.Join(manifests, "\n---\n") }

// Run applies manifests, then waits until every pod that the workloads want is ready.
func (n Namespace) Run(manifests string, workloads ...Workload) {
	GinkgoHelper()
	all := []string{manifests}
	for _, w := range workloads {
		all = append(all, w.String())
	}
	n.Apply(Documents(all...))
	n.AwaitRolledOut()
}

// AwaitRolledOut waits until all Deployments, StatefulSets, DaemonSets and ReplicaSets have their current pods, and ready.
func (n Namespace) AwaitRolledOut() {
	GinkgoHelper()
	Eventually(func() (pending []string) {
		for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"} {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(kind + "List"))
			Expect(Client.List(context.Background(), list, client.InNamespace(n.Name))).To(Succeed())
			for _, object := range list.Items {
				count := func(path ...string) int64 {
					value, _, _ := unstructured.NestedInt64(object.Object, path...)
					return value
				}
				want := count("spec", "replicas") + count("status", "desiredNumberScheduled")
				if count("status", "observedGeneration") < object.GetGeneration() ||
					count("status", "availableReplicas")+count("status", "numberAvailable") != want ||
					count("status", "replicas") != count("spec", "replicas") {
					pending = append(pending, kind+"/"+object.GetName())
				}
			}
		}
		return pending
	}).Should(BeEmpty())
}

// Deployment reads one.
func (n Namespace) Deployment(name string) *appsv1.Deployment {
	GinkgoHelper()
	deployment := &appsv1.Deployment{ObjectMeta: n.Meta(name)}
	Expect(Refresh(deployment)).To(Succeed())
	return deployment
}

// PodSpec reads that of a Deployment's template.
func (n Namespace) PodSpec(name string) corev1.PodSpec {
	GinkgoHelper()
	return n.Deployment(name).Spec.Template.Spec
}

// Rollouts counts, for each Deployment that has had any, its rollouts since the first.
func (n Namespace) Rollouts() map[string]int {
	GinkgoHelper()
	var list appsv1.DeploymentList
	Eventually(func() []appsv1.Deployment {
		Expect(Client.List(context.Background(), &list, client.InNamespace(n.Name))).To(Succeed())
		return list.Items
	}).ShouldNot(ContainElement(Satisfy(func(d appsv1.Deployment) bool { return d.Status.ObservedGeneration < d.Generation })))
	counts := map[string]int{}
	for _, deployment := range list.Items {
		if revision, _ := strconv.Atoi(deployment.Annotations["deployment.kubernetes.io/revision"]); revision > 1 {
			counts[deployment.Name] = revision - 1
		}
	}
	return counts
}

// SettledRollouts is Rollouts, once every workload has rolled out.
func (n Namespace) SettledRollouts() map[string]int {
	GinkgoHelper()
	n.AwaitRolledOut()
	return n.Rollouts()
}

// Chart writes a Helm chart of the given manifests, and returns its path.
func Chart(manifests ...string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.Mkdir(filepath.Join(dir, "templates"), 0o755)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n"), 0o644)).To(Succeed())
	for i, manifest := range manifests {
		// Helm, like kubectl, takes YAML that opens with a brace for JSON.
		block, err := yaml.JSONToYAML([]byte(manifest))
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(filepath.Join(dir, "templates", strconv.Itoa(i)+".yaml"), block, 0o644)).To(Succeed())
	}
	return dir
}

// Targets refreshes a ReloadPolicy, ClusterReloadPolicy or VolumePatch, and returns its status.targets by name.
func Targets(policy client.Object) map[string]v1alpha1.ObjectStatus {
	GinkgoHelper()
	Expect(Refresh(policy)).To(Succeed())
	raw, err := runtime.DefaultUnstructuredConverter.ToUnstructured(policy)
	Expect(err).NotTo(HaveOccurred())
	var typed struct {
		Status v1alpha1.TargetsStatus `json:"status"`
	}
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(raw, &typed)).To(Succeed())
	targets := map[string]v1alpha1.ObjectStatus{}
	for _, target := range typed.Status.Targets {
		targets[target.Name] = target
	}
	return targets
}

// Reasons is Targets, with only the reason of each.
func Reasons(policy client.Object) map[string]string {
	GinkgoHelper()
	reasons := map[string]string{}
	for name, target := range Targets(policy) {
		reasons[name] = target.Reason
	}
	return reasons
}

// Await waits until the condition is true, with the reason unless that is "", and returns its message.
func Await(policy client.Object, conditionType, reason string) string {
	GinkgoHelper()
	return AwaitCondition(policy, conditionType, "True", reason).Message
}

// Notes lists an object's Events, each as "Reason: note". They arrive late, so use Eventually.
func Notes(object client.Object) []string {
	GinkgoHelper()
	var notes []string
	for _, event := range Events(object) {
		notes = append(notes, event.Reason+": "+event.Note)
	}
	return notes
}

// Refusal applies manifests that have to be refused, and returns what kubectl says.
func (n Namespace) Refusal(manifests string) string {
	GinkgoHelper()
	output, err := n.TryApply(manifests)
	Expect(err).To(HaveOccurred(), "applying %s", manifests)
	return output
}
