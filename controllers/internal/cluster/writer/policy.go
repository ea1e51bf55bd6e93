package writer

import (
	"context"
	"encoding/json"
	"errors"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/report"
)

// ReplaceStatus implements report.StatusWriter.
func (w *Writer) ReplaceStatus(ctx context.Context, policy *corev1.ObjectReference, status report.Status) error {
	return patchPolicy(ctx, w.State, w.Client.Status().Patch, policy, jsonpatch.NewOperation("add", "/status", status))
}

// SetFinalizers replaces a policy's finalizers, unless the policy has changed since it was read.
func (w *Writer) SetFinalizers(ctx context.Context, policy *corev1.ObjectReference, finalizers []string) error {
	return patchPolicy(ctx, w.State, w.Client.Patch, policy, jsonpatch.NewOperation("add", "/metadata/finalizers", finalizers))
}

// SetAnnotations replaces a policy's annotations, unless the policy has changed since it was read.
func (w *Writer) SetAnnotations(ctx context.Context, policy *corev1.ObjectReference, annotations map[string]string) error {
	return patchPolicy(ctx, w.State, w.Client.Patch, policy, jsonpatch.NewOperation("add", "/metadata/annotations", annotations))
}

// patchPolicy advances policy.ResourceVersion if it succeeds.
func patchPolicy[Option any](ctx context.Context, view *state.Cluster,
	send func(context.Context, client.Object, client.Patch, ...Option) error, policy *corev1.ObjectReference, change jsonpatch.Operation,
) error {
	resource := kinds.PolicyResource(policy.Kind)
	object, err := view.NewObject(ctx, state.Query{Resource: resource, Namespace: policy.Namespace, Name: policy.Name})
	precondition := jsonpatch.NewOperation("replace", "/metadata/resourceVersion", policy.ResourceVersion)
	body, encodeErr := json.Marshal([]jsonpatch.Operation{precondition, change})
	if err = errors.Join(err, encodeErr); err == nil {
		err = send(ctx, object, client.RawPatch(types.JSONPatchType, body))
	}
	if err == nil {
		policy.ResourceVersion = object.GetResourceVersion()
		view.Update(resource, object)
	}
	return err
}
