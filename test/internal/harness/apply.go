package harness

import (
	"cmp"
	"context"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// Apply is TryApply for manifests that have to be accepted. It looks for unknown fields itself, since kubectl would
// spend five sixths of its time reading the OpenAPI schemas.
//
// Starting kubectl costs more than most specs' own work. So where all that it would do is create objects, or send a
// plain merge patch, the same requests are made from here. A workload is always updated by kubectl itself.
func (n Namespace) Apply(manifests string, flags ...string) {
	GinkgoHelper()
	strict := serializer.NewCodecFactory(Client.Scheme(), serializer.EnableStrict).UniversalDeserializer()
	var writes []func() error
	direct := len(flags) == 0 && n.User.Kubeconfig == Cluster.Kubeconfig
	for document := range strings.SplitSeq("\n"+manifests, "\n---") {
		_, _, err := strict.Decode([]byte("---\n"+document), nil, nil)
		Expect(runtime.IsStrictDecodingError(err)).To(BeFalse(), "%v", err)
		if direct && strings.TrimSpace(document) != "" {
			write := n.plainApply(document)
			writes, direct = append(writes, write), write != nil
		}
	}
	if !direct {
		Expect(n.TryApply(manifests, append(flags, "--validate=false")...)).Error().NotTo(HaveOccurred())
		return
	}
	for _, write := range writes {
		Expect(write()).To(Succeed())
	}
}

// plainApply returns the request that a client-side apply would make, or nil if that takes kubectl.
func (n Namespace) plainApply(document string) func() error {
	ctx, owner := context.Background(), client.FieldOwner("kubectl-client-side-apply")
	object := &unstructured.Unstructured{}
	if yaml.Unmarshal([]byte(document), object) != nil {
		return nil
	}
	if namespaced, _ := Client.IsObjectNamespaced(object); !namespaced {
		return nil
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), n.Name))
	stated, _ := object.MarshalJSON() // It was just decoded.
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{corev1.LastAppliedConfigAnnotation: string(stated)}))

	live := object.DeepCopy()
	mergesPlainly := object.GetAPIVersion() == v1alpha1.GroupVersion.String() ||
		slices.Contains([]string{"ConfigMap", "Secret"}, object.GetKind())
	switch err := Refresh(live); {
	case apierrors.IsNotFound(err):
		return func() error { return Client.Create(ctx, object, owner) }
	case err != nil || !mergesPlainly:
		return nil
	}
	modified, _ := object.MarshalJSON()
	current, _ := live.MarshalJSON()
	original := []byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(original, modified, current)
	if err != nil {
		return nil
	}
	return func() error { return Client.Patch(ctx, live, client.RawPatch(types.MergePatchType, patch), owner) }
}
