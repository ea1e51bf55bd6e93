package reload_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// Only a Deployment's generation moves with its annotations, so the first generation of any other kind may have had a record.
func TestARecordWipedInTheFirstGenerationWhileNobodyWatched(t *testing.T) {
	for name, changed := range map[string]bool{"after a change": true, "with no change": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(NewWithT(t), v1alpha1.ReloadPolicySpec{Debounce: new(duration(0))})
			w.planner.Since = w.now
			w.set("a", "first")
			template, created := w.add("a").object.Spec.Template, w.now
			if w.now = w.now.Add(time.Minute); changed {
				w.set("a", "second")
			}

			meta := metav1.ObjectMeta{Namespace: "shop", Name: "web", Generation: 1, CreationTimestamp: metav1.NewTime(created)}
			pods := func() *workload.Pods { return &workload.Pods{Items: []workload.Pod{{Created: created, Ready: true}}} }
			view := rollout.View{Now: w.now, Inherited: true, Pods: pods, WatchedPods: pods}
			for _, object := range []metav1.Object{
				&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Template: template}},
				&appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Template: template}},
				&appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Template: template}},
			} {
				view.Workload = workload.Of(workload.Kind{Path: []string{"spec", "template"}}, object)
				w.Expect(w.planner.Plan(view, &reload.Memo{}).Start != nil).To(Equal(changed), "a restart of the %T", object)
			}
		})
	}
}
