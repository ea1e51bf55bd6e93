package workload

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/bounded"
)

// ownership works out who stands behind each volume, mount and variable. A plain update does not
// count as declaring, since kubectl rollout undo writes our own volumes back that way.
func (w *Workload) ownership(object metav1.Object) {
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == v1alpha1.FieldManager {
			w.Written = append(w.Written, w.managed(entry)...)
		}
		w.AtomicLists = w.AtomicLists || w.Custom() && w.managesWholeList(entry)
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

// managedPodSpec returns the fields of the pod spec that one manager has. They are empty unless they are worth decoding.
func (w *Workload) managedPodSpec(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	spec := &fieldpath.Set{}
	mentions := func(field string) bool { return bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field)) }
	if entry.FieldsV1 == nil || !mentions("volume") && !mentions("containers") && !mentions("initContainers") ||
		spec.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
		return &fieldpath.Set{}
	}
	for _, name := range append(slices.Clone(w.path), "spec") {
		spec = spec.WithPrefix(fieldpath.FieldNameElement(name))
	}
	return spec
}

func (w *Workload) managed(entry metav1.ManagedFieldsEntry) []Part {
	spec := w.managedPodSpec(entry)
	if spec.Empty() {
		return nil
	}
	return slices.DeleteFunc(w.Parts(), func(part Part) bool { return !spec.Has(w.pathOf(part)) })
}

// managesWholeList reports whether a manager has a list as a field with nothing beneath it.
func (w *Workload) managesWholeList(entry metav1.ManagedFieldsEntry) bool {
	spec := w.managedPodSpec(entry)
	whole := func(list string) bool {
		return spec.Has(fieldpath.MakePathOrDie(list)) && spec.WithPrefix(fieldpath.FieldNameElement(list)).Empty()
	}
	return whole("volumes") || whole("containers")
}

func (w *Workload) pathOf(part Part) fieldpath.Path {
	if part.Container == "" {
		return fieldpath.MakePathOrDie("volumes", fieldpath.KeyByFields("name", part.Name))
	}
	list, key := "volumeMounts", "mountPath"
	if part.Env {
		list, key = "env", "name"
	}
	containers := w.Container(part.Container).list()
	return fieldpath.MakePathOrDie(containers, fieldpath.KeyByFields("name", part.Container), list, fieldpath.KeyByFields(key, part.Name))
}

// lastApplied reads only the names, so that no other field of the manifest can keep them from being read.
func (w *Workload) lastApplied(manifest string) (parts []Part) {
	type named struct{ Name string }
	type container struct {
		Name         string
		VolumeMounts []struct{ MountPath string }
		Env          []named
	}
	var template struct {
		Spec struct {
			Volumes                    []named
			Containers, InitContainers []container
		}
	}
	var applied unstructured.Unstructured
	if bounded.Unmarshal([]byte(manifest), &applied.Object) != nil {
		return nil
	}
	raw, _, _ := unstructured.NestedFieldNoCopy(applied.Object, w.path...)
	_ = bounded.Convert(raw, &template) // Whatever does decode is declared.
	for _, volume := range template.Spec.Volumes {
		parts = append(parts, Part{Name: volume.Name})
	}
	for _, c := range slices.Concat(template.Spec.Containers, template.Spec.InitContainers) {
		for _, mount := range c.VolumeMounts {
			parts = append(parts, Part{Container: c.Name, Name: mount.MountPath})
		}
		for _, variable := range c.Env {
			parts = append(parts, Part{Container: c.Name, Name: variable.Name, Env: true})
		}
	}
	return parts
}
