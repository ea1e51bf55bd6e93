package preview

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/controllers/internal/model/kinds"
)

// planLive answers for the policies that are in the drafts' namespaces already. What those would do anyway is left out.
func (c *Cluster) planLive(ctx context.Context, drafted []client.Object, drafts []draft) ([]Policy, error) {
	var namespaces []string
	for _, d := range drafts {
		if namespace := d.GetNamespace(); namespace != "" && !slices.Contains(namespaces, namespace) {
			namespaces = append(namespaces, namespace)
		}
	}
	if len(namespaces) == 0 {
		return nil, nil
	}
	live, err := c.livePolicies(ctx, namespaces, drafted)
	if err != nil || len(live) == 0 {
		return nil, err
	}
	// A drafted ReloadPolicy may come to govern the workloads of a live one.
	rivals := slices.DeleteFunc(slices.Clone(drafted), func(policy client.Object) bool { return kindOf(policy) == pruneSetKind })
	after, err := c.planAll(ctx, slices.Concat(rivals, live), drafts, namespaces)
	if err != nil {
		return nil, err
	}
	after = after[len(rivals):]
	before := make([]Policy, len(live))
	if slices.ContainsFunc(after, func(plan Policy) bool { return slices.ContainsFunc(plan.Items, isDue) }) {
		if before, err = c.planAll(ctx, live, nil, namespaces); err != nil {
			return nil, err
		}
	}
	for i := range after {
		after[i].Live, after[i].Items = true, slices.DeleteFunc(after[i].Items, func(item Item) bool {
			return !isDue(item) || slices.ContainsFunc(before[i].Items, func(anyway Item) bool {
				return anyway.Change == item.Change && isDue(anyway) &&
					anyway.Kind == item.Kind && anyway.Namespace == item.Namespace && anyway.Name == item.Name
			})
		})
	}
	return after, nil
}

// isDue reports whether something would be done, or is held that otherwise would.
func isDue(item Item) bool { return item.Change || item.held }

// livePolicies leaves out those that are drafted, being deleted or unreadable.
func (c *Cluster) livePolicies(ctx context.Context, namespaces []string, drafted []client.Object) (live []client.Object, err error) {
	if err := c.limitTo(namespaces); err != nil {
		return nil, err
	}
	for _, resource := range kinds.Policies {
		err = errors.Join(err, c.each(ctx, resource, func(object client.Object) {
			policy := c.state.Project(resource, object).Policy
			isDrafted := slices.ContainsFunc(drafted, func(other client.Object) bool { return other.GetUID() == object.GetUID() })
			if !isDrafted && policy.Invalid == nil && object.GetDeletionTimestamp() == nil {
				live = append(live, policy.Object)
			}
		}))
	}
	return live, err
}
