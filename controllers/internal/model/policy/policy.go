// Package policy is one view of the kinds of policy that act on workloads. It is the only place that tells a cluster
// kind from its namespaced twin: everywhere else, they differ in their Scope.
package policy

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/check"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

// Policy is a ReloadPolicy or a VolumePatch, or the cluster kind of either. It points into the object, so it is only read.
type Policy struct {
	metav1.Object
	Ref   outcome.Ref
	Scope Scope
	v1alpha1.Controls
	// Exactly one of Reload and Volumes is set.
	Reload  *v1alpha1.ReloadPolicySpec
	Volumes *v1alpha1.VolumePatchSpec
	Status  *v1alpha1.TargetsStatus
	// Invalid says what is wrong with the spec. A namespace selector that is wrong reaches no namespace.
	Invalid error
}

// Of returns nil for an object of any other kind.
func Of(object metav1.Object) *Policy {
	p := &Policy{Object: object, Scope: Scope{Namespace: object.GetNamespace()}}
	p.Ref = outcome.Ref{Group: v1alpha1.GroupVersion.Group, Namespace: object.GetNamespace(), Name: object.GetName()}
	switch o := object.(type) {
	case *v1alpha1.ReloadPolicy:
		p.Ref.Kind, p.Reload, p.Status = "ReloadPolicy", &o.Spec, &o.Status
	case *v1alpha1.ClusterReloadPolicy:
		p.Ref.Kind, p.Reload, p.Status = "ClusterReloadPolicy", &o.Spec.ReloadPolicySpec, &o.Status
		p.selectNamespaces(&o.Spec.NamespaceSelector)
	case *v1alpha1.VolumePatch:
		p.Ref.Kind, p.Volumes, p.Status = "VolumePatch", &o.Spec, &o.Status
	case *v1alpha1.ClusterVolumePatch:
		p.Ref.Kind, p.Volumes, p.Status = "ClusterVolumePatch", &o.Spec.VolumePatchSpec, &o.Status
		p.selectNamespaces(&o.Spec.NamespaceSelector)
	default:
		return nil
	}
	if p.Reload != nil {
		p.Controls = p.Reload.Controls
	} else {
		p.Controls = p.Volumes.Controls
	}
	p.Invalid = cmp.Or(p.Invalid, check.Validate(p.Pacing()))
	return p
}

// Pacing is the part of spec.rollout that both kinds have.
func (p *Policy) Pacing() *v1alpha1.Pacing {
	if p.Reload != nil {
		return &p.Reload.Rollout.Pacing
	}
	return &p.Volumes.Rollout.Pacing
}

// SpecWritten is when the spec was last written, or the policy deleted. managedFields have one time for all of a manager's
// fields, so it may be later.
func (p *Policy) SpecWritten() time.Time {
	written := cmp.Or(p.GetDeletionTimestamp(), new(p.GetCreationTimestamp())).Time
	for _, entry := range p.GetManagedFields() {
		ofSpec := entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:spec"`))
		if ofSpec && entry.Time != nil && entry.Time.After(written) {
			written = entry.Time.Time
		}
	}
	return written
}

func (p *Policy) selectNamespaces(selector *metav1.LabelSelector) {
	var err error
	if p.Scope.Selector, err = metav1.LabelSelectorAsSelector(selector); err != nil {
		p.Scope.Selector, p.Invalid = labels.Nothing(), fmt.Errorf("spec.namespaceSelector: %w", err)
	}
}

// Scope is the namespaces that a policy reaches: its own, or those that a cluster kind selects.
type Scope struct {
	Namespace string
	// Selector is nil for a namespaced kind.
	Selector labels.Selector
}

// NamespaceLabels returns a namespace's labels, if they are known.
type NamespaceLabels func(namespace string) (labels.Set, bool)

// ClusterWide reports whether the scope is that of a cluster kind.
func (s Scope) ClusterWide() bool { return s.Selector != nil }

// Reaches reports whether a namespace is in scope. known is false if that depends on labels that have not been seen, as
// when the watch of workloads is ahead of that of namespaces.
func (s Scope) Reaches(namespace string, labelsOf NamespaceLabels) (reaches, known bool) {
	if !s.ClusterWide() {
		return s.Namespace == namespace, true
	}
	set, known := labelsOf(namespace)
	return known && s.Selector.Matches(set), known
}
