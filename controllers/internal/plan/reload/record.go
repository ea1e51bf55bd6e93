package reload

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/bounded"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

const (
	// recordVersion covers the record's layout, the names of inputs, and how digests are made.
	recordVersion = 1
	// summarizedVersion is for a record that would outgrow rollout.MaxRecordBytes: a workload's annotations may take 256 KiB
	// in all, and kubectl keeps a copy of the manifest there.
	summarizedVersion = 2
	// maxNamed bounds the lists of sources in a record.
	maxNamed = 8
)

// Record is what a workload's pods started with. It is stored on the workload, outside its pod template.
type Record struct {
	Version int    `json:"v"`
	Key     string `json:"key"`
	Policy  string `json:"policy"`
	drift.Baseline

	Rollout  *Rollout        `json:"rollout,omitempty"`
	Restarts rollout.Backoff `json:"restarts,omitzero"`
	// Rebaselined is when, in Unix seconds, an unreadable record was replaced on trust.
	Rebaselined   int64          `json:"rebaselined,omitempty"`
	PossiblyStale *PossiblyStale `json:"doubt,omitempty"`
	// Forced and Skipped are the last upkeep.dev/now and upkeep.dev/skip that took effect, in Unix milliseconds. Each does once.
	Forced  int64 `json:"forced,omitempty"`
	Skipped int64 `json:"skipped,omitempty"`
	// Immutable are the sources that have been so since the last restart, and that the kubelets have therefore stopped watching.
	// Cached has, for those that were created again, the nodes whose kubelet may still serve the old value.
	Immutable []string            `json:"immutable,omitempty"`
	Cached    map[string][]string `json:"cached,omitempty"`
	// Pins is set under the strategy Pinned, and for as long afterwards as the pod template has pins.
	Pins PinRecord `json:"pins,omitzero"`
	// Log has the latest restarts, newest first, under a policy that keeps history.
	Log []Restart `json:"log,omitempty"`
}

// Restart is one entry of Record.Log.
type Restart struct {
	// At is in Unix seconds.
	At    int64  `json:"at"`
	Cause string `json:"cause"`
}

// Rollout is the latest restart or reload.
type Rollout struct {
	rollout.Rollout
	// Changes are what it delivers, with all that the workload has yet to run well on from the rollouts before it.
	Changes []Change `json:"changes"`
	// Replaces are the pod templates whose pods it is to replace. A return to one of them undoes it.
	Replaces []string `json:"replaces,omitempty"`
	// Retries counts how often it has been undone and begun again.
	Retries int `json:"retries,omitempty"`
	// Overwritten means that the whole workload was replaced, the record included, which no rollback by a person does.
	Overwritten bool `json:"overwritten,omitempty"`
}

// Change is one input that a rollout delivers.
type Change struct {
	Input string `json:"input"`
	// Values are those of the keys that have changed. If there are none, any may have.
	Values []string `json:"values,omitempty"`
	// Before is the digest of the input on which the workload last ran well, LastHealthy, or "" if that is not known.
	Before string `json:"before,omitempty"`
}

// LastHealthy stands in Change.Before for the last value of which the source's history says that it was healthy.
const LastHealthy = "healthy"

// base returns nil for nil.
func (r *Rollout) base() *rollout.Rollout {
	if r == nil {
		return nil
	}
	return &r.Rollout
}

func (r *Rollout) inputs() (ids []string) {
	for _, c := range cmp.Or(r, &Rollout{}).Changes {
		ids = append(ids, c.Input)
	}
	return ids
}

// settledAt is when the pods were last given their config, or excused from it, as far as the record says.
func (r *Record) settledAt() time.Time {
	return time.Unix(max(cmp.Or(r.Rollout, &Rollout{}).Started, cmp.Or(r.PossiblyStale, &PossiblyStale{}).Written), 0)
}

// decodeRecord is the one place where a stored record becomes a Record. On an error, it has what did decode.
func decodeRecord(text string, w *workload.Workload) (*Record, error) {
	record := &Record{}
	err := bounded.Unmarshal([]byte(text), record)
	if record.Rollout != nil && record.Rollout.Phase == rollout.Idle {
		migrate(text, record.Rollout, w)
	}
	if len(cmp.Or(record.Rollout, &Rollout{}).Changes) > drift.MaxKeys {
		return &Record{}, bounded.ErrLimit
	}
	return record, err
}

// migrate completes a rollout that a release up to 0.2.0 stored.
func migrate(text string, r *Rollout, w *workload.Workload) {
	var released struct {
		Rollout struct {
			rollout.Released
			Inputs []string
			// Under a policy that rolled back, Values had the sources that could be, and Frame the template that they could be on.
			Values map[string]string
			Frame  string
		}
	}
	_ = json.Unmarshal([]byte(text), &released)
	old, templateHash := released.Rollout, templateHashOf(w)
	if old.Frame != "" && !slices.Contains(w.ReleasedHashes, old.Frame) {
		templateHash = old.Frame
	}
	old.Migrate(&r.Rollout, w, templateHash)
	r.HealthyFor = rollout.OnTrust
	for _, id := range old.Inputs {
		c := Change{Input: id}
		if old.Values[drift.ParseInput(id).String()] != "" && len(old.Values) < maxNamed { // A longer list may have been cut short.
			c.Before = LastHealthy
		}
		r.Changes = append(r.Changes, c)
	}
}

// recordOn reads the parts of a workload's record that need no key. It returns nil if there is no record.
func recordOn(w *workload.Workload) (record *Record) {
	if text := w.Annotations[v1alpha1.ReloadRecordAnnotation]; text != "" {
		record, _ = decodeRecord(text, w)
	}
	return record
}

// String is the annotation's value. One that would be too large gives up what it can best do without.
func (r *Record) String() string {
	short := *r
	for _, shorten := range []func(){short.summarize, short.mergeChanges, short.cutChanges} {
		if text, _ := json.Marshal(&short); len(text) <= rollout.MaxRecordBytes { //nolint:errchkjson // Strings and numbers always encode.
			return string(text)
		}
		shorten()
	}
	text, _ := json.Marshal(&short) //nolint:errchkjson // Likewise.
	return string(text)
}

func (r *Record) summarize() {
	r.Version, r.Baseline = summarizedVersion, r.Summarized()
	if len(r.Immutable) > maxNamed {
		r.Immutable = []string{anyName}
	}
}

// mergeChanges has one change stand for all keys of each source.
func (r *Record) mergeChanges() {
	if r.Rollout == nil {
		return
	}
	merged := *r.Rollout
	merged.Changes = nil
	for _, source := range drift.SourcesOf(r.Rollout.inputs()) {
		c := Change{Input: drift.WholeInput(source), Before: LastHealthy}
		if slices.ContainsFunc(r.Rollout.Changes, func(its Change) bool { return its.Before == "" && strings.HasPrefix(its.Input, source+"/") }) {
			c.Before = ""
		}
		merged.Changes = append(merged.Changes, c)
	}
	r.Rollout = &merged
}

// cutChanges keeps a few for messages. The bad one may be among the others, so none of them is rolled back.
func (r *Record) cutChanges() {
	if r.Rollout == nil {
		return
	}
	r.Rollout.Changes = r.Rollout.Changes[:min(len(r.Rollout.Changes), maxNamed)]
	for i := range r.Rollout.Changes {
		r.Rollout.Changes[i].Before = ""
	}
}

// RestartOn returns the latest restart that a workload has on record, or nil.
func RestartOn(w *workload.Workload) *rollout.Rollout {
	return cmp.Or(recordOn(w), &Record{}).Rollout.base()
}

// RestartsOn returns a workload's log of restarts, or else the latest that it has on record.
func RestartsOn(w *workload.Workload) []Restart {
	record := cmp.Or(recordOn(w), &Record{})
	if r := record.Rollout; len(record.Log) == 0 && r != nil {
		return []Restart{{At: r.Started, Cause: changeOf(r.inputs())}}
	}
	return record.Log
}

// SourcesOn returns the sources that a workload names, or has on record.
func SourcesOn(w *workload.Workload) (sources []refs.Object) {
	for id := range cmp.Or(recordOn(w), &Record{}).Digests {
		sources = append(sources, drift.ParseInput(id).Object)
	}
	for _, use := range w.Uses {
		sources = append(sources, use.Object)
	}
	return sources
}

// RulesOnRecord is for a reader who may not see the ClusterReloadPolicy that a workload's record names. It returns
// rules under which the sources on record count, or nil if the record names no such policy.
func RulesOnRecord(w *workload.Workload) *Rules {
	record := recordOn(w)
	if record == nil || !strings.HasPrefix(record.Policy, "ClusterReloadPolicy/") {
		return nil
	}
	sources := drift.SourcesOf(slices.Collect(maps.Keys(record.Digests)))
	return &Rules{Policy: record.Policy, Rules: drift.Rules{Sources: drift.Sources{
		Discovers: func(object refs.Object, _ *config.Source) bool {
			return record.Summary != "" || slices.Contains(sources, object.String())
		},
		Excludes: func(refs.Object, *config.Source) bool { return false },
	}}}
}
