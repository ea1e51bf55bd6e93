package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ReloadPolicy restarts workloads when their ConfigMaps or Secrets change.
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=upkeep,shortName=rp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Targets",type=integer,JSONPath=`.status.counts.total`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ReloadPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ReloadPolicySpec `json:"spec"`

	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status TargetsStatus `json:"status,omitzero"`
}

// ReloadPolicyList is a list of ReloadPolicy objects.
// +kubebuilder:object:root=true
type ReloadPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ReloadPolicy `json:"items"`
}

// ClusterReloadPolicy is a ReloadPolicy that reaches, and paces, across namespaces.
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=upkeep,scope=Cluster,shortName=crp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Targets",type=integer,JSONPath=`.status.counts.total`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ClusterReloadPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterReloadPolicySpec `json:"spec"`

	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status TargetsStatus `json:"status,omitzero"`
}

// ClusterReloadPolicyList is a list of ClusterReloadPolicy objects.
// +kubebuilder:object:root=true
type ClusterReloadPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterReloadPolicy `json:"items"`
}

// ClusterReloadPolicySpec adds the namespaces to a ReloadPolicySpec.
type ClusterReloadPolicySpec struct {
	// NamespaceSelector picks the namespaces. An empty one picks them all.
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`

	ReloadPolicySpec `json:",inline"`
}

// ReloadPolicySpec says which workloads restart, for what, and how fast.
// +kubebuilder:validation:XValidation:rule="!has(self.reload) || has(self.strategy) && self.strategy == 'InPlace'",message="reload needs strategy: InPlace"
// +kubebuilder:validation:XValidation:rule="!has(self.pin) || has(self.strategy) && self.strategy == 'Pinned'",message="pin needs strategy: Pinned"
type ReloadPolicySpec struct {
	// Targets are the workloads. They start in this order, then by name.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Targets []Target `json:"targets"`

	// Sources are the objects whose changes count.
	// +kubebuilder:default={}
	// +optional
	Sources Sources `json:"sources,omitzero"`

	// When is AnyChange, or RestartRequired for only what the kubelet cannot refresh in place.
	// +kubebuilder:default=AnyChange
	// +optional
	When When `json:"when,omitempty"`

	// Debounce is the quiet time before acting, at most ten times this in all. 0s acts at once.
	// +kubebuilder:default="2s"
	// +optional
	Debounce *Duration `json:"debounce,omitempty"`

	// Windows are the times at which a restart may begin. With none, any time will do.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Windows []Window `json:"windows,omitempty"`

	// Strategy is Template; Evict, to replace pods without ever writing the pod template; InPlace, to give running pods
	// the files that their kubelet can refresh, and restart as Template does for any other change; or Pinned, to have each pod
	// read an immutable copy of its config, as that was for its revision.
	// +kubebuilder:default=Template
	// +optional
	Strategy Strategy `json:"strategy,omitempty"`

	// Reload tells the application of its new files, under the strategy InPlace. Without it, they are only refreshed.
	// +optional
	Reload *Reload `json:"reload,omitempty"`

	// Pin says what is copied, under the strategy Pinned. Without it, only ConfigMaps are.
	// +optional
	Pin *Pin `json:"pin,omitempty"`

	// Rollout paces the restarts.
	// +kubebuilder:default={}
	// +optional
	Rollout ReloadRollout `json:"rollout,omitzero"`

	// History keeps the recent values of the sources. It is off unless it is given, or rollout.onFailure is Rollback under any
	// strategy but Pinned.
	// +optional
	History *History `json:"history,omitempty"`

	Controls `json:",inline"`
}

// Pin says which sources pods read from copies.
type Pin struct {
	// Secrets copies Secrets too, except those that have a controller, and certificates and tokens, which expire.
	// +kubebuilder:default=false
	// +optional
	Secrets bool `json:"secrets,omitempty"`
}

// History says which values are kept, in Secrets beside their sources.
type History struct {
	// Limit is how many values of each source are kept. The last on which pods were healthy is always among them.
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=50
	// +optional
	Limit int32 `json:"limit,omitempty"`

	// Secrets keeps the values of Secrets too, and not only those of ConfigMaps.
	// +kubebuilder:default=false
	// +optional
	Secrets bool `json:"secrets,omitempty"`
}

// Sources adds to and takes from what a pod spec uses.
type Sources struct {
	// Discover is which of the sources that the pod spec uses count.
	// +kubebuilder:default=All
	// +optional
	Discover Discover `json:"discover,omitempty"`

	// Include are sources that count, whole, though no pod spec names them.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Include []SourceSelector `json:"include,omitempty"`

	// Exclude are sources that never count. It beats Discover and Include.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Exclude []SourceSelector `json:"exclude,omitempty"`
}

// SourceSelector picks sources in the workload's namespace.
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.selector)",message="set exactly one of name and selector"
type SourceSelector struct {
	// Kind is ConfigMap or Secret, spelled as kubectl takes it, or SecretProviderClass.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.lowerAscii() in ['configmap', 'configmaps', 'cm', 'secret', 'secrets', 'secretproviderclass', 'secretproviderclasses.secrets-store.csi.x-k8s.io']",message="must be ConfigMap, Secret or SecretProviderClass"
	Kind string `json:"kind"`

	// Name is the source's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Name string `json:"name,omitempty"`

	// Selector matches the source's labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Window is a recurring time in which restarts may begin.
type Window struct {
	// Schedule is when the window opens, in cron's five fields or as @daily and the like.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self.matches('^ *(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|[^ =]+( +[^ ]+){4}) *$')",message="must be five cron fields, such as '0 2 * * *'"
	Schedule string `json:"schedule"`

	// Duration is how long the window stays open.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be more than zero"
	Duration Duration `json:"duration"`

	// TimeZone is an IANA name such as Asia/Tokyo. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// ReloadRollout paces a ReloadPolicy.
type ReloadRollout struct {
	Pacing `json:",inline"`

	// OnFailure is Halt, which holds the workloads that wait for the same change; Rollback, which also writes the last
	// good data back to the source; or Continue. Under the strategy Pinned, no source is written: with Halt the workload that
	// failed goes back to its earlier config, and with Rollback so do all that got the change.
	// +kubebuilder:default=Halt
	// +kubebuilder:validation:Enum=Halt;Continue;Rollback
	// +optional
	OnFailure FailureAction `json:"onFailure,omitempty"`
}

// Discover names the kinds of source that are taken from the pod spec.
// +kubebuilder:validation:Enum=All;ConfigMaps;Secrets;None
type Discover string

// The values of sources.discover.
const (
	DiscoverAll        Discover = "All"
	DiscoverConfigMaps Discover = "ConfigMaps"
	DiscoverSecrets    Discover = "Secrets"
	DiscoverNone       Discover = "None"
)

// When names the changes that cause a restart.
// +kubebuilder:validation:Enum=AnyChange;RestartRequired
type When string

// The values of when.
const (
	WhenAnyChange       When = "AnyChange"
	WhenRestartRequired When = "RestartRequired"
)

// Strategy is how pods get a change.
// +kubebuilder:validation:Enum=Template;Evict;InPlace;Pinned
type Strategy string

// The values of strategy.
const (
	StrategyTemplate Strategy = "Template"
	StrategyEvict    Strategy = "Evict"
	StrategyInPlace  Strategy = "InPlace"
	StrategyPinned   Strategy = "Pinned"
)
