package reload_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

const rollsBack = "rollout: {canary: 1, maxRestarts: 1, onFailure: Rollback}"

func (a app) mode() string {
	GinkgoHelper()
	return a.MustKubectl("get", "configmap/config", "-o=jsonpath={.data.MODE}")
}

// history returns the Secrets that hold it, in the order of their names.
func (a app) history() []corev1.Secret {
	GinkgoHelper()
	var list corev1.SecretList
	Expect(harness.Client.List(context.Background(), &list, client.InNamespace(a.Name), client.HasLabels{v1alpha1.HistoryLabel})).To(Succeed())
	return list.Items
}

func (a app) verdicts() (verdicts []string) {
	GinkgoHelper()
	for _, part := range a.history() {
		var entry struct{ Verdict string }
		Expect(json.Unmarshal([]byte(part.Annotations[v1alpha1.HistoryEntryAnnotation]), &entry)).To(Succeed())
		verdicts = append(verdicts, entry.Verdict)
	}
	return verdicts
}

// remembered is a governed app whose history has a good value.
func remembered(spec string, workloads ...workload) app {
	GinkgoHelper()
	a := governed(spec, workloads...)
	Eventually(a.verdicts).Should(Equal([]string{"Healthy"}))
	return a
}

func (a app) stalledWith(words string) {
	GinkgoHelper()
	Eventually(a.await).WithArguments("Stalled", "RolloutFailed").Should(ContainSubstring(words))
}

var _ = Describe("Rollback", func() {
	It("lets a value that crashes late reach one workload, takes it back, and does not fight a tool that puts it back", func() {
		a := remembered("rollout: {canary: 1, bake: 4s, onFailure: Rollback}", reading("a"), reading("b"), reading("c"))
		a.Apply(configMap("config", "MODE: "+nodesim.CrashesLate+", ADDED: too"))
		a.MustKubectl("label", "configmap/config", "kept=yes")
		Expect(a.await("Stalled", "RolledBack")).To(ContainSubstring("ConfigMap/config was rolled back"))
		Expect(a.MustKubectl("get", "configmap/config", "-o=jsonpath={.data}{.metadata.labels}")).To(Equal(`{"MODE":"one"}{"kept":"yes"}`))
		Eventually(a.reasons).Should(HaveEach("RolledBack"))
		Expect(a.SettledRollouts()).To(Equal(rollouts{"a": 2}))
		Expect(a.modes("a")).To(ConsistOf("one"))
		Expect(a.verdicts()).To(Equal([]string{"Healthy", "Failed", "Healthy"}))
		Expect(harness.Notes(a.policy)).To(ContainElement(HavePrefix("RolledBack: rolled ConfigMap/config back to revision 1")))

		By("holding when the bad value comes back, across a crash too")
		a.Apply(configMap("config", "MODE: "+nodesim.CrashesLate+", ADDED: too"), "--field-manager=argocd-controller")
		Eventually(a.await).WithArguments("Stalled", "KnownBad").Should(ContainSubstring(`by "argocd-controller"`))
		whileDown(func() {})
		harness.Reevaluate(a.policy)
		Expect(a.reasons()).To(HaveEach("KnownBad"))
		Expect(a.mode()).To(Equal(nodesim.CrashesLate))
		Expect(a.Rollouts()).To(Equal(rollouts{"a": 2}))

		a.declare(rollsBack)
		a.set("fixed")
		a.expect(Equal(rollouts{"a": 3, "b": 1, "c": 1}))
	})

	DescribeTable("bakes and rolls back whatever replaces the pods", func(kind, strategy string) {
		a := remembered("strategy: "+strategy+", rollout: {canary: 1, bake: 3s, onFailure: Rollback}", readingAs(kind, "it", ""))
		a.set(nodesim.CrashesLate)
		Eventually(a.mode).Should(Equal("one"))
		Eventually(a.reasons).Should(Equal(reasons{"it": "RolledBack"}))
		Expect(a.modes("it")).To(HaveEach("one"))
	}, Entry(nil, "StatefulSet", "Template"), Entry(nil, "Deployment", "Evict"))

	It("never overwrites a fix that lands just before its write", func() {
		a := remembered(rollsBack, reading("a"), reading("b"))
		raced := a.Once("PATCH configmaps/config", func(harness.Call) int {
			a.set("fixed")
			return 0
		})
		a.set(nodesim.Crashes)
		Eventually(raced).Should(BeClosed())
		a.expect(Equal(rollouts{"a": 2, "b": 1}))
		Expect(a.mode()).To(Equal("fixed"))
	})

	It("does not write twice when the answer is lost and the bad value is put back at once", func() {
		a := remembered(rollsBack, reading("a"), reading("b"))
		written := a.Once("PATCH configmaps/config", func(call harness.Call) int {
			call.Forward()
			Expect(a.mode()).To(Equal("one"))
			a.set(nodesim.Crashes)
			return http.StatusGatewayTimeout
		})
		a.set(nodesim.Crashes)
		Eventually(written).Should(BeClosed())
		a.await("Stalled", "KnownBad")
		whileDown(func() {})
		harness.Reevaluate(a.policy)
		Consistently(a.mode, "1s").Should(Equal(nodesim.Crashes))
		Expect(a.Rollouts()).NotTo(HaveKey("b"))
	})

	It("knows of a write that landed, though the answer was a conflict", func() {
		a := remembered(rollsBack, reading("a"))
		a.Once("PATCH configmaps/config", func(call harness.Call) int {
			call.Forward()
			return http.StatusConflict
		})
		a.set(nodesim.Crashes)
		a.await("Stalled", "RolledBack")
	})

	It("writes nothing from a history that has been edited", func(ctx context.Context) {
		a := remembered(rollsBack, reading("a"))
		good := a.history()[0]
		a.set("two")
		Eventually(a.verdicts).Should(Equal([]string{"Healthy", "Healthy"}))
		forged := a.history()[1]
		Expect(harness.Client.Delete(ctx, &good)).To(Succeed())
		whileDown(func() {
			Expect(harness.Client.Delete(ctx, &forged)).To(Succeed())
			forged.ResourceVersion, forged.Data = "", good.Data
			Expect(harness.Client.Create(ctx, &forged)).To(Succeed())
		})
		a.set(nodesim.Crashes)
		a.stalledWith("revision 2 of its history has been edited")
		Expect(a.mode()).To(Equal(nodesim.Crashes))
	})

	It("only halts for a source that has a controller, and for a Secret until its history is asked for", func() {
		a := newApp()
		a.Run(documents(configMap("config", "MODE: one"), secret("db", "MODE: one")), reading("a"),
			workload{Name: "b", Container: "envFrom: [{secretRef: {name: db}}]"})
		a.MustKubectl("patch", "configmap/config", "-p",
			`{"metadata":{"ownerReferences":[{"apiVersion":"example.com/v1","kind":"Maker","name":"m","uid":"u","controller":true}]}}`)
		a.declare(rollsBack)
		Eventually(a.verdicts).Should(Equal([]string{"Healthy"}))
		a.set(nodesim.Crashes)
		a.stalledWith("ConfigMap/config is not rolled back, since it has a controller")
		a.set("two")
		a.rest()

		a.Apply(secret("db", "MODE: "+nodesim.Crashes))
		a.stalledWith("Secret/db is not rolled back, since history.secrets is false")
		a.declare(rollsBack + ", history: {secrets: true}")
		a.Apply(secret("db", "MODE: three"))
		a.rest()
		Eventually(a.verdicts).Should(HaveEach(Not(BeEmpty())))
		a.Apply(secret("db", "MODE: "+nodesim.CrashesLate+", MORE: "+nodesim.Crashes))
		a.await("Stalled", "RolledBack")
		Eventually(a.modes).WithArguments("b").Should(ConsistOf("three"))
		Expect(harness.Manager.Log()).NotTo(ContainSubstring("three"))
	})

	It("only halts for a value that was made immutable", func() {
		a := remembered(rollsBack, reading("a"))
		a.MustKubectl("patch", "configmap/config", "-p", `{"immutable":true,"data":{"MODE":"crashes"}}`)
		a.stalledWith("ConfigMap/config is not rolled back, since it is immutable")
	})

	It("restarts under a full quota, says that there is no undo, and overwrites nothing that it has not stored", func() {
		a := remembered(rollsBack, reading("a"))
		a.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: full}, spec: {hard: {secrets: 1}}}")
		a.MustKubectl("wait", "--for=jsonpath={.status.used.secrets}=1", "quota/full")
		a.set("two")
		Expect(a.await("Ready", "NoHistory")).To(ContainSubstring("exceeded quota"))
		Expect(a.modes("a")).To(ConsistOf("two"))
		a.set(nodesim.Crashes)
		a.stalledWith("its value cannot be stored")
		Expect(a.mode()).To(Equal(nodesim.Crashes))
	})

	It("rolls back a source of a megabyte of noise", func(ctx context.Context) {
		a := newApp()
		noise := make([]byte, corev1.MaxSecretSize-100)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		big := &corev1.ConfigMap{ObjectMeta: a.Meta("config"), Data: map[string]string{"MODE": "one"}, BinaryData: map[string][]byte{"noise": noise}}
		Expect(harness.Client.Create(ctx, big)).To(Succeed())
		a.Run(secret("unused", "a: b"), workload{Name: "a", Container: "env: [{name: MODE, valueFrom: {configMapKeyRef: {name: config, key: MODE}}}]"})
		a.declare(rollsBack)
		Eventually(a.verdicts).Should(HaveExactElements("Healthy", BeElementOf("", "Healthy")))
		a.MustKubectl("patch", "configmap/config", "-p", `{"data":{"MODE":"crashes"},"binaryData":null}`)
		a.await("Stalled", "RolledBack")
		Expect(harness.Refresh(big)).To(Succeed())
		Expect(string(big.BinaryData["noise"]) == string(noise) && big.Data["MODE"] == "one").To(BeTrue())
	})
})

var _ = Describe("History", func() {
	It("is bounded, is safe from PruneSets, says when it is lost, and goes with its policy", func() {
		a := remembered("history: {limit: 2}, "+rollsBack, reading("a"))
		set := &v1alpha1.PruneSet{ObjectMeta: a.Meta("all")}
		a.MustKubectl("label", "secrets", "--all", "version=1")
		a.Apply(documents("{apiVersion: v1, kind: Secret, metadata: {name: new, labels: {version: '2'}}}",
			harness.Policy("PruneSet", "all", "selector: {}, kinds: [Secret], versionLabel: version, version: 2, gracePeriod: 0s")))
		harness.AwaitReady(set)
		Expect(a.history()).To(HaveLen(1))

		for i, mode := range []string{"two", "three"} {
			a.set(mode)
			a.expect(Equal(rollouts{"a": i + 1}))
		}
		Eventually(a.history).Should(HaveExactElements(
			HaveField("Name", HaveSuffix("-2-1")), HaveField("Name", HaveSuffix("-3-1"))))

		a.declare("history: {limit: 2}, dryRun: true, " + rollsBack)
		a.rest()
		Consistently(a.history, "500ms").Should(HaveLen(2), "a dry run deleted history")
		a.declare("history: {limit: 2}, " + rollsBack)
		a.rest()

		whileDown(func() {
			a.MustKubectl("delete", "secrets", "-l", v1alpha1.HistoryLabel)
			a.set(nodesim.Crashes)
		})
		a.stalledWith("its history has no value on which pods were healthy")
		a.MustKubectl("delete", "reloadpolicy/app")
		Eventually(a.history).Should(BeEmpty())
	})

	It("is not kept unless it is asked for", func() {
		a := governed("rollout: {canary: 5}", reading("a"), reading("b"))
		a.set("two")
		a.expect(Equal(rollouts{"a": 1, "b": 1}))
		Expect(a.history()).To(BeEmpty())
		Expect(strings.ToLower(harness.AwaitCondition(a.policy, "Ready", metav1.ConditionTrue, "UpToDate").Message)).To(ContainSubstring("canary"))
	})
})
