package volume

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/bounded"
	"upkeep.dev/upkeep/controllers/internal/model/policy"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

const (
	recordVersion = 1
	// maxEarlier bounds each list in Entry.Earlier.
	maxEarlier = 8
	// A merge compares each volume, mount and variable on record with each that the workload has. So both have a limit.
	// What is added stays far enough below the first for a record to hold it, with what it replaces.
	maxRecorded, maxAdded, maxParts = 4000, 1000, 5000
)

// Record says what each VolumePatch added to a workload. It is stored on the workload.
type Record struct {
	Version int `json:"v"`
	// Patches are by the name of a VolumePatch, or by ClusterVolumePatch/name.
	Patches map[string]Entry `json:"patches"`
	// Left are volumes that their patch has given up but another still mounts. They go with the last such mount.
	Left []corev1.Volume `json:"left,omitempty"`
}

// Entry is one VolumePatch's part of a record.
type Entry struct {
	Set
	// Earlier is what the patch used to add, which a rollback of the workload can bring back.
	Earlier    Set         `json:"earlier,omitzero"`
	Rollout    *Rollout    `json:"rollout,omitempty"`
	RolledBack *RolledBack `json:"rolledBack,omitempty"`
}

// Set is volumes, mounts and variables as the patch states them, without the API server's defaults.
type Set struct {
	Volumes []corev1.Volume `json:"volumes,omitempty"`
	Mounts  []Mount         `json:"mounts,omitempty"`
	Env     []Variable      `json:"env,omitempty"`
}

// Variable is a variable in one container.
type Variable struct {
	Container string `json:"container"`
	Name      string `json:"name"`
	Value     string `json:"value,omitempty"`
}

// Mount is a mount in one container.
type Mount struct {
	Container          string `json:"container"`
	corev1.VolumeMount `json:",inline"`
}

// IsZero reports whether the set is empty.
func (s Set) IsZero() bool { return s.size() == 0 }

func (s Set) size() int { return len(s.Volumes) + len(s.Mounts) + len(s.Env) }

// Rollout is the latest change of volumes.
type Rollout struct {
	rollout.Rollout
	// Change identifies the patch's volumes and mounts. It is empty for a removal or a rollback.
	Change string `json:"change,omitempty"`
	// Previous is what to return to if it fails.
	Previous *Set `json:"previous,omitempty"`
}

// RolledBack keeps a spec that failed from being tried again.
type RolledBack struct {
	Spec  string `json:"spec"`
	Cause string `json:"cause"`
}

var errVersion = errors.New("it is in another format")

// RecordOf reads a workload's record, which is empty if it has none.
func RecordOf(w *workload.Workload) (Record, error) {
	text := w.Annotations[v1alpha1.VolumeRecordAnnotation]
	if text == "" {
		return Record{}, nil
	}
	var record Record
	if err := bounded.Unmarshal([]byte(text), &record); err != nil {
		return Record{}, fmt.Errorf("it is damaged: %w", err)
	}
	if record.size() > maxRecorded {
		return Record{}, fmt.Errorf("%w of %d patches, volumes, mounts and variables", bounded.ErrLimit, maxRecorded)
	}
	if record.Version == abridgedVersion && len(record.Patches) > 0 {
		record.expand(w.Volumes)
	} else if record.Version != recordVersion {
		return Record{}, errVersion
	}
	record.migrate(text, w)
	return record, nil
}

func (r Record) size() int {
	size := len(r.Patches) + len(r.Left)
	for _, entry := range r.Patches {
		size += entry.size() + entry.Earlier.size()
		if entry.Rollout != nil && entry.Rollout.Previous != nil {
			size += entry.Rollout.Previous.size()
		}
	}
	return size
}

// keyOf returns a patch's key in Record.Patches.
func keyOf(patch *policy.Policy) string {
	if patch.Scope.ClusterWide() {
		return patch.Ref.String()
	}
	return patch.Ref.Name
}

// nameOf is Kind/name for such a key.
func nameOf(key string) string {
	if strings.Contains(key, "/") {
		return key
	}
	return "VolumePatch/" + key
}

// with returns the record with one patch's entry replaced, or with nil, dropped.
func (r Record) with(patch string, entry *Entry) Record {
	patches := map[string]Entry{}
	maps.Copy(patches, r.Patches)
	if delete(patches, patch); entry != nil {
		patches[patch] = *entry
	}
	return Record{Version: recordVersion, Patches: patches, Left: r.Left}
}

// String is the annotation's value, which is empty once no patch is left.
func (r Record) String() string {
	if len(r.Patches) == 0 {
		return ""
	}
	text, _ := json.Marshal(r) //nolint:errchkjson // API types always encode.
	if len(text) > rollout.MaxRecordBytes {
		text, _ = json.Marshal(r.abridged()) //nolint:errchkjson // Likewise.
	}
	return string(text)
}

// holding returns the entry with another set, and what that no longer has added to Earlier.
func (e Entry) holding(set Set) Entry {
	e.Earlier = Set{
		Volumes: retire(e.Earlier.Volumes, e.Volumes, set.Volumes),
		Mounts:  retire(e.Earlier.Mounts, e.Mounts, set.Mounts),
		Env:     retire(e.Earlier.Env, e.Env, set.Env),
	}
	e.Set = set
	return e
}

func retire[T any](earlier, was, is []T) []T {
	all := slices.DeleteFunc(slices.Concat(earlier, was), func(item T) bool { return has(is, item) })
	return all[max(0, len(all)-maxEarlier):]
}

// base returns nil for nil.
func (r *Rollout) base() *rollout.Rollout {
	if r == nil {
		return nil
	}
	return &r.Rollout
}

// migrate completes the rollouts that a release up to 0.2.0 stored.
func (r Record) migrate(text string, w *workload.Workload) {
	var released struct {
		Patches map[string]struct {
			Rollout struct {
				rollout.Released
				// Template is the pod template as the patch left it, if the rollout could be rolled back.
				Template string
			}
		}
	}
	for name, entry := range r.Patches {
		if entry.Rollout == nil || entry.Rollout.Phase != rollout.Idle {
			continue
		}
		if released.Patches == nil {
			_ = json.Unmarshal([]byte(text), &released)
		}
		old := released.Patches[name].Rollout
		templateHash := w.HashWith(&w.Storage, entry.Volumes)
		asLeft := func(hash string) bool { return old.Template == w.HashMounts(hash, entry.Volumes) }
		if old.Template != "" && !slices.ContainsFunc(w.ReleasedHashes, asLeft) {
			templateHash = old.Template
		} else if entry.Rollout.Completed != 0 {
			templateHash = ""
		}
		old.Migrate(&entry.Rollout.Rollout, w, templateHash)
	}
}
