package reload_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
)

// FuzzRecord checks that whatever a workload's record says, the planner answers, and what it writes is a record that it can read.
func FuzzRecord(f *testing.F) {
	for _, record := range []string{
		goldenAdopted, goldenRolling, goldenFailed, goldenCompleted, goldenDoubt, phasedRolling, phasedFailed, phasedCompleted,
		strings.Replace(phasedRolling, `"Template"`, `"InPlace"`, 1), strings.Replace(phasedCompleted, `"Template"`, `"InPlace"`, 1),
		strings.Replace(phasedRolling, `"Template"`, `"Evict"`, 1), strings.Replace(phasedRolling, `"v":1`, `"v":2,"summary":"x"`, 1),
		strings.Replace(goldenRolling, `"times":[1893456000]`, `"times":[],"level":99999,"until":1`, 1),
	} {
		f.Add(record, false)
		f.Add(record, true)
	}
	f.Fuzz(func(t *testing.T, record string, inPlace bool) {
		spec := v1alpha1.ReloadPolicySpec{Debounce: &v1alpha1.Duration{}}
		if inPlace {
			spec.Strategy = v1alpha1.StrategyInPlace
		}
		w := newWorld(NewWithT(t), spec)
		w.set("a", "1")
		d := w.add("")
		d.object.Annotations = map[string]string{v1alpha1.ReloadRecordAnnotation: record}
		w.crash()
		for _, value := range []string{"1", "2"} {
			w.set("a", value)
			step := w.plan(d)
			w.Expect(step.Reason).NotTo(BeEmpty())
			if step.Write != nil {
				w.write(d, step.Write)
				w.Expect(reload.SourcesOn(d.snapshot)).NotTo(BeEmpty())
			}
		}
	})
}

// reading has a Deployment read so many keys, either through one envFrom or each by its name. It has been adopted.
func reading(g *WithT, keys int, byName bool) (*world, *deployment) {
	w := newWorld(g, v1alpha1.ReloadPolicySpec{Debounce: &v1alpha1.Duration{}})
	w.data["config"] = map[string]string{}
	var env []corev1.EnvVar
	for i := range keys {
		w.data["config"][fmt.Sprint("k", i)] = "1"
		env = append(env, corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: "config"}, Key: fmt.Sprint("k", i),
		}}})
	}
	w.set("k0", "1")
	d := w.add("")
	if byName {
		d.object.Spec.Template.Spec.Containers[0] = corev1.Container{Name: "main", Env: env}
		w.stored(d)
	}
	if step := w.plan(d); step.Write != nil {
		w.write(d, step.Write)
	}
	return w, d
}

func TestAWorkloadPastTheLimitOnKeysIsStalled(t *testing.T) {
	for _, byName := range []bool{false, true} {
		w, d := reading(NewWithT(t), drift.MaxKeys+1, byName)
		w.Expect(w.plan(d).Reason).To(Equal(v1alpha1.ReasonInvalidSpec))
		w, d = reading(NewWithT(t), drift.MaxKeys, byName)
		w.set("k0", "2")
		w.Expect(w.plan(d).Start).NotTo(BeNil())
	}
}

// BenchmarkTheLargestChange plans an edit of every key, on top of a rollout of every key.
func BenchmarkTheLargestChange(b *testing.B) {
	for _, byName := range []bool{false, true} {
		w, d := reading(NewWithT(b), drift.MaxKeys, byName)
		editAll := func(value string) {
			for key := range w.data["config"] {
				w.data["config"][key] = value
			}
			w.set("k0", value)
		}
		editAll("2")
		w.write(d, &w.plan(d).Start.Write)
		editAll("3")
		b.Run(fmt.Sprint("byName=", byName), func(b *testing.B) {
			for b.Loop() {
				w.plan(d)
			}
		})
	}
}
