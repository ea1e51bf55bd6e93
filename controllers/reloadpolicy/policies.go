package reloadpolicy

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/target"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

const (
	namespacedKind = "ReloadPolicy"
	clusterKind    = "ClusterReloadPolicy"
)

// policy is a ReloadPolicy or a ClusterReloadPolicy. It is shared with the view, so it is only read.
type policy struct {
	metav1.Object
	reload.Contender
	spec   *v1alpha1.ReloadPolicySpec
	status *v1alpha1.TargetsStatus
	// invalid says what is wrong with the spec. A namespace selector that is wrong matches nothing.
	invalid error
}

func newPolicy(
	kind string, object metav1.Object, spec *v1alpha1.ReloadPolicySpec, status *v1alpha1.TargetsStatus, known []workload.Kind,
) *policy {
	return &policy{Object: object, spec: spec, status: status, Contender: reload.Contender{
		Policy:  outcome.Ref{Group: v1alpha1.GroupVersion.Group, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()},
		Created: object.GetCreationTimestamp().Time,
		Targets: target.Compile(spec.Targets, reload.Kinds, known),
	}}
}

func namespaced(p *v1alpha1.ReloadPolicy, known []workload.Kind) *policy {
	return newPolicy(namespacedKind, p, &p.Spec, &p.Status, known)
}

func clusterWide(p *v1alpha1.ClusterReloadPolicy, known []workload.Kind) *policy {
	result := newPolicy(clusterKind, p, &p.Spec.ReloadPolicySpec, &p.Status, known)
	var err error
	if result.Namespaces, err = metav1.LabelSelectorAsSelector(&p.Spec.NamespaceSelector); err != nil {
		result.Namespaces, result.invalid = labels.Nothing(), fmt.Errorf("spec.namespaceSelector: %w", err)
	}
	return result
}

// watchedPolicies returns all that can reach a namespace, or with "" all there are.
func watchedPolicies(view *state.Cluster, namespace string) []*state.Object {
	return append(view.List(kinds.ReloadPolicies, namespace), view.List(kinds.ClusterReloadPolicies, "")...)
}

// policiesReaching is watchedPolicies, ready for planning.
func policiesReaching(view *state.Cluster, namespace string) (all []*policy) {
	for _, o := range watchedPolicies(view, namespace) {
		switch p := o.Policy.Object.(type) {
		case *v1alpha1.ReloadPolicy:
			all = append(all, namespaced(p, view.WorkloadKinds))
		case *v1alpha1.ClusterReloadPolicy:
			all = append(all, clusterWide(p, view.WorkloadKinds))
		}
		all[len(all)-1].invalid = cmp.Or(all[len(all)-1].invalid, o.Policy.Invalid)
	}
	return all
}

// versionOf identifies some policies' specs, which together decide which of them governs a workload.
func versionOf(all []*policy) string {
	generations := map[types.UID]int64{}
	for _, p := range all {
		generations[p.GetUID()] = p.GetGeneration()
	}
	return workload.Hash(generations)
}

// contenders are the policies that can govern: a dry run displaces no other, but is asked as if it did.
func contenders(all []*policy, asking *policy) []*reload.Contender {
	var found []*reload.Contender
	for _, p := range all {
		if !p.spec.DryRun || p == asking {
			found = append(found, &p.Contender)
		}
	}
	return found
}

// forEngine gives a planner a policy's rules. A policy that is wrong still governs, so that no other acts in its place.
func (p *policy) forEngine(shared cluster.Shared, all []*policy, planner reload.Planner) *engine.Policy[reload.Memo] {
	result, namespaceLabels := cluster.ForEngine[reload.Memo](shared, p.Policy.Kind, p, p.status), shared.State.NamespaceLabels
	result.Version, result.Controls, result.Targets = versionOf(all)+planner.Forbidden.Message, p.spec.Controls, p.Targets
	result.Overall = cmp.Or(planner.Forbidden,
		outcome.Done.Because(v1alpha1.ReasonUpToDate, "all pods have the current values of the sources that count"))
	result.Covers = func(w *workload.Workload) (int, bool) {
		match, ok := p.Match(w, namespaceLabels)
		return match.Rank, ok
	}
	rules, err := reload.Compile(p.Policy.Kind, p, p.spec)
	if result.Invalid = cmp.Or(p.invalid, err); result.Invalid != nil {
		return result
	}
	rivals := contenders(all, p)
	planner.Rules = rules
	result.Limits, result.Halted = rules.Limits, planner.Halted
	result.Watches = func(_ *workload.Workload, src *config.Source) bool { return rules.Sources.Includes(src) }
	result.Plan = func(view rollout.View, memo *reload.Memo) rollout.Step {
		if governor := reload.Governor(view.Workload, rivals, namespaceLabels); governor != nil && governor != &p.Contender {
			return superseded(governor, memo)
		}
		return planner.Plan(view, memo)
	}
	return result
}

func superseded(governor *reload.Contender, memo *reload.Memo) rollout.Step {
	*memo = reload.Memo{} // It would be out of date by the time that it was needed.
	return rollout.Step{Outcome: outcome.Noted.Because(v1alpha1.ReasonSuperseded, governor.Policy.String()+" governs it"), OptedOut: true}
}
