package engine

import (
	"testing"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

func TestWhatHasTheLastWordOnAWorkload(t *testing.T) {
	var (
		acting, suspended, dryRun = v1alpha1.Controls{}, v1alpha1.Controls{Suspend: true}, v1alpha1.Controls{DryRun: true}

		unrecorded = evaluation[struct{}]{conclusion: conclusion{outcome: outcome.Done.Because("UpToDate", ""), writes: true}}
		due        = evaluation[struct{}]{conclusion: conclusion{outcome: outcome.Reconciling.Because("Rolling", "")}, Standing: rollout.Standing{Demand: &rollout.Demand{}}, starts: true}
		failed     = evaluation[struct{}]{conclusion: conclusion{outcome: outcome.Stalled.Because("RolloutFailed", ""), writes: true}}
		queued     = new(outcome.Reconciling.Because("WaitingForSlot", ""))
		retrying   = &retry{Outcome: outcome.Reconciling.Because("Retrying", "")}
		refused    = &retry{Outcome: outcome.Stalled.Because("Refused", "")}
	)
	for name, test := range map[string]struct {
		entry    entry[struct{}]
		controls v1alpha1.Controls
		state    outcome.State
		reason   string
	}{
		"not ready before its record is stored":  {entry[struct{}]{evaluation: unrecorded}, acting, outcome.Reconciling, "Recording"},
		"a dry run stores no record":             {entry[struct{}]{evaluation: unrecorded}, dryRun, outcome.Done, "UpToDate"},
		"a record does not hide a failure":       {entry[struct{}]{evaluation: failed}, acting, outcome.Stalled, "RolloutFailed"},
		"nor does a request that may yet pass":   {entry[struct{}]{evaluation: failed, retry: retrying}, acting, outcome.Stalled, "RolloutFailed"},
		"a failed request goes before its plan":  {entry[struct{}]{evaluation: due, retry: retrying}, acting, outcome.Reconciling, "Retrying"},
		"pacing goes before the plan":            {entry[struct{}]{evaluation: due, wait: queued}, acting, outcome.Reconciling, "WaitingForSlot"},
		"a switch goes before pacing":            {entry[struct{}]{evaluation: due, wait: queued}, suspended, outcome.Noted, "Suspended"},
		"a dry run tells of a refusal, but idly": {entry[struct{}]{evaluation: due, retry: refused}, dryRun, outcome.Noted, "Refused"},
	} {
		NewWithT(t).Expect(test.entry.outcomeUnder(test.controls)).To(And(HaveField("State", test.state), HaveField("Reason", test.reason)), name)
	}
}
