package stakater

import (
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
	"upkeep.dev/upkeep/controllers/internal/report"
)

// Events reports on annotated workloads as Reloader does: by Events on the workload, and by the counters that
// Reloader's dashboards and alerts read.
type Events struct {
	reporter              *report.Reporter
	executed, byNamespace *prometheus.CounterVec
}

// NewEvents registers the counters. That by namespace is only served if asked for.
func NewEvents(reporter *report.Reporter, registry prometheus.Registerer, options *Options) (*Events, error) {
	counter := func(name string, labels ...string) *prometheus.CounterVec {
		const help = "Restarts of workloads that have Reloader's annotations."
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	e := &Events{
		reporter:    reporter,
		executed:    counter("reloader_reload_executed_total", "success"),
		byNamespace: counter("reloader_reload_executed_total_by_namespace", "success", "namespace"),
	}
	// Both series exist from the start, so that rate() sees the first restart.
	e.executed.WithLabelValues("true")
	e.executed.WithLabelValues("false")
	if options.CountByNamespace {
		if err := registry.Register(e.byNamespace); err != nil {
			return nil, err
		}
	}
	return e, registry.Register(e.executed)
}

func (e *Events) count(namespace string, success bool) {
	e.executed.WithLabelValues(strconv.FormatBool(success)).Inc()
	e.byNamespace.WithLabelValues(strconv.FormatBool(success), namespace).Inc()
}

// Acted tells of an action.
func (e *Events) Acted(w *workload.Workload, event rollout.Event) {
	switch event.Reason {
	case v1alpha1.ReasonSelectorOverlap:
		return // It is advice for a policy's author, and Reloader gives none.
	case v1alpha1.ReasonRestarted:
		report.Count(&corev1.ObjectReference{Kind: PolicyKind, Namespace: w.Namespace}, event.Reason)
		e.count(w.Namespace, true)
		event.Reason = v1alpha1.ReasonReloaded
	}
	e.reporter.Event(w.Reference(), nil, event.Warning, event.Reason, event.Note+event.Detail)
}

// untold are the reasons that Held makes no Event of. Any other gets one, so a new kind of hold needs no entry here.
var untold = []string{
	// The work goes on, or Acted has told of it.
	v1alpha1.ReasonRecording, v1alpha1.ReasonRolling, v1alpha1.ReasonEvicting, v1alpha1.ReasonRolloutFailed, v1alpha1.ReasonRebaselined,
	// No restart is due. These can last, and would be told again at each start of the manager.
	v1alpha1.ReasonSuperseded, v1alpha1.ReasonPossiblyStale, v1alpha1.ReasonLeftToKubelet, v1alpha1.ReasonUnavailable,
	v1alpha1.ReasonAlreadyUnhealthy,
}

// Held tells of an outcome that is a hold or a failure, since there is no status to read it from. rules may be nil.
func (e *Events) Held(w *workload.Workload, o outcome.Outcome, rules *reload.Rules) {
	if o.State == outcome.Done || slices.Contains(untold, o.Reason) {
		return
	}
	switch o.Reason {
	case v1alpha1.ReasonForbidden, v1alpha1.ReasonRefused, v1alpha1.ReasonRetrying:
		e.count(w.Namespace, false)
		e.reporter.Event(w.Reference(), nil, true, v1alpha1.ReasonReloadFail, o.Message)
	case v1alpha1.ReasonDebouncing:
		if rules != nil && rules.Debounce != reload.DefaultDebounce {
			e.reporter.Event(w.Reference(), nil, false, o.Reason, "its pause period of "+rules.Debounce.String()+" has begun: "+o.Message)
		}
	default:
		e.reporter.Event(w.Reference(), nil, !o.State.Ready(), o.Reason, o.Message)
	}
}

// Malformed warns of the problems with a workload's annotations, unless they are the ones that it had before.
func (e *Events) Malformed(w *workload.Workload, before, problems []string) {
	if len(problems) > 0 && !slices.Equal(before, problems) {
		e.reporter.Event(w.Reference(), nil, true, v1alpha1.ReasonInvalidAnnotation, strings.Join(problems, "; "))
	}
}
