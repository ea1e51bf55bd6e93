package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// conventions are the fields that custom workloads commonly borrow from
// Deployment. One that is absent, or of another type, is taken to say nothing.
type conventions struct {
	Spec struct {
		Replicas        *int32                `json:"replicas"`
		Selector        *metav1.LabelSelector `json:"selector"`
		Paused          bool                  `json:"paused"`
		MinReadySeconds int32                 `json:"minReadySeconds"`
		RestartAt       string                `json:"restartAt"`
	} `json:"spec"`
	Status *struct {
		// Argo Rollouts writes this as a string.
		ObservedGeneration *intstr.IntOrString `json:"observedGeneration"`
		Replicas           *int32              `json:"replicas"`
		UpdatedReplicas    *int32              `json:"updatedReplicas"`
		ReadyReplicas      *int32              `json:"readyReplicas"`
		AvailableReplicas  *int32              `json:"availableReplicas"`
		Phase              string              `json:"phase"`
		RestartedAt        string              `json:"restartedAt"`
		Conditions         []struct {
			Type    string `json:"type"`
			Status  string `json:"status"`
			Message string `json:"message"`
		} `json:"conditions"`
	} `json:"status"`
}

func (w *Workload) custom(o *unstructured.Unstructured) *corev1.PodTemplateSpec {
	w.Kind, w.APIVersion = o.GetKind(), o.GetAPIVersion()
	var template corev1.PodTemplateSpec
	raw, _, _ := unstructured.NestedFieldNoCopy(o.Object, w.path...)
	if err := recode(raw, &template); err != nil || len(template.Spec.Containers) == 0 {
		w.Inert = fmt.Sprintf("it has no pod template at %s; check the manager's --workload-kind", strings.Join(w.path, "."))
		return nil
	}
	var c conventions
	_ = recode(o.Object, &c) // Decoding goes on past a field of another type.
	w.Paused, w.Desired = c.Spec.Paused, ptr.Deref(c.Spec.Replicas, 1)
	w.pods(c.Spec.Selector, w.Generation, c.Spec.MinReadySeconds)
	if w.Selector != nil && w.Selector.Empty() {
		w.Selector = nil
	}
	w.customStatus(&c)
	return &template
}

func (w *Workload) customStatus(c *conventions) {
	// Where status is silent, there is nothing to wait for.
	w.Total, w.Updated, w.Available = w.Desired, w.Desired, w.Desired
	status := c.Status
	if status == nil {
		return
	}
	if status.ObservedGeneration != nil {
		observed, err := strconv.ParseInt(status.ObservedGeneration.String(), 10, 64)
		w.Observed = err != nil || observed >= w.Generation
	}
	if status.Replicas != nil {
		// Counts of zero are usually left out.
		w.Total, w.Updated = *status.Replicas, ptr.Deref(status.UpdatedReplicas, 0)
		w.Available = ptr.Deref(status.AvailableReplicas, ptr.Deref(status.ReadyReplicas, 0))
	}
	w.Unfinished = slices.Contains([]string{"Progressing", "Paused", "Degraded"}, status.Phase) || c.Spec.RestartAt > status.RestartedAt
	for _, condition := range status.Conditions {
		holds := condition.Status == string(metav1.ConditionTrue)
		switch {
		case condition.Type == "Ready" && !holds:
			w.Unfinished, w.Available = true, 0
		case holds && (condition.Type == "ReplicaFailure" || condition.Type == "Stalled"):
			w.Failure = condition.Message
		}
	}
}

func recode[From, To any](from From, to *To) error {
	encoded, err := json.Marshal(from)
	return cmp.Or(err, json.Unmarshal(encoded, to))
}
