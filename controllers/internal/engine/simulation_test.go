package engine_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// TestMain fixes the seed. -rapid.seed=0 draws a new one.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.steps", "60")
	log.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

var configs, keys = []string{"one", "two"}, []string{"a", "b"}

// simulation is a manager under random events, with an account of its own of what may happen.
type simulation struct {
	*manager
	slots int
	// rolling are the Deployments that the manager changed while they were at rest, and that have neither finished nor failed.
	rolling map[string]bool
	// violations are collected, since the manager's writes are made in other goroutines.
	violations []string
}

func newSimulation(t *rapid.T) *simulation {
	s := &simulation{manager: newManager(NewWithT(t)), slots: rapid.IntRange(1, 3).Draw(t, "slots"), rolling: map[string]bool{}}
	for _, name := range configs {
		for _, key := range keys {
			s.set(name, key, "0")
		}
	}
	for i := range 5 {
		s.add("app"+strconv.Itoa(i), rapid.SampledFrom(configs).Draw(t, "config"), rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "key"))
	}
	s.onStep = func(w *workload.Workload, step rollout.Step) {
		defer s.lock()()
		failed := step.Write != nil && (strings.Contains(step.Write.Record, `"failure"`) || strings.Contains(step.Write.Record, `"rolledBack"`))
		if failed || w.RolledOut() && w.Follows(s.app(w.Name).snapshot) {
			delete(s.rolling, w.Name)
		}
	}
	return s
}

// starts accounts for a write that begins a rollout.
func (s *simulation) starts(d *deployment) {
	// Taking over a rollout that is under way, its owner's too, does not add one.
	if !d.live().RolledOut() {
		return
	}
	if s.rolling[d.object.Name] = true; len(s.rolling) > s.slots {
		s.violations = append(s.violations, fmt.Sprint("more rollouts than slots: ", s.rolling))
	}
}

// disorder is what can happen to any policy.
func (s *simulation) disorder() map[string]func(*rapid.T) {
	app := rapid.SampledFrom(s.apps)
	return map[string]func(*rapid.T){
		"deploy":    func(t *rapid.T) { s.deploy(app.Draw(t, "app")) },
		"roll":      func(t *rapid.T) { s.roll(app.Draw(t, "app")) },
		"roll all":  func(*rapid.T) { s.rollAll() },
		"deliver":   func(*rapid.T) { s.deliver() },
		"reconcile": func(*rapid.T) { s.reconcile() },
		"act":       func(t *rapid.T) { s.act(rapid.IntRange(1, 3).Draw(t, "writes")) },
		"crash":     func(*rapid.T) { s.restart() },
		"fail a write": func(t *rapid.T) {
			s.fault = &fault{err: apierrors.NewTimeoutError("injected", 0), lands: rapid.Bool().Draw(t, "lands")}
		},
		"wait": func(t *rapid.T) {
			s.wait(rapid.SampledFrom([]time.Duration{time.Second, 3 * time.Second, 11 * time.Minute}).Draw(t, "for"))
		},
		"find nothing in a rescan": func(*rapid.T) {
			s.fault = nil
			s.wait(5 * time.Second) // for retries, and then for status
			s.wait(time.Second)
			s.wait(time.Second)
			requests := s.requests
			s.notice(engine.Change{})
			s.settle()
			s.Expect(s.requests).To(Equal(requests), "a rescan found work that no event had woken the engine for")
		},
		"": func(*rapid.T) {
			s.clock.SetTime(s.clock.Now().Add(time.Millisecond))
			s.Expect(s.violations).To(BeEmpty())
		},
	}
}

// rest runs until the policy is Ready, and every rollout has ended.
func (s *simulation) rest(p *policy) {
	s.fault = nil
	for rounds := 0; rounds < 3 || p.ready().Reason != "Done"; rounds++ {
		s.Expect(rounds).To(BeNumerically("<", 100), "it never comes to rest: %v", p.status.Targets)
		s.rollAll()
		s.wait(time.Minute)
	}
	s.finish(1)
	s.Expect(s.violations).To(BeEmpty())
}

func TestReloadSimulation(t *testing.T) {
	restarts := 0
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t)
		p := s.declare("app", fmt.Sprintf("debounce: %s, rollout: {maxConcurrent: %d, onFailure: %s}",
			rapid.SampledFrom([]string{"0s", "2s"}).Draw(t, "debounce"), s.slots, rapid.SampledFrom([]string{"Halt", "Continue"}).Draw(t, "onFailure")))
		s.settle()

		// changed are the Deployments for which the manager has seen a change since it last restarted them.
		changed := map[*deployment]bool{}
		s.onEdit = func(d *deployment, edit *workload.Edit) {
			if edit.Stamp == "" {
				return
			}
			if !changed[d] {
				s.violations = append(s.violations, d.object.Name+" is restarted without a change")
			}
			if want := s.clock.Now().Format(time.RFC3339Nano); edit.Stamp != want {
				s.violations = append(s.violations, "restarted-at is "+edit.Stamp+" at "+want)
			}
			changed[d] = false
			restarts++
			s.starts(d)
		}
		edit := func(name, key, value string) {
			if s.data[name][key] == value {
				return
			}
			s.set(name, key, value)
			s.events = append(s.events, func() engine.Change {
				for _, d := range s.apps {
					changed[d] = changed[d] || slices.Contains(d.reads, read{name, key}) || slices.Contains(d.reads, read{name, ""})
				}
				return engine.Change{Namespace: namespace, Sources: []*config.Source{{}}}
			})
		}
		actions := s.disorder()
		// Each value is new. A pod that starts between a change and its undoing cannot be told after a crash.
		actions["edit"] = func(t *rapid.T) {
			edit(rapid.SampledFrom(configs).Draw(t, "config"), rapid.SampledFrom(keys).Draw(t, "key"), s.nextVersion())
		}
		actions["break"] = func(t *rapid.T) {
			edit(rapid.SampledFrom(configs).Draw(t, "config"), rapid.SampledFrom(keys).Draw(t, "key"), broken)
		}
		t.Repeat(actions)

		for _, name := range configs {
			for _, key := range keys {
				if s.data[name][key] == broken {
					edit(name, key, "fixed")
				}
			}
		}
		s.rest(p)
		for _, d := range s.apps {
			s.Expect(d.pods).To(HaveLen(1))
			s.Expect(d.pods[0].sees).To(Equal(s.wouldSee(d)), "%s ends on stale config", d.object.Name)
		}
	})
	NewWithT(t).Expect(restarts).To(BeNumerically(">", 200), "too few restarts for the simulation to mean much")
}

func TestVolumeSimulation(t *testing.T) {
	rollbacks := 0
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t)
		var p *policy
		var wanted string
		declare := func(volume string) {
			wanted, p = volume, s.declare("patch", fmt.Sprintf(
				"volumes: [{name: %s, emptyDir: {}}], mounts: [{name: %[1]s, mountPath: /v}], rollout: {maxConcurrent: %d}", volume, s.slots))
			s.clock.SetTime(s.clock.Now().Add(time.Second)) // No write rests on an earlier read of the patch now.
		}
		s.onEdit = func(d *deployment, edit *workload.Edit) {
			switch {
			case edit.Storage == nil:
			case len(edit.Storage.Volumes) > 1 || len(edit.Storage.Volumes) != len(edit.Storage.Containers[0].Mounts):
				s.violations = append(s.violations, fmt.Sprint("half a patch: ", edit.Storage))
			case edit.Storage.Volume(wanted) != nil && !strings.Contains(edit.Record, `"rolledBack"`):
				s.starts(d)
			case slices.Equal(d.volumes(), []string{broken}):
				rollbacks++
			}
		}
		declare("first")
		actions := s.disorder()
		actions["edit"] = func(*rapid.T) { declare("v" + s.nextVersion()) }
		actions["break"] = func(*rapid.T) { declare(broken) }
		t.Repeat(actions)

		declare("last")
		s.rest(p)
		for _, d := range s.apps {
			s.Expect(d.pods).To(HaveLen(1))
			s.Expect(d.pods[0].volumes).To(ConsistOf("last"), d.object.Name)
		}
	})
	NewWithT(t).Expect(rollbacks).To(BeNumerically(">", 3), "too few rollbacks for the simulation to mean much")
}
