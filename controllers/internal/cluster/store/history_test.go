package store

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/client-go/kubernetes/fake"

	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// The golden file is what a release has stored, and must never change.
func TestHistoryFormatV1(t *testing.T) {
	entry := &history.Entry{
		Kind: refs.ConfigMap, Name: "web", Revision: 7, ID: "seventh", Written: taken, Writers: []string{"helm"}, Keys: []string{"MODE"},
		Verdict: history.Failed, Rollback: &history.Rollback{To: 5, ToID: "fifth", From: 42}, Undoes: 6, Overwritten: []string{"sixth"},
	}
	data := history.Data{Text: map[string]string{"MODE": "one"}, Binary: map[string][]byte{"logo": {0, 255}}}
	today, _ := packEntry(entry, data)
	stored := golden(t, "testdata/history-v1.yaml", today[0])
	h := History{Core: fake.NewClientset(stored).CoreV1(), Source: entry.Source()}
	log, err := h.Log(t.Context())
	if diff := cmp.Diff(history.Log{entry}, log, cmpopts.IgnoreFields(history.Entry{}, "Parts")); err != nil || diff != "" {
		t.Fatalf("error %v; (-today +stored):\n%s", err, diff)
	}
	got, err := h.Load(t.Context(), log[0])
	if diff := cmp.Diff(data, got); err != nil || diff != "" {
		t.Fatalf("error %v; (-today +stored):\n%s", err, diff)
	}
}
