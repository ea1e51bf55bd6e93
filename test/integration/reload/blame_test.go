package reload_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

func (a app) dataOf(name string) string {
	GinkgoHelper()
	return a.MustKubectl("get", "configmap/"+name, "-o=jsonpath={.data}")
}

func readingKey(name, key string) workload {
	return workload{Name: name, Container: fmt.Sprintf("env: [{name: %s, valueFrom: {configMapKeyRef: {name: config, key: %[1]s}}}]", key)}
}

var _ = Describe("Blame", func() {
	It("tells of a pod that cannot be scheduled at once, and only halts for it", func() {
		web := reading("web")
		web.PodMeta = "annotations: {" + nodesim.RoomAnnotation + ": web=1}"
		a := remembered(rollsBack, web)
		a.set("two")
		Eventually(a.await).WithArguments("Reconciling", "Rolling").Should(MatchRegexp(`pod web-\S+ is Unschedulable: no node has room`))
		a.declare("rollout: {timeout: 1s, onFailure: Rollback}")
		a.stalledWith("ConfigMap/config is not rolled back, since no pod has been seen to fail on it")
		Consistently(a.mode, "2s").Should(Equal("two"))
	})

	It("never rolls back to a value that has failed under a policy with no history", func() {
		a := newApp()
		a.Run(configMap("config", "A: one, B: one"), readingKey("a", "A"), readingKey("b", "B"))
		other := &v1alpha1.ReloadPolicy{ObjectMeta: a.Meta("other")}
		a.Apply(harness.Policy("ReloadPolicy", "other", "targets: [{name: a}], debounce: 0s, rollout: {maxRestarts: 1}"))
		a.declare("targets: [{name: b}], " + rollsBack)
		harness.AwaitReady(other)
		Eventually(a.verdicts).Should(Equal([]string{"Healthy"}))
		a.Apply(configMap("config", "A: crashes, B: one"))
		harness.Await(other, "Stalled", "RolloutFailed")
		Eventually(a.verdicts).Should(Equal([]string{"Healthy", "Failed"}))

		a.Apply(configMap("config", "A: fixed, B: crashes"))
		a.stalledWith("what it held before, in revision 2, has failed too")
		Expect(a.dataOf("config")).To(Equal(`{"A":"fixed","B":"crashes"}`))
	})

	It("rolls a value back in every namespace of a cluster policy that waits for it, and in none that runs well on it", func() {
		teams := []app{newApp(), newApp(), newApp()}
		var names []string
		for i, a := range teams[:2] {
			a.Run(configMap("config", fmt.Sprint("MODE: own-", i)), reading("web"))
			names = append(names, a.Name)
		}
		immune := teams[2]
		immune.Run(configMap("config", "MODE: crashes"), workload{Name: "web", Pod: "volumes: [{name: v, configMap: {name: config}}]"})
		policy := clusterPolicy(teams[0].Name, "rollout: {canary: 1, maxRestarts: 2, onFailure: Rollback}, namespaceSelector: {matchExpressions: "+
			"[{key: kubernetes.io/metadata.name, operator: In, values: ["+strings.Join(append(names, immune.Name), ", ")+"]}]}")
		for _, a := range teams[:2] {
			Eventually(a.verdicts).Should(Equal([]string{"Healthy"}))
		}
		whileDown(func() {
			teams[0].set(nodesim.Crashes)
			teams[1].set(nodesim.Crashes)
		})
		Eventually(teams[0].mode).Should(Equal("own-0"))
		Eventually(teams[1].mode).Should(Equal("own-1"))
		harness.Await(policy, "Stalled", "RolledBack")
		Expect([]rollouts{teams[0].Rollouts(), teams[1].Rollouts()}).To(ContainElement(BeEmpty()), "the second team got the value too")
		Expect(immune.mode()).To(Equal(nodesim.Crashes))
	})

	It("rolls back for one workload while another has more failures than status holds", func() {
		a := newApp()
		keys := func(value string) (data string) {
			for i := range 70 {
				data += fmt.Sprintf("K%d: %s, ", i, value)
			}
			return data
		}
		var env []string
		for i := range 70 {
			env = append(env, fmt.Sprintf("{name: K%d, valueFrom: {secretKeyRef: {name: many, key: K%[1]d}}}", i))
		}
		a.Run(documents(secret("many", keys("one")), configMap("config", "MODE: one")),
			workload{Name: "a", Container: "env: [" + strings.Join(env, ", ") + "]"}, reading("b"))
		a.declare(rollsBack)
		Eventually(a.verdicts).Should(Equal([]string{"Healthy"}))
		a.Apply(secret("many", keys(nodesim.Crashes)))
		a.stalledWith("Secret/many")
		Expect(a.policy.Status.Failures).To(HaveLen(64))
		a.set(nodesim.Crashes)
		Eventually(a.mode).Should(Equal("one"))
	})

	It("takes back the bad one among twelve changed sources, of more than a record can name", func() {
		a := newApp()
		name := func(i int) string { return fmt.Sprintf("%s-%03d", strings.Repeat("source", 12), i) }
		var from, before, after []string
		for i := range 200 {
			from = append(from, "{configMapRef: {optional: true, name: "+name(i)+"}}")
		}
		for i := 188; i < 200; i++ {
			before = append(before, configMap(name(i), fmt.Sprintf("K%d: one", i)))
			after = append(after, configMap(name(i), fmt.Sprintf("K%d: two", i)))
		}
		after[11] = configMap(name(199), "K199: crashes")
		a.Run(documents(append(before, configMap(name(0), "K0: one"))...), workload{Name: "web", Container: "envFrom: [" + strings.Join(from, ", ") + "]"})
		a.declare("debounce: 1h, " + rollsBack)
		Eventually(a.verdicts).Should(And(HaveLen(13), HaveEach("Healthy")))
		a.Apply(configMap(name(0), "K0: proved"))
		a.declare(rollsBack)
		a.expect(Equal(rollouts{"web": 1}))
		Expect(a.Deployment("web").Annotations[v1alpha1.ReloadRecordAnnotation]).To(HavePrefix(`{"v":2,`))

		a.declare("debounce: 1h, " + rollsBack)
		a.rest()
		a.Apply(documents(after...))
		a.declare(rollsBack)
		Eventually(a.dataOf).WithArguments(name(199)).Should(Equal(`{"K199":"one"}`))
		Eventually(a.Env).WithArguments("app=web", "K199").Should(ConsistOf("one"))
		Expect(a.dataOf(name(0))).To(Equal(`{"K0":"proved"}`))
	})

	It("keeps a history while its workload is created again", func() {
		a := remembered(rollsBack, reading("web"))
		a.MustKubectl("delete", "deployment/web")
		a.await("Ready", "NoTargets")
		whileDown(func() {})
		harness.Reevaluate(a.policy)
		Consistently(a.verdicts, "1s").Should(Equal([]string{"Healthy"}))
		a.declare("sources: {exclude: [{kind: ConfigMap, name: config}]}, " + rollsBack)
		Eventually(a.history).Should(BeEmpty())
	})

	It("gives the fix to a StatefulSet whose only pod was stuck before there was a policy", func() {
		a := newApp()
		a.Apply(documents(configMap("config", "MODE: "+nodesim.Broken), readingAs("StatefulSet", "db", "").String()))
		Eventually(a.modes).WithArguments("db").Should(ConsistOf(nodesim.Broken))
		a.declare("")
		harness.AwaitReady(a.policy)
		a.set("fixed")
		Eventually(a.modes).WithArguments("db").Should(ConsistOf("fixed"))
		a.await("Ready", "UpToDate")
	})

	It("says that a node's kubelet still has an immutable source that was created again, until no pod there uses it", func() {
		a, web := newApp(), reading("web")
		web.Pod = "nodeSelector: {kubernetes.io/hostname: node-1}"
		a.adopt("", configMap("config", "MODE: one", "immutable: true"), web)
		a.MustKubectl("delete", "configmap/config")
		a.Apply(configMap("config", "MODE: two", "immutable: true"))
		Expect(a.await("Stalled", "NotRestarted")).To(And(ContainSubstring("kubelet of node node-1"), ContainSubstring("to zero")))
		whileDown(func() {})
		harness.Reevaluate(a.policy)
		a.await("Stalled", "NotRestarted")
		a.empty("web")
		a.await("Ready", "UpToDate")
	})

	It("reloads each pod after its own rotation by the CSI driver", func() {
		status := func(pod, version string) string {
			return fmt.Sprintf("{apiVersion: secrets-store.csi.x-k8s.io/v1, kind: SecretProviderClassPodStatus, metadata: {name: %s-vault}, "+
				"status: {mounted: true, podName: %[1]s, secretProviderClassName: vault, objects: [{id: password, version: %s}]}}", pod, version)
		}
		a, web := newApp(), mounting("web", "csi: {driver: secrets-store.csi.k8s.io, volumeAttributes: {secretProviderClass: vault}}", "")
		hooks := a.answer(func(string) int { return http.StatusOK })
		web.Spec, web.Container = "replicas: 2", web.Container+", ports: [{name: admin, containerPort: 9090}]"
		a.Run("", web)
		pods := slices.Sorted(slices.Values(a.podNames("app=web")))
		a.Apply(documents(status(pods[0], "v1"), status(pods[1], "v1")))
		a.declare(inPlace)
		Eventually(func() string { return a.Deployment("web").Annotations[v1alpha1.ReloadRecordAnnotation] }).
			Should(MatchRegexp(`"SecretProviderClass/vault/\*":"[^"]{2,}"`))
		nextSecond()

		a.Apply(status(pods[1], "v2"))
		Eventually(a.await).WithArguments("Reconciling", "Reloading").Should(
			HaveSuffix("1 of 2 pods reloaded in place; the CSI driver has yet to rotate the mount of pod " + pods[0]))
		Consistently(hooks.called, "1s").Should(Equal(pods[1:]))
		a.Apply(status(pods[0], "v2"))
		harness.AwaitOutcome(a.policy, hooks.called, Equal([]string{pods[1], pods[0]}))
	})
})

// empty scales a Deployment to zero and back, which has the kubelets let go of what its pods used.
func (a app) empty(name string) {
	GinkgoHelper()
	a.MustKubectl("scale", "deployment/"+name, "--replicas=0")
	Eventually(a.Pods).WithArguments("app=" + name).Should(BeEmpty())
	harness.Reevaluate(a.policy)
	a.MustKubectl("scale", "deployment/"+name, "--replicas=1")
	a.AwaitRolledOut()
}
