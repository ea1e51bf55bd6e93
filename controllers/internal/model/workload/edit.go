package workload

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// Edit is one write: a record, together with the change that it describes.
type Edit struct {
	// Annotation names the record. An empty Record removes it.
	Annotation, Record string
	// Stamp restarts the pods through the pod template.
	Stamp string
	// RestartAt restarts the pods of an Argo Rollout in place.
	RestartAt string
	// Trigger, if set, identifies something that the writer does before the edit, in place of a restart. It is fit for a name.
	Trigger string
	// Storage is the volumes and mounts to end with. Entries that stay must keep their order.
	Storage *Storage
}

// Patch renders an edit so that it fails unless the workload is still as in this snapshot.
// It touches only what changes, so fields that this program does not know survive.
func (w *Workload) Patch(edit *Edit) (types.PatchType, []byte, error) {
	if edit.Storage != nil {
		body, err := json.Marshal(w.operations(edit))
		return types.JSONPatchType, body, err
	}
	record := map[string]*string{edit.Annotation: &edit.Record}
	if edit.Record == "" {
		record[edit.Annotation] = nil
	}
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": w.ResourceVersion, "annotations": record}}
	var err error
	if edit.Stamp != "" {
		stamp := []string{"metadata", "annotations", v1alpha1.RestartedAtAnnotation}
		err = unstructured.SetNestedField(patch, edit.Stamp, slices.Concat(w.path, stamp)...)
	} else if edit.RestartAt != "" {
		err = unstructured.SetNestedField(patch, edit.RestartAt, "spec", "restartAt")
	}
	body, encodeErr := json.Marshal(patch)
	return types.MergePatchType, body, errors.Join(err, encodeErr)
}

func (w *Workload) operations(edit *Edit) []jsonpatch.Operation {
	ops := []jsonpatch.Operation{jsonpatch.NewOperation("replace", "/metadata/resourceVersion", w.ResourceVersion)}
	record := "/metadata/annotations/" + strings.ReplaceAll(edit.Annotation, "/", "~1")
	switch {
	case edit.Record != "" && w.annotated:
		ops = append(ops, jsonpatch.NewOperation("add", record, edit.Record))
	case edit.Record != "":
		ops = append(ops, jsonpatch.NewOperation("add", "/metadata/annotations", map[string]string{edit.Annotation: edit.Record}))
	case w.Annotations[edit.Annotation] != "":
		ops = append(ops, jsonpatch.NewOperation("remove", record, nil))
	}

	spec := "/" + strings.Join(w.path, "/") + "/spec/"
	ops = append(ops, listOperations(spec+"volumes", w.Volumes, edit.Storage.Volumes, func(v corev1.Volume) string { return v.Name })...)
	mountPath := func(m corev1.VolumeMount) string { return m.MountPath }
	seen := map[string]int{}
	for i, c := range w.Containers {
		path := spec + c.list() + "/" + strconv.Itoa(seen[c.list()]) + "/volumeMounts"
		seen[c.list()]++
		ops = append(ops, listOperations(path, c.Mounts, edit.Storage.Containers[i].Mounts, mountPath)...)
	}
	return ops
}

func listOperations[T any](path string, from, to []T, key func(T) string) []jsonpatch.Operation {
	switch {
	case len(from) == 0 && len(to) == 0:
		return nil
	case len(from) == 0:
		return []jsonpatch.Operation{jsonpatch.NewOperation("add", path, to)}
	case len(to) == 0:
		return []jsonpatch.Operation{jsonpatch.NewOperation("remove", path, nil)}
	}
	var ops []jsonpatch.Operation
	at := 0 // to[:at] is in place
	for _, entry := range from {
		here := path + "/" + strconv.Itoa(at)
		if at == len(to) || key(to[at]) != key(entry) {
			ops = append(ops, jsonpatch.NewOperation("remove", here, nil))
			continue
		}
		if !equality.Semantic.DeepEqual(entry, to[at]) {
			ops = append(ops, jsonpatch.NewOperation("replace", here, to[at]))
		}
		at++
	}
	for _, entry := range to[at:] {
		ops = append(ops, jsonpatch.NewOperation("add", path+"/-", entry))
	}
	return ops
}
