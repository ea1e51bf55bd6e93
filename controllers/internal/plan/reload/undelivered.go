package reload

import (
	"slices"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/health"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// Undelivered returns nil unless a workload's restart is due, under way, skipped, failed or rolled back. Its pods may then
// still need whatever their old config names.
func (p *Planner) Undelivered(view rollout.View) *health.Problem {
	step := p.Plan(view, &Memo{})
	stale := p.PossiblyStale(view.Workload, view.Pods().Items, p.Catalog)
	switch {
	case step.State >= outcome.Held:
		return &health.Problem{Failed: true, Detail: step.Message}
	case step.Demand != nil:
		return &health.Problem{Detail: "it has yet to " + step.Demand.Intent}
	case step.HoldsSlot:
		return &health.Problem{Detail: step.Message, Until: step.RecheckAt}
	case stale != nil && stale.Skipped:
		return &health.Problem{Detail: stale.Outcome().Message}
	}
	return nil
}

// Ungoverned is Undelivered for a workload that has no record. It goes by the edits since some time that this manager has seen.
func Ungoverned(w *workload.Workload, pods []workload.Pod, catalog config.Catalog, since time.Time) *health.Problem {
	for _, use := range w.Uses {
		src := catalog.Source(w.Namespace, use.Object)
		if src == nil || !use.Via.NeedsRestart() {
			continue
		}
		for _, write := range src.Writes {
			older := func(pod workload.Pod) bool {
				return pod.Running() && pod.FirstStart.Before(write.At.Truncate(time.Second))
			}
			if (use.Key == "" || use.Key == write.Key) && !write.Seen.IsZero() && !write.At.Before(since) && slices.ContainsFunc(pods, older) {
				return &health.Problem{Detail: "its pods started before " + use.String() + " changed; run kubectl rollout restart"}
			}
		}
	}
	return nil
}
