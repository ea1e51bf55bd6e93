package prune_test

import (
	"context"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

// restoreInto copies the PruneSet and its ConfigMaps as a backup tool does: in an order of its own, and with nothing
// that the server assigned.
func (a app) restoreInto(ctx context.Context, target app) {
	GinkgoHelper()
	var list unstructured.UnstructuredList
	Expect(list.UnmarshalJSON([]byte(a.MustKubectl("get", "prunesets,configmaps", "-o=json", "--field-selector=metadata.name!=kube-root-ca.crt")))).To(Succeed())
	for _, object := range slices.Backward(list.Items) {
		delete(object.Object, "status")
		object.SetNamespace(target.Name)
		object.SetUID("")
		object.SetResourceVersion("")
		object.SetCreationTimestamp(metav1.Time{})
		Expect(harness.Client.Create(ctx, &object)).To(Succeed())
	}
}

var _ = Describe("A set with commit hashes", func() {
	var a app
	BeforeEach(func() { a = newApp() })

	It("keeps after a restore what it was keeping, and prunes on", func(ctx context.Context) {
		for _, version := range []string{"aaa", "bbb"} {
			a.apply(configMap(version, version))
			a.declare(version, "cm", "keep: 1")
			a.rest()
		}
		a.apply(configMap("ccc", "ccc"))
		kept := map[string]string{"ConfigMap/aaa": "Retained", "ConfigMap/ccc": "Newer"}
		a.expect(Equal(kept))
		Eventually(func() string { a.reasons(); return a.set.Annotations[v1alpha1.CheckpointAnnotation] }).Should(ContainSubstring("ccc"))

		restored := newApp()
		a.restoreInto(ctx, restored)
		restored.expect(Equal(kept))
		restored.declare("ccc", "cm", "keep: 1")
		Eventually(restored.configMaps).Should(ConsistOf("bbb", "ccc"))
	})

	It("that is new, and names the hash of a leftover, keeps the live release", func() {
		a.apply(configMap("leftover", "f00d"), configMap("live", "beef"), deployment("web", "beef", "live"))
		a.AwaitPods("run=web", 1)
		a.declare("f00d", "cm, deploy")
		a.expect(Equal(map[string]string{"ConfigMap/live": "Newer", "Deployment/web": "Newer"}))
	})
})
