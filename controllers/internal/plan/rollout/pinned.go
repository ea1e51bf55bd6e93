package rollout

import (
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Pins are a way for pods to get a change that goes on top of a method. The pod template is given other pins in place of a stamp,
// and the method replaces the pods as it always does. Since each pod names its config, a rollout can go back to pins that some
// pods still have, and those then stay.

// Pin has a write from Start give the pod template some pins. r is as for Start.
func Pin(r *Rollout, edit *workload.Edit, pins string) {
	edit.Stamp, edit.Pins = "", &pins
	if r != nil {
		r.Pins = workload.Hash(pins)
	}
}

// isStale reports whether a pod has to go, or to be reloaded.
func (r *Rollout) isStale(pod workload.Pod) bool {
	return r.Stale.has(pod) && (r.Pins == "" || r.Pins != workload.Hash(pod.Pins) || len(pod.Unpinned) > 0)
}
