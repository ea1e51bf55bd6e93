package state

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"upkeep.dev/upkeep/controllers/internal/model/kinds"
)

// Kind is how the cluster serves a resource.
type Kind struct {
	schema.GroupVersionKind
	Resource   schema.GroupResource
	Namespaced bool
	// verbs is nil for a kind that is built in or Upkeep's own, which has them all.
	verbs []string
}

// Supports reports whether the resource has a verb.
func (k Kind) Supports(verb string) bool { return k.verbs == nil || slices.Contains(k.verbs, verb) }

// Resolve returns the kind of a resource, or kinds.ErrNotServed. It takes only the plural, as RBAC does.
func (c *Cluster) Resolve(ctx context.Context, resource schema.GroupResource) (Kind, error) {
	if known, ok := kinds.Of(resource); ok {
		kind := schema.GroupVersionKind{Group: known.Group, Version: known.Version, Kind: known.Name}
		return Kind{GroupVersionKind: kind, Resource: resource, Namespaced: !known.ClusterScoped}, nil
	}
	cached, _ := c.served.Load(resource)
	if kind, ok := cached.(Kind); ok {
		return kind, nil
	}
	kind, err := c.Discover(ctx, resource)
	if err == nil {
		c.served.Store(resource, kind)
	}
	return kind, err
}

// noteAbsence turns the failure of a list or watch into kinds.ErrNotServed if the resource's CRD has gone.
func (c *Cluster) noteAbsence(resource schema.GroupResource, err error) error {
	if !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return err
	}
	c.served.Delete(resource)
	return kinds.ErrNotServed
}

// Discover is Resolve by the API server's word alone. It asks about one group only, so that another group's broken API
// server holds up nothing.
func (c *Cluster) Discover(ctx context.Context, resource schema.GroupResource) (Kind, error) {
	if len(validation.IsDNS1123Subdomain(resource.Group)) > 0 || strings.Contains(resource.Resource, "/") {
		return Kind{}, kinds.ErrNotServed
	}
	var group metav1.APIGroup
	if err := c.describe(ctx, resource.Group, &group); err != nil {
		return Kind{}, err
	}
	for _, version := range group.Versions { // The preferred one is first.
		var list metav1.APIResourceList
		if err := c.describe(ctx, version.GroupVersion, &list); err != nil {
			return Kind{}, err
		}
		for _, served := range list.APIResources {
			if served.Name == resource.Resource {
				kind := schema.GroupVersionKind{Group: resource.Group, Version: version.Version, Kind: served.Kind}
				return Kind{GroupVersionKind: kind, Resource: resource, Namespaced: served.Namespaced, verbs: served.Verbs}, nil
			}
		}
	}
	return Kind{}, kinds.ErrNotServed
}

func (c *Cluster) describe(ctx context.Context, path string, description runtime.Object) error {
	err := c.discovery.RESTClient().Get().AbsPath("/apis", path).Do(ctx).Into(description)
	if apierrors.IsNotFound(err) {
		return kinds.ErrNotServed
	} else if err != nil {
		return fmt.Errorf("discovering %s: %w", path, err)
	}
	return nil
}

// CustomResources returns the namespaced resources that are not built in, each as plural.group, to suggest one that
// is misspelled. Groups that do not answer are left out.
func (c *Cluster) CustomResources() (spellings []string) {
	lists, _ := c.discovery.ServerPreferredNamespacedResources()
	for _, list := range lists {
		group, _, named := strings.Cut(list.GroupVersion, "/")
		for _, resource := range list.APIResources {
			spelling := resource.Name + "." + group
			if parsed, err := kinds.Parse(spelling); named && err == nil && parsed.Name == "" {
				spellings = append(spellings, spelling)
			}
		}
	}
	slices.Sort(spellings)
	return spellings
}
