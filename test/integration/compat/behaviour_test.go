package compat_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

// pastDebounce is long enough for a restart that should not come to have come.
const pastDebounce = 4 * time.Second

var _ = Describe("Compatibility", func() {
	It("is off until asked for, then takes over without a restart, catches up after downtime, and counts as Reloader does", func() {
		web := annotated("web", auto)
		web.Container += ", env: [{name: STAKATER_CONFIG_CONFIGMAP, value: left-behind}]"
		ns := running(web)
		Consistently(func() int64 { return ns.Deployment("web").Generation }).Should(BeEquivalentTo(1))

		address := harness.FreeAddress()
		// The selector keeps the counters clear of other specs, whose namespaces may still be terminating.
		withEnvironment([]string{"METRICS_COUNT_BY_NAMESPACE=enabled", "RELOADER_NAMESPACE=x"},
			"--namespace-selector=kubernetes.io/metadata.name="+ns.Name,
			"--reload-strategy=annotations", "--metrics-secure=false", "--metrics-bind-address="+address)
		awaitAdopted(ns, "deployment/web")
		Expect(ns.Rollouts()).To(BeEmpty())
		Expect(strings.Count(harness.Manager.Log(), "--reload-strategy is needless here")).To(Equal(1))
		Expect(harness.Manager.Log()).To(ContainSubstring("RELOADER_NAMESPACE is needless here"))

		harness.Manager.Kill()
		ns.Apply(configMap("config", "MODE: two"))
		Expect(harness.Manager.Start()).To(Succeed())
		Eventually(ns.Env).WithArguments("app=web", "MODE").Should(ConsistOf("two"))
		Expect(ns.Env("app=web", "STAKATER_CONFIG_CONFIGMAP")).To(ConsistOf("left-behind"))
		Eventually(notes).WithArguments(ns, "web").Should(ContainElement("Reloaded: restarted for the change of ConfigMap/config"))
		Expect(harness.Metrics(address)).To(And(
			ContainSubstring(`reloader_reload_executed_total{success="true"} 1`),
			ContainSubstring(`reloader_reload_executed_total{success="false"} 0`),
			ContainSubstring(`reloader_reload_executed_total_by_namespace{namespace="%s",success="true"} 1`, ns.Name)))

		lift := ns.Guard("web", "object.spec == oldObject.spec")
		ns.Apply(configMap("config", "MODE: three"))
		Eventually(notes).WithArguments(ns, "web").Should(ContainElement(MatchRegexp("^ReloadFail: .*guarded")))
		Expect(harness.Metrics(address)).To(MatchRegexp(`reloader_reload_executed_total{success="false"} [1-9]`))
		lift()
		Eventually(ns.Env).WithArguments("app=web", "MODE").Should(ConsistOf("three"))

		ns.MustKubectl("delete", "configmap", "config")
		Eventually(notes).WithArguments(ns, "web").Should(ContainElement(HavePrefix("SourceMissing: ConfigMap/config does not exist")))
	})

	It("tells by an Event of a freeze that holds a restart, and of a skip, and of nothing that is no hold", func() {
		harness.RestartManager("--reloader-compat")
		ns := running(annotated("web", auto), annotated("skipped", auto))
		awaitAdopted(ns, "deployment/web", "deployment/skipped")
		ns.Freeze("2999-01-01T00:00:00Z")
		ns.Apply(configMap("config", "MODE: two"))
		for _, name := range []string{"web", "skipped"} {
			Eventually(notes).WithArguments(ns, name).Should(ContainElement(MatchRegexp("^Frozen: .*2999-01-01")))
		}
		Expect(ns.Rollouts()).To(BeEmpty())
		ns.MustKubectl("annotate", "deployment/skipped", v1alpha1.SkipAnnotation+"="+time.Now().Format(time.RFC3339Nano))
		Eventually(notes).WithArguments(ns, "skipped").Should(ContainElement(HavePrefix("Skipped: ")))

		ns.Freeze("2000-01-01T00:00:00Z")
		Eventually(ns.Env).WithArguments("app=web", "MODE").Should(ConsistOf("two"))
		Eventually(notes).WithArguments(ns, "web").Should(ContainElement(HavePrefix("Reloaded: ")))
		Consistently(notes, "1s").WithArguments(ns, "web").Should(HaveEach(MatchRegexp("^(Frozen|Reloaded|ScalingReplicaSet): ")))
	})

	It("gives one rollout for a pause period without pausing, and yields to a policy", func() {
		harness.RestartManager("--reloader-compat")
		ns := running(annotated("slow", auto+", deployment.reloader.stakater.com/pause-period: 1h"), annotated("governed", auto))
		ns.Apply(harness.Policy("ReloadPolicy", "hold", "targets: [{name: governed}], suspend: true"))
		harness.AwaitReady(&v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("hold")})
		awaitAdopted(ns, "deployment/slow", "deployment/governed")
		ns.Apply(configMap("config", "MODE: two"))
		Eventually(notes).WithArguments(ns, "slow").Should(ContainElement(HavePrefix("Debouncing: its pause period of 1h0m0s")))
		ns.Apply(configMap("config", "MODE: three"))
		Consistently(ns.Rollouts, pastDebounce).Should(BeEmpty())
		Expect(ns.Deployment("slow").Spec.Paused).To(BeFalse())

		ns.MustKubectl("annotate", "deployment/slow", "--overwrite", "deployment.reloader.stakater.com/pause-period=1s")
		ns.MustKubectl("delete", "reloadpolicy/hold")
		Eventually(ns.Env).WithArguments("", "MODE").Should(ConsistOf("three", "three"))
		Expect(ns.Rollouts()).To(Equal(rollouts{"slow": 1, "governed": 1}))
	})

	It("follows the flags that widen, narrow and rename", func() {
		source := func(name, labels, value string) string {
			return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {%s}}, data: {a: %s}}", name, labels, value)
		}
		using := func(name, annotations, ref string) workload {
			return workload{Name: name, Spec: "replicas: 0", Meta: "annotations: {" + annotations + "}", Container: "envFrom: [{" + ref + "}]"}
		}
		sources := func(value string) string {
			return documents(source("watched", "reload: a", value), source("unwatched", "", value),
				"{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {reload: a}}, stringData: {a: "+value+"}}")
		}
		const watched = "configMapRef: {name: watched}"
		in, out, ignored := harness.NewNamespace(), harness.NewNamespace(), harness.NewNamespace()
		in.MustKubectl("label", "namespace", in.Name, ignored.Name, "team=a")
		in.Run(sources("one"), using("all", "", watched), using("opted-out", "example.com/auto: 'false'", watched),
			using("unlabelled", "", "configMapRef: {name: unwatched}"), using("by-secret", "", "secretRef: {name: s}"),
			using("listing", "example.com/auto: 'false', configmap.reloader.stakater.com/reload: late", watched))
		out.Run(sources("one"), using("all", "", watched))
		ignored.Run(sources("one"), using("all", "", watched))
		harness.RestartManager("--auto-reload-all", "--auto-annotation=example.com/auto", "--namespace-selector=team:a", "--namespaces-to-ignore="+ignored.Name,
			"--resource-label-selector=reload:*", "--resources-to-ignore=secrets", "--reload-on-create", "true", "--reload-on-delete=true")
		awaitAdopted(in, "deployment/all", "deployment/unlabelled", "deployment/by-secret", "deployment/listing")

		for _, ns := range []harness.Namespace{out, ignored, in} {
			ns.Apply(documents(sources("two"), source("late", "reload: a", "one")))
		}
		Eventually(in.Rollouts).Should(Equal(rollouts{"all": 1, "listing": 1}))
		in.MustKubectl("delete", "configmap", "late")
		Eventually(in.Rollouts).Should(Equal(rollouts{"all": 1, "listing": 2}))
		Expect([]rollouts{out.Rollouts(), ignored.Rollouts()}).To(HaveEach(BeEmpty()))
	})

	It("restarts Argo Rollouts by template or in place, and for a rotation by the CSI driver", func() {
		harness.RestartManager("--is-Argo-Rollouts=true", "--enable-csi-integration")
		status := func(version string) string {
			return "{apiVersion: secrets-store.csi.x-k8s.io/v1, kind: SecretProviderClassPodStatus, metadata: {name: pod-vault}, " +
				"status: {mounted: true, podName: pod, secretProviderClassName: vault, objects: [{id: password, version: " + version + "}]}}"
		}
		rolled, inPlace := annotated("rolled", auto), annotated("in-place", auto+", reloader.stakater.com/rollout-strategy: restart")
		rolled.Kind, inPlace.Kind = "Rollout", "Rollout"
		ns := harness.NewNamespace()
		ns.Run(documents(configMap("config", "MODE: one"), status("v1")), rolled, inPlace, workload{
			Name: "csi", Meta: "annotations: {secretproviderclass.reloader.stakater.com/auto: 'true'}", Container: "volumeMounts: [{name: v, mountPath: /v}]",
			Pod: "volumes: [{name: v, csi: {driver: secrets-store.csi.k8s.io, volumeAttributes: {secretProviderClass: vault}}}]",
		})
		awaitAdopted(ns, "rollout/rolled", "rollout/in-place")
		Eventually(func() string { return ns.Deployment("csi").Annotations[v1alpha1.ReloadRecordAnnotation] }).Should(MatchRegexp(`vault/\*":"[^"]{2,}"`))

		ns.Apply(documents(configMap("config", "MODE: two"), status("v2")))
		const trace = "-o=jsonpath={.spec.restartAt}|{.spec.template.metadata.annotations}"
		Eventually(ns.MustKubectl).WithArguments("get", "rollout/rolled", trace).Should(HavePrefix(`|{"upkeep.dev/restarted-at"`))
		Eventually(ns.MustKubectl).WithArguments("get", "rollout/in-place", trace).Should(MatchRegexp(`^20.*Z\|$`))
		Eventually(ns.Rollouts).Should(Equal(rollouts{"csi": 1}))
	})

	It("runs Jobs and CronJobs again only behind our own flag, and never a suspended one", func() {
		batch := func(kind, name, spec string) workload {
			w := annotated(name, auto)
			w.Kind, w.Spec, w.Pod = kind, spec, "restartPolicy: Never"
			return w
		}
		harness.RestartManager("--reloader-compat")
		ns := running(batch("Job", "once", ""), batch("CronJob", "nightly", ""), batch("CronJob", "asleep", "suspend: true"), annotated("web", auto))
		jobs := func() []string {
			return strings.Fields(ns.MustKubectl("get", "jobs", "-o=jsonpath={.items[*].metadata.name}"))
		}
		awaitAdopted(ns, "deployment/web")
		ns.Apply(configMap("config", "MODE: two"))
		Eventually(ns.Rollouts).Should(HaveKey("web"))
		Expect(jobs()).To(ConsistOf("once"))

		harness.RestartManager("--reloader-run-jobs")
		awaitAdopted(ns, "job/once", "cronjob/nightly", "cronjob/asleep")
		ns.Apply(configMap("config", "MODE: three"))
		ran := ConsistOf("once", HavePrefix("once-"), HavePrefix("nightly-"))
		Eventually(jobs).Should(ran)
		Eventually(ns.Env).WithArguments("app=once", "MODE").Should(ConsistOf("one", "three"))
		ns.MustKubectl("patch", "cronjob/asleep", "-p", `{"spec":{"suspend":false}}`)
		Consistently(jobs, pastDebounce).Should(ran)
	})

	It("posts to --webhook-url instead of restarting", func() {
		url, bodies := receiver(http.StatusOK)
		harness.RestartManager("--webhook-url=" + url)
		ns := running(annotated("web", auto))
		awaitAdopted(ns, "deployment/web")
		ns.Apply(configMap("config", "MODE: two"))
		Eventually(notes).WithArguments(ns, "web").Should(ContainElement(HavePrefix("Reloaded")))
		Expect(bodies()).To(ContainElement(MatchJSON(`{"webhook": "update successful"}`)))
		Expect(ns.Rollouts()).To(BeEmpty())
	})
})

var _ = Describe("Alerts", func() {
	alerting := func(url string) []string {
		return []string{"ALERT_ON_RELOAD=true", "ALERT_SINK=slack", "ALERT_WEBHOOK_URL=" + url, "ALERT_ADDITIONAL_INFO=cluster <east>"}
	}

	It("tell of restarts, halts, deletions and plans that await approval", func() {
		url, bodies := receiver(http.StatusOK)
		withEnvironment(alerting(url), "--reloader-compat")
		ns := running(annotated("legacy", auto), annotated("web", ""))
		old := func(name, version string) string {
			return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {set: a, version: %q}}}", name, version)
		}
		pruneSet := func(approval string) string {
			return harness.Policy("PruneSet", "old", "selector: {matchLabels: {set: a}}, kinds: [cm], version: 2, gracePeriod: 0s, approval: "+approval)
		}
		ns.Apply(documents(old("v1", "1"), old("v2", "2"), pruneSet("Manual"),
			harness.Policy("ReloadPolicy", "web", "targets: [{name: web}], debounce: 0s, rollout: {timeout: 1s}")))
		awaitAdopted(ns, "deployment/legacy", "deployment/web")
		harness.Await(&v1alpha1.PruneSet{ObjectMeta: ns.Meta("old")}, "Stalled", "ApprovalRequired")
		ns.Apply(documents(configMap("config", "MODE: broken"), pruneSet("Automatic")))

		Eventually(func() string { return strings.Join(bodies(), "\n") }).Should(And(
			ContainSubstring(`{"text":"cluster \u0026lt;east\u0026gt;\n`),
			ContainSubstring("Deployment/legacy in %s: Reloaded", ns.Name),
			ContainSubstring("ReloadPolicy/web in %s: Restarted: Deployment/web", ns.Name),
			ContainSubstring("ReloadPolicy/web in %s: RolloutFailed: Deployment/web", ns.Name),
			ContainSubstring("PruneSet/old in %s: ApprovalRequired", ns.Name),
			ContainSubstring("PruneSet/old in %s: Deleted", ns.Name)))
	})

	It("delay no restart when the receiver hangs, and keep its URL out of the log", func() {
		url, bodies := receiver(0)
		withEnvironment(alerting(url))
		ns := running(annotated("web", ""))
		policy := &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("web")}
		ns.Apply(harness.Policy("ReloadPolicy", "web", "targets: [{name: web}], debounce: 0s"))
		harness.AwaitReady(policy)
		for i, mode := range []string{"two", "three"} {
			ns.Apply(configMap("config", "MODE: "+mode))
			Eventually(bodies).ShouldNot(BeEmpty())
			harness.AwaitOutcome(policy, ns.SettledRollouts, Equal(rollouts{"web": i + 1}))
		}
		Expect(harness.Manager.Stop()).To(Succeed())
		Expect(harness.Manager.Log()).To(And(ContainSubstring("An alert is lost"), Not(ContainSubstring("hush-hush"))))
	})
})
