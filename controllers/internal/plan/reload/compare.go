package reload

import (
	"slices"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// This file finds the inputs whose present value the running pods lack.

// watchSkew limits how far resource versions of different kinds are trusted. A ConfigMap's version is compared with a
// Deployment's to tell which was written first. Every common cluster has one counter for both, but Kubernetes does not
// promise that. So the order counts only if the ConfigMap's event arrived at most this long after the Deployment's.
const watchSkew = 5 * time.Second

// change is an input whose value differs from the one that the pods started with.
type change struct {
	input
	// inPods and current are the digests of the two values.
	inPods, current string
}

// divergence says that the pods' value of an input, whose digest is inPods, has been out of date since some time.
type divergence struct {
	inPods string
	since  time.Time
}

// compare puts the digest of what the pods have of each input in the new record, and collects the changes that are due.
func (e *evaluation) compare() {
	e.record.Digests, e.record.spelledOut = map[string]string{}, nil
	e.all = e.inputs(e.Workload, e.base)
	e.record.Immutable = e.immutable(e.base.Immutable)
	for _, in := range e.all {
		current := e.digest(e.Workload, in)
		inPods := e.digestInPods(in, current)
		if _, onRecord := e.base.Digests[in.name()]; !onRecord && inPods == current {
			e.trusted = append(e.trusted, in)
		}
		if inPods == current && e.podStartedOnUndoneValue(in, current) {
			inPods = unknown
		}
		if inPods == current && in.part == partSelected && in.source == nil {
			continue // The source has left the policy's selector, and the pods were restarted without it.
		}
		e.record.Digests[in.name()] = inPods
		switch {
		case inPods != current && e.deliverable(in):
			e.due = append(e.due, change{input: in, inPods: inPods, current: current})
		case inPods != current || in.Kind == refs.SecretProviderClass:
			e.record.spelledOut = append(e.record.spelledOut, in.name())
		}
	}
}

// podStartedOnUndoneValue covers a value that went from A to B and back to A before any restart. The record still
// says A, but a container that started, or restarted, in between has B.
func (e *evaluation) podStartedOnUndoneValue(in input, current string) bool {
	undone, diverged := e.memo.diverged[in.name()]
	return diverged && undone.inPods == current &&
		slices.ContainsFunc(e.Pods().Items, func(pod workload.Pod) bool {
			return !pod.Terminating && (pod.Created.After(undone.since) || pod.LastStart.After(undone.since))
		})
}

// divergences returns the next Memo.diverged.
func (e *evaluation) divergences() map[string]divergence {
	if len(e.due) == 0 {
		return nil
	}
	next := make(map[string]divergence, len(e.due))
	for _, c := range e.due {
		d := e.memo.diverged[c.name()]
		if d.inPods != c.inPods {
			d = divergence{inPods: c.inPods, since: e.Now}
		}
		next[c.name()] = d
	}
	return next
}

func (p *Planner) digest(w *workload.Workload, in input) string {
	return p.Key.digest(w.Namespace, in.name(), in.keys(), in.whole())
}

// deliverable reports whether a restart could give the pods a value for the input. It could not if a required source is
// missing, if the CSI driver has reported no rotation, or if the source was deleted and the rules ignore deletions.
func (e *evaluation) deliverable(in input) bool {
	noRotation := in.Kind == refs.SecretProviderClass && len(in.keys()) == 0
	ignoredDeletion := in.included() && in.source == nil && e.Sources.IgnoreDelete
	return !in.lacking && !noRotation && !ignoredDeletion
}

// digestInPods returns the digest of the value that the running pods are taken to have for an input. That is the
// recorded digest if there is one. Returning current means no restart, and returning unknown means a restart.
func (e *evaluation) digestInPods(in input, current string) string {
	recorded, onRecord := e.base.Digests[in.name()]
	switch {
	case onRecord && recorded != awaited:
		return recorded
	case e.neverMounted(in, onRecord):
		return awaited
	case !onRecord:
		return e.digestOfNewInput(in, current)
	case e.seenBefore || !in.required || neverEdited(in):
		// The awaited source has arrived, and the pods that waited for it start with its first value.
		return current
	default:
		// The source arrived and was edited while the manager was down. The pods may have either value.
		return unknown
	}
}

// digestOfNewInput is digestInPods for an input that the record does not mention.
func (e *evaluation) digestOfNewInput(in input, current string) string {
	switch {
	case e.assumption == podsAreCurrent || in.frozen:
		return current
	case e.assumption == podsHaveOldSources:
		if e.writtenSinceAdoption(in) {
			return unknown
		}
		return current
	case in.part == partSelected && e.base.Selection == e.Sources.Selection && !e.Sources.IgnoreCreate:
		// The source has just entered the policy's selector. The pods started without it.
		in.source = nil
		return e.digest(e.Workload, in)
	case in.included() || e.base.Uses == e.record.Uses || e.Workload.Mode != workload.Rolls:
		// The input counts now because the policy or a label was edited, or it is in a template that no pod has yet.
		return current
	case e.Workload.TemplateVersion != 0 && (in.source == nil || in.required && neverEdited(in)):
		// The owner's new template brought the input, and the source has had no other value for its pods to read.
		return current
	default:
		return unknown
	}
}

// neverMounted reports whether no pod has had this source yet, as when a Deployment is applied before its Secret.
// The source's first value then needs no restart.
func (e *evaluation) neverMounted(in input, awaitedBefore bool) bool {
	switch w := e.Workload; {
	case in.lacking:
		// Available pods of this template cannot have started without the source, so they have an earlier value of it.
		running := w.Available > 0 && w.Total == w.Updated && (e.assumption != podsAreAsRecorded || e.base.Uses == e.record.Uses)
		return awaitedBefore || !running
	case in.source == nil:
		return in.Kind == refs.SecretProviderClass || in.included() && e.Sources.IgnoreCreate
	default:
		return false
	}
}

// neverEdited reports whether a source still holds the data that it was created with.
func neverEdited(in input) bool {
	return in.source != nil && in.source.Modified.Equal(in.source.Created)
}

// writtenSinceAdoption reports whether a source may have been written after both the policy and the workload existed.
func (e *evaluation) writtenSinceAdoption(in input) bool {
	if in.source == nil {
		return false
	}
	modified := in.source.Modified
	return modified.IsZero() || modified.After(e.Since) && modified.After(e.Workload.Created)
}

// dropDelivered drops the changes that need no restart of ours: the pods have them already, or will have when their
// owner's rollout ends.
func (e *evaluation) dropDelivered() {
	if len(e.due) == 0 {
		return
	}
	// Unless the workload was edited, its pods are seldom all new, and asking for them costs requests. The strategies that
	// go from pod to pod have to ask anyway.
	strategy := e.Strategy.choose(e, e.dueInputs())
	podsMayBeNew := e.Workload.Generation != e.base.Generation || strategy == Evict || strategy == InPlace
	e.due = slices.DeleteFunc(e.due, func(c change) bool {
		delivered := c.source != nil && (e.templateIsNewer(c) || podsMayBeNew && e.podsAreNewer(c))
		if delivered {
			e.record.Digests[c.name()] = c.current
			if c.inPods != unknown {
				e.delivered = append(e.delivered, c.name())
			}
		}
		return delivered
	})
}

// templateIsNewer reports whether the source changed first and the pod template after it, as in one helm upgrade.
func (e *evaluation) templateIsNewer(c change) bool {
	w := e.Workload
	return c.source.Version < w.TemplateVersion && c.source.Seen.Before(w.TemplateSeen.Add(watchSkew))
}

// podsAreNewer reports whether every pod that is to stay was created after the source was last written.
func (e *evaluation) podsAreNewer(c change) bool {
	if !c.dated() {
		return false
	}
	staying := 0
	for _, pod := range e.Pods().Items {
		if pod.Terminating || pod.Outdated && e.Workload.Mode == workload.Rolls {
			continue
		}
		if !c.precedes(pod) {
			return false
		}
		staying++
	}
	return staying > 0
}

// dated reports whether the source's time is that of the change. Removing a key leaves no time in managedFields.
func (c change) dated() bool {
	keyRemoved := len(c.keys()) == 0 || c.inPods != unknown && !sameKeyNames(c.inPods, c.current)
	return !keyRemoved && !c.source.Modified.IsZero()
}

// precedes reports whether the change is known to have been made before a pod was created.
func (c change) precedes(pod workload.Pod) bool {
	return c.dated() && pod.Created.After(c.source.Modified)
}
