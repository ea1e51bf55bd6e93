package workload

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// maxLingering bounds History.Lingering for a workload that never finishes a rollout.
const maxLingering = 16

// History is what can be learned of a workload only by watching it change.
type History struct {
	// TemplateVersion is the resource version at which the present pod template was written. It is set only if no pod
	// had that template then, so every pod that has it started after all that was written before. Zero is unknown.
	TemplateVersion uint64
	// TemplateSeen is when that version arrived here.
	TemplateSeen time.Time
	// Lingering are the earlier templates that may still have pods.
	Lingering []string
	// Writer is the field manager that last changed the template or took a record off. It is empty unless that is certain.
	Writer string
	// complete means that no template is missing from Lingering.
	complete bool
}

// Inherit derives next's History from the snapshot before it, which is nil for a workload first seen.
func Inherit(previous, next *Workload, now time.Time) {
	hasNoPods := next.Generation == 1
	next.complete = hasNoPods
	if previous != nil {
		next.History = previous.History
		// After a gap in the watch, any template may have come and gone.
		next.complete = next.complete && next.Generation <= previous.Generation+1
		hasNoPods = false
		next.noteWriter(previous, now)
		if next.TemplateID != previous.TemplateID {
			// Going back to a template whose pods still run replaces none of them.
			hasNoPods = next.complete && !slices.Contains(next.Lingering, next.TemplateID)
			next.TemplateVersion = 0
			next.Lingering = append(slices.Clip(next.Lingering), previous.TemplateID)
		}
	}
	if hasNoPods && !next.Observed && next.Mode == Rolls {
		next.TemplateVersion, _ = strconv.ParseUint(next.ResourceVersion, 10, 64)
		next.TemplateSeen = now
	}
	switch {
	case next.Observed && next.Total == next.Updated:
		next.Lingering, next.complete = nil, true
	case len(next.Lingering) > maxLingering:
		next.Lingering, next.complete = next.Lingering[1:], false
	}
}

// write is an entry of managedFields.
type write struct {
	manager string
	second  int64
}

// LastWritten is when anyone but Upkeep last wrote to the workload, its status and scale aside.
func (w *Workload) LastWritten() time.Time { return time.Unix(w.lastWrite.second, 0) }

// noteWriter names a field manager only if its entry came with this very change. A tool that only removes fields gets
// no entry, and the latest is then that of whoever wrote before it.
func (w *Workload) noteWriter(previous *Workload, now time.Time) {
	wiped := func(record string) bool { return previous.Annotations[record] != "" && w.Annotations[record] == "" }
	switch {
	case w.TemplateID == previous.TemplateID && !wiped(v1alpha1.ReloadRecordAnnotation) && !wiped(v1alpha1.VolumeRecordAnnotation):
	case w.lastWrite != previous.lastWrite && w.lastWrite.second >= previous.lastWrite.second && w.Generation <= previous.Generation+1:
		w.Writer = w.lastWrite.manager
	case w.Writer != w.lastWrite.manager || now.Unix() > w.lastWrite.second+1: // Two writes in one second leave the same entry.
		w.Writer = ""
	}
}

// Follows reports whether a snapshot is of the same workload as an earlier one, and no older.
// It is older if etcd has been restored from a backup, and what was learned from the earlier one is then void.
func (w *Workload) Follows(earlier *Workload) bool {
	order, err := resourceversion.CompareResourceVersion(w.ResourceVersion, earlier.ResourceVersion)
	return w.UID == earlier.UID && w.Generation >= earlier.Generation && (err != nil || order >= 0)
}
