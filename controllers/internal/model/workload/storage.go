package workload

import (
	"bytes"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"upkeep.dev/upkeep/api/v1alpha1"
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
}

// Container is one container's share of Storage.
type Container struct {
	Name    string
	Init    bool
	Mounts  []corev1.VolumeMount
	Devices []corev1.VolumeDevice
}

// Part is a volume, by name, or a container's mount, by path.
type Part struct{ Container, Name string }

// Hash identifies a pod template with this storage and the given frame.
func (s *Storage) Hash(frame string) string { return Hash([]string{frame, Hash(s)}) }

// Clone returns a copy whose lists can be edited.
func (s *Storage) Clone() *Storage {
	clone := *s
	clone.Volumes, clone.Containers = slices.Clone(s.Volumes), slices.Clone(s.Containers)
	for i := range clone.Containers {
		clone.Containers[i].Mounts = slices.Clone(clone.Containers[i].Mounts)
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
		s.Containers = append(s.Containers, Container{Name: c.Name, Init: init, Mounts: c.VolumeMounts, Devices: c.VolumeDevices})
		containers[i].VolumeMounts = nil
	}
	return containers
}

// ownership works out who stands behind each volume and mount. A plain update does not
// count as declaring, since kubectl rollout undo writes our own volumes back that way.
func (w *Workload) ownership(object metav1.Object) {
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == v1alpha1.FieldManager {
			w.Written = append(w.Written, w.managed(entry)...)
		}
	}
	if len(w.Written) == 0 && w.Annotations[v1alpha1.VolumeRecordAnnotation] == "" {
		return
	}
	for _, entry := range object.GetManagedFields() {
		if entry.Operation == metav1.ManagedFieldsOperationApply {
			w.OwnerApplied = append(w.OwnerApplied, w.managed(entry)...)
		}
	}
	w.OwnerApplied = append(w.OwnerApplied, w.lastApplied(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation])...)
}

func (w *Workload) managed(entry metav1.ManagedFieldsEntry) []Part {
	if entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:volume`)) {
		return nil
	}
	var fields fieldpath.Set
	if fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
		return nil
	}
	spec := &fields
	for _, name := range append(slices.Clone(w.path), "spec") {
		spec = spec.WithPrefix(fieldpath.FieldNameElement(name))
	}
	var parts []Part
	for _, volume := range w.Volumes {
		if spec.Has(fieldpath.MakePathOrDie("volumes", fieldpath.KeyByFields("name", volume.Name))) {
			parts = append(parts, Part{Name: volume.Name})
		}
	}
	for _, c := range w.Containers {
		for _, mount := range c.Mounts {
			path := fieldpath.MakePathOrDie(c.list(), fieldpath.KeyByFields("name", c.Name),
				"volumeMounts", fieldpath.KeyByFields("mountPath", mount.MountPath))
			if spec.Has(path) {
				parts = append(parts, Part{Container: c.Name, Name: mount.MountPath})
			}
		}
	}
	return parts
}

func (w *Workload) lastApplied(manifest string) []Part {
	var applied unstructured.Unstructured
	var template corev1.PodTemplateSpec
	if json.Unmarshal([]byte(manifest), &applied.Object) != nil {
		return nil
	}
	raw, _, _ := unstructured.NestedFieldNoCopy(applied.Object, w.path...)
	_ = recode(raw, &template) // Whatever does decode is declared.
	var parts []Part
	for _, volume := range template.Spec.Volumes {
		parts = append(parts, Part{Name: volume.Name})
	}
	for _, c := range slices.Concat(template.Spec.Containers, template.Spec.InitContainers) {
		for _, mount := range c.VolumeMounts {
			parts = append(parts, Part{Container: c.Name, Name: mount.MountPath})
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
