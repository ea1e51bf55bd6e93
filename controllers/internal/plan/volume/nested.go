package volume

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// A mount below another needs a mount point there. The container runtime cannot make one in a read-only volume, and the container
// then never starts. In a ConfigMap's or Secret's volume the kubelet makes it beforehand, but always as a directory, and only if
// the two paths are spelled alike.

// tokenMount is the one that Kubernetes adds to each container.
var tokenMount = corev1.VolumeMount{MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}

// unmountable finds a mount of a merge that would keep its container from starting, or returns nil.
func unmountable(w *workload.Workload, m *merger) *outcome.Outcome {
	for _, ours := range m.want.Mounts {
		if slices.ContainsFunc(m.entry.Mounts, ours.is) {
			continue // Its pods have shown whether they start with it.
		}
		mounts := m.next.Container(ours.Container).Mounts
		if w.MountsToken {
			mounts = append(slices.Clone(mounts), tokenMount)
		}
		for _, inner := range mounts {
			if inner.MountPath != ours.MountPath && !isBelow(inner, ours.VolumeMount) {
				continue
			}
			outer := enclosing(mounts, inner)
			if outer == nil || inner.MountPath != ours.MountPath && outer.MountPath != ours.MountPath {
				continue
			}
			if why := noMountPoint(m.next, *outer, inner); why != "" {
				return new(outcome.Stalled.Becausef(v1alpha1.ReasonRefused, "container %q could not start, since %s", ours.Container, why))
			}
		}
	}
	return nil
}

// resolved follows the link from /var/run to /run, which nearly every image has.
func resolved(mountPath string) string {
	directory := path.Clean(mountPath) + "/"
	if rest, linked := strings.CutPrefix(directory, "/var/run/"); linked {
		return "/run/" + rest
	}
	return directory
}

func isBelow(inner, outer corev1.VolumeMount) bool {
	rest, below := strings.CutPrefix(resolved(inner.MountPath), resolved(outer.MountPath))
	return below && rest != ""
}

// enclosing returns the mount in whose volume another has its mount point, or nil.
func enclosing(mounts []corev1.VolumeMount, inner corev1.VolumeMount) (nearest *corev1.VolumeMount) {
	for i, outer := range mounts {
		if isBelow(inner, outer) && (nearest == nil || isBelow(outer, *nearest)) {
			nearest = &mounts[i]
		}
	}
	return nearest
}

func noMountPoint(storage *workload.Storage, outer, inner corev1.VolumeMount) (why string) {
	volume, what := storage.Volume(outer.Name), "the mount at "+inner.MountPath
	if inner.Name == tokenMount.Name {
		what = "the token of its ServiceAccount"
	}
	if volume == nil || outer.SubPath != "" || outer.SubPathExpr != "" {
		return ""
	}
	projected := volume.ConfigMap != nil || volume.Secret != nil || volume.Projected != nil || volume.DownwardAPI != nil
	switch spelledAlike := strings.HasPrefix(path.Clean(inner.MountPath), path.Clean(outer.MountPath)+"/"); {
	case volume.EmptyDir != nil && outer.ReadOnly && !writtenBeforehand(storage, outer.Name):
		return fmt.Sprintf("%s lies in the read-only emptyDir at %s; choose another mountPath, or make that writable", what, outer.MountPath)
	case projected && !spelledAlike:
		return fmt.Sprintf("/var/run is a link to /run, so %s lies in the read-only volume at %s; choose another mountPath, such as %s",
			what, outer.MountPath, path.Join(outer.MountPath, outer.Name))
	case projected && isFile(storage.Volume(inner.Name), inner.SubPath):
		return fmt.Sprintf("a single file cannot be mounted at %s, inside the read-only volume at %s; choose another mountPath",
			inner.MountPath, outer.MountPath)
	}
	return ""
}

// writtenBeforehand reports whether an init container can make directories in a volume.
func writtenBeforehand(storage *workload.Storage, volume string) bool {
	return slices.ContainsFunc(storage.Containers, func(c workload.Container) bool {
		return c.Init && slices.ContainsFunc(c.Mounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly })
	})
}

// isFile reports whether a subPath is known to name a file of a volume, which may be nil.
func isFile(volume *corev1.Volume, subPath string) bool {
	if volume == nil || subPath == "" {
		return false
	}
	return slices.ContainsFunc(itemLists(volume), func(items *[]corev1.KeyToPath) bool {
		return len(*items) == 0 || slices.ContainsFunc(*items, func(item corev1.KeyToPath) bool { return item.Path == subPath })
	})
}
