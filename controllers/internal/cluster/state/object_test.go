package state_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/prune"
)

const (
	tinyVolumes  = `"volumes":[{"name":"scratch","emptyDir":{"sizeLimit":"1e-999999999"}}]`
	tinyTemplate = `{"spec":{"template":{"spec":{"containers":[{"name":"main"}],` + tinyVolumes + `}}}}`
)

// projectEverywhere puts some JSON in each place where a projection decodes what a user wrote.
func projectEverywhere(text string) map[schema.GroupResource]*state.Object {
	view := state.New(nil, nil, clock.RealClock{}, state.Options{
		CustomKinds: []workload.Kind{{Resource: workload.ArgoRollouts, Path: []string{"spec", "template"}}},
	})
	metadata := metav1.ObjectMeta{
		Name: "it", Labels: map[string]string{"app": "it"},
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "upkeep", Time: new(metav1.Now()), FieldsV1: metav1.NewFieldsV1(text)}},
		Annotations: map[string]string{
			corev1.LastAppliedConfigAnnotation: text, v1alpha1.VolumeRecordAnnotation: text, v1alpha1.ReloadProgressAnnotation: text,
			v1alpha1.HistoryEntryAnnotation: text, v1alpha1.FreezeUntilAnnotation: text,
		},
	}
	owned := *metadata.DeepCopy()
	owned.OwnerReferences = []metav1.OwnerReference{{Controller: new(true)}}
	objects := map[schema.GroupResource]client.Object{
		workload.Deployments: &appsv1.Deployment{ObjectMeta: metadata}, kinds.Pods: &corev1.Pod{ObjectMeta: owned},
		kinds.Secrets: &corev1.Secret{ObjectMeta: metadata, Type: v1alpha1.HistorySecretType}, kinds.Namespaces: &corev1.Namespace{ObjectMeta: metadata},
		kinds.ConfigMaps:                       &corev1.ConfigMap{ObjectMeta: metadata},
		appsv1.Resource("controllerrevisions"): &appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: []byte(text)}},
	}
	for resource, kind := range map[schema.GroupResource]string{
		kinds.VolumePatches: "VolumePatch", kinds.ClusterReloadPolicies: "ClusterReloadPolicy", kinds.PruneSets: "PruneSet",
		workload.ArgoRollouts: "Rollout", prune.Gateways: "Gateway", {Group: "apps.kruise.io", Resource: "clonesets"}: "CloneSet",
	} {
		custom := &unstructured.Unstructured{}
		if custom.UnmarshalJSON([]byte(`{"kind":"x",`+strings.TrimPrefix(text, "{"))) == nil {
			custom.Object["metadata"] = map[string]any{"name": "it", "labels": map[string]any{"app": "it"}}
			custom.SetGroupVersionKind(schema.GroupVersionKind{Group: resource.Group, Version: "v1", Kind: kind})
			objects[resource] = custom
		}
	}
	projections := map[schema.GroupResource]*state.Object{}
	for resource, object := range objects {
		projections[resource] = view.Project(resource, object)
	}
	return projections
}

func TestACostlyQuantityStallsOnlyItsOwnObject(t *testing.T) {
	g := NewWithT(t)
	g.Expect(projectEverywhere(`{"spec":{` + tinyVolumes + `}}`)[kinds.VolumePatches].Policy.Invalid).To(MatchError(ContainSubstring("spec.volumes[0]")))
	all := projectEverywhere(tinyTemplate)
	g.Expect(all[workload.ArgoRollouts].Workload.Inert).To(ContainSubstring("quantity"))
	g.Expect(all[workload.Deployments].Workload.OwnerApplied).To(ConsistOf(workload.Part{Name: "scratch"}))
}

// FuzzProject runs in an informer's goroutine, where a panic or a hang would stop the manager for all.
func FuzzProject(f *testing.F) {
	for _, seed := range []string{
		tinyTemplate, `{"spec":{` + tinyVolumes + `}}`, `{"v":1,"id":1,"kind":"ConfigMap","knownBad":[[]]}`,
		`{"f:spec":{"f:template":{"f:spec":{"f:volumes":{"k:{\"name\":\"a\"}":{}}}}},"f:data":{"f:a":{}}}`,
		`{"spec":{"replicas":1,"selector":{"matchLabels":{"a":"b"}},"workloadRef":{"kind":"Deployment"}},"status":{"observedGeneration":"x","conditions":[{}]}}`,
		`{"spec":{"targets":[{}],"sources":{"include":[{"selector":{}}]},"namespaceSelector":{},"version":1,"listeners":[{"tls":{}}]}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for resource, o := range projectEverywhere(text) {
			if (o.Policy != nil) != (resource.Group == v1alpha1.GroupVersion.Group) {
				t.Errorf("%s has the policy %v", resource, o.Policy)
			}
		}
	})
}
