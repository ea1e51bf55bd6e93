package engine_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
)

var update = flag.Bool("update", false, "write the golden logs anew")

const (
	defaults = "rollout: {canary: null}"
	cautious = "debounce: 0s, rollout: {canary: 1, bake: 30s, timeout: 40s, onFailure: Rollback}"
)

var (
	all      = []read{{"one", ""}}
	onlyA    = []read{{"one", "a"}}
	three    = []app{{"api", 1, all}, {"db", 1, all}, {"web", 1, all}}
	halting  = strings.Replace(cautious, "Rollback", "Halt", 1)
	noCanary = strings.Replace(cautious, "canary: 1", "canary: 0", 1)
)

func (s *story) expect(want reasons) {
	s.Expect(s.policy.reasons()).To(Equal(want))
}

func (s *story) expectValue(key, value string) {
	s.Expect(s.data[homes[key]][key]).To(Equal(value))
}

// stories are whole rollouts. testdata has the log of each, which is the place to read what happens when.
var stories = map[string]struct {
	spec string
	apps []app
	tell func(s *story, api *deployment)
}{
	"by-default-only-the-canary-bakes": {defaults, three, func(s *story, _ *deployment) {
		s.edit("git", "a", good)
		s.pass(time.Minute)
		s.Expect(s.policy.reasons()).To(HaveEach("UpToDate"))
		s.edit("git", "a", late)
		s.pass(2 * tick)
		s.setDown(true)
		s.pass(2 * tick)
		s.setDown(false)
		s.pass(time.Minute)
		s.expect(reasons{"api": "RolloutFailed", "db": "Halted", "web": "Halted"})
	}},
	"by-default-a-workload-that-nobody-waits-for-does-not-bake": {
		defaults, []app{{"api", 1, onlyA}, {"db", 1, []read{{"one", "b"}}}}, func(s *story, _ *deployment) {
			s.edit("git", "a", good, "b", good)
			s.pass(3 * tick)
			s.Expect(s.policy.reasons()).To(HaveEach("UpToDate"))
		},
	},
	"pinned-a-bad-value-stays-in-git-and-hurts-one-workload": {"strategy: Pinned, " + halting, three, func(s *story, _ *deployment) {
		s.pinAll()
		s.edit("git", "a", late)
		s.pass(time.Minute + 30*time.Second)
		s.drain(s.apps[1], s.apps[1].pods[0].name)
		s.pass(tick)
		s.Expect(s.apps[1].pods[0].sees).To(HaveKeyWithValue("a", "good-a"))
		s.expect(reasons{"api": "RolledBack", "db": "Halted", "web": "Halted"})
		s.edit("git", "a", good)
		s.pass(2 * time.Minute)
		s.Expect(s.policy.reasons()).To(HaveEach("UpToDate"))
	}},
	"pinned-rollout-undo-brings-the-config-back": {"strategy: Pinned, " + halting, three[:1], func(s *story, api *deployment) {
		s.pinAll()
		s.edit("git", "a", good)
		s.pass(time.Minute)
		s.undo(api)
		s.pass(time.Minute)
		s.expect(reasons{"api": "Reverted"})
		s.Expect(api.pods[0].sees).To(HaveKeyWithValue("a", "good-a"))
	}},
	"pinned-a-pod-that-the-webhook-missed-is-replaced": {"strategy: Pinned, " + halting, three[:2], func(s *story, _ *deployment) {
		s.pinAll()
		s.edit("git", "a", late)
		s.pass(2 * time.Minute)
		s.drainUnseen(s.apps[1])
		s.pass(time.Minute)
		s.Expect(s.apps[1].pods).To(HaveLen(1))
		s.Expect(s.apps[1].pods[0].sees).To(HaveKeyWithValue("a", "good-a"))
	}},
	"a-good-change": {cautious, three, func(s *story, _ *deployment) {
		s.edit("git", "a", good)
		s.pass(2 * time.Minute)
		s.Expect(s.policy.reasons()).To(HaveEach("UpToDate"))
	}},
	"a-late-crash-is-rolled-back-and-git-puts-it-back": {cautious, three, func(s *story, _ *deployment) {
		s.edit("git", "a", late)
		s.pass(time.Minute + 30*time.Second)
		s.expectValue("a", "good-a")
		s.Expect(s.policy.ready().Message).To(HavePrefix("Deployment/api: ConfigMap/one was rolled back, since Deployment/api failed"))
		s.steer(v1alpha1.AcceptAnnotation, nil)
		s.Expect(s.policy.reasons()).To(HaveEach("UpToDate"))
		s.putBack()
		s.steer(v1alpha1.AcceptAnnotation, nil)
		s.edit("git", "b", good)
		s.pass(time.Minute)
		s.Expect(s.policy.reasons()).To(HaveEach("KnownBad"))
		s.edit("git", "a", good)
		s.pass(2 * time.Minute)
		s.Expect(s.policy.reasons()).To(HaveEach("UpToDate"))
	}},
	"a-full-quota-halts-until-there-is-evidence": {cautious, three, func(s *story, _ *deployment) {
		s.setQuota(true)
		s.edit("git", "a", good)
		s.pass(2 * time.Minute)
		s.expect(reasons{"api": "RolloutFailed", "db": "Halted", "web": "Halted"})
		s.Expect(s.policy.ready().Message).To(ContainSubstring("exceeded quota"))
		s.setQuota(false)
		s.pass(2 * time.Minute)
		s.expectValue("a", "good1")

		s.setQuota(true)
		s.edit("git", "a", broken)
		s.pass(time.Minute)
		s.expectValue("a", "broken2")
		s.setQuota(false)
		s.pass(time.Minute)
		s.expectValue("a", "good1")
	}},
	"a-drain-begins-the-bake-again": {"debounce: 0s, rollout: {bake: 45s, timeout: 15s, onFailure: Rollback}", three[:1], func(s *story, api *deployment) {
		s.edit("git", "a", good)
		s.pass(30 * time.Second)
		s.drainPod(api, 0)
		s.pass(40 * time.Second)
		s.expect(reasons{"api": "Baking"})
		s.pass(20 * time.Second)
		s.expect(reasons{"api": "UpToDate"})
	}},
	"the-owner-breaks-the-canary-in-its-bake": {cautious, three, func(s *story, api *deployment) {
		s.edit("git", "a", good)
		s.pass(20 * time.Second)
		s.release(api, crashes)
		s.pass(time.Minute)
		s.expect(reasons{"api": "RolloutFailed", "db": "Halted", "web": "Halted"})
		s.expectValue("a", "good1")
	}},
	"a-bad-image-comes-just-before-the-config": {cautious, three, func(s *story, api *deployment) {
		s.release(api, late)
		s.pass(10 * time.Second)
		s.edit("git", "a", good)
		s.pass(time.Minute)
		s.expect(reasons{"api": "RolloutFailed", "db": "Halted", "web": "Halted"})
		s.expectValue("a", "good2")
	}},
	"only-the-last-edit-goes-back-beside-a-paused-workload": {"history: {limit: 1}, " + cautious, three[:2], func(s *story, _ *deployment) {
		s.setPaused(s.app("db"), true)
		for range 6 {
			s.edit("git", "a", good)
			s.pass(45 * time.Second)
		}
		s.edit("git", "a", crashes)
		s.pass(time.Minute)
		s.expectValue("a", "good6")
		s.Expect(s.archiveOf("one").values).To(ContainElement(HaveField("Text", HaveKeyWithValue("a", "crashes7"))))
	}},
	"a-later-edit-of-a-key-that-it-does-not-read-stays": {cautious, []app{{"api", 1, onlyA}}, func(s *story, _ *deployment) {
		s.edit("git", "a", broken, "x", good)
		s.pass(10 * time.Second)
		s.edit("kubectl", "b", good)
		s.pass(time.Minute)
		s.Expect(s.data["one"]).To(Equal(map[string]string{"a": "good-a", "b": "good3"}))
	}},
	"a-source-that-another-workload-has-proved-stays": {
		noCanary, []app{{"api", 1, []read{{"one", ""}, {"two", ""}}}, {"web", 1, []read{{"two", ""}}}}, func(s *story, _ *deployment) {
			s.edit("git", "a", crashes)
			s.pass(5 * time.Second)
			s.edit("git", "c", good)
			s.pass(2 * time.Minute)
			s.expectValue("a", "good-a")
			s.expectValue("c", "good2")
		},
	},
	"a-skipped-edit-may-be-the-fix": {cautious, three[:1], func(s *story, api *deployment) {
		s.edit("git", "a", broken)
		s.setFrozen(true)
		s.pass(10 * time.Second)
		s.edit("git", "b", good)
		s.steer(v1alpha1.SkipAnnotation, api)
		s.pass(time.Minute)
		s.expect(reasons{"api": "RolloutFailed"})
		s.expectValue("b", "good2")
	}},
	"a-failing-canary-gets-another-key-and-is-paused": {cautious, three[:2], func(s *story, api *deployment) {
		s.edit("git", "a", crashes)
		s.pass(15 * time.Second)
		s.edit("git", "b", good)
		s.setPaused(api, true)
		s.pass(10 * time.Second)
		s.expect(reasons{"api": "Paused", "db": "WaitingForCanary"})
	}},
	"a-rollback-takes-no-other-change-through-a-freeze": {
		noCanary, []app{{"api", 1, onlyA}, {"web", 1, []read{{"one", "b"}, {"two", ""}}}}, func(s *story, _ *deployment) {
			s.edit("git", "a", broken, "b", good)
			s.pass(15 * time.Second)
			s.setFrozen(true)
			s.edit("git", "c", good)
			s.pass(2 * time.Minute)
			s.expectValue("a", "good-a")
			s.Expect(s.app("web").pods[0].sees).To(HaveKeyWithValue("c", "good-c"))
		},
	},
	"a-skipped-edit-stays-after-the-failed-pods-have-gone": {cautious, three[:1], func(s *story, api *deployment) {
		s.edit("git", "a", broken)
		s.setFrozen(true)
		s.pass(10 * time.Second)
		s.edit("git", "b", good)
		s.pass(time.Minute)
		s.scaleTo(api, 0)
		s.pass(20 * time.Second)
		s.steer(v1alpha1.SkipAnnotation, api)
		s.expectValue("b", "good2")
	}},
	"a-second-edit-does-not-make-a-bad-image-look-healthy": {cautious, []app{{"api", 2, onlyA}}, func(s *story, api *deployment) {
		s.setFrozen(true)
		s.release(api, late)
		s.pass(10 * time.Second)
		s.edit("git", "a", broken)
		s.pass(25 * time.Second)
		s.edit("git", "a", good)
		s.pass(time.Minute)
		s.expectValue("a", "good3")
	}},
	"an-issuer-is-rolled-back-once": {cautious, []app{{"api", 1, []read{{"two", ""}}}}, func(s *story, _ *deployment) {
		s.issuer = true
		s.edit("issuer", "d", crashes)
		s.pass(3 * time.Minute)
		s.Expect(s.seen.rollbacks).To(Equal(1))
		s.expectValue("d", "crashes2")
	}},
	"another-key-lifts-no-halt": {halting, []app{{"api", 1, all}, {"db", 1, all}, {"web", 1, onlyA}}, func(s *story, api *deployment) {
		s.edit("git", "a", broken)
		s.pass(15 * time.Second)
		s.edit("git", "b", good)
		s.pass(time.Minute)
		s.edit("git", "x", good)
		s.pass(time.Minute)
		s.expect(reasons{"api": "RolloutFailed", "db": "Halted", "web": "Halted"})
		s.remove(api)
		s.setDown(true)
		s.setDown(false)
		s.expect(reasons{"db": "Halted", "web": "Halted"})
	}},
	"a-failing-canary-is-paused-and-then-emptied": {halting, three, func(s *story, api *deployment) {
		s.edit("git", "a", broken)
		s.pass(15 * time.Second)
		s.setPaused(api, true)
		s.pass(10 * time.Second)
		s.expect(reasons{"api": "Paused", "db": "WaitingForCanary", "web": "WaitingForCanary"})
		s.scaleTo(api, 0)
		s.pass(time.Minute)
		s.expect(reasons{"api": "RolloutFailed", "db": "Halted", "web": "Halted"})
	}},
	"the-next-takes-the-place-of-a-canary-that-was-well": {cautious, three, func(s *story, api *deployment) {
		s.edit("git", "a", good)
		s.pass(15 * time.Second)
		s.setPaused(api, true)
		s.pass(30 * time.Second)
		s.expect(reasons{"api": "UpToDate", "db": "Baking", "web": "WaitingForCanary"})
	}},
	"the-first-target-keeps-its-place-while-it-debounces": {
		strings.Replace(cautious, "0s", "4s", 1), []app{{"api", 1, all}, {"web", 1, onlyA}}, func(s *story, _ *deployment) {
			s.edit("git", "a", good)
			s.proceed()
			s.edit("git", "b", good)
			s.proceed()
			s.proceed()
			s.expect(reasons{"api": "Debouncing", "web": "WaitingForCanary"})
			s.pass(10 * time.Second)
		},
	},
	"a-pod-of-a-waiting-workload-halts-a-change-that-the-canary-likes": {
		halting, three, func(s *story, _ *deployment) {
			s.edit("git", "a", good)
			s.pass(10 * time.Second)
			db := s.app("db")
			s.onStart = func(d *deployment, p *pod) {
				if d == db {
					p.image = crashes // The value is bad for this one alone.
				}
			}
			s.drainPod(db, 0)
			s.pass(2 * time.Minute)
			s.expect(reasons{"api": "UpToDate", "db": "RolloutFailed", "web": "Halted"})
			s.Expect(s.seen.restarts).To(Equal(1))
		},
	},
	"a-source-that-keeps-changing-starves-nobody": {
		"debounce: 0s, rollout: {maxConcurrent: 1}", []app{{"api", 1, all}, {"web", 1, []read{{"two", ""}}}}, func(s *story, _ *deployment) {
			s.edit("git", "a", good)
			s.edit("git", "c", good)
			for range 6 {
				s.pass(tick)
				s.edit("git", "a", good)
			}
			s.Expect(s.policy.reasons()).To(HaveKeyWithValue("web", "UpToDate"))
		},
	},
	"an-old-now-passes-no-freeze": {halting, three[:1], func(s *story, api *deployment) {
		s.setPaused(api, true)
		s.edit("git", "a", good)
		s.steer(v1alpha1.NowAnnotation, nil)
		s.clock.SetTime(s.clock.Now().Add(30 * time.Hour))
		s.setFrozen(true)
		s.setPaused(api, false)
		s.expect(reasons{"api": "Frozen"})
		s.steer(v1alpha1.NowAnnotation, nil)
		s.expect(reasons{"api": "Rolling"})
	}},
}

func TestWholeRollouts(t *testing.T) {
	for name, test := range stories {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			path := filepath.Join("testdata", name+".log")
			defer func() {
				if *update {
					NewWithT(t).Expect(os.WriteFile(path, []byte(log.String()), 0o644)).To(Succeed())
				}
			}()
			s := newStory(NewWithT(t), &log, test.spec, test.apps...)
			test.tell(s, s.apps[0])
			s.Expect(s.violations).To(BeEmpty())
			if !*update {
				s.Expect(os.ReadFile(path)).To(BeEquivalentTo(log.String()), "if the change is meant, run with -update and read the diff")
			}
		})
	}
}
