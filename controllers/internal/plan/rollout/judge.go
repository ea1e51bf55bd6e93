package rollout

import (
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// unprobedFor is how long a pod with no readiness probe has to stay up. It is ready even if it crashes at once.
const unprobedFor = 5

// Judge follows a rollout that the workload's owner has begun, under the default limits and with no timeout. It is done when
// all pods serve. If it has failed, the result's rollout says so.
func Judge(view View) Result {
	w := view.Workload
	r := &Rollout{Phase: Delivering, Method: Template, Available: max(w.Desired, 1)}
	if w.ProbeLag == 0 {
		r.StableSeconds = unprobedFor
	}
	limits := LimitsOf(v1alpha1.Pacing{}, v1alpha1.FailureHalt)
	limits.Timeout = 1000 * time.Hour
	return (&Delivery{View: view, Limits: limits, Rollout: r, What: "its pod template"}).Follow(&Timer{})
}
