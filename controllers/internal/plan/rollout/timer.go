package rollout

import "time"

// Timer knows when a rollout last made progress. It lives in memory, so a restart of the manager gives a rollout its
// timeout afresh.
type Timer struct {
	started    int64
	progressAt time.Time
	// refusedSince is since when pods have been refused while none was starting or stopping, or zero.
	refusedSince time.Time

	last            counts
	counted, scaled bool
	// mostWorking and mostReplaced are the best so far, so a pod that flaps makes no progress.
	mostWorking, mostReplaced int32
}

// counts are those of a rollout's pods.
type counts struct{ desired, updated, old, serving int32 }

// working is how many of the new pods serve, at the least. With a bad change that is none, however the workload is scaled.
func (c counts) working() int32 { return max(0, c.serving-c.old) }

// restart forgets the progress so far.
func (t *Timer) restart() { *t = Timer{} }

func (t *Timer) follow(r *Rollout, now time.Time) {
	if t.progressAt.IsZero() || t.started != r.Started {
		*t = Timer{started: r.Started, progressAt: now}
	}
}

// observe counts it as progress that one more new pod serves. So it does that a new pod comes or an old one goes,
// until the workload is scaled: scaling adds and removes pods too, and would put off the timeout of a bad change for ever.
func (t *Timer) observe(c counts, now time.Time) {
	replaced := c.updated - c.old
	t.scaled = t.scaled || t.counted && c.desired != t.last.desired
	if c.updated < t.last.updated {
		t.mostWorking = min(t.mostWorking, c.working()) // Scaling down took some, so the best so far may be out of reach.
	}
	if !t.counted || !t.scaled && replaced > t.mostReplaced {
		t.progressAt, t.mostReplaced = now, replaced
	}
	if c.working() > t.mostWorking {
		t.progressAt, t.mostWorking = now, c.working()
	}
	t.last, t.counted = c, true
}
