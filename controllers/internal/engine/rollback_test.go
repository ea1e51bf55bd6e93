package engine_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"

	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
)

// guarded is a policy with one canary, a bake and Rollback, over Deployments that share a ConfigMap.
type guarded struct {
	*manager
	policy *policy
	// bad are the bad values that have been written. reached has, by value, the Deployments that were restarted for it.
	bad         []string
	reached     map[string]map[string]bool
	overwritten map[string]int
	violations  []string
}

func newGuarded(g *WithT) *guarded {
	s := &guarded{manager: newManager(g), reached: map[string]map[string]bool{}, overwritten: map[string]int{}}
	s.set("config", "a", "first")
	for i := range 4 {
		s.add("app"+strconv.Itoa(i), "config", "")
	}
	s.wait(time.Minute)
	s.policy = s.declare("it", "debounce: 0s, history: {limit: 3}, rollout: {canary: 1, bake: 30s, maxConcurrent: 4, onFailure: Rollback}")
	s.pass(3)

	s.onEdit = func(d *deployment, edit *workload.Edit) {
		value := s.watchedData["config"]["a"]
		if edit.Stamp == "" || !isBad(value) {
			return
		}
		if s.reached[value] == nil {
			s.reached[value] = map[string]bool{}
		}
		// A pod reads what is there when it starts. A workload that has failed so takes the next value without waiting for a canary.
		failed := reload.RestartOn(d.live()).HasFailed() || slices.ContainsFunc(d.pods, func(p pod) bool { return isBad(p.sees["a"]) })
		s.reached[value][d.object.Name] = true
		if len(s.reached[value]) > 1 && !failed {
			s.violations = append(s.violations, fmt.Sprint(value, " has reached ", s.reached[value]))
		}
	}
	s.archive.onOverwrite = func(with history.Data) {
		value := s.value()
		saved := slices.ContainsFunc(slices.Collect(maps.Values(s.archive.values)), func(d history.Data) bool { return d.Text["a"] == value })
		if s.overwritten[value]++; !saved || !isBad(value) || isBad(with.Text["a"]) || s.overwritten[value] > 1 {
			s.violations = append(s.violations, fmt.Sprintf("%s is overwritten with %s (saved: %t, times: %d)",
				value, with.Text["a"], saved, s.overwritten[value]))
		}
	}
	return s
}

func (s *guarded) value() string { return s.data["config"]["a"] }

// pass lets everything run for some steps of five seconds.
func (s *guarded) pass(steps int) {
	for range steps {
		s.settle()
		s.keepHistory("it")
		s.rollAll()
		s.wait(5 * time.Second)
	}
}

func TestAValueThatCrashesLateIsTakenBackFromOneWorkload(t *testing.T) {
	s := newGuarded(NewWithT(t))
	s.set("config", "a", late)
	s.pass(20)
	s.Expect(s.value()).To(Equal("first"))
	s.Expect(s.reached).To(ConsistOf(HaveLen(1)))
	s.Expect(s.policy.reasons()).To(HaveEach("RolledBack"))

	s.set("config", "a", late)
	s.pass(20)
	s.Expect(s.value()).To(Equal(late))
	s.Expect(s.policy.reasons()).To(HaveEach("KnownBad"))

	s.set("config", "a", "fixed")
	s.pass(20)
	s.Expect(s.policy.reasons()).To(HaveEach("UpToDate"))
	s.Expect(s.violations).To(BeEmpty())
}

func TestRollbackSimulation(t *testing.T) {
	rollbacks := 0
	rapid.Check(t, func(t *rapid.T) {
		s := newGuarded(NewWithT(t))
		fix := func() { s.set("config", "a", "good"+s.nextVersion()) }
		putBack := func() { s.set("config", "a", s.bad[len(s.bad)-1]) }
		// once has something happen just before the next such request of the historian's.
		once := func(t *rapid.T, happen func() *fault) {
			before := rapid.SampledFrom([]string{"add", "amend", "overwrite"}).Draw(t, "before")
			s.archive.interfere = func(request string) *fault {
				if request != before {
					return nil
				}
				s.archive.interfere = nil
				return happen()
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"break": func(t *rapid.T) {
				s.bad = append(s.bad, rapid.SampledFrom([]string{late, crashes}).Draw(t, "how")+s.nextVersion())
				putBack()
			},
			"fix": func(*rapid.T) { fix() },
			"put the bad value back": func(t *rapid.T) {
				if len(s.bad) == 0 || s.overwritten[s.bad[len(s.bad)-1]] == 0 {
					t.Skip("it has not been rolled back")
				}
				putBack()
			},
			"race with a fix": func(t *rapid.T) { once(t, func() *fault { fix(); return nil }) },
			"fail a write": func(t *rapid.T) {
				lands := rapid.Bool().Draw(t, "lands")
				once(t, func() *fault { return &fault{err: apierrors.NewTimeoutError("injected", 0), lands: lands} })
			},
			"pass":      func(t *rapid.T) { s.pass(rapid.SampledFrom([]int{1, 4, 9}).Draw(t, "steps")) },
			"keep":      func(*rapid.T) { s.keepHistory("it") },
			"deliver":   func(*rapid.T) { s.deliver() },
			"reconcile": func(*rapid.T) { s.reconcile() },
			"act":       func(*rapid.T) { s.act(1) },
			"crash":     func(*rapid.T) { s.restart() },
			"": func(*rapid.T) {
				s.clock.SetTime(s.clock.Now().Add(time.Millisecond))
				s.Expect(s.violations).To(BeEmpty())
			},
		})
		s.archive.interfere = nil
		fix()
		last := s.value()
		for steps := 0; steps < 3 || s.policy.ready().Reason != "Done"; steps++ {
			s.Expect(steps).To(BeNumerically("<", 400), "it never comes to rest: %v", s.policy.status.Targets)
			s.pass(1)
		}
		for _, d := range s.apps {
			s.Expect(d.pods).To(ConsistOf(WithTransform(func(p pod) string { return p.sees["a"] }, Equal(last))), d.object.Name)
		}
		s.Expect(s.violations).To(BeEmpty())
		rollbacks += len(s.overwritten)
	})
	NewWithT(t).Expect(rollbacks).To(BeNumerically(">", 20), "too few rollbacks for the simulation to mean much")
}
