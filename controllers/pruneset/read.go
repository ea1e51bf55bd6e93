package pruneset

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/model/health"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/prune"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims;pods;replicationcontrollers;serviceaccounts;services,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get
// +kubebuilder:rbac:groups=apps,resources=controllerrevisions;daemonsets;deployments;replicasets;statefulsets,verbs=list;watch
// +kubebuilder:rbac:groups=batch,resources=cronjobs;jobs,verbs=list;watch
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses,verbs=list;watch
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=rolebindings,verbs=list;watch
// +kubebuilder:rbac:groups=upkeep.dev,resources=clusterreloadpolicies;prunesets;reloadpolicies;volumepatches,verbs=list;watch

// readTimeout keeps one unresponsive API group from occupying a worker.
const readTimeout = 45 * time.Second

// reader answers a query: from the watches, from the API server, or for a preview as if some files had been applied.
type reader = func(context.Context, state.Query) ([]*state.Object, error)

// reading is one reading of a PruneSet's namespace, and the plan that follows from it.
type reading struct {
	// rules is nil if the spec is invalid.
	rules *prune.Rules
	plan  *prune.Plan
	// err is a read that failed. The plan is then a hold.
	err error
}

// Preview returns the plan for a PruneSet, from what read says of its namespace.
func Preview(ctx context.Context, options Options, set *v1alpha1.PruneSet, read reader) (*prune.Plan, error) {
	result := options.readAndPlan(ctx, set, read)
	return result.plan, result.err
}

// readAndPlan reads as much as the decision needs, and decides.
func (o *Options) readAndPlan(ctx context.Context, set *v1alpha1.PruneSet, read reader) reading {
	rules, err := prune.NewRules(set, o.SystemNamespace)
	if err != nil {
		return reading{plan: prune.Held(outcome.Stalled.Because(v1alpha1.ReasonInvalidSpec, err.Error()))}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()

	w := worldReader{Options: o, set: set, rules: rules, read: read}
	w.world = prune.World{Now: o.Clock.Now(), Unhealthy: map[types.UID]*health.Problem{}}
	var plan *prune.Plan
	// Users can only shrink the plan, so an empty one ends the reading.
	for _, step := range []func(context.Context) error{w.readMembers, w.readUsers} {
		if err := step(ctx); err != nil {
			return reading{rules: rules, plan: prune.Held(hold(err)), err: err}
		}
		if plan = prune.Decide(rules, w.world); plan.Size == 0 {
			break
		}
	}
	return reading{rules: rules, plan: plan}
}

type worldReader struct {
	*Options
	set   *v1alpha1.PruneSet
	rules *prune.Rules
	read  reader
	world prune.World
}

func (w *worldReader) readMembers(ctx context.Context) error {
	resolved, err := w.resolveAll(ctx, w.set.Spec.Kinds)
	if err != nil {
		return err
	}
	for _, kind := range resolved {
		query := state.Query{Resource: kind.Resource, Namespace: w.set.Namespace, Selector: w.rules.Selector}
		query.MetadataOnly = !health.Applies(kind.GroupKind())
		objects, err := w.read(ctx, query)
		if errors.Is(err, kinds.ErrNotServed) {
			return w.unknownKind(kind.Resource.String())
		} else if err != nil {
			return &listError{kind.Resource, err}
		}
		for _, o := range objects {
			w.world.Objects = append(w.world.Objects, w.rules.Member(kind.Resource, &o.Object))
			w.world.Unhealthy[o.UID] = o.Unhealthy
		}
	}
	return nil
}

func (w *worldReader) readUsers(ctx context.Context) (syncing error) {
	custom := slices.SortedFunc(maps.Keys(w.Templates), func(a, b schema.GroupResource) int { return strings.Compare(a.String(), b.String()) })
	queries := []state.Query{{Resource: kinds.Namespaces, Name: w.set.Namespace, MetadataOnly: true}}
	for _, resource := range prune.UserResources(custom...) {
		queries = append(queries, state.Query{Resource: resource, Namespace: w.set.Namespace})
	}
	for _, query := range queries {
		clusterScoped := query.Resource == kinds.Namespaces || query.Resource == kinds.ClusterReloadPolicies
		if clusterScoped {
			query.Namespace = ""
		}
		objects, err := w.read(ctx, query)
		switch {
		case errors.Is(err, state.ErrSyncing):
			syncing = err // The rest are read all the same, so that all their watches start together.
		case errors.Is(err, kinds.ErrNotServed):
		case clusterScoped && len(w.Namespaces) > 0 && apierrors.IsForbidden(err):
			// A manager that cannot see cluster policies does not act on them either.
		case err != nil:
			return &listError{query.Resource, err}
		}
		for _, o := range objects {
			if query.Resource == kinds.Namespaces {
				w.world.Namespace = o.Labels
			} else {
				w.world.Users = append(w.world.Users, o.User)
			}
		}
	}
	return syncing
}
