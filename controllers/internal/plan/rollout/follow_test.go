package rollout_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

func TestTimeoutRunsFromTheLastRealProgress(t *testing.T) {
	g := NewWithT(t)
	limits, now := rollout.Limits{Timeout: 10 * time.Minute}, time.Unix(1e9, 0)
	w := &workload.Workload{Status: workload.Status{Observed: true, Desired: 3, Total: 3, Updated: 3, Available: 3}}
	progress := rollout.Begin(w, nil, limits, false, now)
	var timer rollout.Timer
	after := func(wait time.Duration, total, updated, available int32) rollout.Result {
		now, w.Total, w.Updated, w.Available = now.Add(wait), total, updated, available
		result := rollout.Follow(progress, "it", rollout.View{Workload: w, WatchedPods: func() *workload.Pods { return &workload.Pods{} }, Now: now}, limits, &timer)
		progress = result.Rollout
		return result
	}
	g.Expect(after(0, 4, 1, 3).HoldsSlot).To(BeTrue())
	g.Expect(after(9*time.Minute, 4, 2, 3).Reason).To(Equal("Rolling"))
	g.Expect(after(4*time.Minute, 4, 2, 2).Reason).To(Equal("Rolling"))
	g.Expect(after(4*time.Minute, 4, 2, 3).Reason).To(Equal("Rolling"), "a pod that comes back is no progress")
	failed := after(2*time.Minute, 4, 2, 3)
	g.Expect(failed.Reason).To(Equal("RolloutFailed"))
	g.Expect(failed.HoldsSlot).To(BeFalse())
	g.Expect(after(time.Hour, 3, 3, 3).Rollout).To(BeNil(), "it may still recover")
}
