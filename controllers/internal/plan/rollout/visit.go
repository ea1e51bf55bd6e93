package rollout

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Visit is one step of a reload in place, for one pod. It ends with a write of the pod's progress. A call is made before
// that write, so a crash can repeat it but not lose it.
type Visit struct {
	Pod string
	UID types.UID
	// Call is the hook, resolved for this pod. If it is nil, the write is the whole step: it has the kubelet refresh the files.
	Call     *hook.Hook
	Progress workload.ReloadProgress
}

// After returns the progress to write. failure is nil unless there was a call, and it failed.
func (v *Visit) After(failure *hook.FailedError, now time.Time) *workload.ReloadProgress {
	progress := v.Progress
	switch {
	case v.Call == nil:
		progress.Refreshed = now.UnixMilli()
	case failure == nil:
		progress.Called = now.UnixMilli()
		progress.Failures, progress.Failed, progress.Error, progress.Unreached = 0, 0, "", false
	default:
		progress.Failures, progress.Failed = progress.Failures+1, now.UnixMilli()
		progress.Error, progress.Unreached = failure.How, failure.Unreached
	}
	return &progress
}
