package rollout

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// recheckAvailability is how often pods are checked for having been ready for minReadySeconds, which sends no event.
const recheckAvailability = 2 * time.Second

// byEviction drives a rollout whose pods are taken out one at a time, each when as many serve as did before.
type byEviction struct{}

func (byEviction) obstacle(*Delivery) outcome.Outcome        { return outcome.Outcome{} }
func (byEviction) start(*Delivery, *Rollout, *workload.Edit) {}
func (byEviction) afterwards(*observer) progress             { return progress{} }

func (byEviction) progress(o *observer) progress {
	// Which pods are stale is read once the change has been written, and recorded before any is touched.
	recorded := o.r.Stale != nil
	if !recorded {
		o.r.Stale = cohortOf(o.Pods().Items)
	}
	w, c, byHand := o.Workload, o.countPods(), o.r.Method == OnDelete
	if len(c.stale) == 0 && c.enough && (!c.leaving || byHand) {
		if c.spared > 0 {
			return o.partitioned(c.spared)
		}
		return progress{delivered: true}
	}
	p := progress{reason: v1alpha1.ReasonEvicting, counts: &c.counts}
	p.summary = fmt.Sprintf("%d of %d pods still to replace", len(c.stale), w.Desired)
	switch {
	case len(c.stale) == 0:
	case w.Mode == workload.OnDelete && (byHand || !o.Limits.EvictOnDelete):
		p.again, p.hold = o.Limits.EvictOnDelete, outcome.Stalled.Becausef(v1alpha1.ReasonOnDelete,
			"its update strategy is OnDelete, and %d pods, such as %s, do not have %s; delete them, or set rollout.onDelete: Evict",
			len(c.stale), c.stale[0].Name, o.What)
	default:
		p.hold = o.holdByPod("go on evicting pods")
	}
	if recorded && p.hold.Reason == "" {
		p.remove = o.nextRemoval(c)
	}
	if w.MinReady > 0 {
		o.Recheck(o.Now.Add(recheckAvailability))
	}
	return p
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

func (o *observer) countPods() podCount {
	pods := o.Pods().Items
	w, c := *o.Workload, podCount{}
	w.Available = 0 // Its status trails the evictions.
	for _, pod := range pods {
		if pod.Terminating {
			c.leaving = true
			continue
		}
		c.present++
		if pod.Available {
			w.Available++
		}
		switch {
		case o.r.Stale.has(pod) && o.r.Spared.has(pod):
		case o.r.isStale(pod) && pod.Spared:
			c.spared++
		case o.r.isStale(pod):
			c.stale, c.old = append(c.stale, pod), c.old+1
		case !pod.Unschedulable && (!pod.Available || pod.CrashLooping(o.Now)):
			c.updated, c.starting = c.updated+1, c.starting+1
		default:
			c.updated++
		}
	}
	c.desired = w.Desired
	c.serving, c.enough = o.serving(&w, pods)
	return c
}

// nextRemoval prefers a pod that is not serving anyway, which may be what the others wait for.
func (o *observer) nextRemoval(c podCount) *Removal {
	if len(c.stale) == 0 || c.leaving {
		return nil
	}
	w, r := o.Workload, o.r
	// As many pods may be missing or starting as were down before. So may those that a scale-up finds no room for.
	missing := w.Desired - c.present
	replacementsAreUp := c.starting <= r.Down && (c.starting+missing <= r.Down || w.ReplicaFailure != "")
	for _, pod := range c.stale {
		if stuck := o.stuck(pod); stuck || !pod.Ready && replacementsAreUp {
			return removalOf(pod, stuck)
		}
	}
	if !replacementsAreUp || !c.enough {
		return nil
	}
	return &Removal{Pod: c.stale[0]}
}

// Removal is a pod to evict, or to delete where a disruption budget must not stand in the way.
type Removal struct {
	Pod    workload.Pod
	Delete bool
	// Why follows the pod's name, unless it goes in the ordinary course of a rollout.
	Why string
}

func removalOf(pod workload.Pod, stuck bool) *Removal {
	if stuck {
		return &Removal{Pod: pod, Delete: true, Why: "which was stuck unready on a change that has been replaced"}
	}
	return &Removal{Pod: pod}
}

// Event tells of the removal.
func (r *Removal) Event() Event {
	pod := strings.TrimSuffix("pod "+r.Pod.Name+", "+r.Why, ", ")
	if r.Delete {
		return Event{Reason: v1alpha1.ReasonStuckPodDeleted, Note: "deleted " + pod}
	}
	return Event{Reason: v1alpha1.ReasonPodEvicted, Note: "evicted " + pod}
}

// BudgetsError means that a pod can never be evicted, since it is under several disruption budgets.
type BudgetsError struct {
	Pod string
	// Budgets is empty if they cannot be listed.
	Budgets []string
}

func (e *BudgetsError) Error() string {
	return fmt.Sprintf("pod %s is under more than one disruption budget, so Kubernetes refuses to evict it; have only one of %s select it",
		e.Pod, cmp.Or(outcome.Enumerate(e.Budgets), "them"))
}
