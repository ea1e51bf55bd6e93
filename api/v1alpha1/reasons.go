package v1alpha1

// Reasons that any kind may report.
const (
	ReasonSuspended   = "Suspended"
	ReasonDryRun      = "DryRun"
	ReasonInvalidSpec = "InvalidSpec"
	ReasonUnknownKind = "UnknownKind"
	ReasonForbidden   = "Forbidden"
	ReasonRefused     = "Refused"
	ReasonRetrying    = "Retrying"
	ReasonFrozen      = "Frozen"
)

// Reasons about targets and their rollouts, shared by ReloadPolicy and VolumePatch.
const (
	ReasonNoTargets         = "NoTargets"
	ReasonTargetNotFound    = "TargetNotFound"
	ReasonImmutable         = "Immutable"
	ReasonSourceMissing     = "SourceMissing"
	ReasonPaused            = "Paused"
	ReasonWaitingForSlot    = "WaitingForSlot"
	ReasonWaitingForCanary  = "WaitingForCanary"
	ReasonBaking            = "Baking"
	ReasonInconclusive      = "Inconclusive"
	ReasonRolledBack        = "RolledBack"
	ReasonRecording         = "Recording"
	ReasonRolling           = "Rolling"
	ReasonEvicting          = "Evicting"
	ReasonEvictionBlocked   = "EvictionBlocked"
	ReasonOnDelete          = "OnDelete"
	ReasonPartitioned       = "Partitioned"
	ReasonAlreadyUnhealthy  = "AlreadyUnhealthy"
	ReasonUnavailable       = "Unavailable"
	ReasonRolloutFailed     = "RolloutFailed"
	ReasonHalted            = "Halted"
	ReasonUnreadable        = "Unreadable"
	ReasonReverted          = "Reverted"
	ReasonContainerNotFound = "ContainerNotFound"
)

// Reasons of ReloadPolicy and ClusterReloadPolicy.
const (
	ReasonUpToDate         = "UpToDate"
	ReasonPossiblyStale    = "PossiblyStale"
	ReasonLeftToKubelet    = "LeftToKubelet"
	ReasonNotRestarted     = "NotRestarted"
	ReasonSuperseded       = "Superseded"
	ReasonDebouncing       = "Debouncing"
	ReasonWaitingForWindow = "WaitingForWindow"
	ReasonFlapping         = "Flapping"
	ReasonRebaselined      = "Rebaselined"
	ReasonKnownBad         = "KnownBad"
	ReasonSkipped          = "Skipped"
	ReasonNoHistory        = "NoHistory"
	ReasonKeyUnavailable   = "KeyUnavailable"
	ReasonReloading        = "Reloading"
	ReasonPortNotFound     = "PortNotFound"
	ReasonUnpinned         = "Unpinned"
	ReasonNoWebhook        = "NoWebhook"
)

// Reasons of VolumePatch and ClusterVolumePatch.
const (
	ReasonApplied            = "Applied"
	ReasonInjecting          = "Injecting"
	ReasonConflict           = "Conflict"
	ReasonVolumeNotFound     = "VolumeNotFound"
	ReasonAccessModeConflict = "AccessModeConflict"
)

// Reasons of status.checks.
const (
	ReasonAnswerable = "Answerable"
	ReasonNoSeries   = "NoSeries"
	ReasonNoAnswer   = "NoAnswer"
)

// Reasons that only Events carry.
const (
	ReasonRestarted       = "Restarted"
	ReasonReloaded        = "Reloaded"
	ReasonPatched         = "Patched"
	ReasonUnpatched       = "Unpatched"
	ReasonPodEvicted      = "PodEvicted"
	ReasonStuckPodDeleted = "StuckPodDeleted"
	ReasonSelectorOverlap = "SelectorOverlap"
)

// Reasons of the Events on workloads that have Reloader's annotations. Reloaded and ReloadFail are Reloader's own.
const (
	ReasonReloadFail        = "ReloadFail"
	ReasonInvalidAnnotation = "InvalidAnnotation"
)
