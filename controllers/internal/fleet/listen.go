package fleet

import (
	"cmp"
	"maps"
	"slices"

	"upkeep.dev/upkeep/controllers/internal/source"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

// WorkloadChanged implements inventory.Listener.
func (e *Engine[Memo]) WorkloadChanged(previous, next *workload.Workload) {
	versions := slices.DeleteFunc([]*workload.Workload{previous, next}, func(w *workload.Workload) bool { return w == nil })
	if len(versions) == 2 && maps.Equal(previous.PodLabels, next.PodLabels) {
		e.touch(nil, rewritten, versions...)
		return
	}
	e.touch(nil, relabelled, versions...)

	namespace := versions[0].Namespace
	reporting := false
	for _, l := range e.reaching(namespace) {
		// What a target fails to match is told in status, with a hint from the workloads that there are.
		if policy := l.policy(); policy != nil && policy.Reporting != nil {
			reporting = true
			if policy.hints(versions) {
				e.mark(l, affected, versions)
			}
		}
	}
	if reporting {
		for _, version := range versions {
			e.touch(nil, relabelled, e.inventory.Overlapping(version)...)
		}
	}
}

func (p *Policy[Memo]) hints(workloads []*workload.Workload) bool {
	if p.Targets == nil {
		return false
	}
	for _, entry := range p.Targets.Entries {
		if slices.ContainsFunc(workloads, entry.MatchesPodsOf) {
			return true
		}
	}
	return false
}

// SourceChanged implements inventory.Listener.
func (e *Engine[Memo]) SourceChanged(previous, next *source.Source) {
	changed := cmp.Or(next, previous)
	ledgers := e.reaching(changed.Namespace)
	if len(ledgers) == 0 {
		return
	}
	users := e.inventory.Users(changed.Namespace, changed.Object)
	for _, l := range ledgers {
		policy := l.policy()
		switch {
		case policy == nil:
		case previous != nil && policy.Watches(previous) || next != nil && policy.Watches(next):
			e.mark(l, affected, policy.covered(e.candidates(policy, changed.Namespace)))
		default:
			e.mark(l, affected, policy.covered(users))
		}
	}
}

// ScopeChanged implements inventory.Listener.
func (e *Engine[Memo]) ScopeChanged(namespace string) {
	for _, l := range e.reaching(namespace) {
		if namespace != "" && l.name.Namespace == "" {
			e.mark(l, affected, e.inventory.Workloads(namespace))
			continue
		}
		l.mu.Lock()
		l.rescan = true
		l.mu.Unlock()
		e.queue.Add(l.name)
	}
}

// touch has every policy that covers the workloads plan them again, except that of one ledger.
func (e *Engine[Memo]) touch(except *ledger[Memo], why dirt, workloads ...*workload.Workload) {
	if len(workloads) == 0 {
		return
	}
	namespace := workloads[0].Namespace
	if slices.ContainsFunc(workloads, func(w *workload.Workload) bool { return w.Namespace != namespace }) {
		namespace = ""
	}
	for _, l := range e.reaching(namespace) {
		if policy := l.policy(); policy != nil && l != except {
			e.mark(l, why, policy.covered(workloads))
		}
	}
}

// mark dirties workloads in one step, so that those that share a change are paced together and in order.
func (e *Engine[Memo]) mark(l *ledger[Memo], why dirt, workloads []*workload.Workload) {
	if len(workloads) == 0 {
		return
	}
	l.mu.Lock()
	if l.dirty == nil {
		l.dirty = map[workload.Key]dirt{}
	}
	for _, w := range workloads {
		l.dirty[w.Key] = max(l.dirty[w.Key], why)
	}
	l.mu.Unlock()
	e.queue.Add(l.name)
}

// reaching returns the ledgers of the policies that can act in a namespace, or with "" all ledgers.
func (e *Engine[Memo]) reaching(namespace string) []*ledger[Memo] {
	e.mu.RLock()
	defer e.mu.RUnlock()
	var found []*ledger[Memo]
	for space, ledgers := range e.ledgers {
		if namespace == "" || space == "" || space == namespace {
			found = slices.AppendSeq(found, maps.Values(ledgers))
		}
	}
	return found
}

// candidates returns the workloads in a namespace that are worth offering to a policy.
func (e *Engine[Memo]) candidates(policy *Policy[Memo], namespace string) []*workload.Workload {
	if policy.Only == nil {
		return e.inventory.Workloads(namespace)
	}
	if w := e.inventory.Workload(*policy.Only); w != nil {
		return []*workload.Workload{w}
	}
	return nil
}

func (l *ledger[Memo]) policy() *Policy[Memo] {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

// rank is Covers, kept to the policy's own namespace and to workloads that are staying.
func (p *Policy[Memo]) rank(w *workload.Workload) (int, bool) {
	if w == nil || w.Deleting || p.Object.Namespace != "" && p.Object.Namespace != w.Namespace {
		return 0, false
	}
	return p.Covers(w)
}

func (p *Policy[Memo]) covered(workloads []*workload.Workload) []*workload.Workload {
	var kept []*workload.Workload
	for _, w := range workloads {
		if _, ok := p.rank(w); ok {
			kept = append(kept, w)
		}
	}
	return kept
}
