package workload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/controllers/internal/model/bounded"
)

// conventions are the fields that custom workloads commonly borrow from
// Deployment. One that is absent, or of another type, is taken to say nothing.
type conventions struct {
	Spec struct {
		Replicas        *int32                      `json:"replicas"`
		Selector        *metav1.LabelSelector       `json:"selector"`
		Paused          bool                        `json:"paused"`
		MinReadySeconds int32                       `json:"minReadySeconds"`
		RestartAt       string                      `json:"restartAt"`
		WorkloadRef     struct{ Kind, Name string } `json:"workloadRef"`
	} `json:"spec"`
	Status *struct {
		// Argo Rollouts writes these two as strings.
		ObservedGeneration         *intstr.IntOrString `json:"observedGeneration"`
		WorkloadObservedGeneration intstr.IntOrString  `json:"workloadObservedGeneration"`

		Replicas          *int32 `json:"replicas"`
		UpdatedReplicas   *int32 `json:"updatedReplicas"`
		ReadyReplicas     *int32 `json:"readyReplicas"`
		AvailableReplicas *int32 `json:"availableReplicas"`
		// ExpectedUpdatedReplicas is what a CloneSet's partition allows.
		ExpectedUpdatedReplicas *int32 `json:"expectedUpdatedReplicas"`
		Phase                   string `json:"phase"`
		Message                 string `json:"message"`
		Abort                   bool   `json:"abort"`
		RestartedAt             string `json:"restartedAt"`
		Conditions              []struct {
			Type, Reason, Message string
			Status                corev1.ConditionStatus
		} `json:"conditions"`
	} `json:"status"`
}

func (w *Workload) custom(o *unstructured.Unstructured) *corev1.PodTemplateSpec {
	w.Kind, w.APIVersion, w.Revision = o.GetKind(), o.GetAPIVersion(), o.GetAnnotations()[argoRevisionAnnotation]
	var c conventions
	// Decoding goes on past a field of another type.
	stated := map[string]any{"spec": o.Object["spec"], "status": o.Object["status"]}
	if err := bounded.Convert(stated, &c); errors.Is(err, bounded.ErrLimit) {
		w.Inert = err.Error()
		return nil
	}
	w.Paused, w.Desired = c.Spec.Paused, ptr.Deref(c.Spec.Replicas, 1)
	w.pods(c.Spec.Selector, w.Generation, c.Spec.MinReadySeconds)
	if w.Selector != nil && w.Selector.Empty() {
		w.Selector = nil
	}
	w.customStatus(&c)

	if from := c.Spec.WorkloadRef; w.Resource == ArgoRollouts && from.Kind == "Deployment" {
		w.TemplateFrom, w.Inert = from.Name, "its workloadRef names Deployment/"+from.Name+", which does not exist"
		return nil
	}
	var template corev1.PodTemplateSpec
	raw, _, _ := unstructured.NestedFieldNoCopy(o.Object, w.path...)
	if err := bounded.Convert(raw, &template); errors.Is(err, bounded.ErrLimit) {
		w.Inert = err.Error()
		return nil
	} else if err != nil || len(template.Spec.Containers) == 0 {
		w.Inert = fmt.Sprintf("it has no pod template at %s; check the manager's --workload-kind", strings.Join(w.path, "."))
		if c.Spec.WorkloadRef.Kind != "" {
			w.Inert = "its workloadRef names no Deployment, so Upkeep cannot reach its pod template"
		}
		return nil
	}
	return &template
}

// RunBy returns a Deployment as it stands with the Argo Rollout that runs its template. The Deployment has the template
// and the records, and mostly no pods. The Rollout has the pods.
func (w *Workload) RunBy(rollout *Workload) *Workload {
	both, runner := *w, *rollout
	runner.Mode, runner.Observed = Rolls, runner.Observed && runner.templateGeneration >= w.Generation
	both.Runner, both.Status, both.Paused = &runner, runner.Status, runner.Paused
	both.Observed, both.Revision = w.Observed && runner.Observed, w.Revision
	both.Desired, both.Total = w.Desired+runner.Desired, w.Total+runner.Total
	both.Updated, both.Available = w.Updated+runner.Updated, w.Available+runner.Available
	return &both
}

func (w *Workload) customStatus(c *conventions) {
	// Where status is silent, there is nothing to wait for.
	w.Total, w.Updated, w.Available, w.Uncounted = w.Desired, w.Desired, w.Desired, true
	status := c.Status
	if status == nil {
		w.silent = c.Spec.Replicas != nil
		return
	}
	if status.ObservedGeneration != nil {
		observed, err := strconv.ParseInt(status.ObservedGeneration.String(), 10, 64)
		w.Observed = err != nil || observed >= w.Generation
	}
	// Counts of zero are usually left out. Argo's Rollouts leave out even that of all pods.
	if status.Replicas != nil || w.Resource == ArgoRollouts && status.ObservedGeneration != nil {
		w.Total, w.Updated, w.Uncounted = ptr.Deref(status.Replicas, 0), ptr.Deref(status.UpdatedReplicas, 0), status.UpdatedReplicas == nil
		w.Available = ptr.Deref(status.AvailableReplicas, ptr.Deref(status.ReadyReplicas, 0))
	}
	if status.Phase == "Healthy" && !w.Uncounted && w.Updated >= w.Desired {
		w.Total = w.Updated // A blue-green Rollout keeps its old pods for a while, with no traffic.
	}
	w.Partition = max(0, w.Desired-ptr.Deref(status.ExpectedUpdatedReplicas, w.Desired))
	w.templateGeneration = int64(status.WorkloadObservedGeneration.IntValue())
	w.Unfinished = slices.Contains([]string{"Progressing", "Paused", "Degraded"}, status.Phase) || c.Spec.RestartAt > status.RestartedAt
	w.AtStep = status.Phase == "Paused" && !w.Paused
	for _, condition := range status.Conditions {
		w.condition(condition.Type, condition.Status, condition.Reason, condition.Message, time.Time{})
	}
	if status.Abort {
		w.GaveUp = "the rollout was aborted"
	} else if status.Phase == "Degraded" {
		w.GaveUp = cmp.Or(status.Message, status.Phase)
	}
}
