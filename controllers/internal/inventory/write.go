package inventory

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/controllers/internal/refs"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

// +kubebuilder:rbac:groups=apps,resources=deployments;statefulsets;daemonsets;replicasets,verbs=patch
// +kubebuilder:rbac:groups=batch,resources=cronjobs,verbs=patch
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups="",resources=pods,verbs=delete

// evictionPatience cuts short client-go, which would sit out each Retry-After of a disruption budget.
const evictionPatience = 5 * time.Second

// Edit writes to a workload, unless it has changed since the snapshot. The inventory has the result on return.
func (inv *Inventory) Edit(ctx context.Context, w *workload.Workload, edit *workload.Edit) error {
	written, err := inv.patch(ctx, w, edit, w.Patch)
	if err == nil {
		inv.workloads[w.Resource].Update(written)
	}
	return err
}

// renderer turns an edit into the body of a request.
type renderer func(*workload.Edit) (types.PatchType, []byte, error)

func (inv *Inventory) patch(
	ctx context.Context, w *workload.Workload, edit *workload.Edit, render renderer, options ...client.PatchOption,
) (client.Object, error) {
	object, err := inv.workloads[w.Resource].NewObject(w.Namespace, w.Name)
	if err != nil {
		return nil, err
	}
	patchType, body, err := render(edit)
	if err != nil {
		return nil, err
	}
	if err := inv.client.Patch(ctx, object, client.RawPatch(patchType, body), options...); err != nil {
		return nil, fmt.Errorf("patching it: %w", err)
	}
	return object, nil
}

// Evict asks for a pod's eviction, which a disruption budget may refuse.
func (inv *Inventory) Evict(ctx context.Context, namespace string, pod workload.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, evictionPatience)
	defer cancel()
	name := metav1.ObjectMeta{Namespace: namespace, Name: pod.Name}
	eviction := &policyv1.Eviction{ObjectMeta: name, DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID))}
	if err := inv.client.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: name}, eviction); err != nil {
		return fmt.Errorf("evicting pod %s: %w", pod.Name, err)
	}
	return nil
}

// Delete deletes a pod, unless it has changed since it was read: it may have become ready.
func (inv *Inventory) Delete(ctx context.Context, namespace string, pod workload.Pod) error {
	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod.Name}}
	if err := inv.client.Delete(ctx, object, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}); err != nil {
		return fmt.Errorf("deleting pod %s: %w", pod.Name, err)
	}
	return nil
}

// AssumeSource has the inventory hold a ConfigMap, Secret or claim as if it had just been written. It is for previews.
func (inv *Inventory) AssumeSource(kind refs.Kind, object client.Object) {
	inv.sources[kind].Assume(object)
}

// AssumeNamespace gives an inventory of limited scope a namespace's labels. It is for previews.
func (inv *Inventory) AssumeNamespace(namespace client.Object) {
	if inv.namespaces == nil {
		inv.mirrorNamespaces()
	}
	inv.namespaces.Assume(namespace)
}

// AssumeWorkload is AssumeSource for a workload of one of Kinds.
func (inv *Inventory) AssumeWorkload(resource schema.GroupResource, object client.Object) {
	inv.workloads[resource].Assume(object)
}
