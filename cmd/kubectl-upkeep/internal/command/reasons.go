package command

import (
	"maps"
	"slices"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// trait is something that a reason in a policy's status tells a command. Traits combine with |.
type trait uint

const (
	// due: a change waits to begin. now starts it, skip drops it, and a freeze holds it.
	due trait = 1 << iota
	// blocked: a change waits for something that now does not pass. skip drops it.
	blocked
	// stale: nothing is due, but pods may have old values, or are not pinned yet. now restarts them.
	stale
	// failed: the workload's present config has failed, on it or on another.
	failed
	// rolledBack: a source was rolled back, which accept and now acknowledge.
	rolledBack
	// reverted: someone has set the pod template back. Under the strategy Pinned, accept and now end that.
	reverted
	// frozen: a freeze holds it.
	frozen
	// condemned: it is to be deleted, which a freeze holds.
	condemned
	// postponed: the policy is Ready, and delivers the change later.
	postponed
	// undelivered: the policy is Ready, but some pods may lack the change, and it will do no more about that.
	undelivered
	// current: the pods that are to stay have the present value of all that the policy follows.
	current
	// rolling: a rollout has begun, and can still fail.
	rolling
	// unanswered: a bake waits for its checks, which now ends.
	unanswered
	// passing: the policy is busy with something else that ends by itself.
	passing
	// inactive: the policy as a whole is not acting, whatever it lists.
	inactive
)

// traits has every reason that a command acts on.
var traits = map[string]trait{
	v1alpha1.ReasonUpToDate:    current,
	v1alpha1.ReasonUnavailable: current,
	v1alpha1.ReasonNoHistory:   current,
	v1alpha1.ReasonUnpinned:    current | stale,

	v1alpha1.ReasonRolling:         rolling,
	v1alpha1.ReasonEvicting:        rolling,
	v1alpha1.ReasonEvictionBlocked: rolling,
	v1alpha1.ReasonReloading:       rolling,
	v1alpha1.ReasonBaking:          rolling,
	v1alpha1.ReasonInconclusive:    rolling | unanswered,

	v1alpha1.ReasonRecording:     passing,
	v1alpha1.ReasonRetrying:      passing,
	v1alpha1.ReasonSourceMissing: passing,

	v1alpha1.ReasonUnreadable:     inactive,
	v1alpha1.ReasonKeyUnavailable: inactive,
	v1alpha1.ReasonInvalidSpec:    inactive,

	v1alpha1.ReasonDebouncing:       due,
	v1alpha1.ReasonFlapping:         due,
	v1alpha1.ReasonWaitingForCanary: due,
	v1alpha1.ReasonWaitingForSlot:   due,
	v1alpha1.ReasonWaitingForWindow: due | postponed,
	v1alpha1.ReasonFrozen:           due | postponed | frozen,

	v1alpha1.ReasonHalted:        due | failed,
	v1alpha1.ReasonKnownBad:      due | failed,
	v1alpha1.ReasonRolloutFailed: failed,
	v1alpha1.ReasonRolledBack:    rolledBack,
	v1alpha1.ReasonReverted:      reverted,

	v1alpha1.ReasonPaused:             blocked,
	v1alpha1.ReasonAccessModeConflict: blocked,

	v1alpha1.ReasonPossiblyStale:    undelivered | stale,
	v1alpha1.ReasonSkipped:          undelivered | stale,
	v1alpha1.ReasonSuspended:        undelivered | inactive,
	v1alpha1.ReasonDryRun:           undelivered | inactive,
	v1alpha1.ReasonRebaselined:      undelivered,
	v1alpha1.ReasonPartitioned:      undelivered,
	v1alpha1.ReasonAlreadyUnhealthy: undelivered,
	v1alpha1.ReasonLeftToKubelet:    undelivered | current,
	v1alpha1.ReasonSuperseded:       undelivered,
	v1alpha1.ReasonNoTargets:        undelivered,

	v1alpha1.ReasonGracePeriod: condemned,
}

// in reports whether a reason has any of these traits.
func (t trait) in(reason string) bool { return traits[reason]&t != 0 }

// among returns the reasons with any of these traits that some objects have, in order.
func (t trait) among(counts map[string]int64) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(counts)), func(reason string) bool { return counts[reason] <= 0 || !t.in(reason) })
}
