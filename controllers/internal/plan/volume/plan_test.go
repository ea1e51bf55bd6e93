package volume_test

import (
	"encoding/json"
	"flag"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/policy"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
	"upkeep.dev/upkeep/controllers/internal/plan/volume"
)

// TestMain fixes the seed. -rapid.seed=0 draws a new one.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "300")
	os.Exit(m.Run())
}

// cluster is one Deployment, an API server that sets defaults, and every source that anyone asks for.
type cluster struct {
	*WithT
	deployment appsv1.Deployment
	now        time.Time
	memo       volume.Memo
}

func (*cluster) Source(string, refs.Object) *config.Source  { return &config.Source{} }
func (*cluster) Sources(string, refs.Kind) []*config.Source { return nil }
func (*cluster) Workloads(string) []*workload.Workload      { return nil }

func (*cluster) Policies([]schema.GroupResource, string) []*policy.Policy { return nil }

func (*cluster) NamespaceLabels(string) (labels.Set, bool) { return labels.Set{}, true }

func newCluster(g *WithT, spec corev1.PodSpec, replicas int32) *cluster {
	c := &cluster{WithT: g, now: time.Unix(1e9, 0)}
	c.deployment.ObjectMeta = metav1.ObjectMeta{Name: "web", ResourceVersion: "1"}
	c.deployment.Spec = appsv1.DeploymentSpec{Replicas: &replicas, Template: corev1.PodTemplateSpec{Spec: spec}}
	c.deployment.Status = appsv1.DeploymentStatus{Replicas: replicas, UpdatedReplicas: replicas, AvailableReplicas: replicas}
	c.setDefaults()
	return c
}

func (c *cluster) setDefaults() {
	for _, v := range c.deployment.Spec.Template.Spec.Volumes {
		if v.ConfigMap != nil && v.ConfigMap.DefaultMode == nil {
			v.ConfigMap.DefaultMode = new(int32(0o644))
		}
	}
}

// planner takes a patch whose name ends in "!" for the ClusterVolumePatch of the rest of that name.
func (c *cluster) planner(patch *v1alpha1.VolumePatch) *volume.Planner {
	patch.Spec.Targets, patch.Finalizers = []v1alpha1.Target{{Name: "web"}}, []string{v1alpha1.RevertFinalizer}
	var object metav1.Object = patch
	if name, clusterWide := strings.CutSuffix(patch.Name, "!"); clusterWide {
		object = &v1alpha1.ClusterVolumePatch{ObjectMeta: patch.ObjectMeta, Spec: v1alpha1.ClusterVolumePatchSpec{VolumePatchSpec: patch.Spec}}
		object.SetName(name)
	}
	return volume.NewPlanner(policy.Of(object), volume.Setting{Known: workload.Builtin()}, c)
}

func (c *cluster) workload() *workload.Workload {
	return workload.Of(workload.Builtin()[0], c.deployment.DeepCopy())
}

// step plans once, and makes the write, if any.
func (c *cluster) step(patch *v1alpha1.VolumePatch) (rollout.Step, bool) {
	w, planner := c.workload(), c.planner(patch)
	if _, covered := planner.Covers(w); !covered {
		return rollout.Step{}, false
	}
	noPods := func() *workload.Pods { return &workload.Pods{} }
	step := planner.Plan(rollout.View{Workload: w, Pods: noPods, WatchedPods: noPods, Now: c.now}, &c.memo)
	write := step.Write
	if step.Start != nil {
		write = &step.Start.Write
	}
	if write == nil {
		return step, false
	}
	c.write(w, &write.Edit)
	return step, true
}

func (c *cluster) write(w *workload.Workload, edit *workload.Edit) {
	object, err := json.Marshal(c.deployment)
	c.Expect(err).NotTo(HaveOccurred())
	_, body, err := w.Patch(edit)
	c.Expect(err).NotTo(HaveOccurred())
	if operations, notAList := jsonpatch.DecodePatch(body); notAList == nil {
		object, err = operations.Apply(object)
	} else {
		object, err = jsonpatch.MergePatch(object, body)
	}
	c.Expect(err).NotTo(HaveOccurred())
	c.deployment = appsv1.Deployment{}
	c.Expect(json.Unmarshal(object, &c.deployment)).To(Succeed())
	c.setDefaults()
}

// settle makes the one write that a change may take.
func (c *cluster) settle(patch *v1alpha1.VolumePatch) rollout.Step {
	c.memo = volume.Memo{}
	c.step(patch)
	step, wrote := c.step(patch)
	c.Expect(wrote).To(BeFalse(), "a second write")
	return step
}

// expectValid makes the API server's checks, and the runtime's.
func (c *cluster) expectValid() {
	spec := c.deployment.Spec.Template.Spec
	volumes := map[string]bool{}
	for _, v := range spec.Volumes {
		c.Expect(volumes).NotTo(HaveKey(v.Name))
		volumes[v.Name] = true
	}
	for _, container := range append(spec.InitContainers, spec.Containers...) {
		paths := map[string]bool{}
		for _, mount := range container.VolumeMounts {
			c.Expect(volumes).To(HaveKey(mount.Name))
			c.Expect(paths).NotTo(HaveKey(path.Clean(mount.MountPath)))
			paths[path.Clean(mount.MountPath)] = true
		}
		names := map[string]bool{}
		for _, variable := range container.Env {
			c.Expect(names).NotTo(HaveKey(variable.Name))
			names[variable.Name] = true
		}
	}
}

// The pools are small, so that names and paths often collide.
var (
	volumeName = rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})
	mountPath  = rapid.SampledFrom([]string{"/a", "/a/", "/b", "/c", "/d", "/e", "/f"})
	volumes    = rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) corev1.Volume {
		v := corev1.Volume{Name: volumeName.Draw(t, "name"), VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
		if config := rapid.SampledFrom([]string{"", "x", "y"}).Draw(t, "config"); config != "" {
			v.VolumeSource = corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: config}}}
		}
		return v
	}), 0, 2, func(v corev1.Volume) string { return v.Name })
	mounts = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) v1alpha1.Mount {
		return v1alpha1.Mount{
			Name: volumeName.Draw(t, "volume"), MountPath: mountPath.Draw(t, "path"), ReadOnly: rapid.Bool().Draw(t, "readOnly"),
			Containers: containers.Draw(t, "containers"),
		}
	}), 0, 2)
	containers = rapid.SampledFrom([][]string{nil, nil, {"*"}, {"*", "c0"}, {"c0"}, {"c1"}, {"init", "c0"}})
	variables  = rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) v1alpha1.EnvVar {
		return v1alpha1.EnvVar{
			Name: rapid.SampledFrom([]string{"A", "B", "C", "D"}).Draw(t, "variable"), Value: rapid.SampledFrom([]string{"", "1", "2"}).Draw(t, "value"),
			Containers: containers.Draw(t, "containers"),
		}
	}), 0, 2, func(v v1alpha1.EnvVar) string { return v.Name })
	// The local patch p and the cluster patch p are two.
	patchNames = []string{"p", "q", "p!"}
)

func drawPodSpec(t *rapid.T) corev1.PodSpec {
	spec := corev1.PodSpec{Volumes: volumes.Draw(t, "own volumes")}
	container := func(name string) corev1.Container {
		c := corev1.Container{Name: name}
		for _, v := range spec.Volumes {
			if rapid.Bool().Draw(t, "mounted") {
				c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: v.Name, MountPath: "/" + v.Name})
			}
		}
		for _, v := range variables.Draw(t, "own variables") {
			c.Env = append(c.Env, corev1.EnvVar{Name: v.Name, Value: v.Value})
		}
		return c
	}
	for i := range rapid.IntRange(1, 2).Draw(t, "containers") {
		spec.Containers = append(spec.Containers, container("c"+strconv.Itoa(i)))
	}
	if rapid.Bool().Draw(t, "init") {
		spec.InitContainers = []corev1.Container{container("init")}
	}
	return spec
}

func drawPatch(t *rapid.T, name string) *v1alpha1.VolumePatch {
	return &v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.VolumePatchSpec{
		Volumes: volumes.Draw(t, "volumes"), Mounts: mounts.Draw(t, "mounts"), Env: variables.Draw(t, "env"),
	}}
}

func TestRemovingEveryPatchGivesBackThePodSpec(t *testing.T) {
	applied := 0
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(NewWithT(t), drawPodSpec(t), 0)
		original, err := json.Marshal(c.deployment)
		c.Expect(err).NotTo(HaveOccurred())
		remove := func(name string) {
			c.settle(&v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Name: name, DeletionTimestamp: &metav1.Time{}}})
		}
		declare := func(t *rapid.T) {
			patch := drawPatch(t, rapid.SampledFrom(patchNames).Draw(t, "patch"))
			if c.settle(patch).Reason == v1alpha1.ReasonApplied && len(patch.Spec.Mounts) > 0 && len(patch.Spec.Env) > 0 {
				applied++
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": declare, "edit": declare,
			"remove": func(t *rapid.T) { remove(rapid.SampledFrom(patchNames).Draw(t, "patch")) },
			"":       func(*rapid.T) { c.expectValid() },
		})
		for _, name := range rapid.Permutation(patchNames).Draw(t, "order") {
			remove(name)
			c.expectValid()
		}
		c.Expect(json.Marshal(c.deployment)).To(MatchJSON(original))
	})
	NewWithT(t).Expect(applied).To(BeNumerically(">", 30), "too few patches got past the checks for the property to mean much")
}

func TestEveryFieldOfAMountReachesTheContainer(t *testing.T) {
	const stated = `{name: a, mountPath: /a, readOnly: true, recursiveReadOnly: Enabled, subPath: b, subPathExpr: c,
		mountPropagation: None, bindMountOptions: [noexec]}`
	c := newCluster(NewWithT(t), corev1.PodSpec{Volumes: []corev1.Volume{{Name: "a"}}, Containers: []corev1.Container{{Name: "main"}}}, 0)
	patch := &v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Name: "p"}}
	c.Expect(yaml.UnmarshalStrict([]byte("["+stated+"]"), &patch.Spec.Mounts)).To(Succeed())
	c.settle(patch)
	c.Expect(yaml.Marshal(c.deployment.Spec.Template.Spec.Containers[0].VolumeMounts)).To(MatchYAML("[" + stated + "]"))
}

// These are version 1 as it was released. Every later release must take them as they are.
const (
	goldenRolling    = `{"v":1,"patches":{"ca":{"volumes":[{"name":"ca","configMap":{"name":"ca"}}],"mounts":[{"container":"main","name":"ca","readOnly":true,"mountPath":"/ca"}],"rollout":{"started":1000000000,"paced":true,"change":"Y5LlX8E8Uz9U","template":"okBx9_T4i1gO","previous":{}}}}}`
	goldenRolledBack = `{"v":1,"patches":{"ca":{"earlier":{"volumes":[{"name":"ca","configMap":{"name":"ca"}}],"mounts":[{"container":"main","name":"ca","readOnly":true,"mountPath":"/ca"}]},"rollout":{"started":1000003600,"since":1000000000,"paced":true},"rolledBack":{"spec":"frE96epw5aZ7","cause":"no progress for 10m0s (1 of 1 pods updated, 1 old, 1 available in all)"}}}}`
)

// These are the same as they are written today, with a phase and a method.
const (
	phasedRolling    = `{"v":1,"patches":{"ca":{"volumes":[{"name":"ca","configMap":{"name":"ca"}}],"mounts":[{"container":"main","name":"ca","readOnly":true,"mountPath":"/ca"}],"rollout":{"phase":"Delivering","method":"Template","started":1000000000,"available":1,"templateHash":"-mWX7GqdN1Hl","change":"Y5LlX8E8Uz9U","previous":{}}}}}`
	phasedRolledBack = `{"v":1,"patches":{"ca":{"earlier":{"volumes":[{"name":"ca","configMap":{"name":"ca"}}],"mounts":[{"container":"main","name":"ca","readOnly":true,"mountPath":"/ca"}]},"rollout":{"phase":"Delivering","method":"Template","started":1000003600,"since":1000000000,"available":1,"templateHash":"BenN3x0JT3QN"},"rolledBack":{"spec":"frE96epw5aZ7","cause":"no progress for 10m0s (1 of 1 pods updated, 1 old, 1 available in all)"}}}}`
)

func caPatch(c *cluster) *v1alpha1.VolumePatch {
	patch := &v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Name: "ca"}}
	c.Expect(yaml.Unmarshal([]byte("volumes: [{name: ca, configMap: {name: ca}}]\nmounts: [{name: ca, mountPath: /ca, readOnly: true}]"), &patch.Spec)).To(Succeed())
	return patch
}

func TestRecordIsWrittenAndReadAsReleased(t *testing.T) {
	c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}, 1)
	patch := caPatch(c)
	c.step(patch)
	c.Expect(c.deployment.Annotations[v1alpha1.VolumeRecordAnnotation]).To(Equal(phasedRolling))
	c.deployment.Annotations[v1alpha1.VolumeRecordAnnotation] = goldenRolling

	c.deployment.Status.Replicas = 2
	_, wrote := c.step(patch)
	c.Expect(wrote).To(BeFalse())
	c.now = c.now.Add(time.Hour)
	c.step(patch)
	c.Expect(c.deployment.Annotations[v1alpha1.VolumeRecordAnnotation]).To(Equal(phasedRolledBack))
	c.deployment.Annotations[v1alpha1.VolumeRecordAnnotation] = goldenRolledBack
	c.Expect(c.deployment.Spec.Template.Spec.Volumes).To(BeEmpty())

	c.memo = volume.Memo{}
	step, wrote := c.step(patch)
	c.Expect(wrote).To(BeFalse())
	c.Expect(step.Reason).To(Equal(v1alpha1.ReasonRolledBack))
}

func TestRecordOfAnotherVersionIsLeftAlone(t *testing.T) {
	c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}, 0)
	c.deployment.Annotations = map[string]string{v1alpha1.VolumeRecordAnnotation: `{"v":99}`}
	step, wrote := c.step(&v1alpha1.VolumePatch{})
	c.Expect(wrote).To(BeFalse())
	c.Expect(step.Reason).To(Equal(v1alpha1.ReasonConflict))
}
