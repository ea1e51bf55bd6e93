// Package reload decides whether a workload must restart for its config.
// It is pure: state and the time go in, and a step with its reason comes out.
package reload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// DefaultDebounce is that of a policy that states none.
const DefaultDebounce = 2 * time.Second

// Rules are a policy, ready for planning.
type Rules struct {
	// Policy is Kind/name, as the record has it.
	Policy string
	// Since is when the policy was created, or zero if that is not known.
	Since time.Time

	Sources             Sources
	OnlyRestartRequired bool
	// Debounce is the quiet time, and MaxDelay the most that waiting for it may take in all.
	Debounce, MaxDelay time.Duration
	Windows            Windows
	Strategy           Strategy
	Limits             rollout.Limits
	// History has a Limit of zero if none is kept.
	History v1alpha1.History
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
func (r *Rules) RollsBack() bool { return r.Limits.OnFailure == v1alpha1.FailureRollback }

// HistoryOf returns a policy's spec.history with its defaults, or the zero value if it keeps none.
func HistoryOf(spec *v1alpha1.ReloadPolicySpec) (history v1alpha1.History) {
	if spec.History != nil {
		history = *spec.History
	}
	if spec.History != nil || spec.Rollout.OnFailure == v1alpha1.FailureRollback {
		history.Limit = cmp.Or(history.Limit, defaultHistoryLimit)
	}
	return history
}

// Sources says which sources count. Its functions get nil for a source that does not exist.
type Sources struct {
	// Discovers reports whether the pod spec's uses of a source count.
	Discovers func(refs.Object, *config.Source) bool
	// Named count whole, and so do those of SelectKinds for which Selects holds.
	Named       []refs.Object
	SelectKinds []refs.Kind
	Selects     func(*config.Source) bool
	// Excludes beats all of the above.
	Excludes func(refs.Object, *config.Source) bool
	// Selection identifies Selects and Excludes. While it stays the same, a
	// source that enters or leaves the selection is a change.
	Selection string
	// IgnoreCreate and IgnoreDelete make it no change for a named or selected source to come, or to go.
	IgnoreCreate, IgnoreDelete bool
}

// Includes reports whether a source counts though no pod spec may name it.
func (s *Sources) Includes(src *config.Source) bool {
	return slices.Contains(s.Named, src.Object) || s.selects(src)
}

func (s *Sources) selects(src *config.Source) bool {
	return slices.Contains(s.SelectKinds, src.Kind) && s.Selects(src)
}

// Compile checks what the CRD's schema cannot, and names the field that is wrong.
func Compile(kind string, policy metav1.Object, spec *v1alpha1.ReloadPolicySpec) (*Rules, error) {
	history := HistoryOf(spec)
	if spec.DryRun {
		history = v1alpha1.History{} // It stores no value, and rolls nothing back.
	}
	rules := &Rules{
		Policy:              kind + "/" + policy.GetName(),
		Since:               policy.GetCreationTimestamp().Time,
		OnlyRestartRequired: spec.When == v1alpha1.WhenRestartRequired,
		Debounce:            spec.Debounce.Or(DefaultDebounce),
		Limits:              rollout.LimitsOf(spec.Rollout.Pacing, spec.Rollout.OnFailure),
		History:             history,
	}
	rules.MaxDelay = 10 * rules.Debounce
	err := rules.compileStrategy(spec)
	if err != nil {
		return nil, err
	}
	if rules.Windows, err = compileWindows(spec.Windows); err != nil {
		return nil, err
	}
	if rules.Sources, err = compileSources(spec.Sources); err != nil {
		return nil, err
	}
	return rules, nil
}

func (r *Rules) compileStrategy(spec *v1alpha1.ReloadPolicySpec) error {
	switch r.Strategy = Template; spec.Strategy {
	case v1alpha1.StrategyEvict:
		r.Strategy = Evict
	case v1alpha1.StrategyInPlace:
		call, err := hook.Compile(spec.Reload)
		if err != nil {
			return err
		}
		delay := cmp.Or(spec.Reload, &v1alpha1.Reload{}).Delay.Or(defaultDelay)
		if delay >= r.Limits.Timeout {
			return fmt.Errorf("spec.reload.delay: %s is not less than spec.rollout.timeout, so every reload would fail", delay)
		}
		// InPlace restarts only where it must, so when has nothing to add.
		r.Strategy, r.Limits.InPlace, r.OnlyRestartRequired = InPlace, &rollout.InPlace{Hook: call, Delay: delay}, false
	}
	return nil
}

func compileSources(spec v1alpha1.Sources) (Sources, error) {
	include, err := compileMatchers("include", spec.Include)
	if err != nil {
		return Sources{}, err
	}
	exclude, err := compileMatchers("exclude", spec.Exclude)
	if err != nil {
		return Sources{}, err
	}
	sources := Sources{
		Discovers: func(object refs.Object, _ *config.Source) bool { return discovers(spec.Discover, object.Kind) },
		Excludes:  exclude.match,
	}
	var selectors matchers
	for _, m := range include {
		if m.selector == nil {
			sources.Named = append(sources.Named, m.Object)
			continue
		}
		selectors = append(selectors, m)
		if !slices.Contains(sources.SelectKinds, m.Kind) {
			sources.SelectKinds = append(sources.SelectKinds, m.Kind)
		}
	}
	if len(selectors) > 0 {
		sources.Selects = func(src *config.Source) bool { return selectors.match(src.Object, src) }
		sources.Selection = workload.Hash([][]v1alpha1.SourceSelector{spec.Include, spec.Exclude})
	}
	return sources, nil
}

func discovers(discover v1alpha1.Discover, kind refs.Kind) bool {
	switch discover {
	case v1alpha1.DiscoverConfigMaps:
		return kind == refs.ConfigMap
	case v1alpha1.DiscoverSecrets:
		return kind != refs.ConfigMap
	default:
		return discover != v1alpha1.DiscoverNone
	}
}

type matcher struct {
	refs.Object
	selector labels.Selector // nil to match by name
}

type matchers []matcher

func compileMatchers(field string, entries []v1alpha1.SourceSelector) (matchers, error) {
	var all matchers
	for i, entry := range entries {
		// The schema allows only three kinds, and the third is not built in.
		m := matcher{Object: refs.Object{Kind: refs.SecretProviderClass, Name: entry.Name}}
		if kind, _ := kinds.Parse(entry.Kind); kind.Name != "" {
			m.Kind = refs.Kind(kind.Name)
		}
		if entry.Selector != nil {
			var err error
			if m.selector, err = metav1.LabelSelectorAsSelector(entry.Selector); err != nil {
				return nil, fmt.Errorf("spec.sources.%s[%d].selector: %w", field, i, err)
			}
		}
		all = append(all, m)
	}
	return all, nil
}

func (all matchers) match(object refs.Object, src *config.Source) bool {
	return slices.ContainsFunc(all, func(m matcher) bool {
		if m.selector == nil {
			return m.Object == object
		}
		return src != nil && m.Kind == object.Kind && m.selector.Matches(labels.Set(src.Labels))
	})
}
