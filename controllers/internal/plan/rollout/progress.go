package rollout

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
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

// Progress is what is stored of a workload's latest rollout. The write that begins the rollout also puts this in the
// workload's record, so no crash can lose a slot.
type Progress struct {
	// Started is in Unix seconds.
	Started int64 `json:"started"`
	// Since is when the earliest of the unfinished rollouts that this one supersedes started.
	Since int64 `json:"since,omitempty"`
	// Paced means that the rollout takes a slot and can fail, since the workload had available pods before it.
	Paced bool `json:"paced,omitempty"`
	// Available is how many it had, and Down is how many more it wanted. A paced rollout with neither had them all.
	Available int32 `json:"available,omitempty"`
	Down      int32 `json:"down,omitempty"`
	// Failure says why the rollout failed. A failed rollout is still followed, in case it recovers.
	Failure string `json:"failure,omitempty"`
	// StableSeconds is how long pods must have been ready to count as a recovery. Each new pod of a change that crashes
	// after a while is ready at first.
	StableSeconds int32 `json:"stableSeconds,omitempty"`
	// Completed is when the rollout did, in Unix seconds, and CompletedOn identifies the pod template at that time.
	Completed   int64  `json:"completed,omitempty"`
	CompletedOn string `json:"completedOn,omitempty"`
	// Late means that the rollout had completed before it failed, and so is not to be rolled back.
	Late bool `json:"late,omitempty"`
	// BakingSince is since when, in Unix milliseconds, all pods have been replaced and enough have been available.
	BakingSince int64 `json:"bakingSince,omitempty"`
	// Proved means that the rollout completed with pods, and counts as a canary's.
	Proved bool `json:"proved,omitempty"`

	// Evict means that no controller replaces the pods. Manual means that Upkeep may not evict them either.
	Evict  bool `json:"evict,omitempty"`
	Manual bool `json:"manual,omitempty"`
	// Reload is set if the pods are not replaced, but reloaded in place.
	Reload *Reload `json:"reload,omitempty"`
	// Urgent means that the evictions or reloads go on through a freeze.
	Urgent bool `json:"urgent,omitempty"`
	// Stale are the pods that have to go or to be reloaded, except those in Spared. For an eviction, it is nil until the
	// pods have been read. A new template needs it only for a custom kind, whose controller may update a pod without replacing it.
	Stale  *Cohort `json:"stale,omitempty"`
	Spared *Cohort `json:"spared,omitempty"`
}

// Begin returns the rollout for a change that is about to be written, or nil if there are no pods to follow. previous is
// the rollout on record, if any. availableBefore is for a change that pods can pick up by themselves: it is how many
// were available before it was made, or zero.
func Begin(view View, previous *Progress, limits Limits, evict bool, availableBefore int32) *Progress {
	mode := view.Workload.Mode
	p := &Progress{Evict: evict || mode != workload.Rolls, Manual: mode == workload.OnDelete && !limits.EvictOnDelete}
	return p.begin(view, previous, availableBefore)
}

// BeginReload is Begin for a change that some running pods are to be given in place.
func BeginReload(view View, previous *Progress, stale []workload.Pod, availableBefore int32) *Progress {
	p := &Progress{Reload: &Reload{ID: view.Now.UnixMilli()}, Stale: CohortOf(stale)}
	if previous != nil && previous.Reload != nil {
		p.Reload.ID = max(p.Reload.ID, previous.Reload.ID+1)
	}
	return p.begin(view, previous, availableBefore)
}

func (p *Progress) begin(view View, previous *Progress, availableBefore int32) *Progress {
	w := view.Workload
	if w.Idle() {
		return nil
	}
	p.Started, p.Available = view.Now.Unix(), cmp.Or(w.Serving(view.WatchedPods().Items, 0, view.Now).Count, availableBefore)
	if previous.Unfinished() {
		p.Since = cmp.Or(previous.Since, previous.Started)
	}
	// Pods that our last change has taken down are no reason to expect less of the next.
	if previous != nil && previous.Paced && (previous.Unfinished() || p.Available == 0 && previous.watched(w, view.Now)) {
		p.Available = max(p.Available, previous.wanted(w))
	}
	p.Available = min(p.Available, w.Desired)
	p.Paced, p.Down = !p.Manual && p.Available > 0, w.Desired-p.Available
	return p
}

// wanted is how many pods have to serve for the rollout to be complete: as many as before, or as are now wanted.
func (p *Progress) wanted(w *workload.Workload) int32 {
	if p.Available == 0 && p.Down == 0 {
		return w.Desired
	}
	return min(max(p.Available, 1), w.Desired)
}

// Unfinished reports whether there is a rollout, and it has not completed. p may be nil.
func (p *Progress) Unfinished() bool { return p != nil && p.Completed == 0 }

// watched reports whether a completed rollout may still fail. Once someone has changed the template, crashes are not its doing.
func (p *Progress) watched(w *workload.Workload, now time.Time) bool {
	return now.Before(p.watchedUntil()) && w.Template == p.CompletedOn
}

func (p *Progress) watchedUntil() time.Time { return time.Unix(p.Completed, 0).Add(lateFailureWindow) }

// Blame is the failure of a change on a workload, as a policy's status keeps it.
func (p *Progress) Blame(w *workload.Workload, id, input string) v1alpha1.FailedChange {
	failed := v1alpha1.FailedChange{ID: id, Input: input, Workload: v1alpha1.WorkloadReference(w.Ref()), Available: w.Desired}
	if p != nil {
		failed.Available, failed.StableSeconds = cmp.Or(p.Available, w.Desired), p.StableSeconds
	}
	return failed
}

// made reports whether a pod is one of the rollout's own: it is new, or it served until it was reloaded.
func (p *Progress) made(pod workload.Pod) bool {
	if p.progressOf(&pod).Serving {
		return true
	}
	if p.Stale != nil || p.Evict {
		return p.Stale != nil && !p.Stale.has(pod)
	}
	return !pod.Outdated && pod.Created.Add(clockSkew).Unix() >= p.Started
}

// restarts counts those of a pod in a crash loop since the rollout reached it.
func (p *Progress) restarts(pod *workload.Pod) int32 {
	if reloaded := p.progressOf(pod); reloaded.Serving {
		return pod.Restarts - reloaded.Restarts
	}
	return pod.Crash.Restarts
}

// Restarting reports whether there is an unfinished rollout that replaces pods. p may be nil.
func (p *Progress) Restarting() bool { return p.Unfinished() && p.Reload == nil }

// Failed reports whether the rollout counts as a failure. It may be nil.
func (p *Progress) Failed() bool { return p != nil && p.Paced && p.Failure != "" }

// TakesSlot reports whether the rollout counts towards maxConcurrent. It may be nil.
func (p *Progress) TakesSlot() bool { return p.Unfinished() && p.Paced && p.Failure == "" }

// Cohort is the pods that existed at one moment. Creation times count whole seconds, so it is all the pods created
// before the second Before, and those created during it that Also lists.
type Cohort struct {
	Before int64       `json:"before"`
	Also   []types.UID `json:"also,omitempty"`
}

// CohortOf returns the cohort of some pods.
func CohortOf(pods []workload.Pod) *Cohort {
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

// stuck reports whether an unready pod was made by a rollout that this one supersedes. A StatefulSet waits for such a
// pod for ever, even once its template is fixed.
func (p *Progress) stuck(w *workload.Workload, pod workload.Pod) bool {
	return w.Ordered() && p.Since != 0 && pod.Created.Unix() >= p.Since && !pod.Ready && !pod.Terminating && !pod.Spared
}
