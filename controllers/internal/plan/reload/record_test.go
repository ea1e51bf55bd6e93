package reload_test

import (
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// These are version 1 as it was released. Every later release must take them as they are.
const (
	goldenAdopted = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":2,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"ine0HzV_LCGLGyxY.5YE7"}}`
	goldenRolling = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":3,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"Wbdx1a6QmV6UoA1l.5YE7"},"rollout":{"started":1893456000,"paced":true,"inputs":["ConfigMap/config/$"],"replaces":["Evbb4m5gCrRh"]},"restarts":{"times":[1893456000]}}`
	goldenFailed  = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":4,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"Wbdx1a6QmV6UoA1l.5YE7"},"rollout":{"started":1893456000,"paced":true,"failure":"no progress for 10m0s (1 of 1 pods updated, 1 old, 1 available in all; pod web-1 is not ready)","inputs":["ConfigMap/config/$"],"replaces":["Evbb4m5gCrRh"]},"restarts":{"times":[1893456000]}}`
)

// These are the same as they are written today, with a phase, a method and the values of single keys.
const (
	phasedRolling   = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":3,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"Wbdx1a6QmV6UoA1l.5YE7"},"rollout":{"phase":"Delivering","method":"Template","started":1893456000,"available":1,"templateHash":"o8cJDjVj4shs","healthyFor":300,"changes":[{"input":"ConfigMap/config/$","values":["a=XKBGaTeUf8lNnEwH"],"before":"ine0HzV_LCGLGyxY.5YE7"}],"replaces":["Evbb4m5gCrRh"]},"restarts":{"times":[1893456000]}}`
	phasedFailed    = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":4,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"Wbdx1a6QmV6UoA1l.5YE7"},"rollout":{"phase":"Failed","method":"Template","started":1893456000,"available":1,"templateHash":"o8cJDjVj4shs","healthyFor":300,"cause":"NoProgress","failure":"no progress for 10m0s (1 of 1 pods updated, 1 old, 1 available in all; pod web-1 is not ready)","changes":[{"input":"ConfigMap/config/$","values":["a=XKBGaTeUf8lNnEwH"],"before":"ine0HzV_LCGLGyxY.5YE7"}],"replaces":["Evbb4m5gCrRh"]},"restarts":{"times":[1893456000]}}`
	phasedCompleted = `{"v":1,"key":"rB-FZXfR","policy":"ReloadPolicy/app","generation":4,"uses":"bfonlkRZYndR","digests":{"ConfigMap/config/$":"WXUU_x1xSe5ro_CG.5YE7"},"rollout":{"phase":"Complete","method":"Template","started":1893456000,"available":1,"templateHash":"o8cJDjVj4shs","healthyFor":300,"completed":1893456000,"completedOn":"frX01xYZAPDi","proved":true,"changes":[{"input":"ConfigMap/config/$","values":["a=JVjlYqPKef3JsZjN"]}]},"restarts":{"times":[1893456000]}}`
)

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
	w.Expect(restart.Record).To(Equal(phasedRolling))
	w.write(web, &restart.Write)

	w.roll(web)
	w.plan(web)
	w.now = w.now.Add(time.Hour)
	w.Expect(w.plan(web).Write.Record).To(Equal(phasedFailed))
}

func TestAReleasedRolloutCarriesOn(t *testing.T) {
	w, web := goldenWorld(t)
	w.write(web, w.plan(web).Write)
	w.set("a", broken)
	w.write(web, &w.plan(web).Start.Write)
	web.object.Annotations[v1alpha1.ReloadRecordAnnotation] = goldenRolling
	w.crash()
	w.Expect(w.plan(web)).To(And(HaveField("Reason", "Rolling"), HaveField("HoldsSlot", true), HaveField("Write", BeNil())))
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
	w.Expect(step.Failed).To(ConsistOf(HaveField("FailedChange", v1alpha1.FailedChange{
		ID: "yuSnKmARN7qqu2MC", Input: "ConfigMap/config/$", Available: 1,
		Workload: v1alpha1.WorkloadReference{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"},
	})))
}

func TestACompletedRestartAndADoubtAreRecorded(t *testing.T) {
	w, web := goldenWorld(t)
	w.write(web, w.plan(web).Write)
	w.set("a", "two")
	w.write(web, &w.plan(web).Start.Write)
	w.roll(web)
	w.roll(web)
	w.Expect(w.plan(web).Write.Record).To(Equal(phasedCompleted))
	web.object.Generation, web.object.Annotations[v1alpha1.ReloadRecordAnnotation] = 4, goldenCompleted
	w.crash()
	w.roll(web)
	w.Expect(w.plan(web)).To(And(HaveField("Reason", "UpToDate"), HaveField("Write", BeNil())))

	w, web = goldenWorld(t)
	w.now = w.now.Add(time.Minute)
	w.set("a", "two")
	w.Expect(w.plan(web)).To(And(HaveField("Reason", "PossiblyStale"), HaveField("Write.Record", goldenDoubt)))
}

func TestTheIDsOfAHistoryAndOfAValueAreAsReleased(t *testing.T) {
	g, key := NewWithT(t), drift.DigestKey("key")
	source := config.Of(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Data: map[string]string{"a": "one"}}, time.Time{})
	g.Expect(key.DataID(source)).To(Equal("JOkscoOTdHVe_HLf"))
	g.Expect(key.Value(drift.Input{Object: source.Object, Source: source}, "a")).To(Equal("a=w323kKrnjGAq-y2k"))
}

func TestTheFieldsOfSteeringAreAsReleased(t *testing.T) {
	g := NewWithT(t)
	const golden = `{"doubt":{"sources":["ConfigMap/web"],"written":1,"skipped":true},"forced":2,"skipped":3,"log":[{"at":4,"cause":"a change"}],
	  "immutable":["Secret/tls"],"cached":{"Secret/db":["node"]}}`
	var record reload.Record
	g.Expect(json.Unmarshal([]byte(golden), &record)).To(Succeed())
	g.Expect(record).To(Equal(reload.Record{
		PossiblyStale: &reload.PossiblyStale{Sources: []string{"ConfigMap/web"}, Written: 1, Skipped: true}, Forced: 2, Skipped: 3,
		Log: []reload.Restart{{At: 4, Cause: "a change"}}, Immutable: []string{"Secret/tls"}, Cached: map[string][]string{"Secret/db": {"node"}},
	}))
}

func TestTheChecksOfARecordAreAsReleased(t *testing.T) {
	g := NewWithT(t)
	const golden = `{"rollout":{"cause":"CheckFailed","checks":{"changed":3,"stems":["web-"],"settled":2,"delivered":4,"leftOut":["errors"]}}}`
	var record reload.Record
	g.Expect(json.Unmarshal([]byte(golden), &record)).To(Succeed())
	g.Expect(record.Rollout.Cause).To(Equal(rollout.CheckFailed))
	g.Expect(record.Rollout.Checks).To(Equal(&rollout.Checks{Changed: 3, Stems: []string{"web-"}, Settled: 2, Delivered: 4, LeftOut: []string{"errors"}}))
}

func TestThePinsOfARecordAreAsReleased(t *testing.T) {
	g := NewWithT(t)
	const golden = `{"rollout":{"pins":"given"},"pins":{"seen":"a","template":"b","lapsed":true,"earlier":"c","holds":[
	  {"why":"WentBack","sources":["ConfigMap/web"],"values":"d","at":1,"cause":"NoProgress","failure":"e","on":"Deployment/f","available":2},
	  {"why":"Undone"},{"why":"Skipped"}]}}`
	var record reload.Record
	g.Expect(json.Unmarshal([]byte(golden), &record)).To(Succeed())
	g.Expect(record.Rollout.Pins).To(Equal("given"))
	g.Expect(record.Pins).To(Equal(reload.PinRecord{Seen: "a", Template: "b", Lapsed: true, Earlier: "c", Holds: []reload.Hold{{
		Why: reload.WentBack, Sources: []string{"ConfigMap/web"}, Values: "d", At: 1,
		Failure: rollout.Failure{Cause: rollout.NoProgress, Text: "e"}, FailedOn: "Deployment/f", Available: 2,
	}, {Why: reload.Undone}, {Why: reload.Skipped}}}))
}

func TestTheFlagsOfAReleasedRolloutBecomeAPhaseAndAMethod(t *testing.T) {
	for flags, want := range map[string]rollout.Rollout{
		`"paced":true`: {Phase: rollout.Delivering, Method: rollout.Template, Available: 3},
		`"paced":true,"available":2,"down":1,"evict":true,"urgent":true`: {Phase: rollout.Delivering, Method: rollout.Evict, Available: 2, Down: 1, BypassesFreeze: true},
		`"available":2,"evict":true,"manual":true`:                       {Phase: rollout.Delivering, Method: rollout.OnDelete, Available: 2},
		`"bakingSince":6,"reload":{"id":1}`:                              {Phase: rollout.Baking, Method: rollout.InPlace, BakingSince: 6, Reload: &rollout.Reload{ID: 1}},
		`"completed":7,"proved":true,"reload":{"id":1,"hooked":true}`: {
			Phase: rollout.Complete, Method: rollout.InPlace, Completed: 7, PassedCanary: true, Reload: &rollout.Reload{ID: 1, Hooked: true},
		},
		`"failure":"it crashed","stableSeconds":40,"late":true`: {
			Phase: rollout.Failed, Method: rollout.Template, Completed: 5, Failure: rollout.Failure{Cause: rollout.NoProgress, Text: "it crashed", StableSeconds: 40},
		},
	} {
		w := &workload.Workload{Annotations: map[string]string{v1alpha1.ReloadRecordAnnotation: `{"v":1,"rollout":{"started":5,` + flags + `}}`}}
		w.Desired = 3
		want.Started, want.HealthyFor, want.TemplateHash = 5, rollout.OnTrust, w.HashWith(&w.Storage, nil)
		NewWithT(t).Expect(reload.RestartOn(w)).To(Equal(&want), flags)
	}
}
