// Package rollout paces changes across workloads and follows each to its end.
// It is pure: state and the time go in, and what to do comes out.
package rollout

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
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
	Canary        int
	Bake          time.Duration
	OnFailure     v1alpha1.FailureAction
	EvictOnDelete bool
	// InPlace is nil unless the policy reloads in place.
	InPlace *InPlace
}

// DefaultMaxRestarts is that of a policy that states none.
const DefaultMaxRestarts = 3

// LimitsOf fills in the defaults that the CRDs state.
func LimitsOf(pacing v1alpha1.Pacing, onFailure v1alpha1.FailureAction) Limits {
	return Limits{
		MaxConcurrent: int(ptr.Deref(pacing.MaxConcurrent, 5)),
		Timeout:       pacing.Timeout.Or(10 * time.Minute),
		MaxRestarts:   ptr.Deref(pacing.MaxRestarts, DefaultMaxRestarts),
		Canary:        int(pacing.Canary),
		Bake:          pacing.Bake.Or(0),
		OnFailure:     onFailure,
		EvictOnDelete: pacing.OnDelete == v1alpha1.OnDeleteEvict,
	}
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
	// Freeze is the one in force, or nil. Forced is the later upkeep.dev/now of the policy and the workload, once that has come.
	Freeze *gate.Freeze
	Forced gate.Instant
	// Hold has a reason if a planner keeps a reload in place from going on.
	Hold outcome.Outcome
}

// Step is a planner's answer for one workload.
type Step struct {
	outcome.Outcome
	// RecheckAt is when the answer may change though nothing else has. Zero is never.
	RecheckAt time.Time

	// Start is a rollout that waits only for pacing.
	Start *Start
	// Write is due whether or not Start may go. Start's own write includes it.
	Write *Write
	// Remove is a pod to take out.
	Remove *Removal
	// Visits are the pods to reload, in any order.
	Visits []Visit

	// HoldsSlot means that a rollout of this policy is under way.
	HoldsSlot bool
	// Group is the same for workloads that have, or wait for, the same edit. Slots are shared out evenly among groups.
	Group string
	// Failed are the changes that have failed here, and Pending has the IDs of those that it still has to get.
	Failed  []v1alpha1.FailedChange
	Pending []string
	// Tries are the values, as in Demand, that a rollout under way is trying. Proves are those that one has finished with.
	Tries, Proves []string
	// OptedOut means that the workload is another policy's concern now.
	OptedOut bool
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

// Start is a rollout that has not begun: the write that begins it, and what pacing needs to know.
type Start struct {
	Write
	Demand
	// Remarks follow the intent in a preview: which keys can be reloaded in place, or what a change of volumes leaves out.
	Remarks string
}

// Demand is what a workload asks of pacing.
type Demand struct {
	// Intent completes "would …" and "waiting to …".
	Intent string
	// Changes identify what the rollout delivers. Two workloads that share one get the same change.
	Changes   []string
	NeedsSlot bool
	// Mends means that the rollout follows one that failed, so it goes before others.
	Mends bool
	// Values identify each value that the rollout delivers, if there are canaries. Each needs canaries of its own.
	Values []string
	// Forced is the upkeep.dev/now that covers the change, or zero. Undoes means that the change is a rollback.
	Forced gate.Instant
	Undoes bool
	// ExclusiveClaims are the ReadWriteOncePod claims that the rollout mounts.
	ExclusiveClaims []refs.Object
}

// Urgent reports whether the rollout waits for neither canaries nor freezes.
func (d *Demand) Urgent() bool { return d.Undoes || !d.Forced.IsZero() }

// Freeze takes the start out of a step, if a freeze holds it. Every restart and every change of volumes passes here.
func (s *Step) Freeze(freeze *gate.Freeze) {
	if freeze == nil || s.Start == nil || s.Start.Urgent() {
		return
	}
	if s.Outcome = freeze.Hold(s.Start.Intent); s.Start.Mends {
		s.State, s.Message = outcome.Stalled, "its last rollout has failed, and it "+s.Message
	}
	s.Start = nil
	s.Recheck(freeze.Until)
}

// Removal is a pod to evict, or to delete where a disruption budget must not stand in the way.
type Removal struct {
	Pod    workload.Pod
	Delete bool
}

// BudgetsError means that a pod can never be evicted, since it is under several disruption budgets.
type BudgetsError struct {
	Pod string
	// Budgets is empty if they cannot be listed.
	Budgets []string
}

func (e *BudgetsError) Error() string {
	return fmt.Sprintf("pod %s is under more than one disruption budget, so Kubernetes refuses to evict it; have only one of %s select it",
		e.Pod, cmp.Or(outcome.Enumerate(e.Budgets), "them"))
}

// Event tells of the removal.
func (r *Removal) Event() Event {
	if r.Delete {
		note := "deleted pod " + r.Pod.Name + ", which was stuck unready on a change that has been replaced"
		return Event{Reason: v1alpha1.ReasonStuckPodDeleted, Note: note}
	}
	return Event{Reason: v1alpha1.ReasonPodEvicted, Note: "evicted pod " + r.Pod.Name}
}

// Recheck brings RecheckAt forward to at, unless that is zero.
func (s *Step) Recheck(at time.Time) {
	if !at.IsZero() && (s.RecheckAt.IsZero() || at.Before(s.RecheckAt)) {
		s.RecheckAt = at
	}
}
