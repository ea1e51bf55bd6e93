package workload

import (
	"encoding/json"
	"time"
)

const (
	reloadProgressVersion = 1
	// maxReloadProgress bounds what is read of an annotation that whoever can patch the pod can write.
	maxReloadProgress = 512
)

// ReloadProgress is how far a reload in place is with one pod. It is stored on the pod, so it survives the manager, and
// goes with the pod. Its times are in Unix milliseconds, by the manager's clock.
type ReloadProgress struct {
	Version int `json:"v"`
	// ID is that of the reload, as the workload's record has it.
	ID int64 `json:"id"`
	// Repeat means that the first call has been made, and that the rest is about the second.
	Repeat bool `json:"repeat,omitempty"`
	// Refreshed is when the kubelet was asked for the files. Called is when the hook succeeded after that, or zero.
	Refreshed int64 `json:"refreshed"`
	Called    int64 `json:"called,omitempty"`
	// Serving means that the pod was ready before it got the files, and Restarts is how often its containers had restarted.
	Serving  bool  `json:"serving,omitempty"`
	Restarts int32 `json:"restarts,omitempty"`
	// Unsettled means that an earlier reload had reached it so lately that its readiness probe may have yet to show the result.
	Unsettled bool `json:"unsettled,omitempty"`
	// Failures counts the calls in a row that have failed. Failed is the time of the last, and Error says how. Unreached
	// means that the hook gave no answer of its own.
	Failures  int    `json:"failures,omitempty"`
	Failed    int64  `json:"failed,omitempty"`
	Error     string `json:"error,omitempty"`
	Unreached bool   `json:"unreached,omitempty"`
}

// parseReloadProgress returns nil for what cannot be read. The pod is then reloaded again, which is safe.
func parseReloadProgress(text string) *ReloadProgress {
	if text == "" || len(text) > maxReloadProgress {
		return nil
	}
	var progress ReloadProgress
	if json.Unmarshal([]byte(text), &progress) != nil || progress.Version != reloadProgressVersion {
		return nil
	}
	return &progress
}

// String is the annotation's value.
func (p *ReloadProgress) String() string {
	versioned := *p
	versioned.Version = reloadProgressVersion
	text, _ := json.Marshal(versioned) //nolint:errchkjson // Strings and numbers always encode.
	return string(text)
}

// RefreshedAt is Refreshed as a time.
func (p *ReloadProgress) RefreshedAt() time.Time { return time.UnixMilli(p.Refreshed) }
