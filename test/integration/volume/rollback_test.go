package volume_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

const impatient = "rollout: {maxConcurrent: 1, timeout: 3s}"

var _ = Describe("A rollout that fails", func() {
	It("is rolled back while the old pods serve, and holds the rest until the spec changes", func() {
		a := running(owning("a"), owning("b"))
		a.declare(scratch)
		a.rest()
		before, serving := a.PodSpec("a"), a.PodUIDs("")

		a.declare(unmountable, impatient)
		Expect(a.await("Stalled", "RolledBack")).To(MatchRegexp("Deployment/a: .*no progress for 3s"))
		Expect(a.PodSpec("a")).To(Equal(before))
		Eventually(a.PodUIDs).WithArguments("").Should(Equal(serving))
		Eventually(harness.Notes).WithArguments(a.patch).Should(ContainElement(HavePrefix("RolledBack: Deployment/a: rolled back volume nfs")))

		harness.Manager.Kill()
		Expect(harness.Manager.Start()).To(Succeed())
		harness.Reevaluate(a.patch)
		Expect(a.reasons()).To(Equal(reasons{"a": "RolledBack", "b": "Halted"}))
		Expect(a.Rollouts()).To(HaveKeyWithValue("b", 1))

		a.declare(bundle)
		a.rest()
		Expect(a.File("", "/etc/ca/ca.crt")).To(ConsistOf("trusted", "trusted"))
	})

	DescribeTable("is rolled back where the new pod has taken an old one's place", func(kind string) {
		a := running(workload{Kind: kind, Name: "db", Spec: "replicas: 3"})
		before := a.PodUIDs("")
		a.declare(unmountable, impatient)
		a.await("Stalled", "RolledBack")
		Eventually(a.mounted).WithArguments("db", "/nfs").Should(ConsistOf("", "", ""))
		a.AwaitPods("", 3)
		Eventually(a.await).WithArguments("Stalled", "RolledBack").ShouldNot(ContainSubstring("the rollback:"))
		Expect(a.PodUIDs("")).To(ContainElements(BeElementOf(before), BeElementOf(before)))
	}, Entry(nil, "StatefulSet"), Entry(nil, "ReplicaSet"))

	It("is left as it is with Halt, and comes off when the patch is deleted", func() {
		a := running(workload{Kind: "StatefulSet", Name: "a"}, owning("b"))
		a.declare(unmountable, "rollout: {maxConcurrent: 1, timeout: 2s, onFailure: Halt}")
		Eventually(a.reasons).Should(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
		Eventually(a.mounted).WithArguments("a", "/nfs").Should(ConsistOf("nfs"))
		a.declare(unmountable, "rollout: {maxConcurrent: 1, onFailure: Halt}")
		a.remove()
		Expect(a.AwaitPods("app=a", 1)[0].Started.Mounts).NotTo(HaveKey("/nfs"))
	})

	It("is not ours to roll back once someone else has changed the template, or after it has succeeded", func() {
		a := running(owning("done"))
		a.declare(scratch)
		a.rest()
		a.Run("", owning("meddled"))
		a.expect(HaveKey("meddled"))
		a.MustKubectl("set", "image", "deployment/done", "main=broken")

		other := a.named("other")
		a.Hold()
		other.declare("targets: [{name: meddled}]", bundle)
		other.await("Reconciling", "Rolling")
		a.MustKubectl("set", "image", "deployment/meddled", "main=broken")
		other.declare("targets: [{name: meddled}]", bundle, impatient)
		a.declare(scratch, impatient)
		other.await("Stalled", "RolloutFailed")
		harness.AwaitReady(a.patch)
		Expect(a.volumes("meddled")).To(ContainElement("ca"))
		Expect(a.volumes("done")).To(ContainElement("scratch"))
	})

	It("is rolled back with a pod down in every workload, and a good patch is not", func() {
		a := running()
		a.Apply(documents(workload{Name: "a"}.OneDown().String(), workload{Name: "b"}.OneDown().String()))
		a.AwaitAvailable(3, "a", "b")
		a.declare(scratch)
		a.await("Ready", "Unavailable")
		a.declare(unmountable, impatient)
		Eventually(a.reasons).Should(Equal(reasons{"a": "RolledBack", "b": "Halted"}))
		Expect(a.volumes("a")).To(ConsistOf("scratch"))

		a.MustKubectl("delete", "deployment/a")
		harness.Reevaluate(a.patch)
		Expect(a.reasons()).To(Equal(reasons{"b": "Halted"}))
	})

	It("is rolled back though a ReloadPolicy has restarted the workload meanwhile", func() {
		a := running(workload{Name: "web", Container: "envFrom: [{configMapRef: {name: ca}}]"})
		policy := &v1alpha1.ReloadPolicy{ObjectMeta: a.Meta("reload")}
		a.Apply(harness.Policy("ReloadPolicy", "reload", everything, "debounce: 0s"))
		harness.AwaitReady(policy)
		a.declare(unmountable)
		a.await("Reconciling", "Rolling")
		a.Apply(harness.ConfigMap("ca", "ca.crt: rotated"))
		Eventually(a.Rollouts).Should(Equal(rollouts{"web": 2}))
		a.declare(unmountable, impatient)
		a.await("Stalled", "RolledBack")
		harness.AwaitOutcome(policy, func() []string { return a.Env("app=web", "ca.crt") }, ConsistOf("rotated"))
	})

	It("stalls, and rolls nothing back, when its pods crash after it has completed", func(ctx context.Context) {
		a := running(owning("web"))
		a.declare(bundle, "rollout: {maxRestarts: 1}")
		a.rest()
		Expect(harness.Cluster.Nodes.Kill(ctx, &a.AwaitPods("app=web", 1)[0].Pod)).To(Succeed())
		Expect(a.await("Stalled", "RolloutFailed")).To(ContainSubstring("exited with code 78"))
		a.await("Ready", "Applied")
		Expect(a.Rollouts()).To(Equal(rollouts{"web": 1}))
	})

	It("does not take another patch's volume with it", func() {
		a := running(owning("web"))
		good := a.named("good")
		a.declare(unmountable, impatient)
		good.declare(bundle)
		a.await("Stalled", "RolledBack")
		good.rest()
		Expect(a.volumes("web")).To(ConsistOf("own", "ca"))
	})
})
