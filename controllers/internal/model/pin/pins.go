// Package pin has the two stored forms of pinned config: the annotation by which a pod template names a copy for each of its
// sources, and the copies themselves.
package pin

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"upkeep.dev/upkeep/controllers/internal/model/bounded"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

const (
	version = 1
	// MaxPins is how many sources of one workload are pinned. Any more restart it as under the strategy Template.
	MaxPins = 32
)

// Pins is the annotation upkeep.dev/pins. The zero value stands for none.
type Pins struct {
	Version int `json:"v"`
	// Copies has the name of a copy, by its source's Kind/name.
	Copies map[string]string `json:"copies"`
	// Spec is a hash of the pod spec that its owner last wrote. So each revision has pins of its own, and the webhook can tell
	// kubectl rollout undo from a new deploy.
	Spec string `json:"spec,omitempty"`
	// RestartedAt restarts the pods where no copy changes.
	RestartedAt string `json:"restartedAt,omitempty"`
}

// Pin is one source, and the copy that pods read in its place.
type Pin struct {
	Source, Copy refs.Object
}

// Parse returns none for what is unreadable, or of a later version. Pods then read their sources.
func Parse(text string) (p Pins) {
	if text == "" || bounded.UnmarshalAtMost(2*MaxPins, []byte(text), &p) != nil || p.Version != version {
		return Pins{}
	}
	return p
}

// String is the annotation's value, or "" for none.
func (p Pins) String() string {
	if len(p.Copies) == 0 {
		return ""
	}
	p.Version = version
	text, _ := json.Marshal(p) //nolint:errchkjson // Strings always encode.
	return string(text)
}

// All returns the pins in order of their sources.
func (p Pins) All() (all []Pin) {
	for _, source := range slices.Sorted(maps.Keys(p.Copies)) {
		kind, name, _ := strings.Cut(source, "/")
		if each, ok := p.Of(refs.Object{Kind: refs.Kind(kind), Name: name}); ok {
			all = append(all, each)
		}
	}
	return all
}

// Of returns the pin of a source, if it has one.
func (p Pins) Of(source refs.Object) (Pin, bool) {
	name := p.Copies[source.String()]
	return Pin{source, refs.Object{Kind: source.Kind, Name: name}}, IsCopyName(name) && Copyable(source.Kind)
}

// With returns the pins with another copy for one source, or with "" none.
func (p Pins) With(source refs.Object, copyName string) Pins {
	copies := map[string]string{source.String(): copyName}
	for other, name := range p.Copies {
		if other != source.String() {
			copies[other] = name
		}
	}
	maps.DeleteFunc(copies, func(_, name string) bool { return name == "" })
	p.Copies = copies
	return p
}

// Only returns the pins of some sources.
func (p Pins) Only(sources []refs.Object) Pins {
	for _, each := range p.All() {
		if !slices.Contains(sources, each.Source) {
			p = p.With(each.Source, "")
		}
	}
	return p
}

// Missed returns the pinned sources that a pod's containers read all the same.
func (p Pins) Missed(uses []refs.Use) (sources []refs.Object) {
	return slices.DeleteFunc(refs.Consumed(uses), func(source refs.Object) bool { return p.Copies[source.String()] == "" })
}
