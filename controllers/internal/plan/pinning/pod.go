package pinning

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// Rewrite points a new pod at the copies that its pins name. inForce says whether a source is still to be pinned. find returns a
// genuine copy that exists, or nil.
//
// No pod is given a copy that it could not start with: it reads the source then, as it would without Upkeep. That holds for a pod
// that comes from a backup too, and names its copies already.
func Rewrite(spec *corev1.PodSpec, pins pin.Pins, inForce func(refs.Object) bool, find func(pin.Pin) *config.Source) {
	uses, names := refs.Of(spec), map[refs.Object]string{}
	consumed := refs.Consumed(uses)
	for _, p := range pins.All() {
		if !slices.Contains(consumed, p.Copy) && (!slices.Contains(consumed, p.Source) || !inForce(p.Source)) {
			continue
		}
		stored := find(p)
		lacks := func(use refs.Use) bool {
			return (use.Object == p.Source || use.Object == p.Copy) && stored.Lacks(use) != ""
		}
		if stored == nil || slices.ContainsFunc(uses, lacks) {
			names[p.Copy] = p.Source.Name
		} else {
			names[p.Source] = p.Copy.Name
		}
	}
	refs.Rename(spec, names)
}
