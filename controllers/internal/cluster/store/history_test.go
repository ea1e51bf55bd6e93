package store

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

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
	golden, err := os.ReadFile("testdata/history-v1.yaml")
	if err != nil {
		text, _ := yaml.Marshal(today[0])
		t.Fatalf("%v; today's is:\n%s", err, text)
	}
	var stored corev1.Secret
	if err := yaml.UnmarshalStrict(golden, &stored); err != nil {
		t.Fatal(err)
	}
	h := History{Core: fake.NewClientset(stored.DeepCopy()).CoreV1(), Source: entry.Source()}
	log, err := h.Log(t.Context())
	if diff := cmp.Diff(history.Log{entry}, log, cmpopts.IgnoreFields(history.Entry{}, "Parts")); err != nil || diff != "" {
		t.Fatalf("error %v; (-today +stored):\n%s", err, diff)
	}
	got, err := h.Load(t.Context(), log[0])
	if diff := cmp.Diff(data, got); err != nil || diff != "" {
		t.Fatalf("error %v; (-today +stored):\n%s", err, diff)
	}
	// The compressor is free to improve.
	stored.Data[dataKey], today[0].Data[dataKey] = nil, nil
	if diff := cmp.Diff(&stored, today[0]); diff != "" {
		t.Errorf("(-stored +today):\n%s", diff)
	}
}
