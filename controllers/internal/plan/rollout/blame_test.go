package rollout_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

func TestASourceIsBlamedOnlyIfAllThreeRulesHold(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*rollout.Case)
		// missing is part of the answer, or "" if the source is to blame.
		missing string
	}{
		"a crash":        {func(*rollout.Case) {}, ""},
		"a failed probe": {func(c *rollout.Case) { c.Cause = rollout.Unready }, ""},
		"a failed hook":  {func(c *rollout.Case) { c.Cause = rollout.HookFailed }, ""},

		"a quota":                {func(c *rollout.Case) { c.Cause = rollout.Refused }, "no pod has been seen to fail"},
		"a timeout":              {func(c *rollout.Case) { c.Cause = rollout.NoProgress }, "no pod has been seen to fail"},
		"a progress deadline":    {func(c *rollout.Case) { c.Cause = rollout.GaveUp }, "no pod has been seen to fail"},
		"scaled to zero":         {func(c *rollout.Case) { c.Cause = rollout.Interrupted }, "no pod has been seen to fail"},
		"a hook with no answer":  {func(c *rollout.Case) { c.Cause = rollout.HookUnreached }, "the hook could not be reached"},
		"a late failure":         {func(c *rollout.Case) { c.Late = true }, "had completed"},
		"the owner's deploy":     {func(c *rollout.Case) { c.TemplateChanged = true }, "the pod template changed too"},
		"never seen to run well": {func(c *rollout.Case) { c.HealthyFor = 0 }, "had not been seen to run well"},
		"no old value on record": {func(c *rollout.Case) { c.KnowsOldValue = false }, "on which value"},
		"an issuer":              {func(c *rollout.Case) { c.Renewed = true }, "an issuer would go on"},
		"a second edit":          {func(c *rollout.Case) { c.Edited = true }, "may be the fix"},

		// These pods crash after 20 seconds.
		"ran well for less long than a crash takes": {func(c *rollout.Case) { c.StableSeconds, c.HealthyFor = 40, 15 }, "had not been seen"},
		"ran well for longer":                       {func(c *rollout.Case) { c.StableSeconds, c.HealthyFor = 40, 25 }, ""},
	} {
		c := rollout.Case{Failure: rollout.Failure{Cause: rollout.Crashed}, HealthyFor: rollout.OnTrust, KnowsOldValue: true}
		test.change(&c)
		want := ContainSubstring(test.missing)
		if test.missing == "" {
			want = BeEmpty()
		}
		NewWithT(t).Expect(rollout.Blame(c)).To(want, name)
	}
}
