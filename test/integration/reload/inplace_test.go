package reload_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

const inPlace = "strategy: InPlace, reload: {http: {port: admin, path: /-/reload}, delay: 100ms}"

// refuseConnections takes a namespace, a subresource of pods, and the reason with which admission refuses it there.
const refuseConnections = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods/%[2]s], operations: [CONNECT]}]},
  validations: [{expression: "false", message: keep out, reason: %[3]s}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
  spec: {policyName: %[1]s, validationActions: [Deny]}}`

// serving has the ConfigMap "config" as files, and a port for its hook.
func serving(name, spec string) workload {
	w := mounting(name, "configMap: {name: config}", "")
	w.Spec, w.Container = spec, w.Container+", ports: [{name: admin, containerPort: 9090}]"
	return w
}

// hooks answers for simulated pods, which the API server could not reach.
type hooks struct {
	mu    sync.Mutex
	calls []string
}

// answer must come before the policy. status is given the name of the pod.
func (a app) answer(status func(pod string) int) *hooks {
	h := &hooks{}
	a.Intercept(func(c harness.Call) int {
		if !strings.Contains(c.Is, "/proxy") {
			return 0
		}
		Expect(c.Is).To(MatchRegexp(`^POST pods/http:[a-z0-9-]+:9090/proxy/-/reload$`))
		pod := strings.Split(c.Is, ":")[1]
		h.mu.Lock()
		h.calls = append(h.calls, pod)
		h.mu.Unlock()
		return status(pod)
	})
	return h
}

func (h *hooks) called() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.calls)
}

func succeed(string) int { return http.StatusOK }

func (a app) podNames(selector string) (names []string) {
	GinkgoHelper()
	for _, pod := range a.Pods(selector) {
		names = append(names, pod.Name)
	}
	return names
}

func (a app) adopt(spec, manifests string, workloads ...workload) {
	GinkgoHelper()
	a.Run(manifests, workloads...)
	a.declare(spec)
	harness.AwaitReady(a.policy)
}

var _ = Describe("InPlace", func() {
	var a app
	config := configMap("config", "MODE: one")
	BeforeEach(func() { a = newApp() })

	It("calls each pod that a workload of any kind owns, and replaces none", func() {
		hooks := a.answer(succeed)
		set, daemons, bare := serving("set", "replicas: 2, updateStrategy: {type: OnDelete}"), serving("daemons", ""), serving("bare", "")
		set.Kind, daemons.Kind, bare.Kind = "StatefulSet", "DaemonSet", "ReplicaSet"
		a.adopt(inPlace, config, serving("web", "replicas: 2"), set, daemons, bare)
		owned := a.podNames("app")
		a.MustKubectl("run", "stray", "--image=app", "--labels=app=web")
		uids := a.PodUIDs("app")

		a.set("two")
		harness.AwaitOutcome(a.policy, hooks.called, ConsistOf(owned))
		Expect(a.PodUIDs("app")).To(Equal(uids))
		Expect(a.Deployment("web").Spec.Template.Annotations).To(BeEmpty())
		Eventually(harness.Notes).WithArguments(a.Deployment("web")).Should(
			ContainElement(HavePrefix("Reloaded: ReloadPolicy/app: reloading in place for the change of ConfigMap/config; keys: MODE")))
	})

	It("restarts for what the kubelet cannot refresh, and only for that", func() {
		const volume = "configMap: {name: config}"
		both, initial := mounting("both", volume, ""), mounting("init", volume, "")
		both.Container += ", env: [{name: OTHER, valueFrom: {configMapKeyRef: {name: config, key: OTHER}}}]"
		initial.Pod += ", initContainers: [{name: init, image: app, volumeMounts: [{name: v, mountPath: /v}]}]"
		a.adopt("strategy: InPlace, reload: {delay: 0s}, when: RestartRequired", configMap("config", "MODE: one, OTHER: one"),
			reading("env"), mounting("subpath", volume, "subPath: MODE"), initial, both)

		a.Apply(configMap("config", "MODE: two, OTHER: one"))
		a.expect(Equal(rollouts{"env": 1, "subpath": 1, "init": 1}))
		Expect(a.Pods("app=both")).To(ConsistOf(HaveField("Pod.Annotations", HaveKey(v1alpha1.ReloadProgressAnnotation))))
		a.Apply(configMap("config", "MODE: two, OTHER: two"))
		a.expect(Equal(rollouts{"env": 2, "subpath": 1, "init": 2, "both": 1}))
	})

	It("reloads an included source only where it is mounted, and restarts once for one that was immutable", func() {
		a.adopt("strategy: InPlace, reload: {delay: 0s}, sources: {discover: None, include: [{kind: cm, name: config}]}",
			config, serving("files", ""), workload{Name: "api"})
		a.set("two")
		a.expect(Equal(rollouts{"api": 1}))

		a.Apply(configMap("config", "MODE: two", "immutable: true"))
		Eventually(a.Deployment).WithArguments("files").Should(HaveField("Annotations", ContainElement(ContainSubstring("immutable"))))
		whileDown(func() {
			a.MustKubectl("delete", "configmap", "config")
			a.set("three")
		})
		Eventually(a.SettledRollouts).Should(Equal(rollouts{"api": 2, "files": 1}))
		a.empty("files")
		a.rest()
		a.set("four")
		a.expect(Equal(rollouts{"api": 3, "files": 1}))
	})

	It("misses no pod, and repeats none that it had recorded, when the manager is killed", func() {
		killed := make(chan struct{})
		var hooks *hooks
		hooks = a.answer(func(pod string) int {
			if pod != hooks.called()[0] {
				<-killed
			}
			return http.StatusOK
		})
		a.adopt(inPlace, config, serving("web", "replicas: 3"))
		a.set("two")
		Eventually(hooks.called).Should(HaveLen(3))
		whileDown(func() { close(killed) })
		calls := hooks.called()[:3]
		harness.AwaitOutcome(a.policy, hooks.called, ConsistOf(append(slices.Clone(calls), calls[1:]...)))
	})

	It("goes on with one workload while the pods of many others hang", func() {
		ended := make(chan struct{})
		defer close(ended)
		hooks := a.answer(func(pod string) int {
			if strings.HasPrefix(pod, "hangs") {
				<-ended
			}
			return http.StatusOK
		})
		// More than a policy has writes under way at once.
		workloads := []workload{serving("web", "replicas: 2")}
		for _, letter := range "abcdefghijklmnopq" {
			workloads = append(workloads, serving("hangs-"+string(letter), ""))
			workloads[len(workloads)-1].Kind = "ReplicaSet"
		}
		a.adopt(inPlace+", rollout: {maxConcurrent: 0}", config, workloads...)
		a.set("two")
		Eventually(hooks.called).Should(ContainElements(a.podNames("app")))
		Expect(a.Pods("app")).NotTo(ContainElement(HaveField("Pod.Annotations", ContainElement(ContainSubstring("no answer")))),
			"web had to wait until a call had timed out")
		a.MustKubectl("delete", "reloadpolicy", "app")
	})

	It("stops at a pod whose hook keeps failing, shows nothing of its reply, and rolls back", func() {
		hooks := a.answer(func(string) int {
			if a.MustKubectl("get", "configmap/config", "-o=jsonpath={.data.MODE}") == "bad" {
				return http.StatusInternalServerError
			}
			return http.StatusOK
		})
		a.adopt(inPlace+", rollout: {canary: 1, onFailure: Rollback}", config, serving("a", "replicas: 2"), serving("b", ""))
		uids := a.PodUIDs("app")
		a.set("bad")
		a.await("Stalled", "RolledBack")
		Eventually(a.reasons).Should(HaveEach("RolledBack"))
		Expect(hooks.called()[:3]).To(HaveEach(hooks.called()[0]))
		Expect(hooks.called()).To(HaveEach(HavePrefix("a-")))
		Expect(a.PodUIDs("app")).To(Equal(uids))
		Eventually(harness.Notes).WithArguments(a.policy).Should(
			ContainElement(MatchRegexp(`POST /-/reload on port admin failed in pod a-\S+: HTTP status 500; fix`)))
		Expect(harness.Manager.Log()).NotTo(ContainSubstring("injected"))
	})

	// haltsWith changes the config under a policy that rolls back, and expects a halt that leaves the new value.
	haltsWith := func(reload, cause string) {
		GinkgoHelper()
		a.adopt("strategy: InPlace, reload: {"+reload+", delay: 0s}, "+rollsBack, config, serving("a", ""), serving("b", ""))
		Eventually(a.verdicts).Should(Equal([]string{"Healthy"}))
		a.set("two")
		a.stalledWith(cause)
		harness.Reevaluate(a.policy)
		Expect(a.reasons()).To(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
		Consistently(a.mode, "1s").Should(Equal("two"))
	}

	It("halts, and rolls nothing back, if the hook's path is wrong", func() {
		a.answer(func(string) int { return http.StatusNotFound })
		haltsWith("http: {port: admin, path: /-/reload}", "HTTP status 404, so the pod has no such path")
	})

	DescribeTable("halts, and rolls nothing back, if admission refuses", func(subresource, reload, reason, code string) {
		// It outlives the spec, so that no late call gets past it.
		a.Apply(fmt.Sprintf(refuseConnections, a.Name, subresource, reason))
		Eventually(func() error {
			_, err := a.Kubectl("get", "--raw", "/api/v1/namespaces/"+a.Name+"/pods/none/"+subresource)
			return err
		}).Should(MatchError(ContainSubstring("keep out")))
		haltsWith(reload, "the API server answered "+code+" in the pod's place; look for an admission policy or webhook that refuses pods/"+subresource)
	},
		Entry("pods/proxy", "proxy", "http: {port: admin}", "Invalid", "422"),
		Entry("pods/exec", "exec", "exec: {command: [reload]}", "Forbidden", "403"),
	)

	It("reports a port or container that the pods lack, and touches none until that is corrected", func() {
		hooks := a.answer(succeed)
		a.Run(config, serving("web", ""), reading("env"))
		for reason, hook := range map[string]string{"PortNotFound": "http: {port: metrics}", "ContainerNotFound": "exec: {command: [a], container: b}"} {
			a.declare("strategy: InPlace, reload: {" + hook + "}")
			Expect(a.await("Stalled", reason)).To(HavePrefix("Deployment/web: pod web-"))
		}
		a.set("two")
		Eventually(a.Rollouts).Should(Equal(rollouts{"env": 1}))
		harness.Reevaluate(a.policy)
		Expect(a.reasons()["web"]).To(HaveSuffix("NotFound"))
		Expect(a.Pods("app=web")[0].Annotations).NotTo(HaveKey(v1alpha1.ReloadProgressAnnotation))

		a.declare(inPlace)
		harness.AwaitOutcome(a.policy, hooks.called, Equal(a.podNames("app=web")))
	})

	It("is refused at apply where the spec shows what is wrong", func() {
		const strategy = "strategy: InPlace, reload: "
		for spec, message := range map[string]string{
			"reload: {http: {port: 80}}":                          "reload needs strategy: InPlace",
			"strategy: Evict, reload: {exec: {command: [a]}}":     "reload needs strategy: InPlace",
			strategy + "{http: {port: 80}, exec: {command: [a]}}": "only one of http and exec",
			strategy + "{http: {port: 80, method: DELETE}}":       "spec.reload.http.method",
			strategy + "{http: {port: 80, scheme: ftp}}":          "spec.reload.http.scheme",
			strategy + "{http: {}}":                               "spec.reload.http.port",
			strategy + "{http: {port: 65536}}":                    "from 1 to 65535",
			strategy + "{http: {port: '80'}}":                     "without quotes",
			strategy + "{http: {port: 'a/b'}}":                    "spec.reload.http.port",
			strategy + "{http: {port: 80, path: /a/../b}}":        "must not contain '..'",
			strategy + "{http: {port: 80, path: '/%2E%2e/'}}":     "must not contain '..'",
			strategy + "{http: {port: 80, path: reload}}":         "must begin with /",
			strategy + "{http: {port: 80, path: '/a b'}}":         "percent-encoded",
			strategy + "{exec: {command: []}}":                    "spec.reload.exec.command",
			strategy + "{exec: {command: nginx -s reload}}":       "spec.reload.exec.command",
			strategy + "{exec: {command: [a], container: 'a b'}}": "spec.reload.exec.container",
			strategy + "{delay: soon}":                            "spec.reload.delay",
		} {
			Expect(a.Refusal(harness.Policy("ReloadPolicy", "bad", everything, spec))).To(ContainSubstring(message), spec)
		}
		Expect(a.Refusal(harness.Policy("ClusterReloadPolicy", "bad", everything, "namespaceSelector: {}, reload: {}"))).
			To(ContainSubstring("reload needs strategy: InPlace"))
		a.declare(strategy + "{delay: 1h}")
		Expect(a.await("Stalled", "InvalidSpec")).To(ContainSubstring("spec.rollout.timeout"))
	})
})
