package prune

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

// This file is spec.requireReplacement. An object whose apply was refused keeps its old label, just as one that left the
// manifests does. A rename also brings a new object, so each new object lets one serving object of its kind go.

var ingressKind = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}

// unreplaced says which planned objects are serving and may lack a replacement, or is empty.
func (p *Plan) unreplaced(h *history, u *usage) string {
	if !h.spec.RequireReplacement {
		p.ledger.Serving = nil
	}
	if !h.spec.RequireReplacement || p.Size == 0 {
		return ""
	}
	serving := u.serving()
	suspects, brought := p.markServing(serving), h.brought()
	var names []string
	for _, kind := range slices.Sorted(maps.Keys(suspects)) {
		if len(p.ledger.Serving[kind])+p.keptBeside(suspects[kind], serving) <= brought[kind] {
			continue
		}
		for _, o := range suspects[kind] {
			names = append(names, o.Ref.String())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("version %q did not replace all that is serving (%s), as when an apply is refused; "+
		"if it was, correct the release and apply it again", h.Version, outcome.Enumerate(names))
}

// markServing records the planned objects that are serving, and returns by kind all that have been. So a pod that is
// down for a moment ends no hold, and an object that was deleted has used up its replacement.
func (p *Plan) markServing(serving map[types.UID]bool) map[string][]*Member {
	l, suspects := p.ledger, map[string][]*Member{}
	for _, v := range p.Verdicts {
		kind := v.Kind().String()
		at, known := slices.BinarySearch(l.Serving[kind], v.nameID())
		if !v.Planned || !known && !serving[v.UID] {
			continue
		}
		if l.Serving == nil {
			l.Serving = map[string]idSet{}
		}
		if suspects[kind] = append(suspects[kind], v.Member); !known {
			l.Serving[kind] = slices.Insert(l.Serving[kind], at, v.nameID())
		}
	}
	return suspects
}

// keptBeside counts the serving objects that stay, and are of the suspects' kind and no older. A new object may be the
// rename of one of those.
func (p *Plan) keptBeside(suspects []*Member, serving map[types.UID]bool) (count int) {
	versions := p.Versions()
	oldest := len(versions)
	for _, o := range suspects {
		oldest = min(oldest, slices.Index(versions, o.Version))
	}
	kind := suspects[0].Kind()
	for _, v := range p.Verdicts {
		counted := p.ledger.Serving[kind.String()].has(v.nameID())
		if v.Kind() == kind && serving[v.UID] && !counted && len(v.Owners) == 0 && slices.Index(versions, v.Version) >= oldest {
			count++
		}
	}
	return count
}

// forgetServing drops some objects from what markServing recorded.
func (l *ledger) forgetServing(drop func(id) bool) {
	for kind, ids := range l.Serving {
		if l.Serving[kind] = slices.DeleteFunc(ids, drop); len(l.Serving[kind]) == 0 {
			delete(l.Serving, kind)
		}
	}
}

// serving returns the ready pods and their owners, the Services that have a ready endpoint or may have, and whatever
// routes traffic to them.
func (u *usage) serving() map[types.UID]bool {
	serving := map[types.UID]bool{}
	for _, o := range u.world.Objects {
		serving[o.UID] = o.Kind() == ingressKind || o.Ref.Group == kinds.GatewayGroup
	}
	for _, user := range u.world.Users {
		if user.ready {
			for _, owner := range u.ancestors(user.Node) {
				serving[owner] = true
			}
		}
		if user.ready || user.external || user.backends != nil && len(u.backends(user, true)) > 0 {
			serving[user.UID] = true
		}
	}
	return serving
}

// brought counts, by kind, the objects that the current version created.
func (h *history) brought() map[string]int {
	current, counts := h.releases[h.Version], map[string]int{}
	for _, o := range h.present[h.Version] {
		name := o.nameID()
		inherited := func(r *release) bool { return r != current && r.Members.has(name) }
		if !current.Restored && o.labelled.Second <= o.created.Second && !slices.ContainsFunc(h.ledger.Releases, inherited) {
			counts[o.Kind().String()]++
		}
	}
	return counts
}
