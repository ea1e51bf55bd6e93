package volume_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

const (
	trusting = `volumes: [{name: ca, configMap: {name: ca}}], mounts: [{name: ca, mountPath: /etc/ca, containers: ["*"]}],
  env: [{name: SSL_CERT_FILE, value: /etc/ca/ca.crt, containers: ["*"]}]`
	withInit = "initContainers: [{name: init, image: app}]"
)

var certFile = corev1.EnvVar{Name: "SSL_CERT_FILE", Value: "/etc/ca/ca.crt"}

// declareAcross applies the ClusterVolumePatch "patch" for the apps' namespaces, until the spec ends.
func declareAcross(apps []app, spec ...string) *v1alpha1.ClusterVolumePatch {
	GinkgoHelper()
	for _, a := range apps {
		a.MustKubectl("label", "--overwrite", "namespace", a.Name, "team="+apps[0].Name)
	}
	apps[0].Apply(harness.Policy("ClusterVolumePatch", "patch", append(spec, "namespaceSelector: {matchLabels: {team: "+apps[0].Name+"}}")...))
	DeferCleanup(func() {
		apps[0].MustKubectl("delete", "clustervolumepatch/patch", "--ignore-not-found", "--timeout=2m")
	})
	return &v1alpha1.ClusterVolumePatch{ObjectMeta: metav1.ObjectMeta{Name: "patch"}}
}

var _ = Describe("A ClusterVolumePatch", func() {
	It("follows its namespaces, finds each one's source, and restores every pod spec", func() {
		one, two, other := running(workload{Name: "a", Pod: withInit}), running(workload{Name: "b"}), running(workload{Name: "c"})
		original := one.PodSpec("a")
		two.MustKubectl("delete", "configmap/ca")
		patch := declareAcross([]app{one, two}, everything, trusting)
		Eventually(harness.Reasons).WithArguments(patch).Should(Equal(reasons{"a": "Applied", "b": "SourceMissing"}))
		Expect(one.PodSpec("a").InitContainers).To(ConsistOf(And(HaveField("Env", ConsistOf(certFile)), HaveField("VolumeMounts", HaveLen(1)))))
		Expect(one.Env("app=a", "SSL_CERT_FILE")).To(ConsistOf(certFile.Value))

		two.Apply(harness.ConfigMap("ca", "ca.crt: trusted"))
		harness.AwaitOutcome(patch, two.SettledRollouts, Equal(rollouts{"b": 1}))
		two.MustKubectl("label", "namespace", two.Name, "team-")
		harness.AwaitOutcome(patch, func() []string { return two.volumes("b") }, BeEmpty())

		one.MustKubectl("delete", "clustervolumepatch/patch", "--timeout=2m")
		Expect(one.PodSpec("a")).To(Equal(original))
		Expect(one.Deployment("a").Annotations).NotTo(HaveKey(v1alpha1.VolumeRecordAnnotation))
		Expect(other.Rollouts()).To(BeEmpty())
	})

	It("is another patch than a local one of its name, and leaves what that has put there", func() {
		a := running(workload{Name: "web", Spec: "replicas: 0"})
		a.declare(scratch)
		a.rest()
		patch := declareAcross([]app{a}, everything, "volumes: [{name: scratch, configMap: {name: ca}}]")
		Expect(harness.Await(patch, "Stalled", "Conflict")).To(ContainSubstring("taken by VolumePatch/patch"))
		a.remove()
		harness.AwaitOutcome(patch, func() []corev1.Volume { return a.PodSpec("web").Volumes }, ConsistOf(HaveField("ConfigMap.Name", "ca")))
		a.declare(scratch)
		Expect(a.await("Stalled", "Conflict")).To(ContainSubstring("taken by ClusterVolumePatch/patch"))
	})

	It("halts other namespaces, and later workloads, until the one that was rolled back is left out", func() {
		one, two := running(workload{Name: "a"}), running(workload{Name: "b", Spec: "replicas: 0"})
		one.Hold()
		patch := declareAcross([]app{one, two}, scratch, "rollout: {canary: 1, timeout: 2s}",
			"targets: [{selector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}}]")
		Expect(harness.Await(patch, "Stalled", "RolledBack")).To(And(ContainSubstring("created later"), ContainSubstring("by a label")))
		one.Release()
		two.Run("", workload{Name: "later"})
		Eventually(harness.Reasons).WithArguments(patch).Should(HaveKeyWithValue("later", "Halted"))

		one.MustKubectl("label", "deployment/a", "skip=true")
		Eventually(two.volumes).WithArguments("later").Should(ConsistOf("scratch"))
		Expect(one.volumes("a")).To(BeEmpty())
	})

	It("keeps its source from being pruned, in the namespaces that it selects", func() {
		selected, other := running(), running()
		harness.AwaitReady(declareAcross([]app{selected}, everything, bundle))
		for _, a := range []app{selected, other} {
			a.Apply(harness.ConfigMap("new", ""))
			a.MustKubectl("label", "configmap/ca", "version=1")
			a.MustKubectl("label", "configmap/new", "version=2")
			a.Apply(harness.Policy("PruneSet", "old", `selector: {}, kinds: [cm], version: "2", gracePeriod: 0s`))
		}
		Eventually(harness.Refresh).WithArguments(&corev1.ConfigMap{ObjectMeta: other.Meta("ca")}).ShouldNot(Succeed())
		Eventually(selected.MustKubectl).WithArguments("get", "pruneset/old", "-o=jsonpath={.status.objects}").
			Should(ContainSubstring("ClusterVolumePatch/patch"))
	})
})

var _ = Describe("Variables", func() {
	It("leaves the owner's, from env or envFrom, and says so", func() {
		idle := "replicas: 0"
		a := running(workload{Name: "plain", Spec: idle}, workload{Name: "own", Spec: idle, Container: "env: [{name: SSL_CERT_FILE, value: /own}]"},
			workload{Name: "from", Spec: idle, Container: "envFrom: [{prefix: SSL_, configMapRef: {name: settings}}]"})
		a.Apply(harness.ConfigMap("settings", "CERT_FILE: /own"))
		a.declare(trusting)
		Expect(a.await("Ready", "Applied")).To(ContainSubstring("it keeps its own SSL_CERT_FILE in container main"))
		env := func(name string) []corev1.EnvVar { return a.PodSpec(name).Containers[0].Env }
		Expect(env("plain")).To(ConsistOf(certFile))
		Expect(env("own")).To(ConsistOf(HaveField("Value", "/own")))
		Expect(env("from")).To(BeEmpty())

		a.MustKubectl("set", "env", "deployment/plain", "SSL_CERT_FILE=/later")
		a.remove()
		Expect(env("plain")).To(ConsistOf(HaveField("Value", "/later")))
		Expect(env("own")).To(ConsistOf(HaveField("Value", "/own")))
	})

	DescribeTable("are refused at apply", func(env, message string) {
		Expect(running().Refusal(harness.Policy("VolumePatch", "patch", everything, "env: ["+env+"]"))).To(ContainSubstring(message))
	},
		Entry("twice", "{name: A}, {name: A, value: b}", "same name"),
		Entry("with an = in the name", "{name: A=b}", "no space and no ="),
		Entry("with a number for a value", "{name: A, value: 1}", "must be of type string"),
		Entry("with valueFrom", "{name: A, valueFrom: {}}", "unknown field"),
	)
})
