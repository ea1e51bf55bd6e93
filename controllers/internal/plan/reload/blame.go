package reload

import (
	"slices"
	"strings"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// This file says which workloads get "the same change", so that a failure on one halts the others. In one namespace,
// those are the ones that use a key in common. In others, they are those whose source has the same name and data.

func (p *Planner) inputIn(namespace, name string) input {
	in := parseInput(name)
	in.source = p.Catalog.Source(namespace, in.Object)
	return in
}

// changeID identifies an input's present value in any namespace. It is keyed, since status shows it.
func (p *Planner) changeID(in input) string { return p.Key.digest("", in.String(), in.keys(), false) }

// localIDs identify an input's keys within one namespace, whatever their values.
func (in input) localIDs(namespace string) []string {
	prefix := namespace + "/" + in.String() + "/"
	ids := []string{prefix + in.part}
	for _, key := range in.keys() {
		ids = append(ids, prefix+key.Name)
	}
	return ids
}

// Halted returns the IDs that a failure halts in its own namespace, or nil if the value that failed has been replaced there.
func (p *Planner) Halted(failed v1alpha1.FailedChange) []string {
	namespace := failed.Workload.Namespace
	in := p.inputIn(namespace, failed.Input)
	if unknown := in.Kind == refs.SecretProviderClass && in.source == nil; !unknown && p.changeID(in) != failed.ID {
		return nil
	}
	return in.localIDs(namespace)
}

// changeIDs returns those of the named inputs, and then also the local ones.
func (e *evaluation) changeIDs(inputs []string) (ids, withLocal []string) {
	for _, name := range inputs {
		in := e.inputIn(e.Workload.Namespace, name)
		ids, withLocal = append(ids, e.changeID(in)), append(withLocal, in.localIDs(e.Workload.Namespace)...)
	}
	return ids, append(withLocal, ids...)
}

// valuesOf identifies the present values of some inputs for canaries, key by key. A canary that reads one key proves
// nothing about another. The IDs are never stored, so they need no key.
func (e *evaluation) valuesOf(inputs []string) (values []string) {
	if e.Limits.Canary == 0 {
		return nil
	}
	for _, name := range inputs {
		in := e.inputIn(e.Workload.Namespace, name)
		values = append(values, e.changeID(in)) // It also stands for the keys that are absent.
		for _, key := range in.keys() {
			values = append(values, in.String()+"/"+key.Name+"/"+string(key.Sum[:]))
		}
	}
	return union(values, nil)
}

// groupOf is the same for all workloads that draw on the same data, through whichever keys.
func (e *evaluation) groupOf(inputs []string) string {
	var group strings.Builder
	for _, source := range describe(inputs) {
		group.WriteString(e.changeID(e.inputIn(e.Workload.Namespace, source+"/"+partAll)))
	}
	return group.String()
}

// blame has the step name the changes that a rollout has failed on.
func (e *evaluation) blame(r *Rollout) {
	for _, name := range r.broken(e.dueInputs()) {
		in := e.inputIn(e.Workload.Namespace, name)
		failed := r.Blame(e.Workload, e.changeID(in), name)
		if e.unfitForRollback(r) == "" {
			failed.Value = r.Values[in.String()]
		}
		e.step.Failed = append(e.step.Failed, failed)
	}
}

// broken returns the inputs that are blamed for this workload's failure. A source that has changed again since, as
// those of the replaced inputs have, is blamed no longer.
func (r *Rollout) broken(replaced []string) []string {
	broken := r.Suspects
	if r.Failed() {
		broken = r.Inputs
	}
	sources := describe(replaced)
	return slices.DeleteFunc(slices.Clone(broken), func(name string) bool { return slices.Contains(sources, parseInput(name).String()) })
}
