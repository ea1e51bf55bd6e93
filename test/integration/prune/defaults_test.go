package prune_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

var _ = Describe("With a PruneSet's defaults", func() {
	var a app
	BeforeEach(func() { a = newApp() })

	// release applies the manifests and the PruneSet together, as kubectl apply -f does. Only the grace period is shortened.
	release := func(version, kinds string, manifests ...string) error {
		set := pruneSet("shop", fmt.Sprintf("selector: {matchLabels: {app: shop}}, gracePeriod: 3s, version: %q, kinds: [%s]", version, kinds))
		_, err := a.TryApply(harness.Documents(append(manifests, set)...))
		return err
	}
	config := func(version, url string) string {
		return object("v1", "ConfigMap", "config", version, "data: {URL: "+url+"}")
	}
	service := func(name, version string) string {
		return object("v1", "Service", name, version, "spec: {selector: {tier: web}, ports: [{port: 80}]}")
	}
	cronJob := func(name, version, schedule string) string {
		return object("batch/v1", "CronJob", name, version,
			"spec: {schedule: '"+schedule+"', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, "+podSpec("none")+"}}}}}")
	}
	networkPolicy := func(version, types string) string {
		return object("networking.k8s.io/v1", "NetworkPolicy", "web", version, "spec: {podSelector: {matchLabels: {run: web}}, policyTypes: ["+types+"]}")
	}

	DescribeTable("what the server refuses stays", func(kind, first, refused string) {
		Expect(release("1", "cm, "+kind, config("1", "a"), first)).To(Succeed())
		a.rest()
		Expect(release("2", "cm, "+kind, config("2", "a"), refused)).To(MatchError(ContainSubstring("is invalid")))
		Expect(a.await("Stalled", "ApprovalRequired")).To(ContainSubstring("no successor for " + kind + "/web"))
		Expect(a.names(kind)).To(ConsistOf("web"))
	},
		Entry("a Deployment", "Deployment", deployment("web", "1", "none"), strings.Replace(deployment("web", "2", "none"), "spec: {", "spec: {replicas: -1, ", 1)),
		Entry("a CronJob", "CronJob", cronJob("web", "1", "@yearly"), cronJob("web", "2", "never")),
		Entry("a NetworkPolicy", "NetworkPolicy", networkPolicy("1", "Ingress"), networkPolicy("2", "Inward")),
	)

	Context("a Service that is renamed with the config that names it", func() {
		const kinds = "cm, svc, deploy"
		rename := func(url, spec string) *v1alpha1.ReloadPolicy {
			GinkgoHelper()
			Expect(release("1", kinds, config("1", "old"), service("old", "1"), deployment("web", "1", "config"))).To(Succeed())
			a.rest()
			reload := &v1alpha1.ReloadPolicy{ObjectMeta: a.Meta("web")}
			a.Apply(harness.Policy("ReloadPolicy", "web", "targets: [{name: web}]", spec))
			harness.AwaitReady(reload)
			Expect(release("2", kinds, config("2", url), service("new", "2"), deployment("web", "2", "config"))).To(Succeed())
			return reload
		}

		It("stays while the restart waits for a window", func() {
			harness.Await(rename("new", "windows: [{schedule: '0 3 29 2 *', duration: 1m}]"), "Ready", "WaitingForWindow")
			Consistently(a.names, "5s").WithArguments("svc").Should(ConsistOf("old", "new"))
			Expect(a.await("Reconciling", "WaitingForHealth")).To(ContainSubstring("Deployment/web"))

			a.Apply(harness.Policy("ReloadPolicy", "web", "targets: [{name: web}]"))
			Eventually(a.names).WithArguments("svc").Should(ConsistOf("new"))
			Expect(a.Env("run=web", "URL")).To(ConsistOf("new"))
		})

		It("stays once the config is rolled back", func() {
			harness.Await(rename(nodesim.Crashes, "rollout: {maxRestarts: 1, bake: 2s, onFailure: Rollback}"), "Stalled", "RolledBack")
			Eventually(a.Env).WithArguments("run=web", "URL").Should(ConsistOf("old"))
			a.await("Stalled", "CurrentVersionFailed")
			Consistently(a.names, "8s").WithArguments("svc").Should(ConsistOf("old", "new"))
		})
	})

	It("a Deployment stays while its successor is ready only between crashes", func() {
		Expect(release("1", "cm, deploy", deployment("web", "1", "none"))).To(Succeed())
		a.rest()
		Expect(release("2", "cm, deploy", config("2", nodesim.CrashesLate), deployment("web2", "2", "config"))).To(Succeed())
		Consistently(a.names, "10s").WithArguments("deploy").Should(ConsistOf("web", "web2"))
		a.apply(config("2", "fixed"))
		Eventually(a.names).WithArguments("deploy").Should(ConsistOf("web2"))
	})

	It("a renamed CronJob stays until its Job has finished", func() {
		Expect(release("1", "cj", cronJob("old", "1", "@yearly"))).To(Succeed())
		a.rest()
		a.Hold()
		a.MustKubectl("create", "job", "run", "--from=cronjob/old")
		Expect(release("2", "cj", cronJob("new", "2", "@yearly"))).To(Succeed())
		Expect(a.await("Reconciling", "WaitingForUsers")).To(ContainSubstring("Job/run has finished"))
		a.Release()
		Eventually(a.names).WithArguments("cj").Should(ConsistOf("new"))
	})

	It("a renamed VolumePatch takes over, with no rollout", func() {
		patch := func(name, version string) string {
			return object("upkeep.dev/v1alpha1", "VolumePatch", name, version,
				"spec: {targets: [{name: web}], volumes: [{name: scratch, emptyDir: {}}], mounts: [{name: scratch, mountPath: /scratch}]}")
		}
		a.apply(deployment("web", "", "none"))
		a.AwaitRolledOut()
		Expect(release("1", "volumepatches.upkeep.dev", patch("old", "1"))).To(Succeed())
		harness.Await(&v1alpha1.VolumePatch{ObjectMeta: a.Meta("old")}, "Ready", "Applied")
		Expect(release("2", "volumepatches.upkeep.dev", patch("new", "2"))).To(Succeed())
		Eventually(a.names).WithArguments("volumepatches").Should(ConsistOf("new"))
		harness.Await(&v1alpha1.VolumePatch{ObjectMeta: a.Meta("new")}, "Ready", "Applied")
		Expect(a.Rollouts()).To(Equal(map[string]int{"web": 1}))

		a.MustKubectl("delete", "volumepatch/new", "--timeout=2m")
		Expect(a.PodSpec("web").Volumes).To(BeEmpty())
	})
})
