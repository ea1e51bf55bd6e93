package pruneset

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/health"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/prune"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims;pods;replicationcontrollers;serviceaccounts;services,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get
// +kubebuilder:rbac:groups=apps,resources=controllerrevisions;daemonsets;deployments;replicasets;statefulsets,verbs=list;watch
// +kubebuilder:rbac:groups=batch,resources=cronjobs;jobs,verbs=list;watch
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses,verbs=list;watch
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=rolebindings,verbs=list;watch
// +kubebuilder:rbac:groups=upkeep.dev,resources=clusterreloadpolicies;clustervolumepatches;prunesets;reloadpolicies;volumepatches,verbs=list;watch

// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations;validatingwebhookconfigurations,verbs=list;watch
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;list;watch
// +kubebuilder:rbac:groups=apiregistration.k8s.io,resources=apiservices,verbs=list;watch
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gateways;grpcroutes;httproutes;tcproutes;tlsroutes;udproutes,verbs=list;watch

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
	w.world.Freeze = gate.InForce(o.State.Freezes(set.Namespace), w.world.Now)
	// Users can only shrink the plan, so an empty one ends the reading.
	for _, step := range []func(context.Context) error{w.readMembers, w.readUsers, w.readReferrers} {
		users := len(w.world.Users)
		if err := step(ctx); err != nil {
			return reading{rules: rules, plan: prune.Held(hold(err)), err: err}
		}
		if w.plan == nil || len(w.world.Users) > users {
			w.plan = prune.Decide(rules, w.world)
		}
		if w.plan.Size == 0 {
			break
		}
	}
	return reading{rules: rules, plan: w.plan}
}

type worldReader struct {
	*Options
	set     *v1alpha1.PruneSet
	rules   *prune.Rules
	read    reader
	world   prune.World
	running running
	// plan follows from what has been read so far.
	plan *prune.Plan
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

func (w *worldReader) readUsers(ctx context.Context) error {
	var custom []schema.GroupResource
	for _, kind := range w.State.WorkloadKinds[len(workload.Builtin()):] {
		custom = append(custom, kind.Resource)
	}
	slices.SortFunc(custom, func(a, b schema.GroupResource) int { return strings.Compare(a.String(), b.String()) })
	err := w.readEach(ctx, w.set.Namespace, append(prune.UserResources(custom...), kinds.Namespaces))
	if err == nil {
		w.judgePods(ctx)
	}
	return err
}

func (w *worldReader) readReferrers(ctx context.Context) error {
	if len(w.Namespaces) > 0 {
		return w.readEach(ctx, w.set.Namespace, w.plan.Referrers())
	}
	return w.readEach(ctx, metav1.NamespaceAll, w.plan.Referrers())
}

func (w *worldReader) readEach(ctx context.Context, namespace string, resources []schema.GroupResource) (syncing error) {
	for _, resource := range resources {
		query, clusterScoped := state.Query{Resource: resource}, kinds.ClusterScoped(resource)
		if resource == kinds.Namespaces {
			query.Name, query.MetadataOnly = w.set.Namespace, true
		} else if !clusterScoped {
			query.Namespace = namespace
		}
		objects, err := w.read(ctx, query)
		switch {
		case errors.Is(err, state.ErrSyncing):
			syncing = err // The rest are read all the same, so that all their watches start together.
		case errors.Is(err, kinds.ErrNotServed):
		case clusterScoped && len(w.Namespaces) > 0 && apierrors.IsForbidden(err):
			// A manager that is limited to some namespaces has no rights outside them.
		case err != nil:
			return &listError{query.Resource, err}
		}
		for _, o := range objects {
			if query.Resource == kinds.Namespaces {
				w.world.Namespace = o.Labels.Set()
			} else {
				w.world.Users = append(w.world.Users, o.User)
				w.running.add(o)
			}
		}
	}
	return syncing
}
