package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/preview"
)

// governors are the policies that govern the users of one source. They are asked for an evaluation after its change, so
// their answers can vouch for pods.
type governors struct {
	*plugin
	all map[policyKey]*governor
}

type governor struct {
	// asked means that the request has been written. refused is why it cannot be.
	asked   bool
	refused error
	status  standing
}

// refresh asks the policies that are new, and reads the status of each.
func (g *governors) refresh(ctx context.Context) {
	asking, cancel := withTimeout(ctx, answerTime)
	defer cancel()
	for key, policy := range g.all {
		if !policy.asked && policy.refused == nil {
			_, err := g.freshStanding(asking, key)
			policy.asked = err == nil || errors.Is(err, errNoAnswer)
			if apierrors.IsForbidden(err) {
				policy.refused = err
			}
		}
		policy.status = standing{}
		if object, err := g.clientOf(key).Get(ctx, key.name, metav1.GetOptions{}); err == nil {
			policy.status, _ = standingOf(object) // What cannot be read vouches for nothing.
		}
	}
}

// reportOn is a preview.Reporter. A policy that it has not met before is asked at the next refresh.
func (g *governors) reportOn(ref, workload v1alpha1.ObjectStatus) preview.Report {
	kind, err := policyKindOf(ref.Kind)
	if err != nil {
		return preview.Report{Message: "Reloader's annotations have no status that could vouch for it"}
	}
	key := policyKey{kind, ref.Namespace, ref.Name}
	policy, known := g.all[key]
	if !known {
		g.all[key] = &governor{}
		return preview.Report{}
	}
	report := policy.status.reportOn(workload)
	switch {
	case policy.asked && policy.status.answered, policy.refused != nil && report.Standing >= preview.RollingOut:
		return report // Even a status that may be old is a reason not to pass.
	case policy.refused != nil:
		return preview.Report{Message: fmt.Sprintf("%s could vouch for it, but you may not get and patch that", key)}
	}
	return preview.Report{Message: fmt.Sprintf("%s has %v", key, errNoAnswer)}
}

// reportOn says how far a policy is with a workload. One that status has no room for is taken to be as far as the last of those.
func (s standing) reportOn(workload v1alpha1.ObjectStatus) preview.Report {
	if inactive.in(s.Reason) {
		return preview.Report{Standing: preview.Held, Message: s.title() + " is " + s.Reason}
	}
	for _, o := range s.Objects {
		if o.Group == workload.Group && o.Kind == workload.Kind && o.Namespace == workload.Namespace && o.Name == workload.Name {
			return preview.Report{Standing: deliveryStanding(o.Reason), Message: s.title() + " reports " + o.Reason}
		}
	}
	report, unlisted := preview.Report{Message: s.title() + " does not list its workload"}, s.unlisted()
	for _, reason := range slices.Sorted(maps.Keys(unlisted)) {
		if standing := deliveryStanding(reason); standing > report.Standing {
			report = preview.Report{Standing: standing, Message: s.title() + " reports " + reason + " of workloads that its status has no room for"}
		}
	}
	return report
}

// deliveryStanding takes a reason that it does not know for one that needs a person.
func deliveryStanding(reason string) preview.Standing {
	switch {
	case (failed | rolledBack).in(reason):
		return preview.Failed
	case rolling.in(reason):
		return preview.RollingOut
	case (due | passing).in(reason):
		return preview.Due
	case current.in(reason):
		return preview.Current
	}
	return preview.Held
}
