package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

// pending is a PruneSet whose one old ConfigMap waits for approval, and those ConfigMaps.
func pending(name string) string {
	versioned := func(version string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s-%s, labels: {set: %[1]s, version: '%[2]s'}}}", name, version)
	}
	return harness.Documents(versioned("1"), versioned("2"),
		harness.Policy("PruneSet", name, "selector: {matchLabels: {set: "+name+"}}, kinds: [cm, deploy], version: 2, approval: Manual, gracePeriod: 0s"))
}

var _ = Describe("PruneSets with pending plans", func() {
	It("cost no request at the start, nor when pods come and go", func(ctx context.Context) {
		a := newApp()
		var sets []string
		for i := range 10 {
			sets = append(sets, pending(fmt.Sprint("set", i)))
		}
		a.Apply(harness.Documents(sets...), "--server-side")
		a.MustKubectl("wait", "--for=condition=Stalled", "prunesets", "--all", "--timeout=2m")
		Expect(harness.Manager.Stop()).To(Succeed())

		requests := harness.RecordRequests()
		Expect(harness.Manager.Start()).To(Succeed())
		pod := func(config string) *corev1.Pod {
			return &corev1.Pod{ObjectMeta: a.Meta("job"), Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Name: "main", Image: "app", EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: config}}}},
			}}}}
		}
		for range 10 {
			Expect(harness.Client.Create(ctx, pod("unrelated"))).To(Succeed())
			time.Sleep(300 * time.Millisecond)
			Expect(harness.Client.Delete(ctx, pod("unrelated"))).To(Succeed())
		}
		By("noticing a pod that does matter")
		Expect(harness.Client.Create(ctx, pod("set3-1"))).To(Succeed())
		harness.Await(&v1alpha1.PruneSet{ObjectMeta: a.Meta("set3")}, "Ready", "Pruned")
		Eventually(func() []cluster.Request {
			return slices.DeleteFunc(requests(), func(r cluster.Request) bool { return r.Namespace != a.Name })
		}).Should(ConsistOf(And(HaveField("Name", "set3"), HaveField("Subresource", "status"))))
	})

	It("delete nothing on the word of a watch that lags", func() {
		a := newApp()
		proxy := a.Intercept(passAll)
		a.Apply(pending("shop"))
		set := &v1alpha1.PruneSet{ObjectMeta: a.Meta("shop")}
		harness.Await(set, "Stalled", "ApprovalRequired")
		DeferCleanup(proxy.Lag("deployments"))
		a.Apply(harness.Workload{Name: "user", Container: "envFrom: [{configMapRef: {name: shop-1}}]"}.String())
		a.MustKubectl("annotate", "pruneset/shop", "upkeep.dev/approve="+set.Status.Plan.ID)
		harness.Await(set, "Ready", "Pruned")
		Consistently(func() []v1alpha1.ObjectStatus {
			Expect(harness.Refresh(set)).To(Succeed())
			return set.Status.Objects
		}).Should(ConsistOf(And(HaveField("Name", "shop-1"), HaveField("Reason", "InUse"))))
	})

	It("are served by live reads where the manager may list a kind but not watch it", func() {
		a := newApp()
		a.Intercept(func(c harness.Call) int {
			if c.Is == "WATCH ingresses" {
				return http.StatusForbidden
			}
			return 0
		}, "--namespaces="+a.Name)
		a.Apply(pending("shop"))
		harness.Await(&v1alpha1.PruneSet{ObjectMeta: a.Meta("shop")}, "Stalled", "ApprovalRequired")
	})
})
