// Package rollout takes a change to a workload's pods, for reloads and volumes alike. It is pure: state and the time go in,
// and what to do comes out.
//
//	gates.go     whether a change may start; pace.go asks the gates that workloads share
//	method.go    how pods get it: template.go, evict.go, inplace.go; pinned.go goes on top of the first two
//	observe.go   the record, the workload and its pods become facts; checks.go adds what Prometheus has said
//	next.go      a phase and the facts become the next phase
//	describe.go  a phase becomes a reason and a message, which nothing reads back
//	blame.go     whether a failure is evidence against a config
package rollout

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// MaxRecordBytes is the size that each of the records on a workload keeps under.
const MaxRecordBytes = 16_000

const (
	// lateFailureWindow is how long after a rollout has completed a crash loop of its pods still makes it fail.
	lateFailureWindow = 5 * time.Minute
	// clockSkew allows for an API server whose clock is behind the manager's.
	clockSkew = 5 * time.Second
)

// Phase is where a rollout stands. Only next moves it.
type Phase string

// The phases.
const (
	// Idle means that there is no rollout to follow. It is never stored.
	Idle Phase = ""
	// Delivering means that pods are getting the change.
	Delivering Phase = "Delivering"
	// Failing is Delivering after a pod that has the change has crashed or failed its probe, short of a verdict.
	Failing Phase = "Failing"
	// Baking means that all pods have the change and enough serve, and that they have to stay so.
	Baking Phase = "Baking"
	// Complete stays on record, since it may fail late or count as a canary's.
	Complete Phase = "Complete"
	// Failed is still followed, since evidence may arrive and the pods may recover.
	Failed Phase = "Failed"
	// Recovering is Baking after Failed. It counts as failed until the bake has passed.
	Recovering Phase = "Recovering"
	// Undone means that the pod template went back while old pods still ran.
	Undone Phase = "Undone"
)

// Rollout is what is stored of a workload's latest rollout. The write that begins it also puts this in the workload's
// record, so no crash can lose a slot. Its times are in Unix seconds.
type Rollout struct {
	Phase  Phase  `json:"phase"`
	Method Method `json:"method"`
	// Since is when the earliest of the unfinished rollouts that this one supersedes started.
	Started int64 `json:"started"`
	Since   int64 `json:"since,omitempty"`

	// Available is how many pods served before the change, and Down how many more were wanted.
	Available int32 `json:"available,omitempty"`
	Down      int32 `json:"down,omitempty"`
	// TemplateHash is the pod template that the change was made on, and HealthyFor is for how many seconds that had run well.
	TemplateHash string `json:"templateHash,omitempty"`
	HealthyFor   int32  `json:"healthyFor,omitempty"`
	// BypassesFreeze means that evictions or reloads go on through a freeze.
	BypassesFreeze bool `json:"urgent,omitempty"`
	// Stale are the pods that have to go or to be reloaded, except those in Spared. A new template needs it only for a
	// custom kind, whose controller may update a pod without replacing it.
	Stale  *Cohort `json:"stale,omitempty"`
	Spared *Cohort `json:"spared,omitempty"`
	// Pins is a hash of those that it gives the pod template, if any.
	Pins string `json:"pins,omitempty"`
	// Reload is set under the method InPlace.
	Reload *Reload `json:"reload,omitempty"`
	// Checks is set if the policy had some when the rollout began.
	Checks *Checks `json:"checks,omitempty"`

	// Awaited means that it has been a canary that others waited for, or that has checks. So it bakes, even if the policy states no bake.
	Awaited bool `json:"awaited,omitempty"`
	// BakingSince is in Unix milliseconds.
	BakingSince int64 `json:"bakingSince,omitempty"`
	// Completed outlasts a late failure. CompletedOn is the workload's TemplateID at that time.
	Completed   int64  `json:"completed,omitempty"`
	CompletedOn string `json:"completedOn,omitempty"`
	// PassedCanary means that pods ran on the change through their bake, with nobody interfering.
	PassedCanary bool `json:"proved,omitempty"`
	Failure
}

// The methods below take a nil rollout, which is Idle.

// Unfinished reports whether there is a rollout, and it has not completed.
func (r *Rollout) Unfinished() bool { return r != nil && r.Phase != Complete }

// CanFail reports whether the rollout says anything about its change. One on a workload that had no available pod does not,
// nor does one whose pods are replaced by hand.
func (r *Rollout) CanFail() bool { return r != nil && r.Available > 0 && r.Method != OnDelete }

// HasFailed reports whether the rollout counts as a failure.
func (r *Rollout) HasFailed() bool { return r.CanFail() && r.Cause != "" }

// PodsFailed reports whether the pods showed the failure, and have not recovered. The workload then has little to lose.
func (r *Rollout) PodsFailed() bool {
	return r.HasFailed() && r.Phase == Failed && r.Cause.IsEvidence()
}

// TakesSlot reports whether the rollout counts towards maxConcurrent, unless something holds it.
func (r *Rollout) TakesSlot() bool { return r.Unfinished() && r.CanFail() && r.Cause == "" }

// bake is how long its pods have to stay well.
func (r *Rollout) bake(limits Limits) time.Duration {
	if r.Awaited {
		return max(limits.Bake, limits.CanaryBake)
	}
	return limits.Bake
}

// baking reports whether the time of a bake is running.
func (r *Rollout) baking() bool { return r.Phase == Baking || r.Phase == Recovering }

// wanted is how many pods have to serve for the rollout to be complete: as many as before, or as are now wanted.
func (r *Rollout) wanted(w *workload.Workload) int32 { return min(max(r.Available, 1), w.Desired) }

// watched reports whether a completed rollout may still fail. Once someone has changed the template, crashes are not its doing.
func (r *Rollout) watched(w *workload.Workload, now time.Time) bool {
	return now.Before(r.watchedUntil()) && w.TemplateID == r.CompletedOn
}

func (r *Rollout) watchedUntil() time.Time { return time.Unix(r.Completed, 0).Add(lateFailureWindow) }

// reached reports whether a pod has the change from this rollout: it is new, or it served until it was reloaded.
func (r *Rollout) reached(pod workload.Pod) bool {
	switch {
	case pod.Terminating:
		return false
	case r.progressOf(&pod).Serving:
		return true
	case r.Stale != nil || r.Method.ByPod():
		return r.Stale != nil && !r.Stale.has(pod)
	}
	return !pod.Outdated && pod.Created.Add(clockSkew).Unix() >= r.Started
}

// Cohort is the pods that existed at one moment. Creation times count whole seconds, so it is all the pods created
// before the second Before, and those created during it that Also lists.
type Cohort struct {
	Before int64       `json:"before"`
	Also   []types.UID `json:"also,omitempty"`
}

func cohortOf(pods []workload.Pod) *Cohort {
	c := &Cohort{}
	for _, pod := range pods {
		c.Before = max(c.Before, pod.Created.Unix())
	}
	for _, pod := range pods {
		if pod.Created.Unix() == c.Before {
			c.Also = append(c.Also, pod.UID)
		}
	}
	return c
}

func (c *Cohort) has(pod workload.Pod) bool {
	return c != nil && (pod.Created.Unix() < c.Before || slices.Contains(c.Also, pod.UID))
}
