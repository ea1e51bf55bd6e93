package reload_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/harness"
)

func budget(name string) string {
	return "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 100%, selector: {matchLabels: {app: " + name + "}}}}"
}

var _ = Describe("Replacing pods", func() {
	It("evicts a bare ReplicaSet's own pods one at a time, within its budget", func() {
		a := governed("", readingAs("ReplicaSet", "bare", "replicas: 3"))
		a.Apply(documents(budget("bare"), `{apiVersion: v1, kind: Pod, metadata: {name: lookalike, labels: {app: bare},
  ownerReferences: [{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, name: app, uid: `+string(a.policy.UID)+`, controller: true}]},
  spec: {containers: [{name: main, image: app, env: [{name: MODE, value: foreign}]}]}}`))
		a.AwaitPods("app=bare", 4)
		a.MustKubectl("patch", "pdb/b", "--type=merge", "-p", `{"spec":{"minAvailable":4}}`)
		a.MustKubectl("wait", "--for=jsonpath={.status.currentHealthy}=4", "pdb/b")
		a.set("two")
		Expect(a.await("Reconciling", "EvictionBlocked")).To(ContainSubstring("disruption budget"))
		Expect(a.modes("bare")).To(ConsistOf("one", "one", "one", "foreign"))

		a.Hold()
		a.MustKubectl("delete", "pdb", "b")
		Eventually(a.modes).WithArguments("bare").Should(ConsistOf("two", "one", "one", "foreign"))
		Eventually(harness.Notes).WithArguments(a.policy).Should(ContainElement(HavePrefix("PodEvicted: ReplicaSet/bare")))
		whileDown(func() {})
		harness.Reevaluate(a.policy)
		Consistently(a.modes).WithArguments("bare").Should(ConsistOf("two", "one", "one", "foreign"))
		Expect(a.await("Reconciling", "Evicting")).To(ContainSubstring("2 of 3 pods still to replace"))
		replacement := a.PodUIDs("app=bare")
		a.Release()
		a.rest()
		Expect(a.modes("bare")).To(ConsistOf("two", "two", "two", "foreign"))
		Expect(a.PodUIDs("app=bare")).To(ContainElements(BeElementOf(replacement), BeElementOf(replacement)))
	})

	It("never writes the template with strategy Evict", func() {
		a := governed("strategy: Evict", readingAs("Deployment", "web", "replicas: 2"))
		a.set("two")
		Eventually(a.modes).WithArguments("web").Should(ConsistOf("two", "two"))
		a.expect(BeEmpty())
	})

	It("only reports OnDelete until told to evict", func() {
		const onDelete = "updateStrategy: {type: OnDelete}"
		a := governed("", readingAs("StatefulSet", "db", onDelete), readingAs("DaemonSet", "agent", onDelete))
		a.set("two")
		Eventually(a.reasons).Should(Equal(reasons{"db": "OnDelete", "agent": "OnDelete"}))
		Expect(a.Env("", "MODE")).To(HaveEach("one"))
		a.MustKubectl("delete", "pod", "db-0", "--wait=false")
		Eventually(a.reasons).Should(Equal(reasons{"db": "UpToDate", "agent": "OnDelete"}))

		a.declare("rollout: {onDelete: Evict}")
		a.rest()
		Expect(a.Env("", "MODE")).To(And(HaveLen(4), HaveEach("two")))
	})

	It("respects and reports a partition", func() {
		a := governed("", readingAs("StatefulSet", "db", "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}"))
		a.set("two")
		Expect(a.await("Ready", "Partitioned")).To(ContainSubstring("2 pods"))
		Expect(a.modes("db")).To(Equal([]string{"one", "one", "two"}))
		a.MustKubectl("patch", "statefulset/db", "-p", `{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}`)
		a.await("Ready", "UpToDate")
		Expect(a.modes("db")).To(HaveEach("two"))
	})

	DescribeTable("deletes a StatefulSet pod that is stuck on a replaced change, which its budget would keep", func(strategy string) {
		a := governed(strategy+", rollout: {timeout: 2s}", readingAs("StatefulSet", "db", "replicas: 2"))
		a.set("broken")
		Eventually(a.modes).WithArguments("db").Should(ContainElement("broken"))
		a.await("Stalled", "RolloutFailed")
		a.Apply(budget("db"))
		a.declare(strategy)
		a.set("fixed")
		Eventually(harness.Notes).WithArguments(a.policy).Should(ContainElement(HavePrefix("StuckPodDeleted")))
		a.MustKubectl("delete", "pdb", "b")
		a.rest()
		Expect(a.modes("db")).To(ConsistOf("fixed", "fixed"))
	}, Entry("rolled by its template", "strategy: Template"), Entry("evicted", "strategy: Evict"))
})
