package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/cluster/store"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/pruneset"
)

func (c *Cluster) prunes(ctx context.Context, set *v1alpha1.PruneSet, drafts []draft) (planID string, all []Item, err error) {
	// If the version is new, it is declared after everything else. If not, the ledger knows better.
	set = set.DeepCopy()
	set.CreationTimestamp.Time = afterAll().Add(time.Hour)
	set.Spec.GracePeriod, set.Spec.Controls = &v1alpha1.Duration{}, v1alpha1.Controls{}

	options := pruneset.Options{
		Shared: c.shared, Namespaces: []string{set.Namespace}, SystemNamespace: c.options.SystemNamespace, Templates: workload.Paths(c.declared),
	}
	plan, err := pruneset.Preview(ctx, options, set, func(ctx context.Context, query state.Query) ([]*state.Object, error) {
		return c.readDrafted(ctx, query, drafts)
	})
	if err != nil {
		return "", nil, err
	}
	for _, verdict := range plan.Verdicts {
		item := itemOf(verdict.Ref, verdict.Outcome, verdict.Planned)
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

// readDrafted answers a query from the API server, as if the drafts had been applied.
func (c *Cluster) readDrafted(ctx context.Context, query state.Query, drafts []draft) ([]*state.Object, error) {
	objects, err := c.state.Live(ctx, query)
	if err != nil && !errors.Is(err, kinds.ErrNotServed) {
		return nil, err
	}
	for _, d := range drafts {
		if d.resource != query.Resource || d.GetNamespace() != query.Namespace || query.Name != "" && query.Name != d.GetName() {
			continue
		}
		var object client.Object = d.DeepCopy()
		if d.resource.Group != v1alpha1.GroupVersion.Group {
			if object, err = c.typed(d.DeepCopy()); err != nil {
				return nil, err
			}
		}
		drafted := c.state.Project(d.resource, object)
		drafted.Unhealthy = nil // Only what is live already can be known to be unhealthy.
		if at := slices.IndexFunc(objects, func(o *state.Object) bool { return o.Ref.Name == d.GetName() }); at >= 0 {
			if maps.Equal(objects[at].Labels, drafted.Labels) {
				drafted.Unhealthy = objects[at].Unhealthy
			}
			objects = slices.Delete(objects, at, at+1)
		}
		if err = nil; query.Selector == nil || query.Selector.Matches(labels.Set(drafted.Labels)) {
			objects = append(objects, drafted)
		}
	}
	return objects, err
}

// Resource resolves a kind as a PruneSet's spec.kinds may spell it.
func Resource(spelling string) (schema.GroupResource, error) {
	kind, err := kinds.Parse(spelling)
	return kind.Resource(), err
}

// Saved is the manifest of an object that a PruneSet set out to delete.
type Saved struct {
	// Backup is the ID of the backup that holds it.
	Backup         string
	Taken, Expires time.Time
	Object         *unstructured.Unstructured
}

// Backups returns what a PruneSet has saved, newest first. Warn is told of backups that cannot be read.
func Backups(ctx context.Context, config *rest.Config, namespace, pruneSet string, warn func(message string)) ([]Saved, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	backups, damaged, err := store.ReadBackups(ctx, core.Secrets(namespace), pruneSet)
	for _, fault := range damaged {
		warn(fault.Error())
	}
	var all []Saved
	for _, b := range backups {
		for i, manifest := range b.Objects {
			saved := Saved{Backup: b.ID, Taken: b.Taken, Expires: b.Expires, Object: &unstructured.Unstructured{}}
			// The decoder's error would quote the manifest, which may be a Secret's.
			if saved.Object.UnmarshalJSON(manifest) != nil {
				warn(fmt.Sprintf("backup %s: its object %d is not a manifest", b.ID, i+1))
				continue
			}
			all = append(all, saved)
		}
	}
	return all, err
}
