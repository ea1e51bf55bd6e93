package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Target picks workloads, by name or by their own labels.
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.selector)",message="set exactly one of name and selector"
type Target struct {
	// Kind is a built-in kind as kubectl takes it, or plural.group of a kind that
	// the manager was given with --workload-kind. Without it, every built-in kind
	// that the policy can act on is meant.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +optional
	Kind string `json:"kind,omitempty"`

	// Name is the workload's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Name string `json:"name,omitempty"`

	// Selector matches the workload's own labels, not those of its pods.
	// An empty one matches the whole namespace.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// FailureAction says what follows a failed rollout.
type FailureAction string

// The values of rollout.onFailure.
const (
	// FailureHalt holds the workloads that still wait for the same change.
	FailureHalt FailureAction = "Halt"
	// FailureContinue lets the others go on.
	FailureContinue FailureAction = "Continue"
	// FailureRollback halts, and undoes the change: a VolumePatch on the failed workload, or the edit of a source.
	FailureRollback FailureAction = "Rollback"
)

// OnDeleteAction says what to do with a workload whose update strategy is OnDelete.
// +kubebuilder:validation:Enum=Report;Evict
type OnDeleteAction string

// The values of rollout.onDelete.
const (
	// OnDeleteReport leaves the pods to the workload's owner.
	OnDeleteReport OnDeleteAction = "Report"
	// OnDeleteEvict evicts the pods one at a time.
	OnDeleteEvict OnDeleteAction = "Evict"
)

// Pacing limits how fast a change spreads.
type Pacing struct {
	// MaxConcurrent is how many workloads roll at once under this policy. 0 is no limit.
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	// +optional
	MaxConcurrent *int32 `json:"maxConcurrent,omitempty"`

	// Timeout is how long a rollout may go without progress before it has failed.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be more than zero"
	// +optional
	Timeout *Duration `json:"timeout,omitempty"`

	// MaxRestarts is how many restarts of a container in a new pod make a rollout fail. 0 is never.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +optional
	MaxRestarts *int32 `json:"maxRestarts,omitempty"`

	// Canary is how many workloads finish a change, bake included, before any other starts it. 0 is none.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	// +optional
	Canary *int32 `json:"canary,omitempty"`

	// Bake is how long a workload must stay available after its rollout, with no container restart. It keeps its slot meanwhile.
	// If it is not set, a canary that other workloads wait for bakes for 30 seconds, and no other workload bakes.
	// +optional
	Bake *Duration `json:"bake,omitempty"`

	// Checks are asked of Prometheus during each bake. With checks and no bake, a canary bakes for two minutes.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	// +optional
	Checks []Check `json:"checks,omitempty"`

	// OnDelete is what to do with workloads whose update strategy is OnDelete.
	// +kubebuilder:default=Report
	// +optional
	OnDelete OnDeleteAction `json:"onDelete,omitempty"`
}

// Check fails a rollout whose pods are ready, but do not work. In its queries, $namespace and $workload stand for the
// workload, and $pods for its pods that have the change.
type Check struct {
	// Name is for status, Events and metrics.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.]*$`
	Name string `json:"name"`

	// Query is PromQL, as in an alerting rule: any series is a failure.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	Query string `json:"query"`

	// Requires is PromQL too. While it has no series, the check has no verdict.
	// +kubebuilder:validation:MaxLength=2048
	// +optional
	Requires string `json:"requires,omitempty"`
}

// ChecksStatus says whether a policy's checks could be answered when its spec was last written, or an evaluation requested.
type ChecksStatus struct {
	// ObservedGeneration is the generation whose checks this is about.
	ObservedGeneration int64 `json:"observedGeneration"`

	// Reason is Answerable; NoSeries, if a metric that they name has none; or NoAnswer.
	// +kubebuilder:validation:MaxLength=63
	Reason string `json:"reason"`

	// Message is for people.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
}

// TargetsStatus is the status of a policy that acts on workloads.
type TargetsStatus struct {
	PolicyStatus `json:",inline"`

	// Targets lists at most 100 workloads, troubled ones first.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Targets []ObjectStatus `json:"targets,omitempty"`

	// Failures are the changes whose rollout has failed. They halt other workloads, even if the one that failed is gone.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Failures []FailedChange `json:"failures,omitempty"`

	// Suspects are the changes on which pods are failing, short of a verdict. One becomes a failure if its workload is deleted.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Suspects []FailedChange `json:"suspects,omitempty"`

	// Checks is set for a policy that has rollout.checks.
	// +optional
	Checks *ChecksStatus `json:"checks,omitempty"`
}

// MaxFailedValues is the limit of FailedChange.Values.
const MaxFailedValues = 16

// FailedChange is a change that a workload has failed on.
type FailedChange struct {
	// ID identifies the change. For config it is a keyed digest, which reveals no value.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`

	// Input is the config that changed, as the workload's reload record names it. It is empty for a VolumePatch.
	// +kubebuilder:validation:MaxLength=600
	// +optional
	Input string `json:"input,omitempty"`

	// Values are the keys of Input that changed, each as KEY=ID with a keyed digest. If it is empty, any of them may have.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=300
	// +optional
	Values []string `json:"values,omitempty"`

	// Workload is the first that failed on the change.
	Workload WorkloadReference `json:"workload"`

	// Available is how many available pods the workload needs to count as healthy again.
	// +optional
	Available int32 `json:"available,omitempty"`

	// StableSeconds is for how long those pods must have been ready.
	// +optional
	StableSeconds int32 `json:"stableSeconds,omitempty"`

	// Since is when the failure was first seen.
	// +optional
	Since metav1.MicroTime `json:"since,omitzero"`

	// Value is a keyed digest of all that the source held. It is set only if the failure calls for a rollback.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Value string `json:"value,omitempty"`
}

// WorkloadReference names a workload.
type WorkloadReference struct {
	// Group is the workload's API group.
	Group string `json:"group"`

	// Kind is the workload's kind.
	Kind string `json:"kind"`

	// Namespace is the workload's namespace.
	Namespace string `json:"namespace"`

	// Name is the workload's name.
	Name string `json:"name"`
}
