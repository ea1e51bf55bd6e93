package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Controls are the switches that every policy has.
type Controls struct {
	// Suspend stops all action. What becomes due meanwhile happens on resume.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// DryRun reports in status what would happen, and writes to nothing else.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`
}

// Duration is a length of time such as 30s, 10m or 1h30m.
//
// The rule also refuses what overflows, which no client could decode.
//
// +kubebuilder:validation:Type=string
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, 10m or 1h30m, of at most 87600h"
type Duration struct {
	metav1.Duration `json:",inline"`
}

// Or returns the duration, or fallback if it is not set.
func (d *Duration) Or(fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	return d.Duration.Duration
}

// PolicyStatus is the part of status that every policy has.
type PolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// LastHandledRequest echoes the annotation upkeep.dev/requested-at once this
	// status rests on reads made after it was set.
	// +optional
	LastHandledRequest string `json:"lastHandledRequest,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. Exactly one is true.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Counts are exact, however many objects the list leaves out.
	// +optional
	Counts Counts `json:"counts"`

	// SigningKey is the public key by which kubectl upkeep tells the manager's backups and histories from planted ones.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	SigningKey string `json:"signingKey,omitempty"`
}

// Common returns the shared part of any status that embeds it.
func (s *PolicyStatus) Common() *PolicyStatus { return s }

// Counts sorts a policy's objects by the condition that each stands for.
type Counts struct {
	// Total is the number of objects.
	// +optional
	Total int64 `json:"total"`

	// Ready objects are done, or leave Upkeep nothing to do for now.
	// +optional
	Ready int64 `json:"ready"`

	// Reconciling objects have work under way.
	// +optional
	Reconciling int64 `json:"reconciling"`

	// Stalled objects need a person.
	// +optional
	Stalled int64 `json:"stalled"`

	// Reasons counts the objects by reason.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	Reasons map[string]int64 `json:"reasons,omitempty"`
}

// MaxListed is the most objects that a status lists.
const MaxListed = 100

// ObjectStatus says where one object stands.
type ObjectStatus struct {
	// Group is the object's API group, empty for the core group.
	// +optional
	Group string `json:"group,omitempty"`

	// Kind is the object's kind.
	// +optional
	Kind string `json:"kind,omitempty"`

	// Namespace is the object's namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Name is the object's name.
	// +optional
	Name string `json:"name,omitempty"`

	// Reason is one word for scripts.
	Reason string `json:"reason"`

	// Message names the cause and the way out.
	// +optional
	Message string `json:"message,omitempty"`
}
