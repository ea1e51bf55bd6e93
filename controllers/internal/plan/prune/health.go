package prune

import (
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Unhealthy says why an object is not healthy.
type Unhealthy struct {
	// failed means that waiting is not expected to help.
	failed bool
	detail string
}

func (u *Unhealthy) describe(o *Member) string {
	if u.detail == "" {
		return o.Ref.String()
	}
	return fmt.Sprintf("%s (%s)", o.Ref, u.detail)
}

var (
	statefulSetKind = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}

	statusless = []schema.GroupKind{
		{Kind: "ConfigMap"}, secretKind, {Kind: "ServiceAccount"}, endpointsKind,
		{Group: "rbac.authorization.k8s.io", Kind: "Role"}, {Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"},
	}
)

// HasHealth reports whether objects of a kind can be unhealthy, and so must be read whole.
func HasHealth(kind schema.GroupKind) bool { return !slices.Contains(statusless, kind) }

// CheckHealth judges an object as kstatus does, and returns nil if it is healthy.
func CheckHealth(object *unstructured.Unstructured) *Unhealthy {
	kind := object.GroupVersionKind().GroupKind()
	if kind == claimKind && awaitsConsumer(object) {
		return nil
	}
	result, err := status.Compute(object)
	if err != nil {
		return &Unhealthy{detail: "its status cannot be understood"}
	}
	if result.Status == status.CurrentStatus {
		// kstatus calls a StatefulSet with OnDelete current, whatever its pods do.
		wanted, ready := status.GetIntField(object.Object, ".spec.replicas", 1), status.GetIntField(object.Object, ".status.readyReplicas", 0)
		if kind == statefulSetKind && ready < wanted {
			return &Unhealthy{detail: fmt.Sprintf("Ready: %d/%d", ready, wanted)}
		}
		return nil
	}
	unhealthy := &Unhealthy{failed: result.Status == status.FailedStatus}
	if status.GetLegacyConditionsFn(object) != nil {
		// A custom resource's own words are not repeated to those who may only read the PruneSet.
		unhealthy.detail = result.Message
	}
	return unhealthy
}

// awaitsConsumer reports whether a claim is pending only because no pod has needed it yet.
// Once its class sets to work, Kubernetes notes the provisioner on it.
func awaitsConsumer(claim *unstructured.Unstructured) bool {
	return status.GetStringField(claim.Object, ".status.phase", "") == "Pending" &&
		status.GetStringField(claim.Object, ".spec.storageClassName", "") != "" &&
		claim.GetAnnotations()["volume.kubernetes.io/storage-provisioner"] == ""
}
