package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Storage is the part of a pod spec that a VolumePatch edits.
type Storage struct {
	Volumes []corev1.Volume
	// Containers are the regular ones, then the init containers.
	Containers []Container
	// ClaimTemplates are volume names that a StatefulSet supplies.
	ClaimTemplates []string

	// OwnerApplied are the parts that the workload's owner applies. Written are those that
	// the API server credits to Upkeep. Both are filled only where Upkeep has been.
	OwnerApplied, Written []Part `json:"-"`
	// AtomicLists means that the kind's schema has the volumes or the containers as one value, which each apply replaces whole.
	AtomicLists bool `json:"-"`
}

// Container is one container's share of Storage.
type Container struct {
	Name    string
	Init    bool
	Mounts  []corev1.VolumeMount
	Devices []corev1.VolumeDevice
	// Env and EnvFrom are left out of the JSON, which Workload.TemplateID is made from. It has them in another part.
	Env     []corev1.EnvVar        `json:"-"`
	EnvFrom []corev1.EnvFromSource `json:"-"`
}

// Part is a volume, by name; a container's mount, by path; or with Env, a container's variable.
type Part struct {
	Container, Name string
	Env             bool
}

// Clone returns a copy whose lists can be edited.
func (s *Storage) Clone() *Storage {
	clone := *s
	clone.Volumes, clone.Containers = slices.Clone(s.Volumes), slices.Clone(s.Containers)
	for i, c := range clone.Containers {
		clone.Containers[i].Mounts, clone.Containers[i].Env = slices.Clone(c.Mounts), slices.Clone(c.Env)
	}
	return &clone
}

// Volume returns the named volume, or nil.
func (s *Storage) Volume(name string) *corev1.Volume {
	if at := slices.IndexFunc(s.Volumes, func(v corev1.Volume) bool { return v.Name == name }); at >= 0 {
		return &s.Volumes[at]
	}
	return nil
}

// Container returns the named container, or nil.
func (s *Storage) Container(name string) *Container {
	if at := slices.IndexFunc(s.Containers, func(c Container) bool { return c.Name == name }); at >= 0 {
		return &s.Containers[at]
	}
	return nil
}

// Mounted reports whether any container mounts the volume or uses it as a device.
func (s *Storage) Mounted(volume string) bool {
	return slices.ContainsFunc(s.Containers, func(c Container) bool {
		return slices.ContainsFunc(c.Mounts, func(m corev1.VolumeMount) bool { return m.Name == volume }) ||
			slices.ContainsFunc(c.Devices, func(d corev1.VolumeDevice) bool { return d.Name == volume })
	})
}

// takeMounts notes the containers' mounts, and returns the containers without them.
func (s *Storage) takeMounts(containers []corev1.Container, init bool) []corev1.Container {
	containers = slices.Clone(containers)
	for i, c := range containers {
		s.Containers = append(s.Containers, Container{
			Name: c.Name, Init: init, Mounts: c.VolumeMounts, Devices: c.VolumeDevices, Env: c.Env, EnvFrom: c.EnvFrom,
		})
		containers[i].VolumeMounts = nil
	}
	return containers
}

// Parts lists all that the storage has.
func (s *Storage) Parts() (parts []Part) {
	for _, volume := range s.Volumes {
		parts = append(parts, Part{Name: volume.Name})
	}
	for _, c := range s.Containers {
		for _, mount := range c.Mounts {
			parts = append(parts, Part{Container: c.Name, Name: mount.MountPath})
		}
		for _, variable := range c.Env {
			parts = append(parts, Part{Container: c.Name, Name: variable.Name, Env: true})
		}
	}
	return parts
}

func (c *Container) list() string {
	if c.Init {
		return "initContainers"
	}
	return "containers"
}
