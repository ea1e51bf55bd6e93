package writer

import (
	"context"
	"encoding/json"
	"fmt"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/report"
)

// ReplaceStatus implements report.StatusWriter.
func (w *Writer) ReplaceStatus(ctx context.Context, policy *corev1.ObjectReference, status report.Status) error {
	return w.patchPolicy(policy, jsonpatch.NewOperation("add", "/status", status), func(object client.Object, patch client.Patch) error {
		return w.Client.Status().Patch(ctx, object, patch)
	})
}

// SetFinalizers replaces a policy's finalizers, unless the policy has changed since it was read.
func (w *Writer) SetFinalizers(ctx context.Context, policy *corev1.ObjectReference, finalizers []string) error {
	return w.patchPolicy(policy, jsonpatch.NewOperation("add", "/metadata/finalizers", finalizers), func(object client.Object, patch client.Patch) error {
		return w.Client.Patch(ctx, object, patch)
	})
}

// patchPolicy advances policy.ResourceVersion if it succeeds.
func (w *Writer) patchPolicy(policy *corev1.ObjectReference, change jsonpatch.Operation, send func(client.Object, client.Patch) error) error {
	body, err := json.Marshal([]jsonpatch.Operation{jsonpatch.NewOperation("replace", "/metadata/resourceVersion", policy.ResourceVersion), change})
	if err != nil {
		return fmt.Errorf("encoding the patch: %w", err)
	}
	// Unstructured, so that a policy whose spec cannot be decoded can still be written to.
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(policy.GroupVersionKind())
	object.SetNamespace(policy.Namespace)
	object.SetName(policy.Name)
	if err := send(object, client.RawPatch(types.JSONPatchType, body)); err != nil {
		return err
	}
	policy.ResourceVersion = object.GetResourceVersion()
	w.State.Update(kinds.PolicyResource(policy.Kind), object)
	return nil
}
