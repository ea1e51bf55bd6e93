package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VolumePatch adds volumes to running workloads, and takes them off again.
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=upkeep,shortName=vp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Targets",type=integer,JSONPath=`.status.counts.total`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type VolumePatch struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VolumePatchSpec `json:"spec"`

	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status TargetsStatus `json:"status,omitzero"`
}

// VolumePatchList is a list of VolumePatch objects.
// +kubebuilder:object:root=true
type VolumePatchList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []VolumePatch `json:"items"`
}

// ClusterVolumePatch is a VolumePatch that reaches, and paces, across namespaces.
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=upkeep,scope=Cluster,shortName=cvp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Targets",type=integer,JSONPath=`.status.counts.total`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ClusterVolumePatch struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterVolumePatchSpec `json:"spec"`

	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status TargetsStatus `json:"status,omitzero"`
}

// ClusterVolumePatchList is a list of ClusterVolumePatch objects.
// +kubebuilder:object:root=true
type ClusterVolumePatchList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterVolumePatch `json:"items"`
}

// ClusterVolumePatchSpec adds the namespaces to a VolumePatchSpec. Sources are found in each workload's own namespace.
type ClusterVolumePatchSpec struct {
	// NamespaceSelector picks the namespaces. An empty one picks them all.
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`

	VolumePatchSpec `json:",inline"`
}

// VolumePatchSpec says which workloads get which volumes.
// +kubebuilder:validation:XValidation:rule="has(self.volumes) && size(self.volumes) > 0 || has(self.mounts) && size(self.mounts) > 0 || has(self.env) && size(self.env) > 0",message="set volumes, mounts or env"
type VolumePatchSpec struct {
	// Targets are the workloads. They start in this order, then by name.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Targets []Target `json:"targets"`

	// Volumes are added to the pod spec. Any source will do.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(v, [has(v.hostPath), has(v.emptyDir), has(v.gcePersistentDisk), has(v.awsElasticBlockStore), has(v.gitRepo), has(v.secret), has(v.nfs), has(v.iscsi), has(v.glusterfs), has(v.persistentVolumeClaim), has(v.rbd), has(v.flexVolume), has(v.cinder), has(v.cephfs), has(v.flocker), has(v.downwardAPI), has(v.fc), has(v.azureFile), has(v.configMap), has(v.vsphereVolume), has(v.quobyte), has(v.azureDisk), has(v.photonPersistentDisk), has(v.projected), has(v.portworxVolume), has(v.scaleIO), has(v.storageos), has(v.csi), has(v.ephemeral), has(v.image)].exists_one(set, set))",message="each volume needs exactly one source, such as configMap or persistentVolumeClaim"
	// +optional
	Volumes []corev1.Volume `json:"volumes,omitempty"`

	// Mounts are added to containers. A mount may name a volume that the workload already has.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, (has(a.containers) && size(a.containers) > 0 ? has(b.containers) && a.containers.exists(c, c in b.containers) : !has(b.containers) || size(b.containers) == 0) && (a.mountPath + '/').replace('//', '/').replace('//', '/') == (b.mountPath + '/').replace('//', '/').replace('//', '/')))",message="two mounts have the same mountPath in the same containers"
	// +optional
	Mounts []Mount `json:"mounts,omitempty"`

	// Env are variables to add to containers. A variable that a container already has by that name stays as it is.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name == b.name && (has(a.containers) && size(a.containers) > 0 ? has(b.containers) && a.containers.exists(c, c in b.containers) : !has(b.containers) || size(b.containers) == 0)))",message="two variables have the same name in the same containers"
	// +optional
	Env []EnvVar `json:"env,omitempty"`

	// DeletionPolicy is Revert, or Orphan to leave the volumes on when the patch is deleted.
	// +kubebuilder:default=Revert
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// Rollout paces the changes.
	// +kubebuilder:default={}
	// +optional
	Rollout VolumeRollout `json:"rollout,omitzero"`

	Controls `json:",inline"`
}

// AllContainers stands for every container in a mount or a variable: init containers and sidecars too.
const AllContainers = "*"

// EnvVar is a variable with a literal value, and the containers that get it.
type EnvVar struct {
	// Name is the variable's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[!-<>-~]+$')",message="must be printable ASCII, with no space and no ="
	Name string `json:"name"`

	// Value is its value. It is copied into each workload, so it is no place for a secret.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Value string `json:"value,omitempty"`

	// Containers are as for a mount.
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=63
	// +optional
	Containers []string `json:"containers,omitempty"`
}

// Mount is a core/v1 VolumeMount and the containers that get it.
// +kubebuilder:validation:XValidation:rule="!has(self.subPath) || !has(self.subPathExpr)",message="set at most one of subPath and subPathExpr"
type Mount struct {
	// Name is the volume to mount.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// MountPath is an absolute path in the container.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^(/|[A-Za-z]:)')",message="must be an absolute path"
	MountPath string `json:"mountPath"`

	// Containers are the containers, init containers and sidecars that get the
	// mount. "*" is all of them. With none named, every regular container does.
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=63
	// +optional
	Containers []string `json:"containers,omitempty"`

	// ReadOnly mounts the volume read-only.
	// +optional
	ReadOnly bool `json:"readOnly,omitempty"`

	// RecursiveReadOnly says whether mounts beneath a read-only mount are read-only too.
	// +kubebuilder:validation:Enum=Disabled;IfPossible;Enabled
	// +optional
	RecursiveReadOnly *corev1.RecursiveReadOnlyMode `json:"recursiveReadOnly,omitempty"`

	// SubPath is the path within the volume to mount instead of its root.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	SubPath string `json:"subPath,omitempty"`

	// SubPathExpr is SubPath with $(VARIABLES) of the container expanded.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	SubPathExpr string `json:"subPathExpr,omitempty"`

	// MountPropagation says how mounts pass between the host and the container.
	// +kubebuilder:validation:Enum=None;HostToContainer;Bidirectional
	// +optional
	MountPropagation *corev1.MountPropagationMode `json:"mountPropagation,omitempty"`

	// BindMountOptions are options of the bind mount, such as noexec, where the cluster supports them.
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=32
	// +optional
	BindMountOptions []string `json:"bindMountOptions,omitempty"`
}

// VolumeRollout paces a VolumePatch.
type VolumeRollout struct {
	Pacing `json:",inline"`

	// OnFailure is Rollback, which undoes the change on the failed workload and
	// holds the rest until the spec changes, or Halt, or Continue.
	// +kubebuilder:default=Rollback
	// +kubebuilder:validation:Enum=Rollback;Halt;Continue
	// +optional
	OnFailure FailureAction `json:"onFailure,omitempty"`
}

// DeletionPolicy says what deleting a VolumePatch does to its volumes.
// +kubebuilder:validation:Enum=Revert;Orphan
type DeletionPolicy string

// The values of deletionPolicy.
const (
	DeletionRevert DeletionPolicy = "Revert"
	DeletionOrphan DeletionPolicy = "Orphan"
)
