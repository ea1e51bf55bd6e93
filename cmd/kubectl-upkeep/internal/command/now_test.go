package command

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// Status lists a hundred workloads at most, so only its counts tell of the rest.
func TestRisksOfUnlistedWorkloads(t *testing.T) {
	deployment, policy := schema.GroupKind{Group: "apps", Kind: "Deployment"}, schema.GroupKind{Group: "upkeep.dev", Kind: "ReloadPolicy"}
	listed := v1alpha1.ObjectStatus{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "listed", Reason: v1alpha1.ReasonPaused}
	for _, test := range []struct {
		kind           schema.GroupKind
		name, unlisted string
		failures       int
		asks           bool
	}{
		{policy, "app", v1alpha1.ReasonKnownBad, 0, true},
		{policy, "app", v1alpha1.ReasonSkipped, 0, false},
		{policy, "app", v1alpha1.ReasonSkipped, 1, true},
		{policy, "app", v1alpha1.ReasonUpToDate, 1, false},
		{deployment, "other", v1alpha1.ReasonHalted, 0, true},
		{deployment, "other", v1alpha1.ReasonFrozen, 1, true},
		{deployment, "other", v1alpha1.ReasonFrozen, 0, false},
		{deployment, "listed", v1alpha1.ReasonHalted, 1, false},
	} {
		s := &steering{plugin: &plugin{namespace: "shop"}, kind: test.kind, name: test.name, policies: []standing{{
			Kind: "ReloadPolicy", Name: "app", Objects: []v1alpha1.ObjectStatus{listed}, failures: make([]v1alpha1.FailedChange, test.failures),
			Counts: v1alpha1.Counts{Total: 2, Reasons: map[string]int64{listed.Reason: 1, test.unlisted: 1}},
		}}}
		if risks := s.risks(); (len(risks) > 0) != test.asks {
			t.Errorf("%+v: the risks are %q", test, risks)
		}
	}
}
