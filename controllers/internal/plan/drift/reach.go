package drift

import (
	"strconv"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Reach is what a policy does when a source changes. Explanations ask for it, so that they cannot differ from plans.
type Reach uint8

// The answers.
const (
	// Restarts means that the change restarts the pods.
	Restarts Reach = iota
	// LeftToKubelet means that the kubelet refreshes the files, and that the policy restarts only where it must.
	LeftToKubelet
	// Excluded means that the policy excludes the source.
	Excluded
	// Undiscovered means that the source is not among the policy's.
	Undiscovered
	// Unconsumed means that no container sees the source's data.
	Unconsumed
)

// ReachOf says what follows when the data behind one use in a pod spec changes. The source is nil if it does not exist.
func (r *Rules) ReachOf(use refs.Use, src *config.Source) Reach {
	switch {
	case use.Via == refs.Named:
		return Unconsumed
	case r.Sources.Excludes(use.Object, src):
		return Excluded
	case !r.Sources.Discovers(use.Object, src):
		return Undiscovered
	case r.OnlyRestartRequired && KubeletRefreshes(use, src):
		return LeftToKubelet
	default:
		return Restarts
	}
}

// KubeletRefreshes reports whether a change reaches running pods by itself. The kubelet stops watching an immutable source.
func KubeletRefreshes(use refs.Use, src *config.Source) bool {
	return !use.Via.NeedsRestart() && (src == nil || !src.Immutable)
}

// Included returns the sources in a namespace that count whole, whether or not a pod spec uses them.
func (r *Rules) Included(catalog config.Catalog, namespace string) []refs.Object {
	var objects []refs.Object
	for _, in := range r.included(catalog, namespace) {
		objects = append(objects, in.Object)
	}
	return objects
}

// StartedBefore counts the pods that started before a key of a source, or with "" any, was last written.
func StartedBefore(pods []workload.Pod, src *config.Source, key string) (count int) {
	written := src.WrittenAt(key)
	for _, pod := range pods {
		// The server's clock counts seconds. Resource versions break a tie, if that write was the source's last.
		version, _ := strconv.ParseUint(pod.ResourceVersion, 10, 64)
		lostTie := pod.FirstStart.Equal(written) && written.Equal(src.Modified) && version < src.Version
		if pod.Running() && (pod.FirstStart.Before(written) || lostTie) {
			count++
		}
	}
	return count
}
