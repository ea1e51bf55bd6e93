package reload_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

// report writes the status that an object's controller would, for its present generation.
func (a app) report(object, status string) {
	GinkgoHelper()
	generation := a.MustKubectl("get", object, "-o=jsonpath={.metadata.generation}")
	a.MustKubectl("patch", object, "--subresource=status", "--type=merge", "-p", `{"status":{`+fmt.Sprintf(status, generation)+`}}`)
}

const healthyRollout = `"observedGeneration":"%s","phase":"Healthy","replicas":2,"updatedReplicas":2,"availableReplicas":2`

var _ = Describe("A declared kind", func() {
	It("is served once its CRD is installed, and judged by its own status", func() {
		harness.RestartManager("--workload-kind=rollouts.argoproj.io=spec.template")
		a := newApp()
		a.declare("targets: [{kind: rollouts.argoproj.io, name: web}]")
		Expect(a.await("Reconciling", "TargetNotFound")).To(ContainSubstring("when its CRD is installed"))
		a.MustKubectl("apply", "-f", cluster.Path("test/testdata/rollouts.yaml"))
		DeferCleanup(func() { a.MustKubectl("delete", "crd", "rollouts.argoproj.io") })
		Eventually(a.TryApply).WithArguments(documents(configMap("config", "MODE: one"), readingAs("Rollout", "web", "replicas: 2").String())).ShouldNot(BeEmpty())
		a.report("rollout/web", healthyRollout)
		harness.AwaitReady(a.policy)

		a.set("two")
		a.await("Reconciling", "Rolling")
		Expect(a.MustKubectl("get", "rollout/web", "-o=jsonpath={.spec.template.metadata.annotations}")).To(ContainSubstring("upkeep.dev/restarted-at"))
		a.report("rollout/web", `"observedGeneration":"%s","phase":"Paused","updatedReplicas":1`)
		a.await("Reconciling", "Paused")
		a.report("rollout/web", `"observedGeneration":"%s","phase":"Degraded","abort":true`)
		Expect(a.await("Stalled", "RolloutFailed")).To(ContainSubstring("the rollout was aborted"))
		By("completing while a blue-green rollout keeps its old pods")
		a.report("rollout/web", strings.Replace(healthyRollout, `"replicas":2`, `"replicas":4`, 1)+`,"abort":false`)
		a.await("Ready", "UpToDate")

		By("restarting a Rollout that has a workloadRef through its Deployment")
		a.Apply("{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: joined}, " +
			"spec: {replicas: 2, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: template}}}")
		a.declare("targets: [{kind: rollouts.argoproj.io, name: joined}]")
		Expect(a.await("Stalled", "Immutable")).To(ContainSubstring("Deployment/template, which does not exist"))
		a.report("rollout/joined", healthyRollout)
		a.Run("", readingAs("Deployment", "template", "replicas: 0"))
		Eventually(a.reasons).Should(Equal(reasons{"template": "UpToDate"}))
		a.set("three")
		Eventually(a.Rollouts).Should(Equal(rollouts{"template": 1}))
		harness.Reevaluate(a.policy)
		a.await("Reconciling", "Rolling")
		a.report("rollout/joined", healthyRollout+fmt.Sprintf(`,"workloadObservedGeneration":"%d"`, a.Deployment("template").Generation))
		a.await("Ready", "UpToDate")
	})

	It("is not Ready over pods that were updated in place, and has them evicted when told to", func() {
		const updated = `"observedGeneration":%s,"replicas":1,"updatedReplicas":1,"availableReplicas":1`
		harness.RestartManager("--workload-kind=clonesets.apps.kruise.io=spec.template")
		a := newApp()
		a.Apply(documents(configMap("config", "MODE: one"), readingAs("CloneSet", "web", "replicas: 1").String()))
		uid := a.MustKubectl("get", "cloneset/web", "-o=jsonpath={.metadata.uid}")
		startPod := func(name string) {
			a.Apply("{apiVersion: v1, kind: Pod, metadata: {name: " + name + ", labels: {app: web}, ownerReferences: [" +
				"{apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, name: web, controller: true, uid: " + uid + "}]}, " +
				"spec: {containers: [{name: main, image: app, " + reading("").Container + "}]}}")
			a.AwaitPods("app=web", 1)
		}
		startPod("first")
		a.report("cloneset/web", updated)
		a.declare("targets: [{kind: clonesets.apps.kruise.io, name: web}]")
		a.await("Ready", "UpToDate")

		a.set("two")
		a.await("Reconciling", "Rolling")
		a.report("cloneset/web", updated)
		Expect(a.await("Stalled", "NotRestarted")).To(ContainSubstring("set strategy: Evict"))
		a.declare("targets: [{kind: clonesets.apps.kruise.io, name: web}], strategy: Evict")
		Eventually(a.Pods).WithArguments("app=web").Should(BeEmpty())
		startPod("second")
		a.await("Ready", "UpToDate")
		Expect(a.modes("web")).To(ConsistOf("two"))
	})
})
