package volume_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/test/internal/harness"
)

// deploy is how an owner ships a workload.
type deploy func(app, workload) error

func kubectl(flags ...string) deploy {
	return func(a app, w workload) error {
		_, err := a.TryApply(w.String(), flags...)
		return err
	}
}

func helm(serverSide bool) deploy {
	return func(a app, w workload) error {
		_, err := a.Helm("upgrade", "--install", "app", harness.Chart(w.String()), fmt.Sprint("--server-side=", serverSide))
		return err
	}
}

func patched(ship deploy, w workload, spec string) app {
	GinkgoHelper()
	a := running()
	Expect(ship(a, w)).To(Succeed())
	a.AwaitRolledOut()
	a.declare(spec)
	a.rest()
	return a
}

// onTheOwners mounts the volume of owning, and sets a variable. takingBack is the owner's next version, which is invalid with either.
const onTheOwners = "mounts: [{name: own, mountPath: /ours}], env: [{name: NODE, value: ours}]"

var takingBack = workload{
	Name: "web", Pod: "volumes: [{name: renamed, emptyDir: {}}]",
	Container: "volumeMounts: [{name: renamed, mountPath: /opt}], env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]",
}

var _ = Describe("The workload's owner", func() {
	DescribeTable("goes on applying, changing the image, and renaming and removing containers", func(ship deploy) {
		web := owning("web")
		web.Sidecars = "{name: old, image: app}"
		a := patched(ship, web, bundle)
		Expect(ship(a, web)).To(Succeed())
		a.expect(Equal(rollouts{"web": 1}))

		web.Image = "app2"
		Expect(ship(a, web)).To(Succeed())
		a.expect(Equal(rollouts{"web": 2}))
		Expect(a.mounted("web", "/etc/ca")).To(ConsistOf("ca"))

		web.Sidecars = "{name: renamed, image: app}"
		Expect(ship(a, web)).To(Succeed())
		harness.AwaitOutcome(a.patch, func() []corev1.Container { return a.PodSpec("web").Containers },
			ConsistOf(HaveField("Name", "main"), And(HaveField("Name", "renamed"), HaveField("VolumeMounts", HaveLen(1)))))

		web.Sidecars = ""
		Expect(ship(a, web)).To(Succeed())
		a.remove()
		Expect(a.volumes("web")).To(ConsistOf("own"))
	},
		Entry("with kubectl apply", kubectl()), Entry("with kubectl apply --server-side", kubectl("--server-side")),
		Entry("with Helm, client-side", helm(false)), Entry("with Helm, server-side", helm(true)),
	)

	It("does not lose the volumes by replacing, rolling back or re-creating it", func() {
		a := patched(kubectl(), owning("web"), bundle)
		for _, wipe := range [][]string{{"replace", "-f-"}, {"rollout", "undo", "deployment/web"}, {"replace", "--force", "-f-"}} {
			Expect(a.Pipe("---\n"+owning("web").String(), wipe...)).Error().NotTo(HaveOccurred())
			Eventually(a.volumes).WithArguments("web").Should(ContainElement("ca"), "after %v", wipe)
			a.rest()
			Eventually(a.mounted).WithArguments("web", "/etc/ca").Should(ConsistOf("ca"), "after %v", wipe)
		}
		a.remove()
		Expect(a.volumes("web")).To(ConsistOf("own"))
	})

	DescribeTable("rolls back to a revision with an earlier form of our volume, which is still ours to change and remove", func(kind string) {
		w := owning("web")
		w.Kind = kind
		a := patched(kubectl(), w, bundle)
		a.declare("volumes: [{name: ca, emptyDir: {}}], mounts: [{name: ca, mountPath: /etc/ca, readOnly: true}]")
		a.rest()
		a.MustKubectl("rollout", "undo", kind+"/web")
		volumes := func() string { return a.MustKubectl("get", kind+"/web", "-o=jsonpath={.spec.template.spec.volumes}") }
		harness.AwaitOutcome(a.patch, volumes, MatchJSON(`[{"name": "own", "emptyDir": {}}, {"name": "ca", "emptyDir": {}}]`))
		a.remove()
		Expect(volumes()).To(MatchJSON(`[{"name": "own", "emptyDir": {}}]`))
	}, Entry(nil, "Deployment"), Entry(nil, "StatefulSet"))

	It("is refused for dropping its last volume client-side while our mount is in another container, and has the documented way out", func() {
		web := owning("web")
		web.Sidecars = "{name: second, image: app}"
		a := patched(kubectl(), web, "volumes: [{name: v, emptyDir: {}}], mounts: [{name: v, mountPath: /v, containers: [second]}]")
		web.Pod, web.Container = "", ""
		Expect(kubectl()(a, web)).To(MatchError(ContainSubstring("Not found")))
		web.Pod = "volumes: []"
		Expect(kubectl()(a, web)).To(Succeed())
		harness.AwaitOutcome(a.patch, func() []string { return a.volumes("web") }, ConsistOf("v"))
	})

	DescribeTable("keeps a volume and a mount that it has come to declare", func(ship deploy) {
		a := patched(ship, workload{Name: "web"}, scratch)
		Expect(ship(a, workload{Name: "web", Pod: "volumes: [{name: scratch, emptyDir: {}}]", Container: "volumeMounts: [{name: scratch, mountPath: /scratch}]"})).To(Succeed())
		a.expect(Equal(rollouts{"web": 1}))
		a.remove()
		Expect(a.Rollouts()).To(Equal(rollouts{"web": 1}))
		Expect(a.mounted("web", "/scratch")).To(ConsistOf("scratch"))
	}, Entry("client-side", kubectl()), Entry("server-side", kubectl("--server-side")))

	It("keeps a volume that it has since mounted, and one of ours that it has changed", func() {
		a := patched(kubectl(), workload{Name: "web"}, "volumes: [{name: shared, emptyDir: {}}, {name: taken, configMap: {name: ca}}], mounts: [{name: shared, mountPath: /ours}]")
		a.MustKubectl("patch", "deployment/web", "-p", `{"spec":{"template":{"spec":{"volumes":[{"name":"taken","configMap":{"name":"theirs"}}],`+
			`"containers":[{"name":"main","volumeMounts":[{"name":"shared","mountPath":"/theirs"}]}]}}}}`)
		Expect(a.await("Stalled", "Conflict")).To(ContainSubstring(`"taken"`))
		a.remove()
		Expect(a.volumes("web")).To(ConsistOf("shared", "taken"))
		Expect(a.PodSpec("web").Containers[0].VolumeMounts).To(ConsistOf(HaveField("MountPath", "/theirs")))
	})

	It("is warned of the applies that are refused without injection", func() {
		a := patched(kubectl("--server-side"), owning("web"), onTheOwners)
		Expect(harness.Targets(a.patch)["web"].Message).To(
			ContainSubstring("refused if it gives NODE a valueFrom, renames or removes volume own; turn on injection"))
		Expect(kubectl("--server-side")(a, takingBack)).To(MatchError(ContainSubstring("is invalid")))
	})

	It("is warned that a patch owns a Rollout's whole list, and is left no mount without its volume when Upkeep backs off", func() {
		web := owning("web")
		web.Kind = "Rollout"
		a := running()
		a.Apply(web.String(), "--server-side")
		a.declare("targets: [{kind: rollouts.argoproj.io, name: web}]", scratch)
		Eventually(harness.Notes).WithArguments(a.patch).Should(ContainElement(ContainSubstring("the patch owns the whole list")))
		template := func() string { return a.MustKubectl("get", "rollout/web", "-o=jsonpath={.spec.template}") }
		for range 5 {
			Eventually(template).Should(ContainSubstring(`{"emptyDir":{},"name":"scratch"}`))
			a.MustKubectl("patch", "rollout/web", "--type=merge", "-p", `{"spec":{"template":{"spec":{"volumes":[{"name":"own","emptyDir":{}}]}}}}`)
		}
		a.await("Stalled", "Reverted")
		Eventually(template).ShouldNot(ContainSubstring("scratch"))
	})

	It("is not fought when it keeps taking the volumes off", func() {
		web := workload{Name: "web", Spec: "replicas: 0"}
		a := patched(kubectl(), web, scratch)
		for i := range 5 {
			harness.AwaitOutcome(a.patch, func() []string { return a.volumes("web") }, ConsistOf("scratch"))
			web.Meta = fmt.Sprintf("labels: {sync: n%d}", i)
			Expect(a.Pipe("---\n"+web.String(), "replace", "--field-manager=gitops", "-f-")).Error().NotTo(HaveOccurred())
		}
		Expect(a.await("Stalled", "Reverted")).To(ContainSubstring(`"gitops"`))
		Expect(a.volumes("web")).To(BeEmpty())
	})
})
