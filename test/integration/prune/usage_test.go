package prune_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = Describe("What is in use", func() {
	var a app
	BeforeEach(func() {
		a = newApp()
		a.apply(configMap("old", "1"), configMap("new", "2"))
	})

	template := "template: {metadata: {labels: {run: u}}, spec: {restartPolicy: Never, " + podSpec("old") + "}}"
	DescribeTable("stays until its user goes", func(apiVersion, kind, body string) {
		name := "user-" + a.Name
		a.Hold()
		a.apply(object(apiVersion, kind, name, "", body))
		a.declare("2", "cm")
		a.expect(Equal(map[string]string{"ConfigMap/old": "InUse"}))
		Expect(a.set.Status.Objects[0].Message).To(ContainSubstring(kind + "/" + name))

		a.MustKubectl("delete", kind, name, "--wait=false")
		Eventually(a.configMaps).Should(ConsistOf("new"))
	},
		Entry("a Pod", "v1", "Pod", "spec: {"+podSpec("old")+"}"),
		Entry("a Deployment", "apps/v1", "Deployment", "spec: {"+workloadSpec("u", "old")+"}"),
		Entry("a DaemonSet", "apps/v1", "DaemonSet", "spec: {"+workloadSpec("u", "old")+"}"),
		Entry("a Job", "batch/v1", "Job", "spec: {"+template+"}"),
		Entry("a CronJob", "batch/v1", "CronJob", `spec: {schedule: "@yearly", jobTemplate: {spec: {`+template+"}}}"),
		Entry("a ReloadPolicy", "upkeep.dev/v1alpha1", "ReloadPolicy", "spec: {targets: [{name: x}], sources: {include: [{kind: cm, name: old}]}}"),
		Entry("a ClusterReloadPolicy", "upkeep.dev/v1alpha1", "ClusterReloadPolicy",
			"spec: {namespaceSelector: {}, targets: [{name: x}], sources: {include: [{kind: cm, name: old}]}}"),
		Entry("a VolumePatch", "upkeep.dev/v1alpha1", "VolumePatch", "spec: {targets: [{name: x}], volumes: [{name: v, configMap: {name: old}}]}"),
	)

	It("includes a StatefulSet's history, and what Ingresses, accounts and bindings name", func() {
		a.apply(object("apps/v1", "StatefulSet", "db", "", "spec: {"+workloadSpec("db", "old")+"}"))
		a.AwaitPods("run=db", 1)
		a.apply(object("apps/v1", "StatefulSet", "db", "", "spec: {"+workloadSpec("db", "new")+"}"),
			object("v1", "Secret", "tls", "1", ""), object("v1", "Secret", "pull", "1", ""),
			object("v1", "ServiceAccount", "robot", "1", "imagePullSecrets: [{name: pull}]"),
			object("networking.k8s.io/v1", "Ingress", "web", "", "spec: {rules: [{host: example.com}], tls: [{secretName: tls}]}"),
			object("rbac.authorization.k8s.io/v1", "RoleBinding", "robot", "", "roleRef: {kind: Role, name: none}, subjects: [{kind: ServiceAccount, name: robot}]"))
		Eventually(a.Env).WithArguments("run=db", "key").Should(ConsistOf("value of new"))
		a.declare("2", "cm, secret, sa")
		a.expect(And(HaveLen(4), HaveEach("InUse")))
	})

	It("goes after the old workload's pods", func() {
		// With no node, the pod stays Pending, and so alive, for as long as its finalizer lasts.
		a.apply(strings.Replace(deployment("old", "1", "old"), "containers:", "schedulerName: none, schedulingGates: [{name: example.com/never}], containers:", 1))
		Eventually(a.Pods).WithArguments("run=old").Should(HaveLen(1))
		pod := &corev1.Pod{ObjectMeta: a.Meta(a.Pods("run=old")[0].Name)}
		harness.Update(pod, func() { pod.Finalizers = []string{"example.com/slow"} })
		a.declare("2", "cm, deploy")

		Eventually(func() string { return a.await("Reconciling", "WaitingForUsers") }).Should(ContainSubstring("Pod/" + pod.Name))
		Expect(a.names("cm,deploy")).To(ConsistOf("old", "new"))
		harness.Update(pod, func() { pod.Finalizers = nil })
		Eventually(a.configMaps).Should(ConsistOf("new"))
	})

	It("includes a Service's only ready backend, until there is another", func() {
		a.apply(deployment("old", "1", "old"), object("v1", "Service", "web", "2", "spec: {selector: {tier: web}, ports: [{port: 80}]}"))
		a.AwaitPods("run=old", 1)
		a.declare("2", "cm, deploy, svc")
		a.expect(Equal(map[string]string{"Deployment/old": "InUse", "ConfigMap/old": "InUse"}))

		a.apply(deployment("unselected", "", "new"))
		Eventually(a.names).WithArguments("cm,deploy").Should(ConsistOf("new"))
	})

	DescribeTable("includes a Service and its backend, while the API server calls it for", func(apiVersion, kind, name, body string) {
		fill := strings.NewReplacer("NS", a.Name, "SERVICE", "service: {namespace: "+a.Name+", name: hook}").Replace
		caller := object(apiVersion, kind, fill(name), "", fill(body))
		a.apply(deployment("hook", "1", "new"), object("v1", "Service", "hook", "1", "spec: {selector: {run: hook}, ports: [{port: 443}]}"), caller)
		remove := func() {
			Expect(a.Pipe("---\n"+caller, "delete", "--ignore-not-found", "--wait=false", "-f-")).Error().NotTo(HaveOccurred())
		}
		DeferCleanup(remove)
		a.AwaitPods("run=hook", 1)
		a.declare("2", "cm, deploy, svc")
		a.expect(Equal(map[string]string{"Service/hook": "InUse", "Deployment/hook": "InUse"}))
		Expect(a.set.Status.Objects).To(ContainElement(HaveField("Message", HavePrefix("used by "+kind))))

		remove()
		Eventually(a.names).WithArguments("deploy,svc").Should(BeEmpty())
	},
		Entry("a webhook", "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "NS",
			"webhooks: [{name: hook.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {SERVICE}}]"),
		Entry("an APIService", "apiregistration.k8s.io/v1", "APIService", "v1.NS.example.com",
			"spec: {group: NS.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, SERVICE}"),
		Entry("a conversion", "apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NS.example.com",
			`spec: {group: NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}],
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {SERVICE}}}}`),
	)

	It("includes the backend of a route in another namespace, whose CRD came after the first plan", func() {
		a.apply(object("v1", "Service", "web", "1", "spec: {ports: [{port: 80}]}"))
		a.declare("2", "cm, svc", "approval: Manual")
		a.await("Stalled", "ApprovalRequired")
		a.Apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: httproutes.gateway.networking.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, a stand-in"}},
  spec: {group: gateway.networking.k8s.io, scope: Namespaced, names: {kind: HTTPRoute, plural: httproutes}, versions: [{name: v1,
    served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
		other := newApp()
		Eventually(other.TryApply).WithArguments(object("gateway.networking.k8s.io/v1", "HTTPRoute", "front", "",
			"spec: {rules: [{backendRefs: [{name: web, namespace: "+a.Name+"}]}]}"), "--validate=false").Should(ContainSubstring("created"))
		a.declare("2", "cm, svc")
		a.expect(Equal(map[string]string{"Service/web": "InUse"}))
		Expect(a.set.Status.Objects[0].Message).To(Equal("used by HTTPRoute/front in " + other.Name))

		other.MustKubectl("delete", "httproute/front")
		Eventually(a.names).WithArguments("svc").Should(BeEmpty())
	})

	It("includes what only inherits a label", func() {
		a.apply(object("v1", "Service", "web", "1", "spec: {selector: {tier: web}, ports: [{port: 80}]}", `annotations: {upkeep.dev/keep: "true"}`))
		a.declare("2", "cm, svc, ep, endpointslices")
		a.expect(And(HaveLen(3), HaveKeyWithValue("Endpoints/web", "Owned"), HaveKeyWithValue(HavePrefix("EndpointSlice/"), "Owned")))
	})

	It("costs no request to keep, whatever else changes", func() {
		a.apply(deployment("web", "2", "old"))
		a.AwaitPods("run=web", 1)
		a.declare("2", "cm, secret, deploy")
		a.expect(HaveLen(1))
		mine := func(record func() []cluster.Request) func() int {
			return func() (count int) {
				for _, request := range record() {
					if request.Namespace == a.Name && request.Verb != "watch" {
						count++
					}
				}
				return count
			}
		}
		Eventually(func(g Gomega) { g.Consistently(mine(harness.RecordRequests()), "1s").Should(BeZero()) }).Should(Succeed())

		requests := mine(harness.RecordRequests())
		a.apply(configMap("unrelated", ""), object("v1", "Secret", "unrelated", "", ""), deployment("unrelated", "", "new"))
		a.MustKubectl("patch", "configmap/new", "-p", `{"data":{"key":"edited"}}`)
		Consistently(requests, "4s").Should(BeZero())

		version := a.set.ResourceVersion
		harness.RestartManager()
		// Once it has answered another PruneSet, the new manager has long planned this one.
		other := newApp()
		other.apply(deployment("web", "2", "old"), configMap("old", "1"))
		other.declare("2", "cm, secret, deploy")
		other.rest()
		Consistently(func() string { a.reasons(); return a.set.ResourceVersion }).Should(Equal(version))
		Expect(requests()).To(BeZero())
	})
})
