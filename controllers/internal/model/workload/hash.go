package workload

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// Records store the hashes that this file makes, so no release may change them.

// Hash is a short fingerprint of a value's JSON. It is not keyed, so it is for specs, never for secrets.
func Hash[T any](value T) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value) //nolint:errchkjson // API types and strings always encode.
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:9])
}

// hash sets the hashes of a pod template. It is given a copy that has no volumes or mounts, and alters that.
func (w *Workload) hash(rest *corev1.PodTemplateSpec) {
	withStamp := Hash(rest)
	w.TemplateID, w.TemplateHash = Hash([]string{withStamp, Hash(&w.Storage)}), withStamp

	_, stamped := rest.Annotations[v1alpha1.RestartedAtAnnotation]
	if stamped = stamped || w.Pins() != ""; stamped {
		rest.Annotations = maps.Clone(rest.Annotations)
		delete(rest.Annotations, v1alpha1.RestartedAtAnnotation)
		delete(rest.Annotations, v1alpha1.PinsAnnotation)
	}
	if strings.Contains(w.Annotations[v1alpha1.ReloadRecordAnnotation], `"frame":`) ||
		strings.Contains(w.Annotations[v1alpha1.VolumeRecordAnnotation], `"template":`) {
		w.ReleasedHashes = []string{Hash(rest), withStamp}
	}
	if hadEnv := dropEnv(&rest.Spec); stamped || hadEnv {
		w.TemplateHash = Hash(rest)
	}
}

// dropEnv takes the variables out of every container, and reports whether there were any.
func dropEnv(spec *corev1.PodSpec) (dropped bool) {
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			dropped, containers[i].Env = dropped || len(containers[i].Env) > 0, nil
		}
	}
	return dropped
}

// HashWith completes TemplateHash with a storage, the workload's own or one that is about to be written. The result
// changes when the owner changes the pod template, and not when Upkeep restarts the pods. The volumes in byName count by
// their names alone, since the API server has yet to fill in their defaults.
func (w *Workload) HashWith(storage *Storage, byName []corev1.Volume) string {
	parts := []string{storage.HashMounts(w.TemplateHash, byName)}
	for _, c := range storage.Containers {
		for _, variable := range c.Env {
			parts = append(parts, c.Name, Hash(variable))
		}
	}
	return Hash(parts)
}

// HashMounts adds the volumes and mounts to a hash. byName is as for HashWith.
func (s *Storage) HashMounts(hash string, byName []corev1.Volume) string {
	type mountIn struct {
		Container          string `json:"container"`
		corev1.VolumeMount `json:",inline"`
	}
	parts := []string{hash}
	for _, volume := range s.Volumes {
		if slices.ContainsFunc(byName, func(other corev1.Volume) bool { return other.Name == volume.Name }) {
			volume = corev1.Volume{Name: volume.Name}
		}
		parts = append(parts, Hash(volume))
	}
	for _, c := range s.Containers {
		for _, mount := range c.Mounts {
			parts = append(parts, Hash(mountIn{c.Name, mount}))
		}
	}
	return Hash(parts)
}
