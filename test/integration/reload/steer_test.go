package reload_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

func (a app) stamp(object, annotation string) {
	GinkgoHelper()
	a.MustKubectl("annotate", "--overwrite", object, annotation+"="+time.Now().Format(time.RFC3339Nano))
	nextSecond() // Or it would cover the next edit too.
}

var _ = Describe("Steering", func() {
	It("holds through a freeze, lets one workload go now, skips another, and does the rest when the freeze ends", func() {
		a := governed("", reading("a"), reading("b"), reading("c"))
		a.Freeze("next tuesday")
		a.set("two")
		Expect(a.await("Stalled", "Frozen")).To(ContainSubstring(`upkeep.dev/freeze-until is "next tuesday", which is not a time`))
		a.Freeze(time.Now().Add(time.Hour).Format(time.RFC3339))
		Expect(a.await("Ready", "Frozen")).To(ContainSubstring(`the freeze ("a test")`))
		Expect(a.Rollouts()).To(BeEmpty())
		Eventually(harness.Notes).WithArguments(a.policy).Should(ContainElement(HavePrefix("Frozen: ")))

		a.stamp("deployment/a", v1alpha1.NowAnnotation)
		a.stamp("deployment/b", v1alpha1.SkipAnnotation)
		Eventually(a.reasons).Should(Equal(reasons{"a": "UpToDate", "b": "Skipped", "c": "Frozen"}))

		By("leaving a later change to the freeze")
		a.set("three")
		Eventually(a.reasons).Should(HaveEach("Frozen"))
		Expect(a.Rollouts()).To(Equal(rollouts{"a": 1}))
		a.Freeze(time.Now().Add(2 * time.Second).Format(time.RFC3339))
		a.expect(Equal(rollouts{"a": 2, "b": 1, "c": 1}))
	})

	It("takes the freeze of the manager's namespace for all, and still rolls back", func() {
		a := remembered("rollout: {bake: 4s, onFailure: Rollback}", reading("a"))
		a.set(nodesim.CrashesLate)
		a.await("Reconciling", "Baking")
		system := harness.Namespace{Name: "upkeep-system", User: a.User}
		system.Freeze(time.Now().Add(time.Hour).Format(time.RFC3339))
		a.await("Stalled", "RolledBack")
		Eventually(a.modes).WithArguments("a").Should(ConsistOf("one"))
		a.set("two")
		Expect(a.await("Ready", "Frozen")).To(ContainSubstring("namespace upkeep-system"))
	})

	It("goes ahead now with what is halted, and with what is possibly stale, once", func() {
		a := newApp()
		a.Run(configMap("config", "MODE: one"), reading("a"), reading("b"))
		nextSecond()
		a.set("two")
		a.declare("rollout: {canary: 1, maxRestarts: 1}")
		a.await("Ready", "PossiblyStale")
		a.MustKubectl("annotate", "reloadpolicy/app", v1alpha1.NowAnnotation+"=at once")
		Eventually(func() string { return harness.AwaitReady(a.policy).Message }).Should(ContainSubstring(`"at once", which is not a time`))
		a.stamp("reloadpolicy/app", v1alpha1.NowAnnotation)
		a.expect(Equal(rollouts{"a": 1, "b": 1}))

		a.set(nodesim.Crashes)
		Eventually(a.reasons).Should(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
		a.stamp("reloadpolicy/app", v1alpha1.NowAnnotation)
		Eventually(a.reasons).Should(HaveEach("RolloutFailed"))
		whileDown(func() {})
		harness.Reevaluate(a.policy)
		Expect(a.Rollouts()).To(Equal(rollouts{"a": 2, "b": 2}))
	})

	It("holds when it may not read the Namespace at all", func() {
		a := newApp()
		rules := []rbacv1.PolicyRule{{APIGroups: []string{"apps", "batch", "events.k8s.io", "upkeep.dev"}, Resources: []string{"*"}, Verbs: []string{"*"}}}
		for _, resource := range []string{"configmaps", "secrets", "pods", "persistentvolumeclaims"} {
			rules = append(rules, harness.Rule("", resource, "*"))
		}
		manager := a.Restricted(rules...)
		role := strings.TrimSpace(a.MustKubectl("get", "roles", "-o=name"))
		a.MustKubectl("patch", role, "--type=json", "-p", `[{"op": "remove", "path": "/rules/5"}]`) // It is the right to get the Namespace.
		Eventually(func() error {
			_, err := manager.Kubectl("get", "namespace", a.Name)
			return err
		}).Should(MatchError(ContainSubstring("forbidden")))
		harness.RestartManager("--kubeconfig="+manager.User.Kubeconfig, "--namespaces="+a.Name, "--system-namespace="+a.Name)
		a.Run(configMap("config", "MODE: one"), reading("a"))
		a.declare("")
		harness.AwaitReady(a.policy)
		a.set("two")
		Expect(a.await("Stalled", "Unreadable")).To(ContainSubstring("namespace"))
		Expect(a.Rollouts()).To(BeEmpty())
	})

	It("heeds a freeze when it may not watch Namespaces", func() {
		a := governed("", reading("a"))
		harness.RestartManager("--namespaces=" + a.Name)
		a.Freeze(time.Now().Add(time.Hour).Format(time.RFC3339))
		a.set("two")
		a.await("Ready", "Frozen")
		Expect(a.Rollouts()).To(BeEmpty())
		a.Freeze("2001-01-01T00:00:00Z")
		a.expect(Equal(rollouts{"a": 1}))
	})
})
