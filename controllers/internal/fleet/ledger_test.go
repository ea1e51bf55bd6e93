package fleet

import (
	"testing"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/outcome"
	"upkeep.dev/upkeep/controllers/internal/rollout"
)

func TestWhatHasTheLastWordOnAWorkload(t *testing.T) {
	var (
		acting, suspended, dryRun = v1alpha1.Controls{}, v1alpha1.Controls{Suspend: true}, v1alpha1.Controls{DryRun: true}

		unrecorded = rollout.Step{Outcome: outcome.Done.Because("UpToDate", ""), Write: &rollout.Write{}}
		due        = rollout.Step{Outcome: outcome.Reconciling.Because("Rolling", ""), Start: &rollout.Start{}}
		failed     = rollout.Step{Outcome: outcome.Stalled.Because("RolloutFailed", ""), Write: &rollout.Write{}}
		queued     = new(outcome.Reconciling.Because("WaitingForSlot", ""))
		retrying   = &setback{Outcome: outcome.Reconciling.Because("Retrying", "")}
		refused    = &setback{Outcome: outcome.Stalled.Because("Refused", "")}
	)
	for name, test := range map[string]struct {
		entry    entry[struct{}]
		controls v1alpha1.Controls
		state    outcome.State
		reason   string
	}{
		"not ready before its record is stored":  {entry[struct{}]{step: unrecorded}, acting, outcome.Reconciling, "Recording"},
		"a dry run stores no record":             {entry[struct{}]{step: unrecorded}, dryRun, outcome.Done, "UpToDate"},
		"a record does not hide a failure":       {entry[struct{}]{step: failed}, acting, outcome.Stalled, "RolloutFailed"},
		"nor does a request that may yet pass":   {entry[struct{}]{step: failed, setback: retrying}, acting, outcome.Stalled, "RolloutFailed"},
		"a failed request goes before its plan":  {entry[struct{}]{step: due, setback: retrying}, acting, outcome.Reconciling, "Retrying"},
		"pacing goes before the plan":            {entry[struct{}]{step: due, wait: queued}, acting, outcome.Reconciling, "WaitingForSlot"},
		"a switch goes before pacing":            {entry[struct{}]{step: due, wait: queued}, suspended, outcome.Noted, "Suspended"},
		"a dry run tells of a refusal, but idly": {entry[struct{}]{step: due, setback: refused}, dryRun, outcome.Noted, "Refused"},
	} {
		NewWithT(t).Expect(test.entry.outcome(test.controls)).To(And(HaveField("State", test.state), HaveField("Reason", test.reason)), name)
	}
}
