// Package pinning decides about the copies that pinned pods read: what each is named and holds, which a new pod is given, and
// which are missing or left over. Package reload decides which copies a workload is to have. It is pure.
package pinning

import (
	"slices"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
)

// Catalog finds sources, and what claims to be a copy.
type Catalog interface {
	config.Catalog
	// Copy is as pin.CopyOf, or nil.
	Copy(namespace string, named refs.Object) *config.Source
}

// Copies are those of one namespace.
type Copies struct {
	Key       drift.DigestKey
	Catalog   Catalog
	Namespace string
}

// NameFor returns the name for a copy of a source's present value.
func (c Copies) NameFor(src *config.Source) string {
	names := c.Key.CopyID(src).Names(src.Name)
	free := func(name string) bool {
		return !c.taken(pin.Pin{Source: src.Object, Copy: refs.Object{Kind: src.Kind, Name: name}})
	}
	return names[max(0, slices.IndexFunc(names, free))]
}

// taken reports whether something else has the name of a pin's copy.
func (c Copies) taken(p pin.Pin) bool {
	return c.Catalog.Source(c.Namespace, p.Copy) != nil || c.Catalog.Copy(c.Namespace, p.Copy) != nil && c.Stored(p) == nil
}

// Stored returns a pin's copy, or nil if there is none, or it lacks the data that its name stands for.
func (c Copies) Stored(p pin.Pin) *config.Source {
	if stored := c.Catalog.Copy(c.Namespace, p.Copy); c.IsGenuine(p, stored) {
		return stored
	}
	return nil
}

// IsGenuine takes nil. A copy that was made with a digest key that has been lost cannot be checked, and is taken on trust.
func (c Copies) IsGenuine(p pin.Pin, stored *config.Source) bool {
	if stored == nil || stored.Object != p.Source {
		return false
	}
	named, actual := pin.IDOf(p.Copy.Name), c.Key.CopyID(stored)
	return named == actual || named.Key != actual.Key
}

// CanBeMadeFrom reports whether a source, which may be nil, holds the value that a pin's copy stands for.
func (c Copies) CanBeMadeFrom(p pin.Pin, src *config.Source) bool {
	return src != nil && pin.IDOf(p.Copy.Name) == c.Key.CopyID(src)
}

// Value returns what a pin stands for: its copy, or the source while the copy can still be made from that. It is nil once the
// value is lost.
func (c Copies) Value(p pin.Pin) *config.Source {
	if stored := c.Stored(p); stored != nil {
		return stored
	}
	if src := c.Catalog.Source(c.Namespace, p.Source); c.CanBeMadeFrom(p, src) && !c.taken(p) {
		return src
	}
	return nil
}
