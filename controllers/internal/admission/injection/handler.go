// Package injection is the mutating webhook that gives workloads their volumes as they are written. It decides nothing
// itself: package volume does, with the reconciler's checks and merge. It allows every write, and makes none.
package injection

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/model/bounded"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/volume"
)

const (
	// deadline leaves time to answer within the three seconds after which the API server goes on without us.
	deadline = 2 * time.Second
	// A patch that has passed its dry run in a namespace is not tried there again for verifiedFor.
	verifiedFor = 10 * time.Minute
	maxVerified = 4096
)

type handler struct {
	cluster.Shared
	scheme   *runtime.Scheme
	verified *cache.LRUExpireCache
}

func newHandler(shared cluster.Shared) *handler {
	return &handler{Shared: shared, scheme: shared.Writer.Client.Scheme(), verified: cache.NewLRUExpireCache(maxVerified)}
}

// Handle implements admission.Handler.
func (h *handler) Handle(ctx context.Context, request admission.Request) (response admission.Response) {
	defer func() {
		// controller-runtime would answer a panic with a refusal.
		if cause := recover(); cause != nil {
			log.FromContext(ctx).Error(fmt.Errorf("%v", cause), "Observed a panic")
			response = admission.Allowed("")
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	response = admission.Allowed("")
	if err := h.inject(ctx, &request.AdmissionRequest, &response); err != nil {
		response.Warnings = []string{"Upkeep adds no volumes now: " + err.Error()}
	}
	return response
}

func (h *handler) inject(ctx context.Context, request *admissionv1.AdmissionRequest, response *admission.Response) error {
	kind, concerned := h.kindOf(request)
	if !concerned || !h.Injection {
		return nil
	}
	patches := h.State.Policies(kinds.VolumeKinds, request.Namespace)
	if len(patches) == 0 {
		return nil
	}
	written, err := h.decode(kind, request, request.Object.Raw)
	if err != nil {
		return err
	}
	write := volume.Admission{Workload: h.State.AsJoined(written)}
	if request.Operation == admissionv1.Update {
		if write.Stored, err = h.decode(kind, request, request.OldObject.Raw); err != nil {
			return err
		}
	}
	if readable, _ := h.State.Readable(request.Namespace); !readable {
		return state.ErrSyncing
	}
	view := &catalog{Cluster: h.State, source: func(o refs.Object) *config.Source { return h.State.LiveSource(ctx, request.Namespace, o) }}
	if len(h.State.List(kinds.ClusterVolumePatches, "")) > 0 {
		if view.labels, err = h.State.LiveNamespaceLabels(ctx, request.Namespace); err != nil {
			return err
		}
	}
	planners := make([]*volume.Planner, len(patches))
	for i, patch := range patches {
		planners[i] = volume.NewPlanner(patch, volume.Setting{Known: h.State.WorkloadKinds, Injection: true}, view)
	}
	write.Verify = func(p *volume.Planner) error { return h.verify(ctx, request.Namespace, p) }

	var edit *workload.Edit
	edit, response.Warnings = write.Inject(planners)
	if edit != nil {
		response.Patches = written.Operations(edit)
	}
	return nil
}

// kindOf reports false for a write that the webhook has no part in. Under OLM, its configuration cannot leave these out.
func (h *handler) kindOf(request *admissionv1.AdmissionRequest) (workload.Kind, bool) {
	var options metav1.UpdateOptions
	_ = json.Unmarshal(request.Options.Raw, &options) // With none, the write is not the manager's.
	if options.FieldManager == v1alpha1.FieldManager || request.SubResource != "" ||
		request.Namespace == metav1.NamespaceSystem || h.State.IsSystemNamespace(request.Namespace) {
		return workload.Kind{}, false
	}
	resource := schema.GroupResource{Group: request.Resource.Group, Resource: request.Resource.Resource}
	for _, kind := range append([]workload.Kind{workload.JobKind, workload.PodKind}, h.State.WorkloadKinds...) {
		if kind.Resource == resource {
			return kind, request.Operation == admissionv1.Create || request.Operation == admissionv1.Update && !workload.Immutable(resource)
		}
	}
	return workload.Kind{}, false
}

func (h *handler) decode(kind workload.Kind, request *admissionv1.AdmissionRequest, raw []byte) (*workload.Workload, error) {
	object, err := bounded.UnmarshalObject(bounded.MaxValues, raw, func() client.Object {
		registered, _ := h.scheme.New(schema.GroupVersionKind(request.Kind))
		if object, builtin := registered.(client.Object); builtin {
			return object
		}
		return &unstructured.Unstructured{}
	})
	if err != nil {
		return nil, fmt.Errorf("reading the %s: %w", request.Kind.Kind, err)
	}
	object.SetNamespace(request.Namespace)
	return workload.Of(kind, object), nil
}

// verify keeps only successes, so that a patch that has been put right works at once.
func (h *handler) verify(ctx context.Context, namespace string, planner *volume.Planner) error {
	namespaceLabels, _ := h.State.NamespaceLabels(namespace) // They say which Pod Security level is enforced.
	key := [...]string{planner.ID(), namespace, namespaceLabels.String()}
	if _, passed := h.verified.Get(key); passed {
		return nil
	}
	result, err := h.Writer.DryRunTemplate(ctx, namespace, planner.Sample())
	if err == nil {
		err = planner.VerifySample(result)
	}
	if err == nil {
		h.verified.Add(key, true, verifiedFor)
	}
	return err
}

// catalog is the view of one namespace, with what it lacks read from the API server. One kubectl apply can create a
// namespace, a ConfigMap and a Job faster than the watches tell of them, and a Job gets no second chance.
type catalog struct {
	*state.Cluster
	labels labels.Set
	source func(refs.Object) *config.Source
}

func (c *catalog) NamespaceLabels(string) (labels.Set, bool) { return c.labels, c.labels != nil }

func (c *catalog) Source(_ string, object refs.Object) *config.Source { return c.source(object) }
