// Package outcome is the vocabulary in which planners say where an object stands.
package outcome

import (
	"cmp"
	"fmt"
	"strings"
)

// State decides the conditions. A policy is in the highest state of any of its objects.
type State uint8

// The states, from least to most troubled.
const (
	// Done is Ready, with nothing to add.
	Done State = iota
	// Noted is Ready, with a reason worth showing on the policy itself.
	Noted
	// Reconciling is work under way, or a wait that ends by itself.
	Reconciling
	// Held is Stalled because another object is, which should be read first.
	Held
	// Stalled needs a person.
	Stalled
)

// Ready reports whether the state leaves the Ready condition true.
func (s State) Ready() bool { return s <= Noted }

// Because returns an outcome in this state. The message names the cause and the way out.
func (s State) Because(reason, message string) Outcome {
	return Outcome{State: s, Reason: reason, Message: message}
}

// Becausef is Because with a formatted message.
func (s State) Becausef(reason, format string, args ...any) Outcome {
	return s.Because(reason, fmt.Sprintf(format, args...))
}

// Outcome is a state and its explanation.
type Outcome struct {
	State   State
	Reason  string
	Message string
}

// Ref names an object.
type Ref struct {
	Group, Kind, Namespace, Name string
}

// String is Kind/name, as messages name an object.
func (r Ref) String() string {
	if r.Kind == "" || r.Name == "" {
		return r.Kind + r.Name
	}
	return r.Kind + "/" + r.Name
}

// From is String, with the object's namespace if that is not the reader's.
func (r Ref) From(namespace string) string {
	if r.Namespace == namespace || r.Namespace == "" {
		return r.String()
	}
	return r.String() + " in " + r.Namespace
}

// Compare orders by name first, as rollouts start and lists read.
func (r Ref) Compare(other Ref) int {
	if byName := strings.Compare(r.Name, other.Name); byName != 0 {
		return byName
	}
	return cmp.Or(
		strings.Compare(r.Namespace, other.Namespace),
		strings.Compare(r.Kind, other.Kind),
		strings.Compare(r.Group, other.Group),
	)
}

// Item is the outcome for one object.
type Item struct {
	Ref Ref
	Outcome
}

// Enumerate joins names for a message, and counts those past the third.
func Enumerate(names []string) string {
	const most = 3
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
