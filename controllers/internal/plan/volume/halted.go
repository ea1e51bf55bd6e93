package volume

import (
	"cmp"
	"path"
	"slices"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// A halt keeps a change from spreading. It is no reason to take from a namespace's new Jobs what its workloads have all along.

// halted reports whether a rollout of the patch has failed, and nobody has said to go ahead.
func (p *Planner) halted() bool {
	forced, _ := gate.InstantOf(p.patch.GetAnnotations(), v1alpha1.NowAnnotation)
	halts := func(f v1alpha1.FailedChange) bool { return p.halts(f) && !forced.Covers(f.Since.Time) }
	return p.Limits.OnFailure != v1alpha1.FailureContinue && slices.ContainsFunc(p.patch.Status.Failures, halts)
}

// asRunIn returns the planner of the patch as some workload of a namespace runs well on it, or nil. The present spec comes first.
func (p *Planner) asRunIn(namespace string) *Planner {
	workloads := slices.Clone(p.Catalog.Workloads(namespace))
	slices.SortFunc(workloads, func(a, b *workload.Workload) int { return a.Ref().Compare(b.Ref()) })
	var earlier *Planner
	for _, w := range workloads {
		record, _ := RecordOf(w)
		entry := record.Patches[p.key]
		if entry.IsZero() || entry.Rollout.base().Unfinished() || w.Mode != workload.NextRun && !w.RolledOut() {
			continue
		}
		// Anyone who can edit the workload can edit its record, so only what its template has counts.
		switch m, problem := p.mergeSpec(w, record); {
		case problem != nil:
		case !m.changed && w.Mode != workload.NextRun && w.Desired > 0:
			return p
		case m.changed && earlier == nil && !m.had.IsZero():
			earlier = p.adding(m.had)
		}
	}
	return earlier
}

// adding returns the planner of a patch that adds a set instead. A mount or a variable is for the containers that the present spec
// has it for.
func (p *Planner) adding(set Set) *Planner {
	spec := *p.spec
	spec.Volumes, spec.Mounts, spec.Env = set.Volumes, nil, nil
	for _, m := range set.Mounts {
		here := func(other v1alpha1.Mount) bool { return path.Clean(other.MountPath) == path.Clean(m.MountPath) }
		if find(spec.Mounts, here) == nil {
			spec.Mounts = append(spec.Mounts, v1alpha1.Mount{
				Name: m.Name, MountPath: m.MountPath, ReadOnly: m.ReadOnly, RecursiveReadOnly: m.RecursiveReadOnly,
				SubPath: m.SubPath, SubPathExpr: m.SubPathExpr, MountPropagation: m.MountPropagation, BindMountOptions: m.BindMountOptions,
				Containers: cmp.Or(find(p.spec.Mounts, here), &v1alpha1.Mount{}).Containers,
			})
		}
	}
	for _, v := range set.Env {
		same := func(other v1alpha1.EnvVar) bool { return other.Name == v.Name }
		if find(spec.Env, same) == nil {
			containers := cmp.Or(find(p.spec.Env, same), &v1alpha1.EnvVar{}).Containers
			spec.Env = append(spec.Env, v1alpha1.EnvVar{Name: v.Name, Value: v.Value, Containers: containers})
		}
	}
	other := *p
	other.spec, other.change = &spec, changeHash(&spec)
	return &other
}
