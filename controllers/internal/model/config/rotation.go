package config

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// Mounted is what the Secrets Store CSI driver has mounted in one pod.
type Mounted struct {
	// Source is named for the SecretProviderClass. Its keys are the objects and their versions.
	Source
	// Rotated means that the driver has changed the mount since the pod started.
	// Only such a mount is news: that of a new pod, a restart's own included, is not.
	Rotated bool
}

// MountedOf describes a SecretProviderClassPodStatus.
func MountedOf(object metav1.Object, seen time.Time) *Mounted {
	// The driver writes status without a subresource, so each rotation is a new generation.
	m := &Mounted{Source: *describe(object, seen), Rotated: object.GetGeneration() > 1}
	m.Kind, m.Labels, m.TrueAnnotations = refs.SecretProviderClass, nil, nil
	status, ok := object.(*unstructured.Unstructured)
	if !ok {
		return m
	}
	m.Name, _, _ = unstructured.NestedString(status.Object, "status", "secretProviderClassName")
	entries, _, _ := unstructured.NestedSlice(status.Object, "status", "objects")
	versions := map[string]string{}
	for _, entry := range entries {
		if fields, ok := entry.(map[string]any); ok {
			id, _, _ := unstructured.NestedString(fields, "id")
			versions[id], _, _ = unstructured.NestedString(fields, "version")
		}
	}
	addKeys(&m.Source, versions, false)
	return m
}

// InheritMounted counts as a rotation only a change of versions, where it was seen to happen.
func InheritMounted(previous, next *Mounted) {
	if previous != nil {
		next.Rotated = previous.Rotated || len(previous.Keys) > 0 && !slices.Equal(previous.Keys, next.Keys)
		Inherit(&previous.Source, &next.Source)
	}
}

// ClassOf describes a SecretProviderClass, which holds no data of its own.
func ClassOf(object metav1.Object, seen time.Time) *Source {
	s := describe(object, seen)
	s.Kind = refs.SecretProviderClass
	return s
}
