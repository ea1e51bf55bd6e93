package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// This file finds out whether a manager is running. A status stays as the last manager left it, so without one, Ready
// means nothing.

const (
	// reasonNoManager is that of doctor's finding.
	reasonNoManager = "NoManager"
	managerLease    = "upkeep"
	// The pods of every install have this label.
	managerLabel, managerLabelValue = "app.kubernetes.io/name", "upkeep"
)

// missingManager returns nil if a manager is running, or if there is no sign that none is.
//
// A held Lease or an available pod shows one that is. A manager outside the cluster may have neither, and a team may not
// read them, so the last resort is to ask one of the given policies for an evaluation.
func (p *plugin) missingManager(ctx context.Context, policies []standing) *v1alpha1.ObjectStatus {
	if p.leaseIsHeld(ctx) {
		return nil
	}
	deployments := p.managerDeployments(ctx)
	if slices.ContainsFunc(deployments, func(d appsv1.Deployment) bool { return d.Status.AvailableReplicas > 0 }) {
		return nil
	}
	patience := answerTime
	if len(deployments) > 0 {
		patience = 2 * time.Second // Only a second manager, outside the cluster, could answer.
	}
	asked, err := p.askAnyPolicy(ctx, policies, patience)
	switch {
	case err == nil, ctx.Err() != nil:
		return nil
	case len(deployments) > 0:
		d := &deployments[0]
		return &v1alpha1.ObjectStatus{
			Group: appsv1.GroupName, Kind: "Deployment", Namespace: d.Namespace, Name: d.Name, Reason: reasonNoManager, Message: whyDown(d),
		}
	case errors.Is(err, errNoAnswer):
		return &v1alpha1.ObjectStatus{
			Group: v1alpha1.GroupVersion.Group, Kind: asked.Kind, Namespace: asked.Namespace, Name: asked.Name, Reason: reasonNoManager,
			Message: fmt.Sprintf("no manager is running, or none serves %s: it has had no answer for %s, so its status may be out of date; "+
				"see kubectl get pods -n %s, or ask whoever runs Upkeep", asked.title(), answerTime, p.manager.SystemNamespace),
		}
	}
	return nil
}

func whyDown(d *appsv1.Deployment) string {
	const effect = "so changes are not delivered, and statuses may be out of date"
	if ptr.Deref(d.Spec.Replicas, 1) == 0 {
		return fmt.Sprintf("no manager is running in %s, %s: Deployment/%s is scaled to zero; "+
			"run kubectl scale deployment/%[3]s -n %[1]s --replicas=2", d.Namespace, effect, d.Name)
	}
	return fmt.Sprintf("no manager is ready in %s, %s: Deployment/%s has no available pod; see kubectl describe pods -n %[1]s",
		d.Namespace, effect, d.Name)
}

func (p *plugin) warnOfMissingManager(ctx context.Context, policies []standing) {
	if finding := p.missingManager(ctx, policies); finding != nil {
		p.warn(finding.Message)
	}
}

// policiesToAsk is for a command that has no other use for the policies, and so no word on those that it cannot read.
func (p *plugin) policiesToAsk(ctx context.Context) []standing {
	listed, _ := p.listPolicies(ctx)
	return listed.standings
}

func (p *plugin) leaseIsHeld(ctx context.Context) bool {
	leases := p.client.Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).Namespace(p.manager.SystemNamespace)
	object, err := leases.Get(ctx, managerLease, metav1.GetOptions{})
	var lease coordinationv1.Lease
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &lease) != nil {
		return false
	}
	lasts := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time).Abs() < lasts
}

// managerDeployments returns none if they cannot be read.
func (p *plugin) managerDeployments(ctx context.Context) []appsv1.Deployment {
	deployments := p.client.Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).Namespace(p.manager.SystemNamespace)
	objects, err := deployments.List(ctx, metav1.ListOptions{})
	var list appsv1.DeploymentList
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(objects.UnstructuredContent(), &list) != nil {
		return nil
	}
	return slices.DeleteFunc(list.Items, func(d appsv1.Deployment) bool { return d.Spec.Template.Labels[managerLabel] != managerLabelValue })
}

// askAnyPolicy asks the policy that costs the manager least. A namespaced one is preferred, since a team may patch it.
func (p *plugin) askAnyPolicy(ctx context.Context, policies []standing, patience time.Duration) (asked standing, err error) {
	if len(policies) == 0 {
		return asked, errors.New("there is no policy to ask")
	}
	cost := func(s standing) int {
		switch {
		case s.Namespace == "":
			return 2
		case s.kind() == pruneSets: // It reads its namespace from the API server.
			return 1
		}
		return 0
	}
	asked = slices.MinFunc(policies, func(a, b standing) int {
		return cmp.Or(cmp.Compare(cost(a), cost(b)), cmp.Compare(a.Counts.Total, b.Counts.Total))
	})
	ctx, cancel := withTimeout(ctx, patience)
	defer cancel()
	_, err = p.freshStanding(ctx, asked.key())
	return asked, err
}
