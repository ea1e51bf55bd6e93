package injection

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/bounded"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
)

// Pinner decides about pinned config.
type Pinner interface {
	// Concerns reports whether some policy in a namespace pins.
	Concerns(namespace string) bool
	PinTemplate(ctx context.Context, write reload.Admission) (pins string, warnings []string, err error)
	// PinPod alters the pod, whether or not it fails.
	PinPod(ctx context.Context, pod *corev1.Pod, dryRun bool) error
}

// pin returns an object with its pins, or with its references rewritten by them.
func (h *handler) pin(ctx context.Context, kind workload.Kind, request *admissionv1.AdmissionRequest, raw []byte) (change, error) {
	mentioned := bytes.Contains(raw, []byte(v1alpha1.PinsAnnotation)) || bytes.Contains(request.OldObject.Raw, []byte(v1alpha1.PinsAnnotation))
	switch {
	case kind.Resource == kinds.Pods && mentioned:
		return h.pinPod(ctx, request, raw)
	case workload.Immutable(kind.Resource) || !mentioned && !h.pinner.Concerns(request.Namespace):
		return change{}, nil
	}
	written, spec, err := h.decodeWithSpec(kind, request, raw)
	if err != nil || written.Mode >= workload.NextRun {
		return change{}, err
	}
	write := reload.Admission{Workload: h.State.AsJoined(written), Spec: spec}
	if request.Operation == admissionv1.Update {
		if write.Stored, write.StoredSpec, err = h.decodeWithSpec(kind, request, request.OldObject.Raw); err != nil {
			return change{}, err
		}
	}
	pins, warnings, err := h.pinner.PinTemplate(ctx, write)
	if err != nil {
		return change{}, err
	}
	return change{written.PinOperations(pins), warnings}, nil
}

// decodeWithSpec also returns a hash of the pod spec.
func (h *handler) decodeWithSpec(
	kind workload.Kind, request *admissionv1.AdmissionRequest, raw []byte,
) (*workload.Workload, string, error) {
	w, err := h.decode(kind, request, raw)
	if err != nil {
		return nil, "", err
	}
	var whole unstructured.Unstructured
	err = json.Unmarshal(raw, &whole.Object) // It has been found to be within the limits.
	spec, _, _ := unstructured.NestedFieldNoCopy(whole.Object, slices.Concat(kind.Path, []string{"spec"})...)
	return w, workload.Hash(spec), err
}

func (h *handler) pinPod(ctx context.Context, request *admissionv1.AdmissionRequest, raw []byte) (change, error) {
	var pod corev1.Pod
	if err := bounded.Unmarshal(raw, &pod); err != nil {
		return change{}, err
	}
	// Both are encoded here, so that they differ in the references alone.
	pod.Namespace = request.Namespace
	before, beforeErr := json.Marshal(&pod)
	unpinned := h.pinner.PinPod(ctx, &pod, ptr.Deref(request.DryRun, false))
	after, afterErr := json.Marshal(&pod)
	operations, err := jsonpatch.CreatePatch(before, after)
	return change{operations: operations}, errors.Join(unpinned, beforeErr, afterErr, err)
}
