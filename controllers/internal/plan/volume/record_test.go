package volume_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// goldenAbridged is version 2 as it was released. Every later release must take it as it is.
const goldenAbridged = `{"v":2,"patches":{"big":{"volumes":[{"name":"big","configMap":{"name":"big","optional":true}}],"mounts":[{"container":"main","name":"big","mountPath":"/big"}],"rollout":{"started":1000000000,"paced":true,"available":1,"completed":1000000000,"completedOn":"33dfM2aC9MSH","change":"uMYcUiqOm-js"}}}}`

// phasedAbridged is the same as it is written today.
const phasedAbridged = `{"v":2,"patches":{"big":{"volumes":[{"name":"big","configMap":{"name":"big","optional":true}}],"mounts":[{"container":"main","name":"big","mountPath":"/big"}],"rollout":{"phase":"Complete","method":"Template","started":1000000000,"available":1,"completed":1000000000,"completedOn":"33dfM2aC9MSH","proved":true,"change":"uMYcUiqOm-js"}}}}`

func withItems(count int, mountPath string) *v1alpha1.VolumePatch {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "big"}, Optional: new(true)}
	for i := range count {
		source.Items = append(source.Items, corev1.KeyToPath{Key: fmt.Sprint("key-", i), Path: fmt.Sprint("file-", i)})
	}
	return &v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Name: "big"}, Spec: v1alpha1.VolumePatchSpec{
		Volumes: []corev1.Volume{{Name: "big", VolumeSource: corev1.VolumeSource{ConfigMap: source}}},
		Mounts:  []v1alpha1.Mount{{Name: "big", MountPath: mountPath}},
	}}
}

func TestAnAbridgedRecordFollowsEditsAndComesOff(t *testing.T) {
	c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}, 0)
	for _, count := range []int{1450, 1449, 3, 1450} {
		c.step(withItems(count, "/big")) // A record that has shrunk takes a second write to return to version 1.
		c.Expect(c.settle(withItems(count, "/big")).Reason).To(Equal(v1alpha1.ReasonApplied))
		c.Expect(c.deployment.Spec.Template.Spec.Volumes).To(ConsistOf(HaveField("ConfigMap.Items", HaveLen(count))))
		c.Expect(len(c.deployment.Annotations[v1alpha1.VolumeRecordAnnotation])).To(BeNumerically("<", rollout.MaxRecordBytes))
	}
	c.settle(&v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Name: "big", DeletionTimestamp: &metav1.Time{}}})
	c.Expect(c.deployment.Spec.Template.Spec.Volumes).To(BeEmpty())
	c.Expect(c.deployment.Annotations).To(BeEmpty())
}

func TestAnAbridgedRecordRollsBackOnlyToItemsThatItKnows(t *testing.T) {
	for want, edited := range map[string]*v1alpha1.VolumePatch{"RolledBack": withItems(1450, "/moved"), "RolloutFailed": withItems(1449, "/big")} {
		c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}, 1)
		c.step(withItems(1450, "/big"))
		c.step(withItems(1450, "/big"))
		c.Expect(c.deployment.Annotations[v1alpha1.VolumeRecordAnnotation]).To(Equal(phasedAbridged))
		c.deployment.Annotations[v1alpha1.VolumeRecordAnnotation] = goldenAbridged
		c.step(edited)
		c.deployment.Status.Replicas = 2
		c.step(edited)
		c.now = c.now.Add(time.Hour)
		c.step(edited)
		step, _ := c.step(edited)
		c.Expect(step.Reason).To(Equal(want))
		c.Expect(len(c.deployment.Spec.Template.Spec.Volumes[0].ConfigMap.Items)).To(BeNumerically(">=", 1449))
	}
}

// goldenEnv is version 1 with variables, and a cluster patch. Every later release must take it as it is.
const goldenEnv = `{"v":1,"patches":{"ClusterVolumePatch/ca":{"env":[{"container":"main","name":"SSL_CERT_FILE","value":"/ca"}],"rollout":{"started":1000000000,"paced":true,"available":1,"change":"tj0l-pLkUI3N","template":"QdwGsviPc_k9","previous":{}}}}}`

// phasedEnv is the same as it is written today.
const phasedEnv = `{"v":1,"patches":{"ClusterVolumePatch/ca":{"env":[{"container":"main","name":"SSL_CERT_FILE","value":"/ca"}],"rollout":{"phase":"Delivering","method":"Template","started":1000000000,"available":1,"templateHash":"QdwGsviPc_k9","change":"tj0l-pLkUI3N","previous":{}}}}}`

func TestAChangeOfVariablesIsRecordedAndRolledBack(t *testing.T) {
	own := corev1.Container{Name: "main", Env: []corev1.EnvVar{{Name: "OWN", Value: "x"}}}
	c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{own}}, 1)
	patch := &v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Name: "ca!"}}
	patch.Spec.Env = []v1alpha1.EnvVar{{Name: "OWN", Value: "y"}, {Name: "SSL_CERT_FILE", Value: "/ca"}}
	step, _ := c.step(patch)
	c.Expect(step.Start.Event.Note).To(Equal("added variable SSL_CERT_FILE; it keeps its own OWN in container main; " +
		"the owner's apply is refused if it gives SSL_CERT_FILE a valueFrom; turn on injection"))
	c.Expect(c.deployment.Annotations[v1alpha1.VolumeRecordAnnotation]).To(Equal(phasedEnv))
	c.deployment.Annotations[v1alpha1.VolumeRecordAnnotation] = goldenEnv

	c.deployment.Status.Replicas = 2
	c.step(patch)
	c.now = c.now.Add(time.Hour)
	c.step(patch)
	step, _ = c.step(patch)
	c.Expect(step.Reason).To(Equal(v1alpha1.ReasonRolledBack))
	c.Expect(c.deployment.Spec.Template.Spec.Containers).To(ConsistOf(own))
}

func TestAHashOfALaterVersionRetriesNothing(t *testing.T) {
	c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}, 0)
	c.deployment.Annotations = map[string]string{v1alpha1.VolumeRecordAnnotation: `{"v":1,"patches":{"big":{"rolledBack":{"spec":"2:abc","cause":""}}}}`}
	step, wrote := c.step(withItems(1, "/big"))
	c.Expect(wrote).To(BeFalse())
	c.Expect(step.Reason).To(Equal(v1alpha1.ReasonRolledBack))
}

func TestTheDefaultOfMaxRestartsIsNoEditOfTheSpec(t *testing.T) {
	for maxRestarts, want := range map[int32]string{3: v1alpha1.ReasonRolledBack, 4: v1alpha1.ReasonRolling} {
		c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}, 0)
		c.deployment.Annotations = map[string]string{v1alpha1.VolumeRecordAnnotation: goldenRolledBack}
		patch := caPatch(c)
		patch.Spec.Rollout.MaxRestarts = &maxRestarts
		step, _ := c.step(patch)
		c.Expect(step.Reason).To(Equal(want))
	}
}

func TestTheDefaultCanaryIsNoEditOfTheSpec(t *testing.T) {
	for pacing, want := range map[*v1alpha1.Pacing]string{
		{Canary: new(int32(1))}:                             v1alpha1.ReasonRolledBack, // As a patch of 0.1.0 is read today.
		{Canary: new(int32(0)), Bake: &v1alpha1.Duration{}}: v1alpha1.ReasonRolledBack, // As 0.2.0 stored it.
		{Canary: new(int32(1)), Bake: &v1alpha1.Duration{}}: v1alpha1.ReasonRolling,
		{Canary: new(int32(2))}:                             v1alpha1.ReasonRolling,
	} {
		c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}, 0)
		c.deployment.Annotations = map[string]string{v1alpha1.VolumeRecordAnnotation: goldenRolledBack}
		patch := caPatch(c)
		patch.Spec.Rollout.Canary, patch.Spec.Rollout.Bake = pacing.Canary, pacing.Bake
		step, _ := c.step(patch)
		c.Expect(step.Reason).To(Equal(want))
	}
}

// FuzzRecord checks that whatever a workload's record says, the owner's own volume and variable stay.
func FuzzRecord(f *testing.F) {
	for _, record := range []string{
		goldenAbridged, phasedAbridged, goldenEnv, phasedEnv, goldenRolledBack,
		`{"v":1,"patches":{"big":{"volumes":[{"name":"big","emptyDir":{"sizeLimit":"1e-999999999"}}]}}}`,
		`{"v":1,"patches":{"big":{"rollout":{"phase":"Baking","method":"InPlace","available":1}}}}`,
		`{"v":1,"patches":{"big":{"rollout":{"phase":"Failed","method":"Evict","available":1,"cause":"Crashed","previous":{}}}}}`,
	} {
		f.Add(record)
	}
	f.Fuzz(func(t *testing.T, record string) {
		own := corev1.Container{Name: "main", Env: []corev1.EnvVar{{Name: "OWN", ValueFrom: &corev1.EnvVarSource{}}}}
		c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{own}}, 1)
		c.deployment.Annotations = map[string]string{v1alpha1.VolumeRecordAnnotation: record}
		patch := withItems(1, "/big")
		c.admit(c.workload(), nil, patch)
		for _, deleted := range []*metav1.Time{nil, nil, {}} {
			patch.DeletionTimestamp = deleted
			c.step(patch)
		}
		c.Expect(c.deployment.Spec.Template.Spec.Containers[0].Env).To(ContainElement(own.Env[0]))
	})
}

// A field that this test does not know would silently be left out of the stored hashes or, in a Target or a Mount,
// change them. hash.go says how to add one.
func TestEveryFieldOfTheSpecHasItsPlaceInTheHashes(t *testing.T) {
	var fields []string
	for _, part := range []reflect.Type{
		reflect.TypeFor[v1alpha1.VolumePatchSpec](), reflect.TypeFor[v1alpha1.VolumeRollout](), reflect.TypeFor[v1alpha1.Target](), reflect.TypeFor[v1alpha1.Mount](),
		reflect.TypeFor[v1alpha1.EnvVar](),
	} {
		for _, field := range reflect.VisibleFields(part) {
			fields = append(fields, field.Name)
		}
	}
	NewWithT(t).Expect(strings.Join(fields, " ")).To(Equal("Targets Volumes Mounts Env DeletionPolicy Rollout Controls Suspend DryRun " +
		"Pacing MaxConcurrent Timeout MaxRestarts Canary Bake Checks OnDelete OnFailure Kind Name Selector " +
		"Name MountPath Containers ReadOnly RecursiveReadOnly SubPath SubPathExpr MountPropagation BindMountOptions Name Value Containers"))
}
