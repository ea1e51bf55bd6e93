// Package rollout paces changes across workloads and follows each to its end.
// It is pure: state and the time go in, and what to do comes out.
package rollout

import (
	"time"

	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Limits is a policy's spec.rollout.
type Limits struct {
	// MaxConcurrent is the number of slots. Zero is no limit.
	MaxConcurrent int
	Timeout       time.Duration
	OnFailure     v1alpha1.FailureAction
	EvictOnDelete bool
}

// LimitsOf fills in the defaults that the CRDs state.
func LimitsOf(pacing v1alpha1.Pacing, onFailure v1alpha1.FailureAction) Limits {
	return Limits{
		MaxConcurrent: int(ptr.Deref(pacing.MaxConcurrent, 5)),
		Timeout:       pacing.Timeout.Or(10 * time.Minute),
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

	// HoldsSlot means that a rollout of this policy is under way.
	HoldsSlot bool
	// Broken are the changes that failed here, which halt those who wait for them.
	Broken []string
}

// Write is an edit, and the Event that tells of it if it is more than bookkeeping.
type Write struct {
	workload.Edit
	Event *Event
	// Verify, if set, has the API server try the edit in a dry run first, and judges what would be stored.
	Verify func(stored *workload.Workload) error
}

// Event tells of an action.
type Event struct {
	Reason, Note string
	Warning      bool
}

// Start is a rollout that has not begun: the write that begins it, and what pacing needs to know.
type Start struct {
	Write
	Demand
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
	// ExclusiveClaims are the ReadWriteOncePod claims that the rollout mounts.
	ExclusiveClaims []refs.Object
}

// Removal is a pod to evict, or to delete where a disruption budget must not stand in the way.
type Removal struct {
	Pod    workload.Pod
	Delete bool
}

// Event tells of the removal.
func (r *Removal) Event() Event {
	if r.Delete {
		note := "deleted pod " + r.Pod.Name + ", which was stuck unready on a change that has been replaced"
		return Event{Reason: v1alpha1.ReasonStuckPodDeleted, Note: note}
	}
	return Event{Reason: v1alpha1.ReasonPodEvicted, Note: "evicted pod " + r.Pod.Name}
}

// Recheck brings RecheckAt forward to at.
func (s *Step) Recheck(at time.Time) {
	if s.RecheckAt.IsZero() || at.Before(s.RecheckAt) {
		s.RecheckAt = at
	}
}
