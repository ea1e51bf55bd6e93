package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = Describe("A watch", func() {
	It("that is refused stalls the policy, fails wait, and misses no restart", func(ctx context.Context) {
		a := newApp()
		var refused atomic.Bool
		proxy := a.Intercept(func(c harness.Call) int {
			if refused.Load() && (c.Is == "GET secrets" || c.Is == "WATCH secrets") {
				return http.StatusForbidden
			}
			return 0
		}, "--namespaces="+a.Name)
		a.govern(idle("web"))
		refused.Store(true)
		proxy.EndWatches()
		a.set("two")

		plugin, err := harness.Cluster.Binary(ctx, "kubectl-upkeep", "UPKEEP_PLUGIN")
		Expect(err).NotTo(HaveOccurred())
		output, err := a.User.Command(ctx, plugin, "wait", "reloadpolicy/app", "--namespace", a.Name, "--timeout=2m").CombinedOutput()
		Expect(err).To(MatchError("exit status 1"))
		Expect(string(output)).To(And(ContainSubstring("Unreadable"), ContainSubstring("secrets")))
		Expect(a.restarts("web")).To(BeZero())

		refused.Store(false)
		a.expectRestarts("web", 1)
	})

	It("that is cut is resumed, without a new list", func() {
		a := newApp()
		proxy := a.Intercept(passAll, "--namespaces="+a.Name)
		a.govern(idle("web"))
		time.Sleep(time.Second) // client-go lists again after a watch that lasted less.
		requests := harness.RecordRequests()
		proxy.EndWatches()
		a.set("two")
		Eventually(a.restarts).WithArguments("web").Should(Equal(1))
		Expect(requests()).NotTo(ContainElement(And(HaveField("Resource", "secrets"), HaveField("URI", MatchRegexp("sendInitialEvents|limit=100")))))
	})

	It("starts afresh when etcd is restored to an earlier snapshot", func() {
		a := newApp().govern(idle("web"))
		restore, err := harness.Cluster.Snapshot()
		Expect(err).NotTo(HaveOccurred())
		a.set("two")
		a.expectRestarts("web", 1)
		// The restored cluster must not reach the manager's resource versions again by itself.
		for i := range 200 {
			secret := &corev1.Secret{ObjectMeta: a.Meta("config")}
			harness.Update(secret, func() { secret.Labels = map[string]string{"write": fmt.Sprint(i)} })
		}

		Expect(restore()).To(Succeed())
		Eventually(harness.Refresh).WithArguments(a.policy).Should(Succeed())
		a.expectRestarts("web", 0)
		a.set("three")
		a.expectRestarts("web", 1)
	})

	It("of the policy that lags does not hide suspend", func() {
		a := newApp()
		var confirmations atomic.Int64
		proxy := a.Intercept(func(c harness.Call) int {
			if c.Is == "GET reloadpolicies/app" {
				confirmations.Add(1)
			}
			return 0
		})
		a.govern(idle("web"))
		catchUp, before := proxy.Lag("reloadpolicies"), confirmations.Load()
		a.Apply(a.spec("debounce: 0s, suspend: true"))
		a.set("two")
		Eventually(confirmations.Load).Should(BeNumerically(">", before+1))
		catchUp()
		Eventually(harness.Reasons).WithArguments(a.policy).Should(HaveKeyWithValue("web", "Suspended"))
		Expect(a.restarts("web")).To(BeZero())
	})

	It("of pods shows a crash that the workload's status does not", func(ctx context.Context) {
		web := idle("web")
		web.Spec = "replicas: 1"
		a := newApp().govern(web)
		a.set("two")
		harness.Await(a.policy, "Reconciling", "Rolling")

		deployment := a.Deployment("web")
		set := &appsv1.ReplicaSet{ObjectMeta: a.Meta("web-1"), Spec: appsv1.ReplicaSetSpec{Selector: deployment.Spec.Selector, Template: deployment.Spec.Template}}
		Expect(controllerutil.SetControllerReference(deployment, set, harness.Client.Scheme())).To(Succeed())
		Expect(harness.Client.Create(ctx, set)).To(Succeed())
		pod := &corev1.Pod{ObjectMeta: a.Meta("web-1-a"), Spec: set.Spec.Template.Spec}
		Expect(controllerutil.SetControllerReference(set, pod, harness.Client.Scheme())).To(Succeed())
		Expect(harness.Client.Create(ctx, pod)).To(Succeed())
		harness.Reevaluate(a.policy)

		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "main", RestartCount: 2, LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 78, Message: "hunter2"}},
		}}
		Expect(harness.Client.Status().Update(ctx, pod)).To(Succeed())
		Eventually(harness.Await).WithArguments(a.policy, "Reconciling", "Rolling").
			Should(HaveSuffix("container main of pod web-1-a exited with code 78 (restarts: 2)"))
	})
})
