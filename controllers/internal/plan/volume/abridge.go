package volume

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// abridgedVersion is for a record that would outgrow rollout.MaxRecordBytes. It leaves out the items of ConfigMap and
// Secret volumes, which are the one list in a patch that has no limit. They are read from the workload instead.
const abridgedVersion = 2

// abridged returns the record in version 2.
func (r Record) abridged() Record {
	short := Record{Version: abridgedVersion, Patches: map[string]Entry{}, Left: withItemsOf(r.Left, nil)}
	for name, entry := range r.Patches {
		if entry.Rollout != nil && entry.Rollout.Previous != nil {
			previous := *entry.Rollout.Previous
			previous.Volumes = withItemsOf(previous.Volumes, nil)
			restorable := equality.Semantic.DeepEqual(withItemsOf(previous.Volumes, entry.Volumes), entry.Rollout.Previous.Volumes)
			entry.Rollout = entry.Rollout.returningTo(previous, restorable)
		}
		entry.Volumes, entry.Earlier.Volumes = withItemsOf(entry.Volumes, nil), withItemsOf(entry.Earlier.Volumes, nil)
		short.Patches[name] = entry
	}
	return short
}

// expand gives the volumes of an abridged record the items that they have in the workload.
func (r *Record) expand(live []corev1.Volume) {
	r.Left = withItemsOf(r.Left, live)
	for name, entry := range r.Patches {
		entry.Volumes = withItemsOf(entry.Volumes, live)
		if entry.Rollout != nil && entry.Rollout.Previous != nil {
			previous := *entry.Rollout.Previous
			previous.Volumes = withItemsOf(previous.Volumes, entry.Volumes)
			gone := slices.ContainsFunc(entry.Volumes, func(v corev1.Volume) bool { return sourceOfItems(v, live) == nil })
			entry.Rollout = entry.Rollout.returningTo(previous, !gone)
		}
		r.Patches[name] = entry
	}
}

// returningTo returns the rollout with another Previous. If that has lost its items, the rollout gets none, and so
// halts instead of rolling back: a volume without its items would show the pods every key.
func (r Rollout) returningTo(previous Set, complete bool) *Rollout {
	r.Previous = nil
	if complete {
		r.Previous = &previous
	}
	return &r
}

// withItemsOf returns copies of the volumes, each with the items of its counterpart among the others, or with none.
func withItemsOf(volumes, others []corev1.Volume) []corev1.Volume {
	var copies []corev1.Volume
	for _, volume := range volumes {
		volume = *volume.DeepCopy()
		from := sourceOfItems(volume, others)
		for i, items := range itemLists(&volume) {
			if *items = nil; from != nil {
				*items = *itemLists(from)[i]
			}
		}
		copies = append(copies, volume)
	}
	return copies
}

func sourceOfItems(abridged corev1.Volume, others []corev1.Volume) *corev1.Volume {
	return find(others, func(other corev1.Volume) bool { return other.Name == abridged.Name && derives(abridged, &other) })
}

func itemLists(volume *corev1.Volume) (lists []*[]corev1.KeyToPath) {
	if volume.ConfigMap != nil {
		lists = append(lists, &volume.ConfigMap.Items)
	}
	if volume.Secret != nil {
		lists = append(lists, &volume.Secret.Items)
	}
	for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if source.ConfigMap != nil {
			lists = append(lists, &source.ConfigMap.Items)
		}
		if source.Secret != nil {
			lists = append(lists, &source.Secret.Items)
		}
	}
	return lists
}
