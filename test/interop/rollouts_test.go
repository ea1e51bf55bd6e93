//go:build interop

package interop_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

func startRollouts() {
	GinkgoHelper()
	rolloutsPeer.require()
	rolloutsPeer.start("rollouts-controller", nil, "--leader-elect=false", "--namespace=argo-rollouts",
		"--metricsport="+freePort(), "--healthzPort="+freePort())
}

func rolloutField(ns harness.Namespace, path string) string {
	return ns.MustKubectl("get", "rollout/web", "-o=jsonpath={."+path+"}")
}

var _ = Describe("Argo Rollouts", Ordered, ContinueOnFailure, func() {
	const targets = "targets: [{kind: rollouts.argoproj.io, selector: {}}]"
	var ns harness.Namespace
	var patch *v1alpha1.VolumePatch
	force := func(image string) {
		GinkgoHelper()
		ns.Apply(owning("Rollout", image).String(), "--server-side", "--force-conflicts")
	}
	patched := func() {
		GinkgoHelper()
		Eventually(rolloutField).WithArguments(ns, "spec.template.spec.volumes").Should(ContainSubstring("scratch"))
	}
	runs := func(image string) {
		GinkgoHelper()
		Eventually(ns.Pods).WithArguments("app=web").Should(ConsistOf(And(HaveField("Ready", true), HaveField("Spec.Containers", ConsistOf(HaveField("Image", image))))))
		Eventually(rolloutField).WithArguments(ns, "status.phase").Should(Equal("Healthy"))
	}
	BeforeAll(startRollouts)
	BeforeEach(func() {
		ns = harness.NewNamespace()
		patch = &v1alpha1.VolumePatch{ObjectMeta: ns.Meta("scratch")}
		ns.Apply(mode("v0"))
		force("app")
		runs("app")
	})

	It("makes one revision for each change of config", func() {
		policy := &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("web")}
		ns.Apply(harness.Policy("ReloadPolicy", "web", targets))
		harness.AwaitReady(policy)
		for i := 1; i < 3; i++ {
			ns.Apply(mode(fmt.Sprint("v", i)))
			harness.AwaitOutcome(policy, func() []string { return ns.Env("app=web", "MODE") }, ConsistOf(fmt.Sprint("v", i)))
			force("app")
		}
		Consistently(replicaSets, quiet).WithArguments(ns).Should(HaveLen(3))
	})

	It("keeps the stable pods of an aborted canary, and new ones, on their pinned config", func() {
		inject()
		policy := &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("web")}
		ns.Apply(harness.Policy("ReloadPolicy", "web", targets, "strategy: Pinned"))
		harness.Await(policy, "Ready", "Unpinned")
		force("app2")
		runs("app2")
		harness.Await(policy, "Ready", "UpToDate")
		ns.MustKubectl("patch", "rollout/web", "--type=merge", "-p", `{"spec": {"replicas": 2, "strategy": {"canary": {"steps": [{"setWeight": 50}, {"pause": {}}]}}}}`)
		ns.AwaitPods("app=web", 2)

		ns.Apply(mode("v1"))
		harness.Await(policy, "Reconciling", "Paused")
		Expect(ns.Env("app=web", "MODE")).To(ConsistOf("v0", "v1"))
		ns.MustKubectl("patch", "rollout/web", "--subresource=status", "--type=merge", "-p", `{"status": {"abort": true}}`)
		Expect(harness.Await(policy, "Stalled", "RolloutFailed")).To(ContainSubstring("aborted"))
		Eventually(ns.Env).WithArguments("app=web", "MODE").Should(ConsistOf("v0", "v0"))
		stable := ns.PodUIDs("app=web")
		ns.MustKubectl("delete", "pods", "--all")
		Eventually(ns.PodUIDs).WithArguments("app=web").Should(And(HaveLen(2), Not(ContainElement(BeElementOf(stable)))))
		Eventually(ns.Env).WithArguments("app=web", "MODE").Should(ConsistOf("v0", "v0"))
	})

	It("takes a crashing config back to the stable ReplicaSet, whose pods stay", func() {
		inject()
		policy := &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("web")}
		ns.Apply(harness.Policy("ReloadPolicy", "web", targets, "strategy: Pinned, rollout: {maxRestarts: 1}"))
		harness.Await(policy, "Ready", "Unpinned")
		force("app2")
		runs("app2")
		harness.Await(policy, "Ready", "UpToDate")
		stable := ns.PodUIDs("app=web")
		ns.Apply(mode(nodesim.Crashes))
		harness.Await(policy, "Stalled", "RolledBack")
		force("app2")
		runs("app2")
		Expect(ns.PodUIDs("app=web")).To(Equal(stable))
		ns.Apply(mode("v1"))
		harness.AwaitOutcome(policy, func() []string { return ns.Env("app=web", "MODE") }, ConsistOf("v1"))
	})

	It("deploys the next image after forced applies have made a patch back off", func() {
		ns.Apply(harness.Policy("VolumePatch", "scratch", targets, scratch))
		Expect(harness.Await(patch, "Ready", "Applied")).To(ContainSubstring("the patch owns the whole list"))
		for range 5 {
			patched()
			force("app")
		}
		harness.Await(patch, "Stalled", "Reverted")
		force("app2")
		runs("app2")
		Expect(rolloutField(ns, "spec.template")).NotTo(ContainSubstring("scratch"))
	})

	It("makes no revision for a forced apply, with injection", func() {
		inject()
		ns.Apply(harness.Policy("VolumePatch", "scratch", targets, scratch))
		Expect(harness.Await(patch, "Ready", "Applied")).NotTo(ContainSubstring("whole list"))
		for range 6 {
			force("app")
		}
		force("app2")
		runs("app2")
		harness.AwaitOutcome(patch, func() []string { return replicaSets(ns) }, HaveLen(3))
		Expect(ns.Env("app=web", "TMPDIR")).To(ConsistOf("/scratch"))
	})
})
