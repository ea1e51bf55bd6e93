package reload

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// This file says what is known of pods that need no restart, so that UpToDate claims no more than that.

// Doubt is about the sources that were written after some pods had started, and before Upkeep knew of either.
type Doubt struct {
	Sources []string `json:"sources"`
	// Written is the time of the last such write, in Unix seconds. The doubt ends with the last pod that is no younger.
	Written int64 `json:"written"`
	// Skipped means that someone dropped the restart for them, and Written is when.
	Skipped bool `json:"skipped,omitempty"`
}

// settled is the outcome for a workload that has no restart due or under way.
func (e *evaluation) settled() outcome.Outcome {
	if doubt := e.record.Doubt; doubt != nil && doubt.remains(e.WatchedPods().Items) {
		return doubt.Outcome()
	}
	result := rollout.Settled(e.Workload, v1alpha1.ReasonUpToDate, "the current config")
	if !e.OnlyRestartRequired || result.State != outcome.Done {
		return result
	}
	var refreshed []string
	pods := e.WatchedPods().Items
	for _, use := range e.Workload.Uses {
		src := e.Catalog.Source(e.Workload.Namespace, use.Object)
		if src != nil && e.ReachOf(use, src) == LeftToKubelet && StartedBefore(pods, src, use.Key) > 0 {
			refreshed = append(refreshed, use.String())
		}
	}
	if len(refreshed) > 0 {
		return outcome.Noted.Becausef(v1alpha1.ReasonLeftToKubelet,
			"%s was written after its pods started; the kubelet refreshes the files, and the application has not been told",
			outcome.Enumerate(slices.Compact(refreshed)))
	}
	return result
}

// noteDoubt records it if an input that is taken on trust was written after a pod had started.
func (e *evaluation) noteDoubt() {
	// After an edit of the pod spec, a new input is one that the running pods never asked for.
	if len(e.trusted) == 0 || e.assumption == podsAreAsRecorded && e.base.Uses != e.record.Uses {
		return
	}
	if doubt := doubtAbout(e.trusted, e.WatchedPods().Items, e.record.Doubt); doubt != e.record.Doubt {
		// An upkeep.dev/now that is there already was about something else.
		e.record.Doubt, e.record.Forced = doubt, max(e.record.Forced, e.Forced.UnixMilli())
	}
}

func doubtAbout(inputs []input, pods []workload.Pod, doubt *Doubt) *Doubt {
	for _, in := range inputs {
		key := in.part
		if in.whole() {
			key = ""
		}
		if in.source == nil || in.Kind == refs.SecretProviderClass || StartedBefore(pods, in.source, key) == 0 {
			continue
		}
		earlier := cmp.Or(doubt, &Doubt{})
		sources := union(earlier.Sources, []string{in.String()})
		doubt = &Doubt{Sources: sources[:min(len(sources), maxNamed)], Written: max(earlier.Written, in.source.WrittenAt(key).Unix())}
	}
	return doubt
}

func (d *Doubt) remains(pods []workload.Pod) bool {
	return slices.ContainsFunc(pods, func(pod workload.Pod) bool { return running(pod) && pod.FirstStart.Unix() <= d.Written })
}

// Outcome is PossiblyStale, or Skipped.
func (d *Doubt) Outcome() outcome.Outcome {
	if d.Skipped {
		return outcome.Noted.Becausef(v1alpha1.ReasonSkipped,
			"its restart for the change of %s was skipped, so some pods have old values; kubectl upkeep now restarts them",
			outcome.Enumerate(d.Sources))
	}
	return outcome.Noted.Becausef(v1alpha1.ReasonPossiblyStale,
		"%s was written at %s, after some of its pods had started and before Upkeep followed it, "+
			"so they may have old values; to be sure, run kubectl upkeep now, or kubectl rollout restart",
		outcome.Enumerate(d.Sources), time.Unix(d.Written, 0).UTC().Format(time.RFC3339))
}

// DoubtAbout returns the doubt that a workload has on record, or would get at its adoption, or nil. It needs no digest key.
func (r *Rules) DoubtAbout(w *workload.Workload, pods []workload.Pod, catalog config.Catalog) *Doubt {
	record := recordOn(w)
	if record == nil {
		return doubtAbout((&Planner{Rules: r, Catalog: catalog}).inputs(w, &Record{}), pods, nil)
	}
	if record.Doubt != nil && record.Doubt.remains(pods) {
		return record.Doubt
	}
	return nil
}

func running(pod workload.Pod) bool { return !pod.Terminating && !pod.FirstStart.IsZero() }

// StartedBefore counts the pods that started before a key of a source, or with "" any, was last written.
func StartedBefore(pods []workload.Pod, src *config.Source, key string) (count int) {
	written := src.WrittenAt(key)
	for _, pod := range pods {
		// The server's clock counts seconds. Resource versions break a tie, if that write was the source's last.
		version, _ := strconv.ParseUint(pod.ResourceVersion, 10, 64)
		lostTie := pod.FirstStart.Equal(written) && written.Equal(src.Modified) && version < src.Version
		if running(pod) && (pod.FirstStart.Before(written) || lostTie) {
			count++
		}
	}
	return count
}
