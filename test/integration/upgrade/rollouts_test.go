package upgrade_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

// hooks answers for the pods that are reloaded in place. Until the upgrade, only the first pod that is called gets an answer.
type hooks struct {
	upgraded chan struct{}

	mu    sync.Mutex
	calls []string
}

func (h *hooks) answer(call harness.Call) int {
	if !strings.Contains(call.Is, "/proxy") {
		return 0
	}
	pod := strings.Split(call.Is, ":")[1]
	h.mu.Lock()
	h.calls = append(h.calls, pod)
	h.mu.Unlock()
	if pod != h.called()[0] {
		<-h.upgraded
	}
	return http.StatusOK
}

func (h *hooks) called() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.calls)
}

// Each policy here has a ConfigMap of the same name, and the workloads whose names begin with it. Bakes last an hour, and a
// spec ends one by shortening it, so that nothing depends on how long the upgrade takes.
var _ = Describe("A manager that takes over the rollouts of 0.2.0", Ordered, func() {
	const rollsBack = "rollout: {canary: 1, maxRestarts: 1, onFailure: Rollback}"
	policies := []struct {
		name      string
		workloads []string
		spec      string
	}{
		{"baking", []string{"baking-a", "baking-b", "baking-c"}, "rollout: {canary: 1, bake: 1h}"},
		{"doomed", []string{"doomed-a", "doomed-b"}, "rollout: {canary: 1, bake: 1h, onFailure: Rollback}"},
		{"halted", []string{"halted-a", "halted-b"}, "rollout: {canary: 1, maxRestarts: 1}"},
		{"undone", []string{"undone-a", "undone-b"}, rollsBack},
		{"remembered", []string{"remembered"}, rollsBack},
	}
	var (
		ns       harness.Namespace
		reloads  *hooks
		plugin   string
		writes   func() []cluster.Request
		rollouts map[string]int
		pods     []types.UID
	)
	policy := func(name string) *v1alpha1.ReloadPolicy { return &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta(name)} }
	reasonsOf := func(name string) reasons { return harness.Reasons(policy(name)) }
	set := func(config, mode string) { ns.Apply(harness.ConfigMap(config, "MODE: "+mode)) }
	mode := func(config string) string {
		return ns.MustKubectl("get", "configmap", config, "-o=jsonpath={.data.MODE}")
	}
	modes := func(workloads string) []string { return ns.Env("app in ("+workloads+")", "MODE") }
	history := func(config string) string { return run(plugin, "history", "configmap/"+config, "--namespace", ns.Name) }
	expectAsLeft := func() {
		GinkgoHelper()
		Eventually(reasonsOf).WithArguments("baking").Should(
			Equal(reasons{"baking-a": "Baking", "baking-b": "WaitingForCanary", "baking-c": "WaitingForCanary"}))
		Eventually(reasonsOf).WithArguments("doomed").Should(Equal(reasons{"doomed-a": "Baking", "doomed-b": "WaitingForCanary"}))
		Eventually(reasonsOf).WithArguments("halted").Should(Equal(reasons{"halted-a": "RolloutFailed", "halted-b": "Halted"}))
		harness.Await(policy("undone"), "Stalled", "RolledBack")
		Eventually(reasonsOf).WithArguments("undone").Should(HaveKeyWithValue("undone-a", "RolledBack"))
		harness.Await(policy("remembered"), "Ready", "UpToDate")
	}

	BeforeAll(func() {
		released := releaseAt(v020)
		ns, plugin, reloads = harness.NewNamespace(), released.plugin, &hooks{upgraded: make(chan struct{})}
		throughProxy := "--kubeconfig=" + ns.NewProxy(reloads.answer).Kubeconfig
		answerAll := sync.OnceFunc(func() { close(reloads.upgraded) })
		DeferCleanup(answerAll)
		old, _ := installFirst(released, throughProxy)

		workloads := []harness.Workload{{
			Name: "files", Spec: "replicas: 3", Pod: "volumes: [{name: v, configMap: {name: files}}]",
			Container: "volumeMounts: [{name: v, mountPath: /v}]",
		}}
		configs := []string{harness.ConfigMap("files", "MODE: one")}
		declared := []string{harness.AsWritten("ReloadPolicy", "files",
			"targets: [{name: files}], debounce: 0s, strategy: InPlace, reload: {http: {port: 9090}, delay: 100ms}")}
		for _, p := range policies {
			for _, name := range p.workloads {
				workloads = append(workloads, reading(name, p.name))
			}
			targets := "targets: [{name: " + strings.Join(p.workloads, "}, {name: ") + "}]"
			configs = append(configs, harness.ConfigMap(p.name, "MODE: one"))
			declared = append(declared, harness.AsWritten("ReloadPolicy", p.name, targets, "debounce: 0s", p.spec))
		}
		ns.Run(harness.Documents(configs...), workloads...)
		ns.Apply(harness.Documents(declared...))
		harness.AwaitReady(policy("files"))
		for _, p := range policies {
			harness.AwaitReady(policy(p.name))
		}
		Eventually(func() string {
			return ns.MustKubectl("get", "secrets", "-l", v1alpha1.HistoryLabel, "-o=jsonpath={..annotations}")
		}).Should(MatchRegexp(`(Healthy.*){3}`), "each source that is to be rolled back needs a good value first")

		set("baking", "two")
		set("doomed", "two")
		set("halted", nodesim.Crashes)
		set("undone", nodesim.Crashes)
		set("remembered", "two")
		Eventually(history).WithArguments("remembered").Should(MatchRegexp(`(?m)^2 .* Healthy, current$`))
		expectAsLeft()
		Eventually(modes).WithArguments("undone-a, undone-b").Should(HaveExactElements("one", "one"))
		Eventually(history).WithArguments("undone").Should(ContainSubstring("rollback of 2"))

		// Last, since the calls that hang time out after ten seconds.
		set("files", "two")
		Eventually(reloads.called).Should(HaveLen(3))
		harness.Await(policy("files"), "Reconciling", "Reloading") // Or its Ready from before would pass for the next manager's.
		Expect(old.Stop()).To(Succeed())
		answerAll()

		rollouts, pods, writes = ns.Rollouts(), ns.PodUIDs("app"), recordWrites(ns)
		current := checkout()
		plugin = current.plugin
		install(current, throughProxy)
	})

	// First, since each pod is called again two minutes after its first call.
	It("finishes a reload in place, with the pods that had not answered", func() {
		harness.Await(policy("files"), "Ready", "UpToDate")
		var names []string
		for _, pod := range ns.Pods("app=files") {
			names = append(names, pod.Name)
		}
		before, after := reloads.called()[:3], reloads.called()[3:]
		Expect(before).To(ConsistOf(names))
		Expect(after).To(ConsistOf(before[1:]))
	})

	It("finds each rollout as it was left, replaces no pod, and writes no source or history", func() {
		for _, p := range policies {
			harness.Reevaluate(policy(p.name))
		}
		expectAsLeft()
		annotation := And(HaveField("Verb", "patch"), HaveField("Resource", BeElementOf("deployments", "pods")))
		Consistently(writes).Should(HaveEach(annotation))
		Expect(ns.Rollouts()).To(Equal(rollouts))
		Expect(ns.PodUIDs("app")).To(Equal(pods))
	})

	It("completes a bake, and counts it as the canary", func() {
		// While no new pod becomes ready, both of the others start only if neither has to be a canary.
		ns.Hold()
		ns.MustKubectl("patch", "reloadpolicy/baking", "--type=merge", "-p", `{"spec":{"rollout":{"bake":"1s"}}}`)
		Eventually(reasonsOf).WithArguments("baking").Should(Equal(reasons{"baking-a": "UpToDate", "baking-b": "Rolling", "baking-c": "Rolling"}))
		ns.Release()
		harness.Await(policy("baking"), "Ready", "UpToDate")
		Eventually(modes).WithArguments("baking-a, baking-b, baking-c").Should(HaveExactElements("two", "two", "two"))
		Expect(ns.Rollouts()).To(And(HaveKeyWithValue("baking-a", 1), HaveKeyWithValue("baking-b", 1), HaveKeyWithValue("baking-c", 1)))
	})

	It("rolls back a bake whose pod crashes only now", func(ctx context.Context) {
		ns.Hold() // The pod stays down.
		Expect(harness.Cluster.Nodes.Kill(ctx, &ns.Pods("app=doomed-a")[0].Pod)).To(Succeed())
		Eventually(mode).WithArguments("doomed").Should(Equal("one"))
		ns.Release()
		harness.Await(policy("doomed"), "Stalled", "RolledBack")
		Eventually(modes).WithArguments("doomed-a, doomed-b").Should(HaveExactElements("one", "one"))
		Expect(ns.Rollouts()).To(And(HaveKeyWithValue("doomed-a", 2), Not(HaveKey("doomed-b"))))
	})

	It("lifts a halt when the value is fixed", func() {
		set("halted", "fixed")
		Eventually(modes).WithArguments("halted-a, halted-b").Should(HaveExactElements("fixed", "fixed"))
		harness.Await(policy("halted"), "Ready", "UpToDate")
		Expect(ns.Rollouts()).To(And(HaveKeyWithValue("halted-a", 2), HaveKeyWithValue("halted-b", 1)))
	})

	It("knows the value that was rolled back when it comes again, and delivers its fix", func() {
		set("undone", nodesim.Crashes)
		harness.Await(policy("undone"), "Stalled", "KnownBad")
		Expect(ns.Rollouts()).To(And(HaveKeyWithValue("undone-a", 2), Not(HaveKey("undone-b"))))
		set("undone", "fixed")
		Eventually(modes).WithArguments("undone-a, undone-b").Should(HaveExactElements("fixed", "fixed"))
		harness.Await(policy("undone"), "Ready", "UpToDate")
		Expect(ns.Rollouts()).To(And(HaveKeyWithValue("undone-a", 3), HaveKeyWithValue("undone-b", 1)))
	})

	It("lists a history, and rolls a later bad value back to a revision in it", func() {
		Expect(history("remembered")).To(MatchRegexp(`\n2 .* Healthy, current\n1 .* Healthy\n$`))
		set("remembered", nodesim.Crashes)
		harness.Await(policy("remembered"), "Stalled", "RolledBack")
		Expect(mode("remembered")).To(Equal("two"))
		Eventually(history).WithArguments("remembered").Should(MatchRegexp(`\n4 .* rollback of 3, current\n3 .* Failed\n2 `))
		Eventually(modes).WithArguments("remembered").Should(ConsistOf("two"))
	})
})
