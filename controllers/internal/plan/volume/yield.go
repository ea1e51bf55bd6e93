package volume

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// An apply leaves alone what it did not write. Two things that a patch adds can thereby make the owner's next version invalid: a
// mount of the owner's volume, once that is renamed or removed, and the value of a variable that the owner gives a valueFrom.

// yield returns the edit, or nil, that takes those out of an update. It does so whatever has become of their patch.
func (a Admission) yield() *workload.Edit {
	if a.Stored == nil {
		return nil
	}
	record, _ := RecordOf(a.Stored)
	var ours Set
	for _, entry := range record.Patches {
		ours.Mounts, ours.Env = append(ours.Mounts, entry.Mounts...), append(ours.Env, entry.Env...)
	}
	next, changed := a.Workload.Clone(), false
	for i := range next.Containers {
		c := &next.Containers[i]
		c.Mounts = slices.DeleteFunc(c.Mounts, func(live corev1.VolumeMount) bool {
			dangles := slices.ContainsFunc(ours.Mounts, Mount{c.Name, live}.is) && record.orphans(next, live.Name)
			changed = changed || dangles
			return dangles
		})
		for j, live := range c.Env {
			if live.ValueFrom != nil && live.Value != "" && slices.Contains(ours.Env, Variable{c.Name, live.Name, live.Value}) {
				c.Env[j].Value, changed = "", true
			}
		}
	}
	if !changed {
		return nil
	}
	const annotation = v1alpha1.VolumeRecordAnnotation
	return &workload.Edit{Annotation: annotation, Record: a.Workload.Annotations[annotation], Storage: next}
}

// orphans reports whether a workload lacks a volume that no patch can put back.
func (r Record) orphans(storage *workload.Storage, volume string) bool {
	return storage.Volume(volume) == nil && !slices.Contains(storage.ClaimTemplates, volume) && !r.added(volume)
}

func (r Record) added(volume string) bool {
	for _, entry := range r.Patches {
		if named(entry.Volumes, volume) != nil {
			return true
		}
	}
	return named(r.Left, volume) != nil
}

// blocksOwner says, for a cluster without injection, which of the owner's applies a merge has the API server refuse or undo.
func (e *evaluation) blocksOwner(m *merger) string {
	if e.setting.Injection {
		return ""
	}
	if e.Workload.AtomicLists {
		return "a " + e.Workload.Kind + "'s volumes or containers are one value, so the patch owns the whole list, " +
			"and a server-side apply conflicts with it or takes it off; turn on injection"
	}
	var changes []string
	for _, mount := range m.want.Mounts {
		if named(m.want.Volumes, mount.Name) == nil && !e.record.added(mount.Name) {
			changes = append(changes, "renames or removes volume "+mount.Name)
		}
	}
	for _, variable := range m.want.Env {
		changes = append(changes, "gives "+variable.Name+" a valueFrom")
	}
	if slices.Sort(changes); len(changes) == 0 {
		return ""
	}
	return "the owner's apply is refused if it " + outcome.Enumerate(slices.Compact(changes)) + "; turn on injection"
}
