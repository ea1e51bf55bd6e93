package inventory

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/controllers/internal/refs"
	"upkeep.dev/upkeep/controllers/internal/source"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=list

// Workload returns one workload, or nil.
func (inv *Inventory) Workload(key workload.Key) *workload.Workload {
	if m := inv.workloads[key.Resource]; m != nil {
		return m.Get(key.Namespace, key.Name)
	}
	return nil
}

// Workloads returns those in a namespace, or with "" in all.
func (inv *Inventory) Workloads(namespace string) []*workload.Workload {
	return inv.selectWorkloads(namespace, func(*workload.Workload) bool { return true })
}

func (inv *Inventory) selectWorkloads(namespace string, test func(*workload.Workload) bool) []*workload.Workload {
	var all []*workload.Workload
	for _, kind := range inv.Kinds {
		all = append(all, inv.workloads[kind.Resource].Select(namespace, test)...)
	}
	return all
}

// Users returns the workloads whose pod spec names an object.
func (inv *Inventory) Users(namespace string, object refs.Object) []*workload.Workload {
	return inv.selectWorkloads(namespace, func(w *workload.Workload) bool { return w.Names(object) })
}

// Overlapping returns the workloads whose selector matches this one's pods, or whose pods match its selector.
func (inv *Inventory) Overlapping(w *workload.Workload) []*workload.Workload {
	if w.Selector == nil {
		return nil
	}
	return inv.selectWorkloads(w.Namespace, w.Overlaps)
}

// KindErr says why the workloads of a kind are not known, or is nil.
func (inv *Inventory) KindErr(resource schema.GroupResource) error {
	return inv.workloads[resource].Err()
}

// Source implements source.Catalog.
func (inv *Inventory) Source(namespace string, object refs.Object) *source.Source {
	if object.Kind == refs.SecretProviderClass {
		return inv.rotations.class(namespace, object.Name)
	}
	if m := inv.sources[object.Kind]; m != nil {
		return m.Get(namespace, object.Name)
	}
	return nil
}

// Sources implements source.Catalog.
func (inv *Inventory) Sources(namespace string, kind refs.Kind) []*source.Source {
	if kind == refs.SecretProviderClass {
		return inv.rotations.classes(namespace)
	}
	return inv.sources[kind].List(namespace)
}

// NamespaceLabels returns a namespace's labels, if the inventory is of the whole cluster and has seen it.
func (inv *Inventory) NamespaceLabels(namespace string) (labels.Set, bool) {
	if inv.namespaces != nil {
		if set := inv.namespaces.Get("", namespace); set != nil {
			return *set, true
		}
	}
	return nil, false
}

// Pods reads a workload's pods from the API server. They are needed too seldom to be worth mirroring.
func (inv *Inventory) Pods(ctx context.Context, w *workload.Workload) (*workload.Pods, error) {
	if w.Selector == nil {
		return &workload.Pods{}, nil
	}
	matching := &client.ListOptions{Namespace: w.Namespace, LabelSelector: w.Selector}
	var pods corev1.PodList
	if err := inv.client.List(ctx, &pods, matching); err != nil {
		return nil, fmt.Errorf("listing its pods: %w", err)
	}
	// Read second, so that no pod's owner is too new to be in it.
	var replicaSets metav1.PartialObjectMetadataList
	if w.OwnsThroughReplicaSets() {
		replicaSets.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("ReplicaSetList"))
		if err := inv.client.List(ctx, &replicaSets, matching); err != nil {
			return nil, fmt.Errorf("listing its ReplicaSets: %w", err)
		}
	}
	return w.PodsAmong(pods.Items, replicaSets.Items, time.Now()), nil
}

// Refresh reads one workload from the API server, ahead of the watch.
func (inv *Inventory) Refresh(ctx context.Context, key workload.Key) error {
	return inv.workloads[key.Resource].Refresh(ctx, key.Namespace, key.Name)
}
