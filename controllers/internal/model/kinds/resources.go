package kinds

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// ErrNotServed means that the cluster has no such resource.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// The built-in resources that Upkeep reads besides workloads.
var (
	Claims     = corev1.Resource("persistentvolumeclaims")
	ConfigMaps = corev1.Resource("configmaps")
	Namespaces = corev1.Resource("namespaces")
	Pods       = corev1.Resource("pods")
	Secrets    = corev1.Resource("secrets")
)

// The resources by which the API server calls a Service.
var (
	APIServices        = registrations[0].Resource()
	CRDs               = schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}
	MutatingWebhooks   = registrations[1].Resource()
	ValidatingWebhooks = registrations[2].Resource()
)

var registrations = []Kind{
	clusterScoped("apiregistration.k8s.io", "APIService", "apiservices"),
	clusterScoped("admissionregistration.k8s.io", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
	clusterScoped("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
}

// GatewayGroup is that of the Gateway API, which most clusters do not serve.
const GatewayGroup = "gateway.networking.k8s.io"

// Upkeep's own resources.
var (
	ClusterReloadPolicies = own[0].Resource()
	ClusterVolumePatches  = own[1].Resource()
	PruneSets             = own[2].Resource()
	ReloadPolicies        = own[3].Resource()
	VolumePatches         = own[4].Resource()

	// ReloadKinds and VolumeKinds are each a namespaced kind, and the same kind for the whole cluster.
	ReloadKinds = []schema.GroupResource{ReloadPolicies, ClusterReloadPolicies}
	VolumeKinds = []schema.GroupResource{VolumePatches, ClusterVolumePatches}
	Policies    = slices.Concat([]schema.GroupResource{PruneSets}, ReloadKinds, VolumeKinds)
)

var own = []Kind{
	{Group: group, Version: version, Name: "ClusterReloadPolicy", Plural: "clusterreloadpolicies", ClusterScoped: true},
	{Group: group, Version: version, Name: "ClusterVolumePatch", Plural: "clustervolumepatches", ClusterScoped: true},
	namespaced(group, version, "PruneSet", "prunesets"),
	namespaced(group, version, "ReloadPolicy", "reloadpolicies"),
	namespaced(group, version, "VolumePatch", "volumepatches"),
}

var group, version = v1alpha1.GroupVersion.Group, v1alpha1.GroupVersion.Version

// Of returns the kind of a resource that is built in, or Upkeep's own.
func Of(resource schema.GroupResource) (Kind, bool) {
	for _, table := range [][]Kind{builtin, registrations, own} {
		if at := slices.IndexFunc(table, func(k Kind) bool { return k.Resource() == resource }); at >= 0 {
			return table[at], true
		}
	}
	return Kind{}, false
}

// ClusterScoped reports whether a resource is known to have no namespace.
func ClusterScoped(resource schema.GroupResource) bool {
	kind, _ := Of(resource)
	return kind.ClusterScoped
}

// NamespaceOf returns where the objects of a resource are that can bear on a namespace: in it, or in none.
func NamespaceOf(resource schema.GroupResource, namespace string) string {
	if ClusterScoped(resource) {
		return ""
	}
	return namespace
}

// PolicyResource returns the resource of one of Upkeep's kinds.
func PolicyResource(kind string) schema.GroupResource {
	if at := slices.IndexFunc(own, func(k Kind) bool { return k.Name == kind }); at >= 0 {
		return own[at].Resource()
	}
	return schema.GroupResource{}
}
