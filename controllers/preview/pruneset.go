package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/prune"
	"upkeep.dev/upkeep/controllers/pruneset"
)

func (c *Cluster) prunes(ctx context.Context, set *v1alpha1.PruneSet, drafts []draft) (planID string, all []Item, err error) {
	// If the version is new, it is declared after everything else. If not, the ledger knows better.
	set = set.DeepCopy()
	set.CreationTimestamp.Time = afterAll().Add(time.Hour)
	set.Spec.GracePeriod, set.Spec.Controls = &v1alpha1.Duration{}, v1alpha1.Controls{}

	future, err := c.futureOf(ctx, set.Namespace, drafts)
	if err = errors.Join(err, c.state.RefreshFreezes(ctx, set.Namespace)); err != nil {
		return "", nil, err
	}
	plan, err := pruneset.Preview(ctx, c.pruneOptions(set), set, future.read)
	if err != nil {
		return "", nil, err
	}
	for _, verdict := range plan.Verdicts {
		item := itemOf(verdict.Ref, verdict.Outcome, verdict.Planned && verdict.Reason != v1alpha1.ReasonFrozen)
		item.Namespace = set.Namespace
		if item.Reason == v1alpha1.ReasonDeleting {
			item.Message = fmt.Sprintf("version %q is not current", verdict.Version)
		}
		all = append(all, item)
	}
	changesFirst := map[bool]int{true: -1}
	slices.SortFunc(all, func(a, b Item) int {
		return cmp.Or(changesFirst[a.Change]-changesFirst[b.Change], cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	if plan.Hold.Reason != "" {
		all = slices.Insert(all, 0, itemOf(outcome.Ref{}, plan.Hold, false))
	}
	return plan.ID, all, nil
}

func (c *Cluster) pruneOptions(set *v1alpha1.PruneSet) pruneset.Options {
	return pruneset.Options{Shared: c.shared, Namespaces: []string{set.Namespace}, SystemNamespace: c.options.SystemNamespace}
}

// Released is what a live PruneSet knows of its releases.
type Released struct {
	// Objects are those of the current version, and of any that is ahead of it.
	Objects []v1alpha1.ObjectStatus

	current  string
	versions []string
}

// NeverHad reports whether a version is lower than the current one, and yet none that the PruneSet remembers.
func (r Released) NeverHad(version string) bool {
	return prune.Precedes(version, r.current) && !slices.Contains(r.versions, version)
}

// ReleasedBy reads a PruneSet's objects, and none of their users.
func ReleasedBy(ctx context.Context, config *rest.Config, options Options, set *v1alpha1.PruneSet) (Released, error) {
	c, err := connect(config, options)
	if err != nil {
		return Released{}, err
	}
	plan, err := pruneset.Preview(ctx, c.pruneOptions(set), set, func(ctx context.Context, query state.Query) ([]*state.Object, error) {
		query.MetadataOnly = true
		if query.Selector == nil {
			return nil, nil
		}
		return c.state.Live(ctx, query)
	})
	released, members := Released{current: set.Spec.Version.String(), versions: plan.Versions()}, plan.Current
	for _, verdict := range plan.Verdicts {
		if verdict.Reason == v1alpha1.ReasonNewer {
			members = append(members, verdict.Member)
		}
	}
	for _, o := range members {
		released.Objects = append(released.Objects,
			v1alpha1.ObjectStatus{Group: o.Ref.Group, Kind: o.Ref.Kind, Namespace: set.Namespace, Name: o.Ref.Name})
	}
	return released, err
}

// Resource resolves a kind as a PruneSet's spec.kinds may spell it.
func Resource(spelling string) (schema.GroupResource, error) {
	kind, err := kinds.Parse(spelling)
	return kind.Resource(), err
}
