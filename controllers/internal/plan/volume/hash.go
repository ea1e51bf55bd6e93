package volume

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/policy"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// Two hashes of a patch's spec are stored in workloads' records: one says which change a rollout delivers, and one
// which spec was rolled back. If an upgrade altered them, every rolled-back patch would look edited, and be tried again.
//
// So they are made from the types below, which are the spec as version 1 had it, and never from the API type. A new
// field joins them with omitempty, and is set only where it differs from its default. A way of hashing that cannot
// keep to that is a new version, and prefixes its hashes with "2:".
type specV1 struct {
	Targets        []v1alpha1.Target       `json:"targets"`
	Volumes        []corev1.Volume         `json:"volumes,omitempty"`
	Mounts         []v1alpha1.Mount        `json:"mounts,omitempty"`
	DeletionPolicy v1alpha1.DeletionPolicy `json:"deletionPolicy,omitempty"`
	Rollout        rolloutV1               `json:"rollout,omitzero"`
	Env            []v1alpha1.EnvVar       `json:"env,omitempty"`
	// Namespaces is a cluster patch's selector, as text.
	Namespaces string `json:"namespaces,omitempty"`
}

type rolloutV1 struct {
	MaxConcurrent *int32                  `json:"maxConcurrent,omitempty"`
	Timeout       *v1alpha1.Duration      `json:"timeout,omitempty"`
	OnDelete      v1alpha1.OnDeleteAction `json:"onDelete,omitempty"`
	OnFailure     v1alpha1.FailureAction  `json:"onFailure,omitempty"`
	MaxRestarts   *int32                  `json:"maxRestarts,omitempty"`
	Canary        int32                   `json:"canary,omitempty"`
	Bake          time.Duration           `json:"bake,omitempty"`
	Checks        []v1alpha1.Check        `json:"checks,omitempty"`
}

// changeHash identifies a spec's volumes, mounts and variables.
func changeHash(spec *v1alpha1.VolumePatchSpec) string {
	return workload.Hash(specV1{Volumes: spec.Volumes, Mounts: spec.Mounts, Env: spec.Env})
}

// specHash identifies a whole spec, but for suspend and dryRun.
func specHash(spec *v1alpha1.VolumePatchSpec, scope policy.Scope) string {
	pacing, namespaces := spec.Rollout, ""
	if scope.ClusterWide() {
		namespaces = scope.Selector.String()
	}
	if ptr.Equal(pacing.MaxRestarts, new(int32(rollout.DefaultMaxRestarts))) {
		pacing.MaxRestarts = nil
	}
	// Release 0.2.0 stored a bake on every patch. So one that has none was stored before, with no canary, or has today's defaults.
	canary := ptr.Deref(pacing.Canary, rollout.DefaultCanary)
	if pacing.Bake == nil && canary == rollout.DefaultCanary {
		canary = 0
	}
	return workload.Hash(specV1{
		Targets: spec.Targets, Volumes: spec.Volumes, Mounts: spec.Mounts, DeletionPolicy: spec.DeletionPolicy,
		Env: spec.Env, Namespaces: namespaces,
		Rollout: rolloutV1{
			pacing.MaxConcurrent, pacing.Timeout, pacing.OnDelete, pacing.OnFailure, pacing.MaxRestarts, canary, pacing.Bake.Or(0), pacing.Checks,
		},
	})
}

// sameHash compares a stored hash with the present one. A hash of a later version proves no edit, so it counts as the same.
func sameHash(stored, present string) bool { return stored == present || strings.Contains(stored, ":") }
