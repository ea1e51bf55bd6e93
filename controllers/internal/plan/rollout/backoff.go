package rollout

import (
	"slices"
	"strconv"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// RateLimit allows a burst of an action, then waits that double from First up to Longest.
type RateLimit struct {
	Burst          int
	Within         time.Duration
	First, Longest time.Duration
}

// Repairs is how often a change that someone else keeps undoing is made again.
var Repairs = RateLimit{Burst: 5, Within: 10 * time.Minute, First: 10 * time.Minute, Longest: 6 * time.Hour}

// Backoff remembers the recent times of an action.
type Backoff struct {
	// Times are in Unix seconds, oldest first.
	Times []int64 `json:"times,omitempty"`
	// Level is how many waits there have been since the burst.
	Level int `json:"level,omitempty"`
}

// NotBefore is when the action is next allowed.
func (r RateLimit) NotBefore(b Backoff) time.Time {
	if b.Level <= 0 || len(b.Times) == 0 {
		return time.Time{}
	}
	wait := min(r.First<<min(b.Level-1, 16), r.Longest)
	return time.Unix(b.Times[len(b.Times)-1], 0).Add(wait)
}

// Count returns the back-off after one more action.
func (r RateLimit) Count(b Backoff, now time.Time) Backoff {
	if b.Level > 0 && now.Before(r.NotBefore(b).Add(r.Within)) {
		return Backoff{Times: []int64{now.Unix()}, Level: b.Level + 1}
	}
	recent := slices.DeleteFunc(slices.Clone(b.Times), func(at int64) bool { return now.Sub(time.Unix(at, 0)) > r.Within })
	if len(recent)+1 >= r.Burst {
		return Backoff{Times: []int64{now.Unix()}, Level: 1}
	}
	return Backoff{Times: append(recent, now.Unix())}
}

// Reverted is the outcome for a change that someone else keeps undoing.
func Reverted(w *workload.Workload, what, wayOut string) outcome.Outcome {
	return outcome.Stalled.Because(v1alpha1.ReasonReverted, what+" keeps being reverted"+ByWriter(w)+"; "+wayOut)
}

// ByWriter names, to follow a verb, the field manager that has undone a change. It is empty unless that is certain.
func ByWriter(w *workload.Workload) string {
	if w.Writer == "" {
		return ""
	}
	return " by the field manager " + strconv.Quote(w.Writer)
}
