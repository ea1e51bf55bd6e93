package rollout

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/check"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Limits is a policy's spec.rollout.
type Limits struct {
	// MaxConcurrent is the number of slots. Zero is no limit.
	MaxConcurrent int
	Timeout       time.Duration
	// MaxRestarts is zero if restarts never make a rollout fail.
	MaxRestarts int32
	// Canary is how many workloads go first, and Bake how long each has to stay well after its rollout.
	Canary int
	Bake   time.Duration
	// CanaryBake is for a canary that others wait for, or that has checks, under a policy that states no bake.
	CanaryBake    time.Duration
	Checks        []v1alpha1.Check
	OnFailure     v1alpha1.FailureAction
	EvictOnDelete bool
	// Method is the policy's strategy. Reloading is for InPlace.
	Method    Method
	Reloading Reloading
}

// The defaults of a policy that states none.
const (
	DefaultMaxRestarts = 3
	DefaultCanary      = 1
	CanaryBake         = 30 * time.Second
)

// LimitsOf fills in the defaults that the CRDs state.
func LimitsOf(pacing v1alpha1.Pacing, onFailure v1alpha1.FailureAction) Limits {
	limits := Limits{
		MaxConcurrent: int(ptr.Deref(pacing.MaxConcurrent, 5)),
		Timeout:       pacing.Timeout.Or(10 * time.Minute),
		MaxRestarts:   ptr.Deref(pacing.MaxRestarts, DefaultMaxRestarts),
		Canary:        int(ptr.Deref(pacing.Canary, DefaultCanary)),
		Bake:          pacing.Bake.Or(0),
		OnFailure:     onFailure,
		Checks:        pacing.Checks,
		Method:        Template,
		EvictOnDelete: pacing.OnDelete == v1alpha1.OnDeleteEvict,
	}
	switch {
	case pacing.Bake != nil:
	case len(pacing.Checks) > 0:
		limits.CanaryBake = CheckedBake
	default:
		limits.CanaryBake = CanaryBake
	}
	return limits
}

// View is what a planner is shown of one workload.
type View struct {
	Workload *workload.Workload
	Now      time.Time
	// WatchedPods returns the workload's pods as their watch has them, which may lag. It costs no request.
	WatchedPods func() *workload.Pods
	// Pods is for a decision that such a lag could make wrong. If the decision is a new one, or leads to a write, the
	// planner is asked again with pods that were read from the API server.
	Pods func() *workload.Pods
	// Inherited means that the policy covered the workload before this manager started.
	Inherited bool
	// Awaited means that the workload is a canary, or is about to be one, and that others wait for it or the policy has checks.
	Awaited bool
	// Freeze is the one in force, or nil.
	Freeze *gate.Freeze
	// Forced is the later upkeep.dev/now of the policy and the workload, while that lasts. Accepted is the latest upkeep.dev/accept
	// or upkeep.dev/now, however old.
	Forced, Accepted gate.Instant
	// Failures are those of the policy, on any of its workloads.
	Failures []FailedChange
	// Checked is the report of the last Step.Round.
	Checked check.Report
}

// Step is a planner's answer for one workload.
type Step struct {
	outcome.Outcome
	Standing
	Recheckable

	// Start is a rollout that waits only for pacing.
	Start *Start
	// Write is due whether or not Start may go. Start's own write includes it.
	Write *Write
	// Remove is a pod to take out.
	Remove *Removal
	// Visits are the pods to reload, in any order.
	Visits []Visit
	// Round is set when the policy's checks are due.
	Round *check.Round
	// Remark follows the message, whatever that is.
	Remark string
}

// Standing is what one workload means for the others under its policy.
type Standing struct {
	// Demand is nil unless a change is due, and Gate is the one of the workload's own that holds it.
	Demand *Demand
	Gate   Gate
	// HoldsSlot means that a rollout of this policy is under way. Trouble is how its pods are failing, short of a verdict.
	HoldsSlot bool
	Trouble   Cause
	// Stopped means that a rollout has stopped half way for the change that is due. It keeps its slot unless that is held.
	Stopped bool
	// Group is the same for workloads that have, or wait for, the same edit. Slots are shared out evenly among groups.
	Group string
	// IsCanaryFor are the values, as in Demand, that a rollout under way is trying. PassedCanary are those that one has finished with.
	IsCanaryFor, PassedCanary []string
	// Failed are the changes that have failed here. Suspects will have, if the workload is deleted while it is in Trouble.
	Failed, Suspects []FailedChange
	// Settled means that the pods have all that they should, with nothing due or under way.
	Settled bool
	// OptedOut means that the workload is another policy's concern now.
	OptedOut bool
}

// FailedChange is a failure as a policy's status has it, and what only a running manager knows of it.
type FailedChange struct {
	v1alpha1.FailedChange
	// How it failed is for people. Before is the digest of the input on which the workload last ran well.
	How, Before string
	// TakenBack means that the workload goes back, or has, to the pins that it had before.
	TakenBack bool
	// AmongOthers means that the rollout carried other sources too.
	AmongOthers bool
	// Replaced means that the value is gone from the workload's namespace. AwaitedIn are the others where it is still due.
	Replaced  bool
	AwaitedIn []string
}

// On returns the failure of a change on a workload, which needs so many pods to count as healthy again.
func (f Failure) On(w *workload.Workload, available int32, id string) FailedChange {
	return FailedChange{How: f.Text, FailedChange: v1alpha1.FailedChange{
		ID: id, Workload: v1alpha1.WorkloadReference(w.Ref()), Available: cmp.Or(available, w.Desired), StableSeconds: f.StableSeconds,
	}}
}

// Write is an edit, and the Event that tells of it if it is more than bookkeeping.
type Write struct {
	workload.Edit
	Event *Event
	// Verify, if set, has the API server try the edit in a dry run first, and judges the result.
	Verify func(DryRun) error
}

// DryRun is what the API server has said to an edit.
type DryRun struct {
	// Stored is the workload as it would be.
	Stored *workload.Workload
	// PodSecurityWarning means that Pod Security admission warned. It does so for any violation, old or new, at the
	// namespace's warn level. NamespaceLabels say what it enforces, and are nil if they cannot be read.
	PodSecurityWarning bool
	NamespaceLabels    map[string]string
}

// Event tells of an action.
type Event struct {
	Reason, Note string
	// Detail follows the note in the Event on the workload.
	Detail  string
	Warning bool
}

// Start is a rollout that has not begun: the write that begins it.
type Start struct {
	Write
	Method Method
	// Remarks follow the intent in a preview: which keys can be reloaded in place, or what a change of volumes leaves out.
	Remarks string
}

// Recheckable notes when an answer may change though nothing else has.
type Recheckable struct {
	// RecheckAt is zero for never.
	RecheckAt time.Time
}

// Recheck brings RecheckAt forward to at, unless that is zero.
func (r *Recheckable) Recheck(at time.Time) {
	if !at.IsZero() && (r.RecheckAt.IsZero() || at.Before(r.RecheckAt)) {
		r.RecheckAt = at
	}
}
