package volume

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// merger works out the volumes, mounts and variables that a workload has once one patch's
// set is replaced by another. It changes only what that patch is known to have added.
type merger struct {
	live   *workload.Storage
	record Record
	patch  string
	entry  Entry
	want   Set

	next *workload.Storage
	// had is the part of the entry that the workload has now, and left is the next Record.Left.
	had  Set
	left []corev1.Volume
	// changed means that next differs from live, and envChanged that its variables do.
	changed, envChanged bool
	// yielded are the variables that were taken out of want, since the owner has set them.
	yielded []Variable
}

// merge returns a merger that has finished, or why the set cannot be had.
func merge(live *workload.Storage, record Record, patch string, want Set) (*merger, *outcome.Outcome) {
	if count := len(live.Containers) + len(live.Parts()); count > maxParts {
		return nil, new(outcome.Stalled.Becausef(v1alpha1.ReasonInvalidSpec,
			"it has %d containers, volumes, mounts and variables, and the limit is %d; leave it out of the targets", count, maxParts))
	}
	m := &merger{live: live, record: record, patch: patch, entry: record.Patches[patch], want: want, next: live.Clone()}
	m.dropMounts()
	for _, volume := range want.Volumes {
		if problem := m.placeVolume(volume); problem != nil {
			return nil, problem
		}
	}
	for _, mount := range want.Mounts {
		if problem := m.placeMount(mount); problem != nil {
			return nil, problem
		}
	}
	m.dropVolumes()
	if problem := m.mergeEnv(); problem != nil {
		return nil, problem
	}
	return m, nil
}

func (m *merger) dropMounts() {
	for i := range m.next.Containers {
		c := &m.next.Containers[i]
		c.Mounts = slices.DeleteFunc(c.Mounts, func(live corev1.VolumeMount) bool {
			mount := Mount{Container: c.Name, VolumeMount: live}
			if !slices.ContainsFunc(m.entry.Mounts, mount.is) {
				return false
			}
			m.had.Mounts = append(m.had.Mounts, mount)
			wanted := slices.ContainsFunc(m.want.Mounts, mount.collides)
			drop := !wanted && !m.ownerApplies(mount.part())
			m.changed = m.changed || drop
			return drop
		})
	}
}

func (m *merger) placeVolume(want corev1.Volume) *outcome.Outcome {
	taken := func(by string) *outcome.Outcome {
		return new(outcome.Stalled.Becausef(v1alpha1.ReasonConflict,
			"the volume name %q is taken by %s; give the volume another name", want.Name, by))
	}
	if slices.Contains(m.live.ClaimTemplates, want.Name) {
		return taken("a claim template")
	}
	if other := m.other(func(e Entry) bool { return named(e.Volumes, want.Name) != nil }); other != "" {
		return taken(other)
	}
	live, part := m.next.Volume(want.Name), workload.Part{Name: want.Name}
	if live == nil {
		m.next.Volumes, m.changed = append(m.next.Volumes, want), true
		return nil
	}
	recorded := origin(slices.Concat(m.entry.Volumes, m.record.Left), live)
	switch {
	case recorded != nil && equality.Semantic.DeepEqual(*recorded, want):
	case !m.ownerApplies(part) && (recorded != nil || origin(m.entry.Earlier.Volumes, live) != nil):
		*live, m.changed = want, true
	case derives(want, live) && (recorded != nil || slices.Contains(m.live.Written, part)):
	default:
		return taken("the workload's own volume")
	}
	return nil
}

func (m *merger) placeMount(want Mount) *outcome.Outcome {
	if !m.willHave(want.Name) {
		return new(outcome.Stalled.Becausef(v1alpha1.ReasonVolumeNotFound,
			"the mount at %s names the volume %q, which neither the patch nor the workload has; add it to spec.volumes", want.MountPath, want.Name))
	}
	taken := func(by string) *outcome.Outcome {
		return new(outcome.Stalled.Becausef(v1alpha1.ReasonConflict,
			"the path %s in container %q is taken by %s; choose another mountPath", want.MountPath, want.Container, by))
	}
	if other := m.other(func(e Entry) bool { return slices.ContainsFunc(e.Mounts, want.collides) }); other != "" {
		return taken(other)
	}
	c := m.next.Container(want.Container)
	if c == nil {
		return containerNotFound(want.Container, m.live)
	}
	clashes := func(d corev1.VolumeDevice) bool { return samePath(d.DevicePath, want.MountPath) || d.Name == want.Name }
	if slices.ContainsFunc(c.Devices, clashes) {
		return taken("a block device")
	}
	at := slices.IndexFunc(c.Mounts, func(live corev1.VolumeMount) bool { return samePath(live.MountPath, want.MountPath) })
	if at < 0 {
		c.Mounts, m.changed = append(c.Mounts, want.VolumeMount), true
		return nil
	}
	live := Mount{Container: c.Name, VolumeMount: c.Mounts[at]}
	ours := has(m.entry.Mounts, live) || has(m.entry.Earlier.Mounts, live)
	switch {
	case equality.Semantic.DeepEqual(live, want) && (ours || slices.Contains(m.live.Written, live.part())):
	case ours && !m.ownerApplies(live.part()):
		c.Mounts[at], m.changed = want.VolumeMount, true
	default:
		return taken("the workload's own mount of volume \"" + live.Name + "\"")
	}
	return nil
}

// willHave reports whether a volume is there for a mount: one of ours that is on its way out is not.
func (m *merger) willHave(volume string) bool {
	live := m.live.Volume(volume)
	leaving := live != nil && origin(m.entry.Volumes, live) != nil && !m.ownerApplies(workload.Part{Name: volume})
	return named(m.want.Volumes, volume) != nil || live != nil && !leaving || slices.Contains(m.live.ClaimTemplates, volume)
}

func (m *merger) dropVolumes() {
	for _, live := range m.live.Volumes {
		if recorded := origin(m.entry.Volumes, &live); recorded != nil {
			m.had.Volumes = append(m.had.Volumes, *recorded)
		}
	}
	ours := slices.Concat(m.entry.Volumes, m.record.Left)
	m.next.Volumes = slices.DeleteFunc(m.next.Volumes, func(live corev1.Volume) bool {
		if named(m.want.Volumes, live.Name) != nil || m.ownerApplies(workload.Part{Name: live.Name}) {
			return false
		}
		recorded := origin(ours, &live)
		if recorded == nil {
			return false
		}
		if !m.next.Mounted(live.Name) {
			m.changed = true
			return true
		}
		mounts := func(e Entry) bool {
			return slices.ContainsFunc(e.Mounts, func(mount Mount) bool { return mount.Name == live.Name })
		}
		if m.other(mounts) != "" || mounts(Entry{Set: m.want}) {
			m.left = append(m.left, *recorded)
		}
		return false
	})
}

func (m *merger) ownerApplies(part workload.Part) bool {
	return slices.Contains(m.live.OwnerApplied, part)
}

// other names another patch whose entry passes a test, or is empty.
func (m *merger) other(test func(Entry) bool) string {
	for _, name := range slices.Sorted(maps.Keys(m.record.Patches)) {
		if name != m.patch && test(m.record.Patches[name]) {
			return nameOf(name)
		}
	}
	return ""
}

func (m Mount) part() workload.Part { return workload.Part{Container: m.Container, Name: m.MountPath} }

func (m Mount) is(other Mount) bool {
	return m.part() == other.part() && equality.Semantic.DeepEqual(m, other)
}

func (m Mount) collides(other Mount) bool {
	return m.Container == other.Container && samePath(m.MountPath, other.MountPath)
}

// samePath cleans, since the API server takes /opt and /opt/ for two paths and the runtime does not.
func samePath(a, b string) bool { return path.Clean(a) == path.Clean(b) }

// derives reports whether a live volume is the stated one, plus the API server's defaults.
func derives(stated corev1.Volume, live *corev1.Volume) bool {
	return equality.Semantic.DeepDerivative(stated, *live)
}

// origin returns the one of the stated volumes that a live one derives from, or nil.
func origin(stated []corev1.Volume, live *corev1.Volume) *corev1.Volume {
	return find(stated, func(v corev1.Volume) bool { return v.Name == live.Name && derives(v, live) })
}

func named(volumes []corev1.Volume, name string) *corev1.Volume {
	return find(volumes, func(v corev1.Volume) bool { return v.Name == name })
}

func has[T any](items []T, item T) bool {
	return find(items, func(other T) bool { return equality.Semantic.DeepEqual(item, other) }) != nil
}

func find[T any](items []T, test func(T) bool) *T {
	if at := slices.IndexFunc(items, test); at >= 0 {
		return &items[at]
	}
	return nil
}
