package pinning

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

const (
	// unusedFor is how long a copy outlasts the last object that named it. A name passes from a template to a revision and on to
	// pods, whose watches each take their own time.
	unusedFor = 30 * time.Second
	// neverUsedFor is for a new copy that nothing has named yet. A restore brings ConfigMaps back long before their workloads.
	neverUsedFor = 10 * time.Minute
)

// Expiry has, for each copy, when it may go. It is zero while the copy is in use. Losing it is safe: copies then stay longer.
type Expiry map[refs.Object]time.Time

// Sweep is what a namespace's copies need.
type Sweep struct {
	// Missing are the copies to make from their sources, and Unused those to delete.
	Missing []pin.Pin
	Unused  []refs.Object
	// Expiry is for the next sweep, and Next is when that is due, or zero.
	Expiry Expiry
	Next   time.Time
}

// Sweep compares what claims to be a copy with the copies that pods, templates, revisions and records name.
func (c Copies) Sweep(stored map[refs.Object]*config.Source, named sets.Set[refs.Object], before Expiry, now time.Time) Sweep {
	s := Sweep{Expiry: Expiry{}}
	for _, name := range slices.SortedFunc(maps.Keys(stored), byName) {
		was := stored[name]
		if !c.IsGenuine(pin.Pin{Source: was.Object, Copy: name}, was) {
			continue // Someone else has made it.
		}
		at, seen := before[name]
		switch {
		case named.Has(name):
			at = time.Time{}
		case !seen && was.Created.Add(neverUsedFor).After(now.Add(unusedFor)):
			at = was.Created.Add(neverUsedFor)
		case at.IsZero():
			at = now.Add(unusedFor)
		case !at.After(now):
			s.Unused = append(s.Unused, name)
		}
		if s.Expiry[name] = at; at.After(now) && (s.Next.IsZero() || at.Before(s.Next)) {
			s.Next = at
		}
	}
	s.Missing = c.missing(named.Difference(sets.KeySet(stored)))
	return s
}

// missing returns those of some copies that a source still has the value for.
func (c Copies) missing(absent sets.Set[refs.Object]) (pins []pin.Pin) {
	if len(absent) == 0 {
		return nil
	}
	sources := map[pin.ID]*config.Source{}
	for _, src := range slices.Concat(c.Catalog.Sources(c.Namespace, refs.ConfigMap), c.Catalog.Sources(c.Namespace, refs.Secret)) {
		sources[c.Key.CopyID(src)] = src
	}
	for _, name := range slices.SortedFunc(maps.Keys(absent), byName) {
		if src := sources[pin.IDOf(name.Name)]; src != nil && src.Kind == name.Kind && c.Catalog.Source(c.Namespace, name) == nil {
			pins = append(pins, pin.Pin{Source: src.Object, Copy: name})
		}
	}
	return pins
}

func byName(a, b refs.Object) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}
