// Package gate reads what people hold changes back with, or let them through: windows, a freeze, now and skip.
package gate

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

// maxQuoted bounds the part of an annotation that a message repeats.
const maxQuoted = 200

// Instant is the time in an annotation. The zero value is none.
type Instant struct{ time.Time }

// InstantOf reads an annotation, which may be absent.
func InstantOf(annotations map[string]string, key string) (Instant, error) {
	text, present := annotations[key]
	if !present {
		return Instant{}, nil
	}
	at, err := time.Parse(time.RFC3339, strings.TrimSpace(text))
	if err != nil {
		return Instant{}, fmt.Errorf("%s is %.*q, which is not a time such as 2030-01-02T15:04:05Z", key, maxQuoted, text)
	}
	return Instant{at.UTC()}, nil
}

// Covers reports whether something had happened by the instant. One in whole seconds stands for all of its second.
func (i Instant) Covers(happened time.Time) bool {
	if i.Nanosecond() == 0 {
		happened = happened.Truncate(time.Second)
	}
	return !i.IsZero() && !happened.After(i.Time)
}

// Remark has an outcome tell of an annotation that cannot be read, if there is one.
func Remark(o outcome.Outcome, unreadable error) outcome.Outcome {
	if unreadable != nil {
		o.State, o.Message = max(o.State, outcome.Noted), o.Message+"; "+unreadable.Error()+", so it has no effect"
	}
	return o
}

// Freeze is that of one namespace.
type Freeze struct {
	Namespace, Reason string
	Until             time.Time
	// Unreadable says why the end cannot be read. Such a freeze has none.
	Unreadable string
	// Forbidden means that the Namespace cannot be read at all, which holds as a freeze with no end does.
	Forbidden bool
}

// FreezeOf returns nil for a Namespace that has no freeze.
func FreezeOf(namespace metav1.Object) *Freeze {
	until, err := InstantOf(namespace.GetAnnotations(), v1alpha1.FreezeUntilAnnotation)
	freeze := &Freeze{Namespace: namespace.GetName(), Until: until.Time}
	if reason := namespace.GetAnnotations()[v1alpha1.FreezeReasonAnnotation]; reason != "" {
		freeze.Reason = fmt.Sprintf(" (%.*q)", maxQuoted, reason)
	}
	if err != nil {
		freeze.Unreadable = err.Error()
	} else if until.IsZero() {
		return nil
	}
	return freeze
}

// InForce returns the one of some freezes, any of which may be nil, that ends last. It is nil if all have ended.
func InForce(freezes []*Freeze, now time.Time) (last *Freeze) {
	for _, f := range freezes {
		switch {
		case f == nil:
		case f.Unreadable != "" || f.Forbidden:
			return f
		case f.Until.After(now) && (last == nil || f.Until.After(last.Until)):
			last = f
		}
	}
	return last
}

// Hold is the outcome for an action that the freeze holds. intent completes "will …".
func (f *Freeze) Hold(intent string) outcome.Outcome {
	if f.Forbidden {
		return outcome.Stalled.Becausef(v1alpha1.ReasonUnreadable, "will not %s while the manager may not read namespace %s, "+
			"which may have a freeze; give it get on namespaces, by a Role there", intent, f.Namespace)
	}
	if f.Unreadable != "" {
		return outcome.Stalled.Becausef(v1alpha1.ReasonFrozen, "will not %s while namespace %s has a freeze%s that cannot be read: %s; "+
			"correct it, or run kubectl upkeep unfreeze -n %[2]s", intent, f.Namespace, f.Reason, f.Unreadable)
	}
	return outcome.Noted.Becausef(v1alpha1.ReasonFrozen, "will %s when the freeze%s of namespace %s ends, at %s; "+
		"kubectl upkeep now goes ahead despite it", intent, f.Reason, f.Namespace, f.Until.Format(time.RFC3339))
}
