package engine_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// untidy is a manager over Deployments that share a ConfigMap, of which some have a pod down and some recreate their
// pods. One change is made, good or bad, and the rest is what happens around it.
type untidy struct {
	*manager
	slots  int
	policy *policy
	// bad is the value or volume that spoils pods, or empty for a good change.
	bad string
	// reached are the Deployments that the manager has given the change.
	reached    map[*deployment]bool
	rolledBack bool
}

func newUntidy(t *rapid.T) *untidy {
	u := &untidy{manager: newManager(NewWithT(t)), slots: rapid.IntRange(1, 2).Draw(t, "slots"), reached: map[*deployment]bool{}}
	u.set("config", "a", "one")
	for i := range 5 {
		u.add("app"+strconv.Itoa(i), "config", "")
		d := u.apps[i]
		d.room = rapid.SampledFrom([]int{0, 1, 3}).Draw(t, "room")
		d.object.Spec.Strategy.Type = rapid.SampledFrom([]appsv1.DeploymentStrategyType{"Recreate", "RollingUpdate"}).Draw(t, "strategy")
		u.scale(d, 4)
		u.roll(d)
		u.roll(d)
	}
	u.wait(time.Minute)
	u.bad = rapid.SampledFrom([]string{"", broken, crashes}).Draw(t, "bad")
	return u
}

func (u *untidy) play(t *rapid.T) {
	// Failed workloads are those that status names, which is how a person would know of them.
	failed := func(t *rapid.T) *deployment {
		var all []*deployment
		for name, reason := range u.policy.reasons() {
			if (reason == v1alpha1.ReasonRolloutFailed || reason == v1alpha1.ReasonRolledBack) && !u.app(name).deleted {
				all = append(all, u.app(name))
			}
		}
		if len(all) == 0 {
			t.Skip("none has failed")
		}
		return slices.MinFunc(all, func(a, b *deployment) int { return strings.Compare(a.object.Name, b.object.Name) })
	}
	t.Repeat(map[string]func(*rapid.T){
		"roll":      func(t *rapid.T) { u.roll(rapid.SampledFrom(u.apps).Draw(t, "app")) },
		"roll all":  func(*rapid.T) { u.rollAll() },
		"deliver":   func(*rapid.T) { u.deliver() },
		"reconcile": func(*rapid.T) { u.reconcile() },
		"act":       func(*rapid.T) { u.act(1) },
		"settle":    func(*rapid.T) { u.wait(time.Second) },
		"crash":     func(*rapid.T) { u.restart() },
		"fail a write": func(t *rapid.T) {
			u.fault = &fault{err: apierrors.NewTimeoutError("injected", 0), lands: rapid.Bool().Draw(t, "lands")}
		},
		// A good change makes progress within the timeout.
		"wait": func(*rapid.T) {
			u.finish(1)
			u.wait(6 * time.Minute)
			u.finish(1)
		},
		"scale": func(t *rapid.T) {
			if d := rapid.SampledFrom(u.apps).Draw(t, "app"); !d.deleted && *d.object.Spec.Replicas > 0 {
				u.scale(d, rapid.Int32Range(1, 8).Draw(t, "replicas"))
			}
		},
		"scale the failed one to zero": func(t *rapid.T) { u.scale(failed(t), 0) },
		"delete the failed one":        func(t *rapid.T) { u.delete(failed(t)) },
		"":                             func(*rapid.T) { u.check() },
	})
	u.fault = nil
	for range 8 {
		u.finish(2)
		u.wait(3 * time.Minute)
		u.check()
	}
	if u.bad == "" {
		u.Expect(u.policy.ready().Status).To(BeEquivalentTo("True"), "%v", u.policy.status.Targets)
		u.Expect(u.policy.status.Failures).To(BeEmpty())
	} else {
		u.Expect(u.policy.status.Failures).NotTo(BeEmpty(), "%v", u.policy.status.Targets)
	}
}

func (u *untidy) check() {
	u.clock.SetTime(u.clock.Now().Add(time.Millisecond))
	if u.bad == "" {
		u.Expect(u.rolledBack).To(BeFalse(), "a good change was rolled back")
		return
	}
	u.Expect(len(u.reached)).To(BeNumerically("<=", u.slots), "a bad change has reached more workloads than there are slots")
	if len(u.events)+len(u.jobs) > 0 || u.wakeAt["it"].Before(u.clock.Now().Add(time.Second)) {
		return // Status is about to be written.
	}
	for d := range u.reached {
		if slices.ContainsFunc(d.pods, func(p pod) bool { return p.spoiledBy(u.bad) }) && !d.deleted {
			u.Expect(u.policy.reasons()[d.object.Name]).NotTo(BeElementOf("UpToDate", "Applied", "Unavailable"), d.object.Name)
		}
	}
}

func TestAConfigInAnUntidyCluster(t *testing.T) {
	halts := 0
	rapid.Check(t, func(t *rapid.T) {
		u := newUntidy(t)
		u.policy = u.declare("it", fmt.Sprintf("rollout: {maxConcurrent: %d}", u.slots))
		u.wait(time.Minute)
		u.onEdit = func(d *deployment, edit *workload.Edit) {
			if edit.Stamp != "" {
				u.reached[d] = true
			}
		}
		u.set("config", "a", u.bad+"!")
		u.play(t)
		if u.policy.status.Counts.Reasons["Halted"] > 0 {
			halts++
		}
	})
	NewWithT(t).Expect(halts).To(BeNumerically(">", 20), "too few halts for the simulation to mean much")
}

func TestAVolumeInAnUntidyCluster(t *testing.T) {
	rollbacks := 0
	rapid.Check(t, func(t *rapid.T) {
		u := newUntidy(t)
		u.onEdit = func(d *deployment, edit *workload.Edit) {
			if edit.Storage != nil {
				u.reached[d], u.rolledBack = true, u.rolledBack || len(edit.Storage.Volumes) == 0
			}
		}
		u.policy = u.declare("it", fmt.Sprintf("volumes: [{name: %s, emptyDir: {}}], rollout: {maxConcurrent: %d}", cmp.Or(u.bad, "good"), u.slots))
		u.play(t)
		if u.Expect(u.rolledBack).To(Equal(u.bad != "")); u.rolledBack {
			rollbacks++
		}
	})
	NewWithT(t).Expect(rollbacks).To(BeNumerically(">", 20), "too few rollbacks for the simulation to mean much")
}

// halted is a policy with one slot whose change has failed on Deployment a, and holds b.
func halted(t *testing.T) (*manager, *policy) {
	m, p, _ := governed(t, "debounce: 0s, rollout: {maxConcurrent: 1}", "a", "b")
	m.set("config", "a", crashes)
	m.finish(3)
	m.Expect(p.reasons()).To(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
	return m, p
}

func TestAHaltOutlivesItsWorkloadItsRecordAndTheManager(t *testing.T) {
	for name, lose := range map[string]func(*manager, *deployment){
		"scaled to zero": func(m *manager, a *deployment) { m.scale(a, 0) },
		"deleted":        (*manager).delete,
		"edited": func(m *manager, a *deployment) {
			record := a.object.Annotations[v1alpha1.ReloadRecordAnnotation]
			a.object.Annotations[v1alpha1.ReloadRecordAnnotation] = strings.Replace(record, `"rollout"`, `"dropped"`, 1)
			m.store(a)
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, p := halted(t)
			lose(m, m.app("a"))
			m.finish(2)
			m.restart()
			m.wait(time.Hour)
			m.Expect(p.reasons()).To(HaveKeyWithValue("b", "Halted"))

			m.set("config", "a", "fixed")
			m.finish(3)
			m.Expect(p.reasons()).To(HaveEach("UpToDate"))
			m.Expect(p.status.Failures).To(BeEmpty())
		})
	}
}

func TestASlotGoesToTheWorkloadThatHadPodsWhenTheChangeWasMade(t *testing.T) {
	m, p, _ := governed(t, "debounce: 1m, rollout: {maxConcurrent: 1}", "a", "b")
	m.set("config", "a", crashes)
	m.wait(time.Second)
	a := m.app("a")
	a.pods = nil // Its one pod is replaced, by one that reads the new value.
	m.finish(1)
	m.wait(time.Minute)
	m.finish(3)
	m.Expect(p.reasons()).To(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
}
