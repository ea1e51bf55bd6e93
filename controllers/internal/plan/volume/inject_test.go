package volume_test

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/volume"
)

// admit passes the Deployment through the webhook. stored is nil for a create.
func (c *cluster) admit(stored *workload.Workload, refusal error, patches ...*v1alpha1.VolumePatch) (warnings []string) {
	var planners []*volume.Planner
	for _, patch := range patches {
		planners = append(planners, c.planner(patch))
	}
	write := volume.Admission{Workload: c.workload(), Stored: stored, Verify: func(*volume.Planner) error { return refusal }}
	edit, warnings := write.Inject(planners)
	if edit != nil {
		c.write(write.Workload, edit)
	}
	return warnings
}

func (c *cluster) text() []byte {
	text, err := json.Marshal(c.deployment)
	c.Expect(err).NotTo(HaveOccurred())
	return text
}

// reconcile gives each patch its turn, oldest first, until none has more to write.
func (c *cluster) reconcile(patches []*v1alpha1.VolumePatch) {
	for before := ""; before != string(c.text()); {
		before = string(c.text())
		for _, patch := range patches {
			c.settle(patch)
		}
	}
}

func drawPatches(t *rapid.T) (patches []*v1alpha1.VolumePatch) {
	for i, name := range rapid.Permutation(patchNames).Draw(t, "order") {
		patch := drawPatch(t, name)
		patch.CreationTimestamp = metav1.NewTime(time.Unix(int64(i+1), 0))
		patches = append(patches, patch)
	}
	return patches
}

func TestAWorkloadEndsTheSameByInjectionAsByTheReconciler(t *testing.T) {
	injected := 0
	rapid.Check(t, func(t *rapid.T) {
		spec, patches := drawPodSpec(t), drawPatches(t)
		byReconciler, byWebhook := newCluster(NewWithT(t), *spec.DeepCopy(), 0), newCluster(NewWithT(t), *spec.DeepCopy(), 0)
		byReconciler.reconcile(patches)
		if len(byWebhook.admit(nil, nil, rapid.Permutation(patches).Draw(t, "listed")...)) < 2 {
			injected++
		}
		byWebhook.Expect(byWebhook.text()).To(MatchJSON(byReconciler.text()))

		byWebhook.admit(nil, nil, patches...) // The API server calls again after another webhook.
		byWebhook.Expect(byWebhook.text()).To(MatchJSON(byReconciler.text()))
	})
	NewWithT(t).Expect(injected).To(BeNumerically(">", 30), "too few workloads got two patches for the property to mean much")
}

func TestAReplaceWithTheSameManifestChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec, patches := drawPodSpec(t), drawPatches(t)
		c := newCluster(NewWithT(t), *spec.DeepCopy(), 0)
		c.reconcile(patches)
		for i, patch := range patches { // Edits shuffle the lists, and can leave a volume to another patch's mount.
			patches[i] = drawPatch(t, patch.Name)
			c.settle(patches[i])
		}
		// The owner has since added to each list, behind what the patches put there.
		for _, s := range []*corev1.PodSpec{&spec, &c.deployment.Spec.Template.Spec} {
			s.Volumes = append(s.Volumes, corev1.Volume{Name: "late"})
			s.Containers[0].VolumeMounts = append(s.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "late", MountPath: "/late"})
			s.Containers[0].Env = append(s.Containers[0].Env, corev1.EnvVar{Name: "LATE"})
		}
		stored, want := c.workload(), c.text()

		c.deployment.Annotations, c.deployment.Spec.Template.Spec = nil, spec
		c.setDefaults()
		c.Expect(c.admit(stored, nil, patches...)).To(BeEmpty())
		c.Expect(c.text()).To(MatchJSON(want))
	})
}

func TestAnUpdateGetsNothingThatItDidNotHave(t *testing.T) {
	c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}, 0)
	patch := caPatch(c)
	c.Expect(c.admit(c.workload(), nil, patch)).To(BeEmpty())
	c.Expect(c.deployment.Spec.Template.Spec.Volumes).To(BeEmpty())

	c.settle(patch)
	stored := c.workload()
	patch.Spec.Mounts[0].MountPath = "/edited"
	c.deployment.Spec.Template.Spec = corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}, {Name: "new"}}}
	c.admit(stored, nil, patch)
	c.Expect(c.deployment.Spec.Template.Spec.Containers).To(HaveExactElements(
		HaveField("VolumeMounts", ConsistOf(HaveField("MountPath", "/ca"))), HaveField("VolumeMounts", BeEmpty())))
}

func TestInjectionAddsNothingForAPatchThatIsHeld(t *testing.T) {
	for want, test := range map[string]struct {
		hold    func(*v1alpha1.VolumePatch)
		refusal error
	}{
		"it is suspended":  {hold: func(p *v1alpha1.VolumePatch) { p.Spec.Suspend = true }},
		"it is a dry run":  {hold: func(p *v1alpha1.VolumePatch) { p.Spec.DryRun = true }},
		"no container":     {hold: func(p *v1alpha1.VolumePatch) { p.Spec.Mounts[0].Containers = []string{"other"} }},
		"would be refused": {hold: func(*v1alpha1.VolumePatch) {}, refusal: errors.New("would be refused")},
		"it is halted":     {hold: func(p *v1alpha1.VolumePatch) { p.Status.Failures = []v1alpha1.FailedChange{{ID: "Y5LlX8E8Uz9U"}} }},
		"refused for Job/x": {hold: func(p *v1alpha1.VolumePatch) {
			p.Status.Targets = []v1alpha1.ObjectStatus{{Kind: "Job", Name: "x", Reason: v1alpha1.ReasonRefused}}
		}},
	} {
		c := newCluster(NewWithT(t), corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}, 1)
		patch, before := caPatch(c), slices.Clone(c.text())
		test.hold(patch)
		c.Expect(c.admit(nil, test.refusal, patch)).To(ConsistOf(And(HavePrefix("VolumePatch/ca adds nothing now: "), ContainSubstring(want))))
		c.Expect(c.text()).To(MatchJSON(before))
	}
}
