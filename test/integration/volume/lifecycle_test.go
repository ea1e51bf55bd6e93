package volume_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = Describe("A patch's life", func() {
	It("reaches every kind in one write each, and comes off without a trace", func() {
		a := running(owning("web"), workload{Kind: "StatefulSet", Name: "db"}, workload{Kind: "DaemonSet", Name: "agent"},
			workload{Kind: "ReplicaSet", Name: "bare", Spec: "replicas: 2"},
			workload{Kind: "CronJob", Name: "nightly", Pod: "restartPolicy: Never"}, workload{Kind: "Rollout", Name: "argo"})
		templates := func() string {
			return a.MustKubectl("get", "deploy/web", "sts/db", "ds/agent", "rs/bare", "cj/nightly", "rollout/argo",
				"-o=jsonpath={range .items[*]}{.spec.template}{.spec.jobTemplate}{'\\n'}{end}")
		}
		original := templates()

		a.declare("targets: [{selector: {}}, {kind: rollouts.argoproj.io, name: argo}]", bundle)
		a.expect(Equal(rollouts{"web": 1}))
		Expect(a.File("", "/etc/ca/ca.crt")).To(And(HaveLen(7), HaveEach("trusted")))
		Expect(a.MustKubectl("get", "cj/nightly", "rollout/argo", "-o=jsonpath={..mountPath}")).To(MatchRegexp("^(/etc/ca ?)+$"))
		Eventually(harness.Notes).WithArguments(a.patch).Should(ContainElement("Patched: Deployment/web: added volume ca, mount /etc/ca"))

		By("taking the server's defaults for no change, even after a restart")
		requests := harness.RecordRequests()
		harness.RestartManager()
		a.expect(Equal(rollouts{"web": 1}))
		Expect(requests()).NotTo(ContainElement(Satisfy(func(r cluster.Request) bool {
			return r.Namespace == a.Name && r.IsWrite() && r.Resource != "volumepatches"
		})))

		a.remove()
		Eventually(harness.Notes).WithArguments(a.patch).Should(ContainElement("Unpatched: Deployment/web: removed volume ca, mount /etc/ca"))
		Expect(templates()).To(Equal(original))
		Expect(a.File("", "/etc/ca/ca.crt")).To(And(HaveLen(7), HaveEach("")))
		Expect(a.MustKubectl("get", "deploy,sts,ds,cj,rollouts", "-o=jsonpath={..annotations}")).NotTo(ContainSubstring("upkeep.dev"))
	})

	It("mounts in every regular container, or in those that are named, init containers and sidecars too", func() {
		web := owning("web")
		web.Sidecars = "{name: second, image: app}"
		web.Pod += ", initContainers: [{name: init, image: app}, {name: side, image: app, restartPolicy: Always}]"
		a := running(web)
		a.declare("volumes: [{name: a, emptyDir: {}}], mounts: [{name: a, mountPath: /all}, {name: own, mountPath: /named, containers: [init, side]}]")
		a.expect(Equal(rollouts{"web": 1}))
		containers := a.Pods("app=web")[0].Started.Containers
		for name, want := range map[string]map[string]string{
			"main": {"/opt": "own", "/all": "a"}, "second": {"/all": "a"}, "init": {"/named": "own"}, "side": {"/named": "own"},
		} {
			for _, path := range []string{"/opt", "/all", "/named"} {
				Expect(containers[name].Mounts[path]).To(Equal(want[path]), "%s in %s", path, name)
			}
		}
	})

	It("follows edits, the source's type included, and lets go of a workload that no longer matches", func() {
		web := owning("web")
		web.Meta = "labels: {patched: 'yes'}"
		a := running(web)
		original := a.PodSpec("web")
		const targets = "targets: [{selector: {matchLabels: {patched: 'yes'}}}]"
		a.declare(targets, bundle)
		a.rest()
		a.declare(targets, "volumes: [{name: ca, emptyDir: {}}], mounts: [{name: ca, mountPath: /moved}]")
		a.expect(Equal(rollouts{"web": 2}))
		Expect(a.PodSpec("web").Volumes[1].ConfigMap).To(BeNil())
		Expect(a.PodSpec("web").Containers[0].VolumeMounts).To(HaveExactElements(HaveField("MountPath", "/opt"), HaveField("MountPath", "/moved")))

		By("removing nothing for a target that it cannot understand")
		a.declare("targets: [{kind: Deploymnet, name: web}]", scratch)
		a.await("Stalled", "UnknownKind")
		Expect(a.volumes("web")).To(Equal([]string{"own", "ca"}))

		a.MustKubectl("label", "deployment/web", "patched-")
		a.declare(targets, scratch)
		a.await("Ready", "NoTargets")
		Expect(a.PodSpec("web")).To(Equal(original))
	})

	It("keeps several patches apart, and a volume for as long as another mounts it", func() {
		a := running(owning("web"))
		original := a.PodSpec("web")
		borrower, third := a.named("borrower"), a.named("third")
		a.declare(bundle)
		third.declare(scratch)
		a.rest()
		borrower.declare("mounts: [{name: ca, mountPath: /again}]")
		borrower.rest()
		third.rest()
		a.remove()
		Expect(a.volumes("web")).To(ConsistOf("own", "ca", "scratch"))
		Expect(a.mounted("web", "/etc/ca")).To(ConsistOf(""))
		borrower.remove()
		third.remove()
		Expect(a.PodSpec("web")).To(Equal(original))
	})

	It("leaves the volumes on with Orphan, and knows them again", func() {
		a := running(owning("web"))
		a.declare(bundle, "deletionPolicy: Orphan")
		a.rest()
		a.remove()
		Expect(a.volumes("web")).To(ContainElement("ca"))
		Expect(a.Deployment("web").Annotations).NotTo(HaveKey(v1alpha1.VolumeRecordAnnotation))
		a.declare(bundle)
		a.expect(Equal(rollouts{"web": 1}))
	})

	It("writes nothing in a dry run or while suspended, but reverts though suspended", func() {
		a := running(owning("web"))
		a.declare(bundle, "dryRun: true")
		Expect(a.await("Ready", "DryRun")).To(ContainSubstring("Deployment/web: would add volume ca"))
		Expect(a.patch.Finalizers).To(BeEmpty())
		a.declare(bundle, "suspend: true")
		a.await("Ready", "Suspended")
		Expect(a.Deployment("web").Generation).To(BeEquivalentTo(1))
		a.declare(bundle)
		a.rest()
		a.declare(bundle, "suspend: true")
		a.MustKubectl("rollout", "pause", "deployment/web")
		a.remove()
		Expect(a.volumes("web")).To(ConsistOf("own"))
	})

	It("removes nothing merely because the patch cannot be found", func() {
		a := running(owning("web"))
		a.declare(bundle)
		a.rest()
		harness.Manager.Kill()
		a.MustKubectl("patch", "volumepatch/patch", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		a.remove()
		Expect(harness.Manager.Start()).To(Succeed())
		other := a.named("other")
		other.declare(scratch)
		other.rest()
		other.remove()
		Expect(a.volumes("web")).To(ConsistOf("own", "ca"))
	})

	It("lets its namespace go, and leaves the volumes", func() {
		web := owning("web")
		web.Meta = "finalizers: [example.com/hold]"
		a := running(web)
		a.declare(bundle)
		a.rest()
		a.MustKubectl("delete", "namespace", a.Name, "--wait=false")
		Eventually(harness.Refresh).WithArguments(a.patch).Should(MatchError(ContainSubstring("not found")))
		Expect(a.volumes("web")).To(ContainElement("ca"))
		a.MustKubectl("patch", "deployment/web", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	})

	It("lets its CRD go, and leaves the volumes", func() {
		a := running(owning("web"))
		a.declare(bundle)
		a.rest()
		DeferCleanup(func() {
			a.MustKubectl("apply", "--server-side", "-f", cluster.Path("config/crd/bases/upkeep.dev_volumepatches.yaml"))
			harness.AwaitCRDs()
			harness.RestartManager()
		})
		a.MustKubectl("delete", "crd", "volumepatches.upkeep.dev", "--timeout=2m")
		Expect(a.Rollouts()).To(Equal(rollouts{"web": 1}))
		Expect(a.volumes("web")).To(ContainElement("ca"))
	})

	It("gives one rollout to a workload that a ReloadPolicy governs, which then follows the new source", func() {
		a := running(owning("web"))
		policy := &v1alpha1.ReloadPolicy{ObjectMeta: a.Meta("reload")}
		a.Apply(harness.Policy("ReloadPolicy", "reload", everything, "debounce: 0s"))
		harness.AwaitReady(policy)
		a.declare(bundle)
		a.rest()
		harness.AwaitOutcome(policy, a.SettledRollouts, Equal(rollouts{"web": 1}))
		a.expect(Equal(rollouts{"web": 1}))

		a.Apply(harness.ConfigMap("ca", "ca.crt: rotated"))
		harness.AwaitOutcome(policy, a.SettledRollouts, Equal(rollouts{"web": 2}))
		Expect(a.File("app=web", "/etc/ca/ca.crt")).To(ConsistOf("rotated"))
		a.remove()
		harness.AwaitOutcome(policy, a.SettledRollouts, Equal(rollouts{"web": 3}))
	})
})
