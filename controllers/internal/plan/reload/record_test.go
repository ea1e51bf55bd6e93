package reload_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// These are version 1 as it was released. Every later release must take them as they are.
const (
	goldenAdopted = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":2,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"ine0HzV_LCGLGyxY.5YE7"}}`
	goldenRolling = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":3,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"Wbdx1a6QmV6UoA1l.5YE7"},"rollout":{"started":1893456000,"paced":true,"inputs":["ConfigMap/config/$"],"replaces":["Evbb4m5gCrRh"]},"restarts":{"times":[1893456000]}}`
	goldenFailed  = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":4,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"Wbdx1a6QmV6UoA1l.5YE7"},"rollout":{"started":1893456000,"paced":true,"failure":"no progress for 10m0s (1 of 1 pods updated, 1 old, 1 available in all; pod web-1 is not ready)","inputs":["ConfigMap/config/$"],"replaces":["Evbb4m5gCrRh"]},"restarts":{"times":[1893456000]}}`
)

// Version 1 has since gained fields. One that is absent means what it did before it was added.
var withCounts = strings.NewReplacer(`"paced":true`, `"paced":true,"available":1`)

const (
	goldenCompleted = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":4,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"WXUU_x1xSe5ro_CG.5YE7"},"rollout":{"started":1893456000,"paced":true,"available":1,"completed":1893456000,"completedOn":"frX01xYZAPDi","inputs":["ConfigMap/config/$"]},"restarts":{"times":[1893456000]}}`
	goldenDoubt     = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":2,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"WXUU_x1xSe5ro_CG.5YE7"},"doubt":{"sources":["ConfigMap/config"],"written":1893456060}}`
)

func goldenWorld(t *testing.T) (*world, *deployment) {
	w := newWorld(NewWithT(t), v1alpha1.ReloadPolicySpec{Debounce: &v1alpha1.Duration{}})
	w.set("a", "one")
	return w, w.add("")
}

func TestRecordIsWrittenAsReleased(t *testing.T) {
	w, web := goldenWorld(t)
	adoption := w.plan(web).Write
	w.Expect(adoption.Record).To(Equal(goldenAdopted))
	w.write(web, adoption)

	w.set("a", broken)
	restart := w.plan(web).Start
	w.Expect(restart.Record).To(Equal(withCounts.Replace(goldenRolling)))
	w.write(web, &restart.Write)

	w.roll(web)
	w.plan(web)
	w.now = w.now.Add(time.Hour)
	w.Expect(w.plan(web).Write.Record).To(Equal(withCounts.Replace(goldenFailed)))
}

func TestReleasedRecordRestartsNothing(t *testing.T) {
	w, web := goldenWorld(t)
	web.object.Generation, web.object.Annotations = 2, map[string]string{v1alpha1.ReloadRecordAnnotation: goldenAdopted}
	w.stored(web)
	step := w.plan(web)
	w.Expect(step.Reason).To(Equal(v1alpha1.ReasonUpToDate))
	w.Expect(step.Write).To(BeNil())

	w.set("a", "two")
	w.Expect(w.plan(web).Start).NotTo(BeNil())
}

func TestReleasedFailureStillHalts(t *testing.T) {
	w, web := goldenWorld(t)
	w.write(web, w.plan(web).Write)
	w.set("a", broken)
	w.write(web, &w.plan(web).Start.Write)
	w.roll(web)
	web.object.Generation, web.object.Annotations[v1alpha1.ReloadRecordAnnotation] = 4, goldenFailed
	w.crash()
	step := w.plan(web)
	w.Expect(step.Write).To(BeNil())
	w.Expect(step.Failed).To(Equal([]v1alpha1.FailedChange{{
		ID: "yuSnKmARN7qqu2MC", Input: "ConfigMap/config/$", Available: 1,
		Workload: v1alpha1.WorkloadReference{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"},
	}}))
}

func TestACompletedRestartAndADoubtAreRecorded(t *testing.T) {
	w, web := goldenWorld(t)
	w.write(web, w.plan(web).Write)
	w.set("a", "two")
	w.write(web, &w.plan(web).Start.Write)
	w.roll(web)
	w.roll(web)
	w.Expect(w.plan(web).Write.Record).To(Equal(goldenCompleted))

	w, web = goldenWorld(t)
	w.now = w.now.Add(time.Minute)
	w.set("a", "two")
	w.Expect(w.plan(web)).To(And(HaveField("Reason", "PossiblyStale"), HaveField("Write.Record", goldenDoubt)))
}

// A history's IDs are stored, and so are the fields by which a record steers and bakes.
func TestTheFieldsOfRollbackAndSteeringAreAsReleased(t *testing.T) {
	g := NewWithT(t)
	source := config.Of(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Data: map[string]string{"a": "one"}}, time.Time{})
	g.Expect(reload.DigestKey("key").ValueID(source)).To(Equal("JOkscoOTdHVe_HLf"))

	const golden = `{"doubt":{"sources":["ConfigMap/web"],"written":1,"skipped":true},"forced":2,"skipped":3,"log":[{"at":4,"cause":"a change"}],
	  "rollout":{"started":5,"late":true,"bakingSince":6,"proved":true,"urgent":true,"values":{"ConfigMap/web":"id"},"frame":"frame"}}`
	var record reload.Record
	g.Expect(json.Unmarshal([]byte(golden), &record)).To(Succeed())
	g.Expect(record).To(And(
		HaveField("Doubt.Skipped", true), HaveField("Forced", int64(2)), HaveField("Skipped", int64(3)),
		HaveField("Log", []reload.Restart{{At: 4, Cause: "a change"}}), HaveField("Rollout.Late", true), HaveField("Rollout.BakingSince", int64(6)),
		HaveField("Rollout.Proved", true), HaveField("Rollout.Urgent", true), HaveField("Rollout.Frame", "frame"),
		HaveField("Rollout.Values", map[string]string{"ConfigMap/web": "id"}),
	))
}

func TestTheFieldsOfAReloadInPlaceAreAsReleased(t *testing.T) {
	g := NewWithT(t)
	var record reload.Record
	g.Expect(json.Unmarshal([]byte(`{"immutable":["Secret/tls"],"rollout":{"reload":{"id":1,"hooked":true,"unreached":true}}}`), &record)).To(Succeed())
	g.Expect(record).To(And(HaveField("Immutable", []string{"Secret/tls"}), HaveField("Rollout.Reload", &rollout.Reload{ID: 1, Hooked: true, Unreached: true})))
}
