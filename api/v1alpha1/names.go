package v1alpha1

// FieldManager is the name under which Upkeep writes.
const FieldManager = "upkeep"

// RequestedAtAnnotation asks a policy for a fresh evaluation. Its value is echoed in
// status.lastHandledRequest once status rests on reads made after it was set.
const RequestedAtAnnotation = "upkeep.dev/requested-at"

// Annotations that Upkeep writes on workloads.
const (
	// ReloadRecordAnnotation holds keyed digests of the config that the pods started with.
	ReloadRecordAnnotation = "upkeep.dev/reload-record"
	// VolumeRecordAnnotation says what each VolumePatch added.
	VolumeRecordAnnotation = "upkeep.dev/volume-record"
	// RestartedAtAnnotation is set on the pod template to start a rollout.
	RestartedAtAnnotation = "upkeep.dev/restarted-at"
)

// RevertFinalizer keeps a deleted VolumePatch until its volumes are off again.
const RevertFinalizer = "upkeep.dev/revert"

// Condition types, as kstatus reads them. Exactly one is true.
const (
	// ConditionReady means that the outcome is real, or that nothing is Upkeep's to do.
	ConditionReady = "Ready"
	// ConditionReconciling means that work is under way.
	ConditionReconciling = "Reconciling"
	// ConditionStalled means that a person is needed.
	ConditionStalled = "Stalled"
)
