package reload

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// DefaultDebounce is that of a policy that states none.
const DefaultDebounce = 2 * time.Second

// Rules are a policy, ready for planning.
type Rules struct {
	// Policy is Kind/name, as the record has it.
	Policy string
	drift.Rules
	// Debounce is the quiet time, and MaxDelay the most that waiting for it may take in all.
	Debounce, MaxDelay time.Duration
	Windows            gate.Windows
	// Trigger replaces no pods. The writer does something else instead, such as call a webhook.
	Trigger bool
	Limits  rollout.Limits
	// History has a Limit of zero if none is kept.
	History v1alpha1.History
	// Pin is nil unless the strategy is Pinned.
	Pin *v1alpha1.Pin
}

const (
	defaultHistoryLimit = 5
	defaultDelay        = 5 * time.Second
)

// Keeps reports whether the policy keeps the history of a kind of source.
func (r *Rules) Keeps(kind refs.Kind) bool {
	return r.History.Limit > 0 && (kind == refs.ConfigMap || kind == refs.Secret && r.History.Secrets)
}

// RollsBack reports whether a failure has a source's last good data written back.
func (r *Rules) RollsBack() bool {
	return r.Limits.OnFailure == v1alpha1.FailureRollback && r.Pin == nil
}

// HistoryOf returns a policy's spec.history with its defaults, or the zero value if it keeps none.
func HistoryOf(spec *v1alpha1.ReloadPolicySpec) (history v1alpha1.History) {
	if spec.History != nil {
		history = *spec.History
	}
	if spec.History != nil || spec.Rollout.OnFailure == v1alpha1.FailureRollback && spec.Strategy != v1alpha1.StrategyPinned {
		history.Limit = cmp.Or(history.Limit, defaultHistoryLimit)
	}
	return history
}

// Compile checks what the CRD's schema cannot, and names the field that is wrong.
func Compile(kind string, policy metav1.Object, spec *v1alpha1.ReloadPolicySpec) (*Rules, error) {
	history := HistoryOf(spec)
	if spec.DryRun {
		history = v1alpha1.History{} // It stores no value, and rolls nothing back.
	}
	rules := &Rules{
		Policy:   kind + "/" + policy.GetName(),
		Rules:    drift.Rules{Since: policy.GetCreationTimestamp().Time, OnlyRestartRequired: spec.When == v1alpha1.WhenRestartRequired},
		Debounce: spec.Debounce.Or(DefaultDebounce),
		Limits:   rollout.LimitsOf(spec.Rollout.Pacing, spec.Rollout.OnFailure),
		History:  history,
	}
	rules.MaxDelay = 10 * rules.Debounce
	var windowsErr, sourcesErr error
	rules.Windows, windowsErr = gate.CompileWindows(spec.Windows)
	rules.Sources, sourcesErr = drift.CompileSources(spec.Sources)
	if err := cmp.Or(rules.compileStrategy(spec), windowsErr, sourcesErr); err != nil {
		return nil, err
	}
	return rules, nil
}

func (r *Rules) compileStrategy(spec *v1alpha1.ReloadPolicySpec) error {
	switch spec.Strategy {
	case v1alpha1.StrategyEvict:
		r.Limits.Method = rollout.Evict
	case v1alpha1.StrategyPinned:
		r.Pin, r.OnlyRestartRequired = cmp.Or(spec.Pin, &v1alpha1.Pin{}), false // The kubelet brings nothing to a copy's files.
	case v1alpha1.StrategyInPlace:
		call, err := hook.Compile(spec.Reload)
		if err != nil {
			return err
		}
		delay := cmp.Or(spec.Reload, &v1alpha1.Reload{}).Delay.Or(defaultDelay)
		if delay >= r.Limits.Timeout {
			return fmt.Errorf("spec.reload.delay: %s is not less than spec.rollout.timeout, so every reload would fail", delay)
		}
		r.Limits.Method, r.Limits.Reloading = rollout.InPlace, rollout.Reloading{Hook: call, Delay: delay}
		r.InPlace, r.OnlyRestartRequired = true, false // It restarts only where it must, so when has nothing to add.
	}
	return nil
}
