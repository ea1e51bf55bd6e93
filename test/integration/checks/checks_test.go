package checks_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

const (
	reading     = "envFrom: [{configMapRef: {name: config}}]"
	serveErrors = `sum(rate(http_requests_total{pod=~"$pods", code="500"}[5m])) > 0`
)

type reasons = map[string]string

// app is a namespace with the ConfigMap "config", the workloads a and b, and the policy "shop".
type app struct {
	harness.Namespace
	policy client.Object
}

func newApp(kind, mode, policy string) app {
	GinkgoHelper()
	ns := harness.NewNamespace()
	a := app{ns, &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("shop")}}
	a.Run(harness.ConfigMap("config", "MODE: "+mode),
		harness.Workload{Kind: kind, Name: "a", Container: reading}, harness.Workload{Kind: kind, Name: "b", Container: reading})
	if policy != "" {
		a.Apply(policy)
		harness.AwaitReady(a.policy)
	}
	return a
}

// fromTheManual has its three checks, and a short bake.
func fromTheManual() string {
	return harness.FilesOf("checks.md", "    onFailure:", "    bake: 15s\n    onFailure:")["policy.yaml"]
}

func checking(kind, fields string, queries ...string) string {
	var checks []string
	for i, query := range queries {
		checks = append(checks, fmt.Sprintf("{name: c%d, query: %q}", i, query))
	}
	return harness.AsWritten(kind, "shop", "targets: [{selector: {}}], rollout: {bake: 15s, checks: ["+strings.Join(checks, ", ")+"]}", fields)
}

func (a app) set(mode string) { a.Apply(harness.ConfigMap("config", "MODE: "+mode)) }

func (a app) upkeep(line string) string {
	output, _ := a.Shell("", "kubectl upkeep "+line, "")
	return output
}

func (a app) survey() string {
	return a.MustKubectl("get", "reloadpolicy/shop", "-o=jsonpath={.status.checks.reason}")
}

// awaitSeries waits until Prometheus has some of the policy's metrics.
func (a app) awaitSeries() {
	GinkgoHelper()
	Eventually(func() string { harness.Reevaluate(a.policy); return a.survey() }).Should(Equal("Answerable"))
}

// Each bake takes its time, so a spec has several under way at once.
var _ = Describe("With a real Prometheus", func() {
	It("each check of the manual takes its kind of bad config back, and passes a good one", func() {
		_, metrics := startPrometheus()
		apps := map[string]app{}
		for _, mode := range []string{"errors", "slow", "hungry", "good", "idle"} {
			apps[mode] = newApp("Deployment", "first", fromTheManual())
		}
		for mode, a := range apps {
			a.awaitSeries()
			a.set(mode)
		}
		for mode, name := range map[string]string{"errors": "errors", "slow": "latency", "hungry": "memory"} {
			a, failed := apps[mode], "check "+name+" failed with the value "
			Expect(harness.Await(a.policy, "Stalled", "RolledBack")).To(ContainSubstring(failed))
			Eventually(a.Env).WithArguments("", "MODE").Should(HaveExactElements("first", "first"))
			Expect(a.Rollouts()).To(Equal(map[string]int{"a": 2}))
			Eventually(harness.Notes).WithArguments(a.policy).Should(ContainElement(ContainSubstring(failed)))
			Expect([]string{a.upkeep("status"), a.upkeep("explain deployment/b")}).To(HaveEach(ContainSubstring(failed)))
			Expect(harness.Metrics(metrics)).To(MatchRegexp(`check_results_total\{check="%s".*"%s",result="Failed"} [1-9]`, name, a.Name))
		}
		harness.AwaitOutcome(apps["good"].policy, func() []string { return apps["good"].Env("", "MODE") }, HaveExactElements("good", "good"))

		idle := apps["idle"]
		Expect(harness.Await(idle.policy, "Reconciling", "Inconclusive")).To(ContainSubstring("what it requires has no series"))
		Expect(harness.Reasons(idle.policy)).To(Equal(reasons{"a": "Inconclusive", "b": "WaitingForCanary"}))
		Expect(idle.upkeep("now reloadpolicy/shop")).To(ContainSubstring("would end its bake with no verdict"))
		Eventually(harness.Reasons).WithArguments(idle.policy).Should(HaveKeyWithValue("a", "UpToDate"))
	})

	It("only the pods with the change decide, and only the policy's own namespace", func() {
		startPrometheus()
		neighbour := newApp("Deployment", "errors", "")
		theirs := fmt.Sprintf(`namespace=%q`, neighbour.Name)
		spying := []string{
			`rate(http_requests_total{code="500"}[1m]) > 0`,
			`http_requests_total{` + theirs + `} or http_requests_total{namespace=~".*", code="500"} > 0`,
			`max_over_time(rate(http_requests_total{code="500"}[10s])[1m:1s]) > 0`,
			`{__name__=~"http_requests.*", code="500"} > 0`,
			`label_replace(http_requests_total{code="500"}, "namespace", "$namespace", "", "") > 0`,
			`http_requests_total{code="500"} offset 1s > 0`,
		}
		tenant := newApp("Deployment", "first", checking("ReloadPolicy", "", spying...))
		everywhere := newApp("Deployment", "first", "")
		everywhere.policy = &v1alpha1.ClusterReloadPolicy{}
		everywhere.policy.SetName("shop")
		everywhere.Apply(checking("ClusterReloadPolicy", "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "+everywhere.Name+"}}", spying...))
		DeferCleanup(func() { everywhere.MustKubectl("delete", "clusterreloadpolicy/shop") })
		harness.AwaitReady(everywhere.policy)

		// A StatefulSet's new pod has the old one's name, and so its series.
		fixed := newApp("StatefulSet", "first", strings.Replace(checking("ReloadPolicy", "", serveErrors), "bake: 15s", "bake: 10s", 1))
		fixed.awaitSeries()
		fixed.set("errors")

		patched := harness.NewNamespace()
		patched.Run("", harness.Workload{Name: "a"}, harness.Workload{Name: "b"})
		patch := &v1alpha1.VolumePatch{ObjectMeta: patched.Meta("shop")}
		patched.Apply(checking("VolumePatch", "env: [{name: MODE, value: errors}]", serveErrors))

		reloaded := app{Namespace: harness.NewNamespace()}
		reloaded.policy = &v1alpha1.ReloadPolicy{ObjectMeta: reloaded.Meta("shop")}
		reloaded.Run(harness.ConfigMap("config", "MODE: first"),
			harness.Workload{Name: "a", Pod: "volumes: [{name: v, configMap: {name: config}}]", Container: "volumeMounts: [{name: v, mountPath: /v}]"})
		reloaded.Apply(checking("ReloadPolicy", "strategy: InPlace", serveErrors))
		reloaded.awaitSeries()
		reloaded.set("errors")

		harness.Await(fixed.policy, "Stalled", "RolloutFailed")
		for _, a := range []app{fixed, tenant, everywhere} {
			a.set("second")
		}
		for _, a := range []app{fixed, tenant} {
			harness.AwaitOutcome(a.policy, func() []string { return a.Env("", "MODE") }, HaveExactElements("second", "second"))
			Expect(harness.Targets(a.policy)["a"].Message).NotTo(ContainSubstring("leaves out"))
		}
		Eventually(func() string { return harness.Targets(everywhere.policy)["a"].Message }).
			Should(MatchRegexp(`failed before the change too: c0, c1, c2.*(c5|3 more)`), "with no confinement, each query finds the neighbour")
		Expect(harness.Await(reloaded.policy, "Stalled", "RolloutFailed")).To(ContainSubstring("check c0 failed"))
		Expect(reloaded.Rollouts()).To(BeEmpty())
		Expect(harness.Await(patch, "Stalled", "RolledBack")).To(ContainSubstring("check c0 failed"))
		Eventually(patched.Env).WithArguments("", "MODE").Should(HaveExactElements("", ""))
	})

	It("doctor and plan say whether checks can be answered, and without an answer a rollout holds", func() {
		server, _ := startPrometheus()
		a := newApp("Deployment", "first", fromTheManual())
		a.awaitSeries()
		plan := func(policy string) string {
			output, _ := a.Shell("", "kubectl upkeep plan -f -", policy)
			return output
		}
		Expect(plan(fromTheManual())).To(ContainSubstring("Answerable"))
		misspelt := strings.ReplaceAll(fromTheManual(), "http_requests_total", "http_request_total")
		Expect(plan(misspelt)).To(ContainSubstring("NotSurveyed"))
		a.Apply(misspelt)
		Eventually(a.upkeep).WithArguments("doctor").Should(MatchRegexp("NoSeries.*no recent series of http_request_total that"))

		invalid := strings.Replace(fromTheManual(), "> 0.05", "> 5%", 1)
		Expect(plan(invalid)).To(ContainSubstring("spec.rollout.checks[0].query"))
		a.Apply(invalid)
		Expect(harness.Await(a.policy, "Stalled", "InvalidSpec")).To(ContainSubstring("parse error"))

		server.Kill()
		a.Apply(strings.Replace(fromTheManual(), "bake: 15s", "bake: 10s\n    timeout: 12s", 1))
		Eventually(a.upkeep).WithArguments("doctor").Should(MatchRegexp("NoAnswer.*cannot be reached"))
		Expect(plan(misspelt)).To(ContainSubstring("NoAnswer"))
		a.set("errors")
		Expect(harness.Await(a.policy, "Stalled", "Inconclusive")).To(ContainSubstring("check errors has no answer"))
		Expect(a.Env("", "MODE")).To(ConsistOf("errors", "first"))

		Expect(server.Start()).To(Succeed())
		harness.Await(a.policy, "Stalled", "RolledBack")
	})
})
