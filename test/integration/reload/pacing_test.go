package reload_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/harness"
)

func restarted(a app) []string { return slices.Sorted(maps.Keys(a.Rollouts())) }

var _ = Describe("Pacing", func() {
	It("rotates a Secret through 30 Deployments five at a time, stops a broken value after five, and resumes once it is fixed", func() {
		a := newApp()
		var fleet []workload
		for i := range 30 {
			fleet = append(fleet, workload{Name: fmt.Sprintf("w%02d", i), Container: "envFrom: [{secretRef: {name: shared}}]"})
		}
		firstFive := []string{"w00", "w01", "w02", "w03", "w04"}
		a.Run(secret("shared", "MODE: one"), fleet...)
		a.declare("")
		a.rest()

		a.Hold()
		a.Apply(secret("shared", "MODE: two"))
		Eventually(restarted).WithArguments(a).Should(Equal(firstFive))
		By("keeping the slots through kill -9")
		whileDown(func() {})
		harness.Reevaluate(a.policy)
		Expect(a.policy.Status.Counts.Reasons).To(Equal(map[string]int64{"Rolling": 5, "WaitingForSlot": 25}))
		a.Release()
		Eventually(func() int64 {
			Expect(harness.Refresh(a.policy)).To(Succeed())
			Expect(a.policy.Status.Counts.Reasons["Rolling"]).To(BeNumerically("<=", 5))
			return a.policy.Status.Counts.Ready
		}).Should(BeEquivalentTo(30))
		Expect(a.Env("", "MODE")).To(And(HaveLen(30), HaveEach("two")))

		a.declare("rollout: {timeout: 3s}")
		a.rest()
		a.Apply(secret("shared", "MODE: broken"))
		Expect(a.await("Stalled", "RolloutFailed")).To(MatchRegexp(`Deployment/w0[0-4]: .*Secret/shared`))
		By("keeping the halt through kill -9")
		whileDown(func() { a.declare("") })
		harness.Reevaluate(a.policy)
		Expect(a.policy.Status.Counts.Reasons).To(HaveKeyWithValue("Halted", BeEquivalentTo(25)))
		Expect(a.Env("", "MODE")).To(WithTransform(func(modes []string) []string {
			return slices.DeleteFunc(modes, func(mode string) bool { return mode != "broken" })
		}, HaveLen(5)))

		a.Apply(secret("shared", "MODE: three"))
		a.rest()
		Expect(a.Env("", "MODE")).To(And(HaveLen(30), HaveEach("three")))
		Expect(a.Rollouts()).To(And(HaveKeyWithValue("w04", 3), HaveKeyWithValue("w05", 2)))
	})

	It("starts in the order of the targets, halts only the same change, and goes on when the failed workload recovers", func() {
		other := workload{Name: "other", Container: "envFrom: [{secretRef: {name: other, optional: true}}]"}
		const targets = "targets: [{name: z}, {selector: {}}], "
		a := governed(targets+"rollout: {maxConcurrent: 1, timeout: 2s}", reading("a"), reading("z"), other)
		a.Hold()
		a.set("two")
		Eventually(a.reasons).Should(Equal(reasons{"z": "RolloutFailed", "a": "Halted", "other": "UpToDate"}))
		Expect(harness.Targets(a.policy)["a"].Message).To(ContainSubstring("Deployment/z"))

		a.declare(targets + "rollout: {maxConcurrent: 1}")
		a.Apply(secret("other", "a: b"))
		Eventually(a.reasons).Should(Equal(reasons{"z": "RolloutFailed", "a": "Halted", "other": "Rolling"}))
		a.Release()
		a.expect(Equal(rollouts{"a": 1, "z": 1, "other": 1}))
	})

	It("goes on past a failure with Continue", func() {
		a := governed("rollout: {maxConcurrent: 1, timeout: 1s, onFailure: Continue}", reading("a"), reading("b"))
		a.set("broken")
		Eventually(a.reasons).Should(Equal(reasons{"a": "RolloutFailed", "b": "RolloutFailed"}))
	})

	It("says so when the new pods cannot be created", func() {
		a := governed("rollout: {timeout: 2s}", reading("web"))
		a.MustKubectl("label", "namespace", a.Name, "pod-security.kubernetes.io/enforce=restricted")
		Eventually(func() error { _, err := a.Kubectl("run", "probe", "--image=app", "--dry-run=server"); return err }).Should(HaveOccurred())
		a.set("two")
		Expect(a.await("Stalled", "RolloutFailed")).To(ContainSubstring("its pods cannot be created"))
	})

	It("gives the change to an unhealthy or empty workload without a slot, and counts no failure", func() {
		sick := reading("a-sick")
		sick.Image = "broken"
		a := governed("rollout: {maxConcurrent: 1}", readingAs("Deployment", "b-empty", "replicas: 0"), reading("c-well"))
		a.Apply(sick.String())
		Eventually(a.reasons).Should(HaveKeyWithValue("a-sick", "Unavailable"))
		a.set("two")
		Eventually(a.modes).WithArguments("c-well").Should(ConsistOf("two"))
		a.declare("rollout: {maxConcurrent: 1, timeout: 1s}")
		a.await("Ready", "AlreadyUnhealthy")
		Expect(a.Rollouts()).To(Equal(rollouts{"a-sick": 1, "b-empty": 1, "c-well": 1}))
	})

	It("does not let a workload that refuses the write hold up the others", func() {
		a := governed("rollout: {maxConcurrent: 1}", reading("a-locked"), reading("b"))
		lift := a.Guard("a-locked", "false")
		a.set("two")
		Eventually(a.modes).WithArguments("b").Should(ConsistOf("two"))
		Expect(a.await("Stalled", "Refused")).To(ContainSubstring("guarded"))
		lift()
		a.expect(Equal(rollouts{"a-locked": 1, "b": 1}))
	})

	It("waits for a window without blocking deploy tools", func() {
		tokyo := time.Now().In(time.FixedZone("JST", 9*60*60))
		window := func(opens time.Time) string {
			return fmt.Sprintf(`windows: [{schedule: "%d %d * * *", duration: 1h, timeZone: Asia/Tokyo}]`, opens.Minute(), opens.Hour())
		}
		a := governed(window(tokyo.Add(3*time.Hour)), reading("web"))
		a.set("two")
		Expect(a.await("Ready", "WaitingForWindow")).To(ContainSubstring("+09:00"))
		Expect(a.Rollouts()).To(BeEmpty())
		a.declare(window(tokyo.Add(-time.Minute)))
		a.expect(Equal(rollouts{"web": 1}))
	})

	It("reports a paused Deployment, leaves it paused, and restarts it on resume", func() {
		a := governed("", reading("web"))
		a.MustKubectl("rollout", "pause", "deployment/web")
		a.set("two")
		a.await("Stalled", "Paused")
		Expect(a.Deployment("web").Spec.Paused).To(BeTrue())
		a.MustKubectl("rollout", "resume", "deployment/web")
		a.expect(Equal(rollouts{"web": 1}))
	})

	It("restarts again when the restart is stripped before the old pods have gone, then gives up and names the other writer", func() {
		a := governed("", reading("web"))
		stamp := func() string { return a.Deployment("web").Spec.Template.Annotations["upkeep.dev/restarted-at"] }
		a.Hold()
		a.set("two")
		for range 3 {
			Eventually(stamp).ShouldNot(BeEmpty())
			a.MustKubectl("patch", "deployment/web", "--field-manager=gitops", "--type=merge",
				"-p", `{"metadata":{"labels":{"synced":"`+fmt.Sprint(time.Now().UnixNano())+`"}},"spec":{"template":{"metadata":{"annotations":null}}}}`)
		}
		Expect(a.await("Stalled", "Reverted")).To(ContainSubstring(`"gitops"`))
		Expect(stamp()).To(BeEmpty())

		a.Release()
		a.declare("strategy: Evict")
		a.rest()
		Expect(a.modes("web")).To(ConsistOf("two"))
	})

	It("respects kubectl rollout undo of a bad restart, and says that the pods are stale", func() {
		a := governed("rollout: {maxConcurrent: 1}", reading("a"), reading("b"))
		a.set("broken")
		Eventually(a.modes).WithArguments("a").Should(ContainElement("broken"))
		a.MustKubectl("rollout", "undo", "deployment/a")
		Eventually(a.reasons).Should(Equal(reasons{"a": "Reverted", "b": "Halted"}))
		Expect(a.Deployment("a").Spec.Template.Annotations).To(BeEmpty())
		a.set("fixed")
		a.rest()
		Expect(a.Env("", "MODE")).To(ConsistOf("fixed", "fixed"))
	})
})
