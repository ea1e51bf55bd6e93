// Package admission watches over the ValidatingAdmissionPolicies which ensure that a policy grants no more than its
// author has. They are written in gen.
package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/config/admission"
)

// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingadmissionpolicies;validatingadmissionpolicybindings,verbs=list;watch

// A vector with no labels has no series until it is set, so a replica that does not know stays silent.
var installed = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "upkeep_admission_policies_installed",
	Help: "1 if the admission policies that check a policy's author are all present, 0 if not.",
}, nil)

const (
	policyKind, bindingKind = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
	risk                    = "whoever may write a policy can use the manager's rights"
)

type watcher struct {
	client  client.Client
	objects []*unstructured.Unstructured
	install bool
}

// Setup reports on the admission policies for as long as mgr runs. With install, it applies them before it returns,
// and again whenever they are changed or removed.
func Setup(ctx context.Context, mgr manager.Manager, install bool) error {
	w := watcher{client: mgr.GetClient(), install: install}
	for _, document := range strings.Split(admission.Policies, "\n---\n")[1:] {
		object := &unstructured.Unstructured{}
		utilruntime.Must(yaml.Unmarshal([]byte(document), object))
		w.objects = append(w.objects, object)
	}
	if install {
		if err := w.apply(ctx); err != nil {
			return err
		}
	}
	// A watch that can never list would keep the manager from starting.
	list := func(kind string) error {
		return mgr.GetAPIReader().List(ctx, &metav1.PartialObjectMetadataList{TypeMeta: typeOf(kind + "List")}, client.Limit(1))
	}
	switch err := cmp.Or(list(policyKind), list(bindingKind)); {
	case apierrors.IsForbidden(err):
		mgr.GetLogger().Info("Warning: not allowed to see whether the admission policies are installed; without them, " + risk)
		return nil
	case meta.IsNoMatchError(err):
		installed.WithLabelValues().Set(0)
		mgr.GetLogger().Info("Warning: admission policies need Kubernetes 1.30; without them, " + risk)
		return nil
	case err != nil:
		return fmt.Errorf("looking for the admission policies: %w", err)
	}
	return w.register(mgr)
}

func (w watcher) register(mgr manager.Manager) error {
	enqueue := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, changed client.Object) []reconcile.Request {
		if slices.ContainsFunc(w.objects, func(o *unstructured.Unstructured) bool { return o.GetName() == changed.GetName() }) {
			return []reconcile.Request{{}}
		}
		return nil
	})
	atStart := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		queue.Add(reconcile.Request{})
		return nil
	})
	return builder.ControllerManagedBy(mgr).Named("admission").
		Watches(&metav1.PartialObjectMetadata{TypeMeta: typeOf(policyKind)}, enqueue).
		Watches(&metav1.PartialObjectMetadata{TypeMeta: typeOf(bindingKind)}, enqueue).
		WithEventFilter(predicate.GenerationChangedPredicate{}).
		WatchesRawSource(atStart).
		Complete(w)
}

// Reconcile looks at all the objects, whichever changed.
func (w watcher) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var missing []string
	for _, object := range w.objects {
		err := w.client.Get(ctx, client.ObjectKeyFromObject(object), &metav1.PartialObjectMetadata{TypeMeta: typeOf(object.GetKind())})
		if apierrors.IsNotFound(err) {
			missing = append(missing, object.GetKind()+"/"+object.GetName())
		} else if err != nil {
			return reconcile.Result{}, err
		}
	}
	if len(missing) > 0 {
		installed.WithLabelValues().Set(0)
		log.FromContext(ctx).Info("Warning: admission policies are missing, so "+risk+"; apply config/admission", "missing", missing)
	} else {
		installed.WithLabelValues().Set(1)
	}
	if w.install {
		return reconcile.Result{}, w.apply(ctx)
	}
	return reconcile.Result{}, nil
}

func (w watcher) apply(ctx context.Context) error {
	for _, object := range w.objects {
		// Apply overwrites its argument with the server's answer.
		if err := w.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.ForceOwnership); err != nil {
			return fmt.Errorf("installing %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func typeOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: kind}
}
