// Package health says whether an object of any kind is ready to be relied on. A workload is judged by package workload,
// as its rollouts are, and anything else by kstatus.
package health

import (
	"slices"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Problem says why an object is not healthy.
type Problem struct {
	// Failed means that waiting is not expected to help.
	Failed bool
	// Detail may be empty. It never has a custom resource's own words, which its readers may have no right to.
	Detail string
	// Until is when it may end though nothing else changes, or zero.
	Until time.Time
}

var statusless = []schema.GroupKind{
	{Kind: "ConfigMap"}, {Kind: "Secret"}, {Kind: "ServiceAccount"}, {Kind: "Endpoints"},
	{Group: "rbac.authorization.k8s.io", Kind: "Role"}, {Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"},
}

// Applies reports whether objects of a kind can be unhealthy, and so must be read whole.
func Applies(kind schema.GroupKind) bool { return !slices.Contains(statusless, kind) }

// Object is an object that states its kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// Check returns nil for an object that is healthy. w is its snapshot, if its kind is a known kind of workload.
// It may drop the object's managedFields.
func Check(object Object, w *workload.Workload) *Problem {
	if custom, ok := object.(*unstructured.Unstructured); ok {
		w = AsWorkload(custom, w)
	}
	switch {
	case !Applies(object.GetObjectKind().GroupVersionKind().GroupKind()):
	case w == nil || w.Mode == workload.NextRun:
		object.SetManagedFields(nil)                                             // They are most of the cost of converting.
		fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // API types always convert.
		return byKstatus(&unstructured.Unstructured{Object: fields})
	default:
		if why, failed := w.Unhealthy(); why != "" {
			return &Problem{Failed: failed, Detail: why}
		}
	}
	return nil
}

// AsWorkload returns a custom resource's snapshot: the given one, or else one by its shape. It is nil for what runs no pods.
func AsWorkload(object *unstructured.Unstructured, declared *workload.Workload) *workload.Workload {
	if declared == nil && RunsPods(object) {
		return workload.Of(workload.Kind{Path: []string{"spec", "template"}}, object)
	}
	return declared
}

// OfPods judges a workload by its pods, as a rollout does, since one with no readiness probe is available between its crashes.
// Some pod has to have been ready for stableFor. It returns nil for a workload that is healthy.
func OfPods(w *workload.Workload, pods []workload.Pod, stableFor time.Duration, now time.Time) *Problem {
	if w.Mode >= workload.NextRun || w.Desired == 0 {
		return nil
	}
	serving := w.Serving(pods, 0, now)
	if at := slices.IndexFunc(pods, func(pod workload.Pod) bool { return pod.CrashLooping(now) }); at >= 0 && serving.Count < w.Desired {
		return &Problem{Detail: "pod " + pods[at].Name + " has crashed", Until: serving.RecheckAt}
	}
	if stable := w.Serving(pods, stableFor, now); stable.Count == 0 {
		return &Problem{Detail: "its pods have only just become ready", Until: stable.RecheckAt}
	}
	return nil
}

// RunsPods knows a workload whose kind was not declared to the manager, such as a CloneSet, by its shape.
func RunsPods(object *unstructured.Unstructured) bool {
	has := func(path ...string) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
		return found
	}
	replicated := has("spec", "replicas") || has("status", "replicas")
	return replicated && has("spec", "template", "spec", "containers") || has("spec", "workloadRef")
}

func byKstatus(object *unstructured.Unstructured) *Problem {
	if object.GetKind() == "PersistentVolumeClaim" && awaitsConsumer(object) {
		return nil
	}
	switch result, err := status.Compute(object); {
	case err != nil:
		return &Problem{Detail: "its status cannot be understood"}
	case result.Status == status.CurrentStatus:
		return nil
	case status.GetLegacyConditionsFn(object) == nil:
		return &Problem{Failed: result.Status == status.FailedStatus}
	default:
		return &Problem{Failed: result.Status == status.FailedStatus, Detail: result.Message}
	}
}

// awaitsConsumer reports whether a claim is pending only because no pod has needed it yet.
// Once its class sets to work, Kubernetes notes the provisioner on it.
func awaitsConsumer(claim *unstructured.Unstructured) bool {
	return status.GetStringField(claim.Object, ".status.phase", "") == "Pending" &&
		status.GetStringField(claim.Object, ".spec.storageClassName", "") != "" &&
		claim.GetAnnotations()["volume.kubernetes.io/storage-provisioner"] == ""
}
