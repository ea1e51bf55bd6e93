package rollout

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/check"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// This file is rollout.checks in a bake. The planner asks for a round of them in Step.Round, and is shown the last in View.Checked.

const (
	// CheckedBake is for a canary, under a policy that has checks and states no bake.
	CheckedBake = 2 * time.Minute
	// failuresInARow fail a rollout before the end of its bake. At the end, one does.
	failuresInARow = 2
	// maxStems bounds Checks.Stems. A workload has one for each revision that has pods.
	maxStems = 8
	// longestLookBack is how far before a change its old pods are looked at.
	longestLookBack = time.Hour
)

// Checks is what a rollout stores for its policy's checks. Its times are in Unix seconds.
type Checks struct {
	// Changed is when the change was made, Stems are the names of the pods from before without their last part, and Settled is since
	// when those had no other change to get. Prometheus still knows how they fared, so nothing is asked until the bake.
	Changed int64    `json:"changed"`
	Stems   []string `json:"stems,omitempty"`
	Settled int64    `json:"settled,omitempty"`
	// Delivered is when all pods first had the change.
	Delivered int64    `json:"delivered,omitempty"`
	LeftOut   []string `json:"leftOut,omitempty"`
}

// beginChecks returns Rollout.Checks for a new rollout.
func (d *Delivery) beginChecks(changed time.Time) *Checks {
	if len(d.Limits.Checks) == 0 {
		return nil
	}
	previous := cmp.Or(d.Rollout, &Rollout{})
	earlier := cmp.Or(previous.Checks, &Checks{})
	// That a check fails on our last change is no reason to expect less of the next.
	if d.Rollout.Unfinished() && previous.Checks != nil {
		return &Checks{Changed: earlier.Changed, Stems: earlier.Stems, Settled: earlier.Settled}
	}
	var stems []string
	for _, pod := range d.WatchedPods().Items {
		stems = append(stems, pod.Name[:strings.LastIndex(pod.Name, "-")+1])
	}
	stems = slices.Compact(slices.Sorted(slices.Values(stems)))
	return &Checks{Changed: changed.Unix(), Stems: stems[:min(len(stems), maxStems)], Settled: cmp.Or(earlier.Delivered, previous.Completed)}
}

// checking is what the checks mean for a rollout.
type checking struct {
	round *check.Round
	// failure is a verdict. Short of one, remark says what stands between the checks and a pass.
	failure Failure
	remark  string
	// awaited means that the bake may not end yet. If its time has passed, hold says why.
	awaited bool
	hold    outcome.Outcome
}

// runChecks follows them through a bake. After they have failed it goes on, since no new bake begins until they pass.
func (o *observer) runChecks(f *facts) (c checking) {
	r := o.r
	if r.Checks == nil || len(o.Limits.Checks) == 0 || !r.CanFail() || r.bake(o.Limits) == 0 || !f.delivered && !r.baking() {
		return c
	}
	r.Checks = new(*r.Checks)
	r.Checks.Delivered = cmp.Or(r.Checks.Delivered, o.Now.Unix())
	of, last := fmt.Sprint(r.Started, r.Checks.Delivered, workload.Hash(o.Limits.Checks)), o.Checked
	if last.Of != of {
		last = check.Report{At: time.Unix(r.Checks.Delivered, 0)}
	} else {
		r.Checks.LeftOut = namesOf(last.With(check.LeftOut))
	}
	final, due := last.Of != "" && !last.At.Before(f.bakeEnds), last.At.Add(check.Interval)
	if !final && f.bakeEnds.Before(due) {
		due = f.bakeEnds
	}
	if o.passed(due) {
		c.round = o.round(of, last)
	}

	failed, inconclusive := last.With(check.Failed), last.With(check.Inconclusive)
	for _, result := range failed {
		if final || result.Failures >= failuresInARow {
			c.failure = cmp.Or(c.failure, Failure{Cause: CheckFailed, Text: "in its bake, " + describeResult(result)})
		}
	}
	waived := o.Forced.Unix() >= r.waivableFrom() && len(failed) == 0
	if r.Phase == Failed && r.Cause == CheckFailed && (last.Of == "" || len(failed)+len(inconclusive) > 0) {
		c.failure = r.Failure
	}
	if doubts := slices.Concat(failed, inconclusive); len(doubts) > 0 {
		c.remark = "; " + describeResult(doubts[0])
	}
	c.awaited = !final || len(inconclusive) > 0 && !waived
	c.hold = o.describeUnchecked(c.remark, final)
	return c
}

// waivableFrom is the earliest upkeep.dev/now that ends a bake with no verdict. In a rollout that supersedes another, Checks.Changed
// is that one's, and a now that was meant for it says nothing of this change.
func (r *Rollout) waivableFrom() int64 {
	if r.Since != 0 {
		return r.Started
	}
	return r.Checks.Changed
}

func (o *observer) describeUnchecked(remark string, final bool) outcome.Outcome {
	if !final {
		return outcome.Reconciling.Because(v1alpha1.ReasonBaking, "its pods have "+o.What+", and its checks are about to run a last time")
	}
	state := outcome.Reconciling
	if o.passed(time.UnixMilli(o.r.BakingSince).Add(o.Limits.Timeout)) {
		state = outcome.Stalled
	}
	return state.Because(v1alpha1.ReasonInconclusive,
		"its pods have "+o.What+", and its bake goes on"+remark+"; to end it with no verdict, run kubectl upkeep now")
}

// round returns nil while no pod is known to have the change.
func (o *observer) round(of string, last check.Report) *check.Round {
	var pods, before []string
	for _, pod := range o.WatchedPods().Items {
		if o.r.reached(pod) {
			pods = append(pods, regexp.QuoteMeta(pod.Name))
		}
	}
	if len(pods) == 0 {
		return nil
	}
	w, stored := o.Workload, o.r.Checks
	for _, stem := range stored.Stems[:min(len(stored.Stems), maxStems)] {
		before = append(before, regexp.QuoteMeta(stem)+"[a-z0-9]+")
	}
	about := func(pods []string, at time.Time, within time.Duration) check.Subject {
		return check.Subject{Namespace: w.Namespace, Workload: w.Name, Pods: strings.Join(pods, "|"), At: at, Within: within}
	}
	changed := time.Unix(stored.Changed, 0)
	return &check.Round{
		Of: of, At: o.Now, Checks: o.Limits.Checks, Last: last,
		After:  about(pods, time.Time{}, o.Now.Sub(time.Unix(stored.Delivered, 0))),
		Before: about(before, changed, min(changed.Sub(time.Unix(stored.Settled, 0)), longestLookBack)),
	}
}

func describeResult(r check.Result) string { return "check " + r.Name + " " + r.Text }

func namesOf(results []check.Result) (names []string) {
	for _, result := range results {
		names = append(names, result.Name)
	}
	return names
}

// describeLeftOut takes nil.
func (c *Checks) describeLeftOut() string {
	if c == nil || len(c.LeftOut) == 0 {
		return ""
	}
	return "; the rollout leaves out the checks that failed before the change too: " + outcome.Enumerate(c.LeftOut)
}
