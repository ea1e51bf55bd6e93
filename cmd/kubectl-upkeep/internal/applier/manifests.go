package applier

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	metav1apply "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// This file prepares the two manifests of a three-way merge: the new one, and the one applied before.

// DropNulls takes the null fields out of decoded JSON, as kubectl does when it creates an object.
func DropNulls(value any) {
	switch container := value.(type) {
	case map[string]any:
		for key, field := range container {
			if DropNulls(field); field == nil {
				delete(container, key)
			}
		}
	case []any:
		for _, item := range container {
			DropNulls(item)
		}
	}
}

func isSecret(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Secret")
}

// foldStringData moves a Secret's stringData into its data, as the API server would. The server never stores
// stringData, so no merge could remove a key that has left it.
func foldStringData(secret *unstructured.Unstructured) {
	plain, _ := secret.Object["stringData"].(map[string]any)
	if !isSecret(secret) || len(plain) == 0 {
		return
	}
	data, _ := secret.Object["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range plain {
		if text, ok := value.(string); ok {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
	}
	secret.Object["data"] = data
	delete(secret.Object, "stringData")
}

// recallLastApplied puts the manifest that was applied before into a live object's annotation, where the merge looks
// for it. An object that was applied on the server, by version 0.1.0 or for its size, has it in managedFields instead.
func (a *Applier) recallLastApplied(live *unstructured.Unstructured) (err error) {
	last, annotated := &unstructured.Unstructured{}, live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	at := slices.IndexFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == v1alpha1.ApplyFieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
	})
	switch {
	case annotated == "" && at >= 0:
		if last, err = a.extract(live, live.GetManagedFields()[at]); err != nil {
			return fmt.Errorf("reading what was applied before: %w", err)
		}
	case last.UnmarshalJSON([]byte(annotated)) != nil || !isSecret(live) || last.Object["stringData"] == nil:
		return nil //nolint:nilerr // The merge takes the annotation as it is.
	}
	foldStringData(last)
	text, err := last.MarshalJSON()
	live.SetAnnotations(labels.Merge(live.GetAnnotations(), labels.Set{corev1.LastAppliedConfigAnnotation: string(text)}))
	return err
}

// extract returns the fields of a live object that a server-side apply set.
func (a *Applier) extract(live *unstructured.Unstructured, entry metav1.ManagedFieldsEntry) (_ *unstructured.Unstructured, err error) {
	if a.extractor == nil {
		if a.extractor, err = metav1apply.NewUnstructuredExtractor(a.discovery); err != nil {
			return nil, err
		}
	}
	// The name is added because the extractor fails on finding no field at all.
	applied, stored := fieldpath.NewSet(), fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "name"))
	if err := applied.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
		return nil, err
	}
	for path := range applied.All() {
		path = path.Copy()
		if isSecret(live) && ptr.Deref(path[0].FieldName, "") == "stringData" {
			path[0].FieldName = new("data")
		}
		stored.Insert(path)
	}
	fields, err := stored.ToJSON()
	if err != nil {
		return nil, err
	}
	live, entry.FieldsV1 = live.DeepCopy(), metav1.NewFieldsV1(string(fields))
	live.SetManagedFields([]metav1.ManagedFieldsEntry{entry})
	return a.extractor.Extract(live, entry.Manager)
}
