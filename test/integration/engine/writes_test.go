package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = Describe("The manager's writes", func() {
	It("go on around one that hangs", func() {
		a, release := newApp(), make(chan struct{})
		var hangs atomic.Bool
		var waiting atomic.Int64
		a.Intercept(func(c harness.Call) int {
			if hangs.Load() && c.Is == "PATCH deployments/a" {
				waiting.Add(1)
				<-release
			}
			return 0
		})
		a.govern(idle("a"), idle("b"))
		hangs.Store(true)
		for i, mode := range []string{"two", "three"} {
			a.set(mode)
			Eventually(a.restarts).WithArguments("b").Should(Equal(i + 1))
		}
		Expect(waiting.Load()).To(BeEquivalentTo(1), "the first write has not even timed out")
		close(release)
		a.expectRestarts("a", 1) // The write landed after both changes, so its pods have both.
	})

	It("have one bound for all policies", func() {
		a, release := newApp(), make(chan struct{})
		var manifests []string
		for p := range 4 {
			for w := range 20 {
				manifests = append(manifests, harness.Workload{Name: fmt.Sprint("w", p, "-", w), Meta: fmt.Sprintf("labels: {team: t%d}", p), Spec: "replicas: 0"}.String())
			}
			manifests = append(manifests, harness.Policy("ReloadPolicy", fmt.Sprint("p", p), fmt.Sprintf("targets: [{selector: {matchLabels: {team: t%d}}}]", p)))
		}
		Expect(harness.Manager.Stop()).To(Succeed())
		a.Apply(harness.Documents(manifests...), "--server-side")
		proxy := a.Intercept(func(c harness.Call) int {
			if strings.HasPrefix(c.Is, "PATCH deployments/") {
				<-release
			}
			return 0
		})
		Eventually(proxy.InFlight.Load).Should(BeNumerically(">=", 24))
		Consistently(proxy.InFlight.Load, "1s").Should(BeNumerically("<=", 32))
		harness.Await(&v1alpha1.ReloadPolicy{ObjectMeta: a.Meta("p3")}, "Reconciling", "Recording")
		close(release)
		a.MustKubectl("wait", "--for=condition=Ready", "reloadpolicies", "--all", "--timeout=2m")
	})

	It("of status count as reconcile errors while they fail", func() {
		a, address := newApp(), harness.FreeAddress()
		a.Intercept(func(c harness.Call) int {
			if strings.HasSuffix(c.Is, "/status") {
				return http.StatusInternalServerError
			}
			return 0
		}, "--metrics-secure=false", "--metrics-bind-address="+address)
		a.Apply(harness.Documents(a.spec(""), harness.Policy("PruneSet", "app", "selector: {}, kinds: [cm], version: 1")))
		for _, controller := range []string{"reloadpolicy", "pruneset"} {
			Eventually(harness.Metrics).WithArguments(address).
				Should(MatchRegexp(`controller_runtime_reconcile_errors_total\{controller="%s"\} ([3-9]|\d\d)`, controller))
		}
	})

	DescribeTable("put the digest key back, so that the next manager delivers what was pending", func(scoped bool) {
		a := newApp()
		if scoped {
			harness.RestartManager("--namespaces=" + a.Name)
		}
		a.govern(idle("web"))
		a.Apply(a.spec("debounce: 1h"))
		a.set("two")
		harness.Await(a.policy, "Reconciling", "Debouncing")

		key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.SystemNamespace, Name: "upkeep-digest-key"}}
		Expect(harness.Refresh(key)).To(Succeed())
		before := key.DeepCopy()
		Expect(harness.Client.Delete(context.Background(), key)).To(Succeed())
		Eventually(harness.Refresh).WithArguments(key).Should(Succeed())
		Expect(key.Data).To(Equal(before.Data))

		harness.RestartManager()
		a.Apply(a.spec("debounce: 0s"))
		a.expectRestarts("web", 1)
	}, Entry("for the whole cluster", false), Entry("with --namespaces", true))

	It("leave room for the owner's apply beside 1,450 items", func() {
		var data, items []string
		for i := range 1450 {
			key := fmt.Sprintf("grafana-dashboard-for-the-service-%04d.json", i)
			data, items = append(data, key+": one"), append(items, fmt.Sprintf("{key: %s, path: %[1]s}", key))
		}
		web := harness.Workload{
			Name: "web", Spec: "replicas: 0", Container: "volumeMounts: [{name: v, mountPath: /v}]",
			Pod: "volumes: [{name: v, configMap: {name: many, items: [" + strings.Join(items, ", ") + "]}}]",
		}
		a := newApp()
		a.Apply(harness.ConfigMap("many", strings.Join(data, ", ")))
		a.govern(web)
		a.MustKubectl("patch", "configmap/many", "-p", `{"data":{"grafana-dashboard-for-the-service-0700.json":"two"}}`)
		a.expectRestarts("web", 1)
		Expect(len(a.Deployment("web").Annotations[v1alpha1.ReloadRecordAnnotation])).To(BeNumerically("<", 16_000))
		web.Image = "app:2"
		a.Apply(web.String())
		harness.RestartManager()
		a.expectRestarts("web", 1)
	})
})
