package rollout

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// MaxRecordBytes is the size that each of the records on a workload keeps under.
const MaxRecordBytes = 16_000

// Progress is what is stored of a rollout that has begun and not ended. The write that begins the rollout also puts
// this in the workload's record, so no crash can lose a slot or a halt.
type Progress struct {
	// Started is in Unix seconds.
	Started int64 `json:"started"`
	// Since is when the earliest of the unfinished rollouts that this one supersedes started.
	Since int64 `json:"since,omitempty"`
	// Paced means that the rollout takes a slot and can fail, since the workload was healthy before it.
	Paced bool `json:"paced,omitempty"`
	// Failure says why the rollout failed. A failed rollout is still followed, in case it recovers.
	Failure string `json:"failure,omitempty"`

	// Evict means that no controller replaces the pods. Manual means that Upkeep may not evict them either.
	Evict  bool `json:"evict,omitempty"`
	Manual bool `json:"manual,omitempty"`
	// Stale are the pods to evict, except those in Spared. It is nil until the pods have been read.
	Stale  *Cohort `json:"stale,omitempty"`
	Spared *Cohort `json:"spared,omitempty"`
}

// Begin returns the rollout for a change that is about to be written, or nil if
// there are no pods to follow. previous is the unfinished rollout, if any.
func Begin(w *workload.Workload, previous *Progress, limits Limits, evict bool, now time.Time) *Progress {
	if w.Idle() {
		return nil
	}
	p := &Progress{
		Started: now.Unix(),
		Evict:   evict || w.Mode != workload.Rolls,
		Manual:  w.Mode == workload.OnDelete && !limits.EvictOnDelete,
	}
	// A workload that our last change made unhealthy still needs a slot for the next.
	p.Paced = !p.Manual && (w.Healthy() || previous != nil && previous.Paced)
	if previous != nil {
		if p.Since = previous.Since; p.Since == 0 {
			p.Since = previous.Started
		}
	}
	return p
}

// Failed reports whether the rollout counts as a failure. It may be nil.
func (p *Progress) Failed() bool { return p != nil && p.Paced && p.Failure != "" }

// TakesSlot reports whether the rollout counts towards maxConcurrent. It may be nil.
func (p *Progress) TakesSlot() bool { return p != nil && p.Paced && p.Failure == "" }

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

// stuck reports whether an unready pod was made by a rollout that this one supersedes. A StatefulSet waits for such a
// pod for ever, even once its template is fixed.
func (p *Progress) stuck(w *workload.Workload, pod workload.Pod) bool {
	return w.Ordered() && p.Since != 0 && pod.Created.Unix() >= p.Since && !pod.Ready && !pod.Terminating && !pod.Spared
}
