package rollout

import (
	"fmt"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// recheckAvailability is how often pods are checked for having been ready for minReadySeconds, which sends no event.
const recheckAvailability = 2 * time.Second

// evictions replaces the pods one at a time, each when as many serve as did before.
func (f *follower) evictions() {
	// Which pods are stale is recorded before any is touched.
	recorded := f.Rollout.Stale != nil
	if !recorded {
		f.Rollout.Stale = CohortOf(f.Pods().Items)
	}
	w, c := f.Workload, f.countPods()
	switch done := len(c.stale) == 0 && c.enough && (!c.leaving || f.Rollout.Manual); {
	case done && c.spared > 0:
		f.partitioned(c.spared)
	case done:
		f.bake()
	case len(c.stale) > 0 && w.Mode == workload.OnDelete && (f.Rollout.Manual || !f.limits.EvictOnDelete) && !w.Paused:
		f.park(outcome.Stalled.Becausef(v1alpha1.ReasonOnDelete,
			"its update strategy is OnDelete, and %d pods, such as %s, do not have %s; delete them, or set rollout.onDelete: Evict",
			len(c.stale), c.stale[0].Name, f.what))
		f.Again = f.limits.EvictOnDelete
	case len(c.stale) > 0 && f.frozen() && f.Rollout.Failure == "":
		f.park(f.Freeze.Hold("go on evicting pods for " + f.what))
		f.Recheck(f.Freeze.Until)
	default:
		if recorded && !w.Paused {
			f.Remove = f.nextRemoval(c)
		}
		f.underWay(v1alpha1.ReasonEvicting, &c.counts, fmt.Sprintf("%d of %d pods still to replace", len(c.stale), w.Desired))
		if w.MinReady > 0 {
			f.Recheck(f.Now.Add(recheckAvailability))
		}
	}
}

// podCount sorts the pods of a rollout by eviction.
type podCount struct {
	counts
	stale  []workload.Pod
	spared int
	// present counts all that are staying, and starting the new pods that have a node and do not serve yet.
	present, starting int32
	// enough means that as many pods serve as the rollout needs.
	leaving, enough bool
}

func (f *follower) countPods() podCount {
	pods := f.Pods().Items
	w, c := *f.Workload, podCount{}
	w.Available = 0 // Its status trails the evictions.
	for _, pod := range pods {
		if pod.Terminating {
			c.leaving = true
			continue
		}
		if c.present++; pod.Available {
			w.Available++
		}
		switch {
		case f.Rollout.Stale.has(pod) && f.Rollout.Spared.has(pod):
		case f.Rollout.Stale.has(pod) && pod.Spared:
			c.spared++
		case f.Rollout.Stale.has(pod):
			c.stale, c.old = append(c.stale, pod), c.old+1
		case !pod.Unschedulable && (!pod.Available || pod.CrashLooping(f.Now)):
			c.updated, c.starting = c.updated+1, c.starting+1
		default:
			c.updated++
		}
	}
	c.desired = w.Desired
	c.serving, c.enough = f.serving(&w, pods)
	return c
}

// nextRemoval prefers a pod that is not serving anyway, which may be what the others wait for.
func (f *follower) nextRemoval(c podCount) *Removal {
	if len(c.stale) == 0 || c.leaving {
		return nil
	}
	w, p := f.Workload, f.Rollout
	// As many pods may be missing or starting as were down before. So may those that a scale-up finds no room for.
	missing := w.Desired - c.present
	replacementsAreUp := c.starting <= p.Down && (c.starting+missing <= p.Down || w.ReplicaFailure != "")
	for _, pod := range c.stale {
		if stuck := p.stuck(w, pod); stuck || !pod.Ready && replacementsAreUp {
			return &Removal{Pod: pod, Delete: stuck}
		}
	}
	if !replacementsAreUp || !c.enough {
		return nil
	}
	return &Removal{Pod: c.stale[0]}
}
