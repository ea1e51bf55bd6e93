package rollout_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

func TestPace(t *testing.T) {
	type (
		step  = rollout.Standing
		steps = map[string]step
	)
	wants := func(value string) step {
		return step{Demand: &rollout.Demand{NeedsSlot: true, Values: []string{value}, SecondTry: true}}
	}
	with := func(s step, edit func(*step)) step {
		edit(&s)
		return s
	}
	mounts := func(claim string) step {
		return step{Demand: &rollout.Demand{ExclusiveClaims: []refs.Object{{Kind: refs.Claim, Name: claim}}}}
	}
	failure := &rollout.FailedChange{}
	failure.Workload.Name, failure.Since.Time = "failed", time.Unix(1e9, 5e8)
	rolling, halts := step{HoldsSlot: true}, rollout.Halts{{Value: "bad"}: failure}
	in := func(group string, s step) step { return with(s, func(s *step) { s.Group = group }) }
	forced := func(at time.Time, s step) step {
		return with(s, func(s *step) { s.Demand.Forced = gate.Instant{Time: at} })
	}
	// hot has been restarted since cold began to wait.
	hot := func(holdsSlot bool, trouble rollout.Cause) step {
		return step{Group: "hot", HoldsSlot: holdsSlot, Trouble: trouble, Demand: &rollout.Demand{NeedsSlot: true, DueSince: time.Unix(30, 0), LastStarted: time.Unix(20, 0)}}
	}
	cold := step{Group: "cold", Demand: &rollout.Demand{NeedsSlot: true, DueSince: time.Unix(10, 0)}}
	canary, oneSlot, podless := rollout.Limits{Canary: 1}, rollout.Limits{MaxConcurrent: 1}, step{Demand: &rollout.Demand{Values: []string{"x"}}}
	for name, test := range map[string]struct {
		limits rollout.Limits
		steps  steps
		start  []string
		waits  map[string]string
	}{
		"by rank, then by name": {
			rollout.Limits{MaxConcurrent: 2}, steps{"a": wants("x"), "b": wants("x"), "first": wants("x")},
			[]string{"first", "a"}, map[string]string{"b": "WaitingForSlot"},
		},
		"no limit":          {rollout.Limits{}, steps{"a": rolling, "b": wants("x"), "c": wants("x")}, []string{"b", "c"}, nil},
		"slots are counted": {rollout.Limits{MaxConcurrent: 1}, steps{"a": wants("x"), "b": rolling}, nil, map[string]string{"a": "WaitingForSlot"}},
		"a slot is kept for the next change": {
			rollout.Limits{MaxConcurrent: 1}, steps{"a": wants("x"), "b": {HoldsSlot: true, Demand: wants("x").Demand}},
			[]string{"b"}, map[string]string{"a": "WaitingForSlot"},
		},
		"the unhealthy need no slot": {rollout.Limits{MaxConcurrent: 1}, steps{"a": rolling, "b": {Demand: &rollout.Demand{}}}, []string{"b"}, nil},
		"a failure halts its own change only": {
			rollout.Limits{MaxConcurrent: 1}, steps{"b": wants("bad"), "c": wants("y")},
			[]string{"c"}, map[string]string{"b": "Halted"},
		},
		"or none": {rollout.Limits{OnFailure: v1alpha1.FailureContinue}, steps{"b": wants("bad")}, []string{"b"}, nil},
		"an exclusive claim goes to the first": {
			rollout.Limits{}, steps{"a": mounts("x"), "b": mounts("y"), "first": mounts("x")},
			[]string{"first", "b"}, map[string]string{"a": "AccessModeConflict"},
		},
		"nor the workload that it failed on": {rollout.Limits{}, steps{"failed": wants("bad")}, []string{"failed"}, nil},
		"a free slot goes to the change with the fewest in flight": {
			rollout.Limits{MaxConcurrent: 4},
			steps{"a": in("big", rolling), "b": in("big", wants("x")), "c": in("big", wants("x")), "y": in("small", wants("y")), "z": in("small", wants("y"))},
			[]string{"y", "b", "z"}, map[string]string{"c": "WaitingForSlot"},
		},
		"each value has its canary": {
			canary, steps{"a": wants("x"), "b": wants("x"), "c": wants("y")}, []string{"a", "c"}, map[string]string{"b": "WaitingForCanary"},
		},
		"that is waited for": {
			canary, steps{"a": wants("x"), "b": {HoldsSlot: true, IsCanaryFor: []string{"x"}}}, nil, map[string]string{"a": "WaitingForCanary"},
		},
		"until it has finished": {canary, steps{"a": wants("proved"), "b": wants("proved")}, []string{"a", "b"}, nil},
		"one of two has finished": {
			rollout.Limits{Canary: 2}, steps{"a": wants("proved"), "b": wants("proved")}, []string{"a"}, map[string]string{"b": "WaitingForCanary"},
		},
		"one with no pods is no canary": {canary, steps{"a": podless, "b": wants("x")}, []string{"b"}, map[string]string{"a": "WaitingForCanary"}},
		"and does not wait for none":    {canary, steps{"a": podless, "b": podless}, []string{"a", "b"}, nil},
		"now passes canaries and an earlier halt, but not a later one or slots": {
			rollout.Limits{Canary: 1, MaxConcurrent: 2},
			steps{"a": forced(time.Unix(1e9, 1), wants("bad")), "b": forced(time.Unix(1e9, 0), wants("bad")),
				"c": forced(time.Unix(2e9, 0), wants("bad")), "d": forced(time.Unix(2e9, 0), wants("bad"))},
			[]string{"b", "c"}, map[string]string{"a": "Halted", "d": "WaitingForSlot"},
		},
		"the first target keeps its place while it debounces": {
			canary, steps{"first": with(wants("x"), func(s *step) { s.Gate = rollout.Debounce }), "a": wants("x")}, nil, map[string]string{"a": "WaitingForCanary"},
		},
		"a crash voids a proof": {
			canary, steps{"a": {HoldsSlot: true, Trouble: rollout.Crashed, IsCanaryFor: []string{"proved"}}, "b": wants("proved")}, nil, map[string]string{"b": "WaitingForCanary"},
		},
		"a halt does not hold what the pods have already": {
			rollout.Limits{}, steps{"a": with(wants("bad"), func(s *step) { s.Demand.Carried = []string{"bad"} })}, []string{"a"}, nil,
		},
		"a recovery does not pass another's halt": {
			rollout.Limits{}, steps{"a": with(wants("bad"), func(s *step) { s.Demand.Recovery = true })}, nil, map[string]string{"a": "Halted"},
		},
		"a source that keeps changing yields a free slot": {oneSlot, steps{"a": hot(false, ""), "b": cold}, []string{"b"}, map[string]string{"a": "WaitingForSlot"}},
		"and does not keep its own":                       {oneSlot, steps{"a": hot(true, ""), "b": cold}, nil, map[string]string{"a": "WaitingForSlot", "b": "WaitingForSlot"}},
		"unless its change may be the fix":                {oneSlot, steps{"a": hot(true, rollout.Crashed), "b": cold}, []string{"a"}, map[string]string{"b": "WaitingForSlot"}},
		"a fix goes first": {
			rollout.Limits{MaxConcurrent: 1}, steps{"first": wants("x"), "z": {Demand: &rollout.Demand{NeedsSlot: true, Recovery: true}}},
			[]string{"z"}, map[string]string{"first": "WaitingForSlot"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var candidates []*rollout.Candidate
			for name, standing := range test.steps {
				c := rollout.Candidate{Ref: outcome.Ref{Name: name}, Rank: 1, Standing: standing}
				if name == "first" {
					c.Rank = 0
				}
				candidates = append(candidates, &c)
			}
			var started []string
			for _, c := range rollout.Pace(candidates, halts, map[string]int{"proved": 1}, test.limits) {
				started = append(started, c.Ref.Name)
			}
			g.Expect(started).To(Equal(test.start))
			for _, c := range candidates {
				if want := test.waits[c.Ref.Name]; want == "" {
					g.Expect(c.Wait).To(BeNil(), c.Ref.Name)
				} else {
					g.Expect(c.Wait).To(HaveField("Reason", want))
				}
			}
		})
	}
}

func TestBackoffGrowsAfterABurstAndEndsWithCalm(t *testing.T) {
	g := NewWithT(t)
	limit := rollout.RateLimit{Burst: 3, Within: time.Minute, First: 10 * time.Second, Longest: 30 * time.Second}
	var backoff rollout.Backoff
	now := time.Unix(1e9, 0)
	act := func(after time.Duration) time.Duration {
		now = now.Add(after)
		backoff = limit.Count(backoff, now)
		return max(0, limit.NotBefore(backoff).Sub(now)) / time.Second
	}
	g.Expect([]time.Duration{act(0), act(40 * time.Second), act(40 * time.Second)}).To(HaveEach(BeZero()), "never three in a minute")
	g.Expect([]time.Duration{act(0), act(10 * time.Second), act(20 * time.Second), act(30 * time.Second)}).To(Equal([]time.Duration{10, 20, 30, 30}))
	g.Expect(act(2 * time.Minute)).To(BeZero())
}
