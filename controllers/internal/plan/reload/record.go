package reload

import (
	"cmp"
	"encoding/json"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// recordVersion covers the record's layout, the names of inputs, and how digests are made.
const recordVersion = 1

// Digests that stand for no data.
const (
	// awaited is a source that no pod has seen yet, so whatever it first holds is what they get.
	awaited = "-"
	// unknown is a source of which it cannot be said what the pods saw.
	unknown = "?"
	// outdated is a source that is taken to have changed in any way, a removed key included.
	outdated = "~"
)

// Record is what a workload's pods started with. It is stored on the workload, outside its pod template.
type Record struct {
	Version int    `json:"v"`
	Key     string `json:"key"`
	Policy  string `json:"policy"`
	// Generation is the workload's, just after the record was written.
	Generation int64 `json:"generation"`
	// Uses and Selection identify what the pod spec and the policy asked for,
	// which tells why an input is missing from Digests.
	Uses      string            `json:"uses"`
	Selection string            `json:"selection,omitempty"`
	Digests   map[string]string `json:"digests,omitempty"`
	// Summary is in version 2 only. It stands for the inputs that Digests leaves out.
	Summary string `json:"summary,omitempty"`

	Rollout  *Rollout        `json:"rollout,omitempty"`
	Restarts rollout.Backoff `json:"restarts,omitzero"`
	// Rebaselined is when, in Unix seconds, an unreadable record was replaced on trust.
	Rebaselined int64 `json:"rebaselined,omitempty"`
	// Doubt is set if sources had been written after the pods started, when they were first put on record.
	Doubt *Doubt `json:"doubt,omitempty"`
	// Forced and Skipped are the last upkeep.dev/now and upkeep.dev/skip that took effect, in Unix milliseconds. Each does once.
	Forced  int64 `json:"forced,omitempty"`
	Skipped int64 `json:"skipped,omitempty"`
	// Immutable are, under InPlace, the mounted sources that have been immutable since the last restart. The kubelet has
	// stopped watching them, even if they were created again.
	Immutable []string `json:"immutable,omitempty"`
	// Log has the latest restarts, newest first, under a policy that keeps history.
	Log []Restart `json:"log,omitempty"`

	// spelledOut are the inputs to keep out of a summary, since their digests could not be made again from the sources.
	spelledOut []string
}

// Restart is one entry of Record.Log.
type Restart struct {
	// At is in Unix seconds.
	At    int64  `json:"at"`
	Cause string `json:"cause"`
}

// Rollout is the latest restart.
type Rollout struct {
	rollout.Progress
	// Inputs are what the restart delivers. Suspects are those of them that an earlier rollout failed on.
	Inputs   []string `json:"inputs"`
	Suspects []string `json:"suspects,omitempty"`
	// Replaces are the pod templates whose pods it is to replace. A return to one of them undoes it.
	Replaces []string `json:"replaces,omitempty"`
	// Retries counts how often it has been undone and begun again. Abandoned means that it will not be again.
	Retries   int  `json:"retries,omitempty"`
	Abandoned bool `json:"abandoned,omitempty"`
	// Overwritten means that the whole workload was replaced, the record included, which no rollback by a person does.
	Overwritten bool `json:"overwritten,omitempty"`
	// Values has, under a policy that rolls back, the ID of all that each source held. Frame is the rest of the pod template.
	Values map[string]string `json:"values,omitempty"`
	Frame  string            `json:"frame,omitempty"`
}

// parseRecord returns nil for a record that cannot be compared with digests made with this key.
func parseRecord(text string, key DigestKey) *Record {
	var record Record
	if json.Unmarshal([]byte(text), &record) != nil || record.Key != key.ID() ||
		record.Version != recordVersion && record.Version != summarizedVersion {
		return nil
	}
	return &record
}

// recordOn reads the parts of a workload's record that need no key. It returns nil if there is no record.
func recordOn(w *workload.Workload) (record *Record) {
	if text := w.Annotations[v1alpha1.ReloadRecordAnnotation]; text != "" {
		record = &Record{}
		_ = json.Unmarshal([]byte(text), record) // What does decode will do.
	}
	return record
}

// RestartOn returns the latest restart that a workload has on record, or nil.
func RestartOn(w *workload.Workload) *rollout.Progress {
	return cmp.Or(recordOn(w), &Record{}).Rollout.progress()
}

// RestartsOn returns a workload's log of restarts, or else the latest that it has on record.
func RestartsOn(w *workload.Workload) []Restart {
	record := cmp.Or(recordOn(w), &Record{})
	if r := record.Rollout; len(record.Log) == 0 && r != nil {
		return []Restart{{At: r.Started, Cause: changeOf(r.Inputs)}}
	}
	return record.Log
}

// String is the annotation's value.
func (r *Record) String() string {
	text, _ := json.Marshal(r) //nolint:errchkjson // Strings and numbers always encode.
	if len(text) > rollout.MaxRecordBytes {
		text, _ = json.Marshal(r.summarized()) //nolint:errchkjson // Likewise.
	}
	return string(text)
}

func (r *Rollout) progress() *rollout.Progress {
	if r == nil {
		return nil
	}
	return &r.Progress
}
