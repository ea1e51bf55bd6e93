package reload_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

var _ = Describe("Verdicts", func() {
	It("passes a good config and stops a bad one, with a pod down in every workload", func() {
		a := newApp()
		a.Apply(documents(configMap("config", "MODE: one"), reading("a").OneDown().String(), reading("b").OneDown().String()))
		a.AwaitAvailable(3, "a", "b")
		a.declare("rollout: {maxConcurrent: 1}")
		a.await("Ready", "Unavailable")
		a.set("two")
		harness.AwaitOutcome(a.policy, a.Rollouts, Equal(rollouts{"a": 1, "b": 1}))

		a.set(nodesim.Crashes)
		Expect(a.await("Stalled", "RolloutFailed")).To(MatchRegexp(`container main of pod a-\S+ exited with code 78 \(restarts: [3-9]\)`))
		Eventually(a.reasons).Should(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
		Eventually(harness.Notes).WithArguments(a.Deployment("b")).Should(ContainElements(
			`Restarted: ReloadPolicy/app: restarted for the change of ConfigMap/config; keys: MODE, written by "kubectl-client-side-apply"`,
			HavePrefix("Halted: ReloadPolicy/app: will not restart")))

		By("keeping the halt when the failed workload is scaled to zero, then deleted, and the manager is killed")
		a.MustKubectl("scale", "deployment/a", "--replicas=0")
		Eventually(a.Pods).WithArguments("app=a").Should(BeEmpty())
		harness.Reevaluate(a.policy)
		Expect(a.reasons()).To(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
		whileDown(func() { a.MustKubectl("delete", "deployment/a") })
		harness.Reevaluate(a.policy)
		Expect(a.reasons()).To(Equal(reasons{"b": "Halted"}))

		a.set("fixed")
		harness.AwaitOutcome(a.policy, a.Rollouts, Equal(rollouts{"b": 2}))
		Expect(a.policy.Status.Failures).To(BeEmpty())
	})

	It("stalls on pods that are ready at first and then crash, and ends the halt when that workload is opted out", func() {
		a := governed("rollout: {maxRestarts: 1}", reading("a"))
		a.set(nodesim.CrashesLate)
		Expect(a.await("Stalled", "RolloutFailed")).To(ContainSubstring("exited with code 78"))
		Consistently(a.reasons, "3s").Should(Equal(reasons{"a": "RolloutFailed"}))
		Expect(a.policy.Status.Failures).To(ConsistOf(HaveField("Workload.Name", "a")))
		a.declare("targets: [{selector: {matchLabels: {other: workloads}}}]")
		a.await("Ready", "NoTargets")
		Expect(a.policy.Status.Failures).To(BeEmpty())
	})

	It("fails a canary that was scaled up during the debounce", func() {
		a := governed("debounce: 1h", reading("a"), reading("b"))
		a.set("broken")
		a.MustKubectl("scale", "deployment/a", "--replicas=3")
		Eventually(a.modes).WithArguments("a").Should(ConsistOf("one", "broken", "broken"))
		a.declare("rollout: {maxConcurrent: 1, timeout: 1s}")
		Eventually(a.reasons).Should(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
	})

	It("completes where a quota refuses only the surge pod", func() {
		a := governed("", readingAs("Deployment", "web", "replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1}}"))
		a.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: full}, spec: {hard: {pods: 2}}}")
		a.MustKubectl("wait", "--for=jsonpath={.status.used.pods}=2", "quota/full")
		a.set("two")
		a.expect(Equal(rollouts{"web": 1}))
		Expect(harness.Notes(a.policy)).NotTo(ContainElement(HavePrefix("RolloutFailed")))
	})

	DescribeTable("respects kubectl rollout undo in mid-restart, and names no writer that it is not sure of", func(kind, spec string) {
		a := governed("", readingAs(kind, "it", spec))
		nextSecond()
		a.Hold()
		a.set("two")
		Eventually(a.modes).WithArguments("it").Should(ContainElement("two"))
		a.MustKubectl("rollout", "undo", kind+"/it")
		Expect(a.await("Stalled", "Reverted")).To(ContainSubstring("its template was rolled back, and old pods still lack"))
		a.Release()
		harness.Reevaluate(a.policy)
		a.await("Stalled", "Reverted")
	}, Entry(nil, "DaemonSet", ""), Entry(nil, "StatefulSet", "replicas: 2"))

	It("says at adoption that config was written after the pods started, until they are replaced", func() {
		a := newApp()
		a.Run(documents(configMap("config", "MODE: one"), secret("other", "a: b")), reading("stale"), mounting("fresh", "secret: {secretName: other}", ""))
		nextSecond()
		a.set("two")
		a.MustKubectl("label", "secret", "other", "only=metadata")
		a.declare("")
		Expect(a.await("Ready", "PossiblyStale")).To(HavePrefix("Deployment/stale: ConfigMap/config was written at"))
		Expect(a.reasons()).To(HaveKeyWithValue("fresh", "UpToDate"))
		nextSecond()
		a.MustKubectl("delete", "pods", "-l=app=stale", "--wait=false")
		a.await("Ready", "UpToDate")
		Expect(a.Rollouts()).To(BeEmpty())
	})

	It("says when files were left to the kubelet", func() {
		a := governed("when: RestartRequired", mounting("web", "configMap: {name: config}", ""))
		a.await("Ready", "UpToDate")
		nextSecond()
		a.set("two")
		Expect(a.await("Ready", "LeftToKubelet")).To(ContainSubstring("the application has not been told"))
	})

	It("restarts once for a container that restarted on a value that was then undone", func(ctx context.Context) {
		a := governed("debounce: 1h", reading("web"))
		a.set("two")
		a.await("Reconciling", "Debouncing")
		nextSecond()
		Expect(harness.Cluster.Nodes.Kill(ctx, &a.Pods("app=web")[0].Pod)).To(Succeed())
		Eventually(a.modes).WithArguments("web").Should(ConsistOf("two"))
		a.set("one")
		a.declare("")
		a.expect(Equal(rollouts{"web": 1}))
		Expect(a.modes("web")).To(ConsistOf("one"))
	})

	It("begins no rollout that would wait for ever for the old pod's claim", func() {
		web := reading("web")
		web.Pod, web.Container = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]", web.Container+", volumeMounts: [{name: v, mountPath: /v}]"
		a := newApp()
		a.Run(documents(configMap("config", "MODE: one"), "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, "+
			"spec: {accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Gi}}}}"), web)
		a.declare("")
		a.rest()
		a.set("two")
		Expect(a.await("Stalled", "AccessModeConflict")).To(ContainSubstring("give it the Recreate strategy"))
		a.MustKubectl("patch", "deployment/web", "--type=json", "-p", `[{"op":"replace","path":"/spec/strategy","value":{"type":"Recreate"}}]`)
		a.expect(Equal(rollouts{"web": 1}))
	})

	It("names the disruption budgets of a pod that is under two", func() {
		a := governed("strategy: Evict", reading("web"))
		for _, name := range []string{"first", "second"} {
			a.MustKubectl("create", "poddisruptionbudget", name, "--selector=app=web", "--max-unavailable=1")
		}
		a.set("two")
		Expect(a.await("Stalled", "EvictionBlocked")).To(ContainSubstring("PodDisruptionBudget/first, PodDisruptionBudget/second"))
	})

	It("keeps a cluster policy's halt when the failed team edits its record and fixes its own copy", func() {
		first, second := newApp(), newApp()
		for _, a := range []app{first, second} {
			a.Run(configMap("config", "MODE: one"), reading("web"))
		}
		policy := clusterPolicy(first.Name, fmt.Sprintf(
			"namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%s, %s]}]}", first.Name, second.Name))
		harness.Await(policy, "Ready", "UpToDate")
		first.set(nodesim.Crashes)
		Expect(harness.Await(policy, "Stalled", "RolloutFailed")).To(HavePrefix("Deployment/web in " + first.Name + ": "))
		Eventually(harness.Notes).WithArguments(policy).Should(ContainElement(HavePrefix("Restarted: Deployment/web in " + first.Name + ": ")))

		whileDown(func() { first.MustKubectl("annotate", "deployment/web", "--overwrite", "upkeep.dev/reload-record={}") })
		second.set(nodesim.Crashes)
		harness.Await(policy, "Stalled", "Halted")
		first.set("fixed")
		Eventually(first.modes).WithArguments("web").Should(ConsistOf("fixed"))
		harness.Reevaluate(policy)
		Expect(harness.Await(policy, "Stalled", "Halted")).To(ContainSubstring("failed on Deployment/web in " + first.Name))
		Expect(second.Rollouts()).To(BeEmpty())
	})
})
