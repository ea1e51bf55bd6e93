package reload_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/test/internal/harness"
)

// consumers use the key "a" of the ConfigMap "config" or the Secret "secret", each in its own way.
func consumers() []workload {
	const (
		volume = "volumes: [{name: v, configMap: {name: config}}], "
		mount  = "volumeMounts: [{name: v, mountPath: /v}]"
	)
	return []workload{
		{Name: "env", Container: "env: [{name: A, valueFrom: {configMapKeyRef: {name: config, key: a}}}]"},
		{Name: "env-from", Container: "envFrom: [{secretRef: {name: secret}}]"},
		mounting("volume", "configMap: {name: config}", ""),
		mounting("items", "secret: {secretName: secret, items: [{key: a, path: file}]}", ""),
		mounting("sub-path", "configMap: {name: config}", "subPath: a"),
		mounting("sub-path-expr", "configMap: {name: config}", "subPathExpr: a"),
		mounting("projected", "projected: {sources: [{secret: {name: secret}}]}", ""),
		mounting("binary", "configMap: {name: config, items: [{key: bin, path: bin}]}", ""),
		{Name: "init-env", Pod: "initContainers: [{name: init, image: app, env: [{name: A, valueFrom: {secretKeyRef: {name: secret, key: a}}}]}]"},
		{Name: "init-volume", Pod: volume + "initContainers: [{name: init, image: app, " + mount + "}]"},
		{Name: "sidecar", Pod: volume + "initContainers: [{name: side, image: app, restartPolicy: Always, " + mount + "}]"},
	}
}

func sources(value, binary, other string) string {
	data := fmt.Sprintf("a: %s, other: %s", value, other)
	return documents(configMap("config", data, "binaryData: {bin: "+binary+"}"), secret("secret", data))
}

var _ = Describe("No restart is missed", func() {
	It("counts every way to consume, and only the keys that are consumed", func() {
		a := newApp()
		a.Run(sources("one", "AA==", "one"), consumers()...)
		a.declare("")
		a.expect(BeEmpty())

		a.Apply(sources("two", "AQ==", "one"))
		want := rollouts{}
		for _, w := range consumers() {
			want[w.Name] = 1
		}
		a.expect(Equal(want))
		Expect(a.File("app=sub-path", "/v")).To(ConsistOf("two"))

		a.Apply(sources("two", "AQ==", "two"))
		for _, whole := range []string{"env-from", "volume", "sub-path-expr", "projected", "init-volume", "sidecar"} {
			want[whole] = 2
		}
		a.expect(Equal(want))
	})

	It("leaves to the kubelet what it can refresh, under RestartRequired", func() {
		a := newApp()
		frozen := func(value string) string { return configMap("frozen", "a: "+value, "immutable: true") }
		a.Run(documents(sources("one", "AA==", "one"), frozen("one")), append(consumers(), mounting("frozen", "configMap: {name: frozen}", ""))...)
		a.declare("when: RestartRequired")
		a.rest()

		a.MustKubectl("delete", "configmap", "frozen")
		a.Apply(documents(sources("two", "AQ==", "one"), frozen("two")))
		want := rollouts{"env": 1, "env-from": 1, "sub-path": 1, "sub-path-expr": 1, "init-env": 1, "init-volume": 1, "frozen": 1}
		Eventually(a.SettledRollouts).Should(Equal(want))
		a.empty("frozen")
		a.expect(Equal(want))

		By("restarting nothing for a change of mode")
		a.declare("when: AnyChange")
		a.expect(Equal(want))
	})

	It("catches up on changes made while the manager was down, once", func() {
		a := governed("", reading("web"), readingAs("StatefulSet", "db", ""), readingAs("DaemonSet", "agent", ""), readingAs("ReplicaSet", "bare", ""))
		whileDown(func() {
			a.set("two")
			a.set("three")
		})
		for _, name := range []string{"web", "db", "agent", "bare"} {
			Eventually(a.modes).WithArguments(name).Should(HaveEach("three"), name)
		}
		a.expect(Equal(rollouts{"web": 1}))
		Eventually(harness.Notes).WithArguments(a.policy).Should(ContainElement("Restarted: Deployment/web: restarted for the change of ConfigMap/config"))
	})

	It("holds while a required source or key is missing, and restarts if it comes back different", func() {
		a := governed("", reading("web"), workload{Name: "key", Container: "env: [{name: MODE, valueFrom: {configMapKeyRef: {name: config, key: MODE}}}]"})
		a.MustKubectl("delete", "configmap", "config")
		Expect(a.await("Reconciling", "SourceMissing")).To(ContainSubstring("ConfigMap/config does not exist"))
		a.set("one")
		a.expect(BeEmpty())

		a.MustKubectl("delete", "configmap", "config")
		a.Apply(configMap("config", "OTHER: x"))
		Eventually(a.reasons).Should(Equal(reasons{"web": "UpToDate", "key": "SourceMissing"}))
		Expect(harness.Targets(a.policy)["key"].Message).To(ContainSubstring(`has no key "MODE"`))
		a.Apply(configMap("config", "OTHER: x, MODE: two"))
		a.expect(HaveKeyWithValue("key", 1))
		Expect(a.modes("key")).To(ConsistOf("two"))
	})

	It("restarts when an optional source appears and when it goes", func() {
		a := governed("", workload{Name: "web", Container: "envFrom: [{secretRef: {name: extra, optional: true}}]"})
		a.Apply(secret("extra", "MODE: extra"))
		a.expect(Equal(rollouts{"web": 1}))
		a.MustKubectl("delete", "secret", "extra")
		a.expect(Equal(rollouts{"web": 2}))
	})

	It("follows discover, include and exclude", func() {
		a := newApp()
		data := func(value string) string {
			return documents(configMap("config", "a: "+value), secret("used", "a: "+value), secret("token", "a: "+value))
		}
		a.Run(data("one"),
			reading("by-config"),
			workload{Name: "by-secret", Container: "envFrom: [{secretRef: {name: used}}]"},
			workload{Name: "by-token", Container: "envFrom: [{secretRef: {name: token}}]"})
		a.declare("sources: {discover: Secrets, exclude: [{kind: secret, name: token}]}")
		a.rest()
		a.Apply(data("two"))
		a.expect(Equal(rollouts{"by-secret": 1}))

		a.declare("targets: [{name: by-config}], sources: {discover: None, include: [{kind: cm, name: flags}, {kind: ConfigMap, selector: {matchLabels: {plugin: 'yes'}}}]}")
		By("taking an absent include to hold nothing, and a new one for no change")
		a.expect(Equal(rollouts{"by-secret": 1}))
		for i, change := range []func(){
			func() { a.Apply(configMap("flags", "a: one")) },
			func() { a.Apply(configMap("flags", "a: two")) },
			func() {
				a.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: p, labels: {plugin: 'yes'}}, data: {a: b}}")
			},
			func() { a.MustKubectl("delete", "configmap", "p") },
		} {
			change()
			a.expect(HaveKeyWithValue("by-config", i+1))
		}
	})

	It("restarts when the template changed before the source did, while the manager was down", func() {
		a := governed("", reading("web"), workload{Name: "late"})
		whileDown(func() {
			web, late := reading("web"), reading("late")
			web.Image = "app:2"
			a.Run("", web, late)
			a.set("two")
		})
		a.expect(Equal(rollouts{"web": 2, "late": 2}))
		Expect(append(a.modes("web"), a.modes("late")...)).To(ConsistOf("two", "two"))
	})

	It("recovers a record that kubectl replace wiped while the manager was down", func() {
		stale, fresh := readingAs("StatefulSet", "db", ""), workload{Kind: "StatefulSet", Name: "other", Container: "envFrom: [{secretRef: {name: other}}]"}
		a := newApp()
		a.Run(documents(configMap("config", "MODE: one"), secret("other", "a: b")), reading("web"), stale, fresh)
		a.declare("")
		a.rest()
		before := a.PodUIDs("app=other")
		whileDown(func() {
			stale.Spec, fresh.Spec = "minReadySeconds: 1", "minReadySeconds: 1"
			Expect(a.Pipe("---\n"+documents(reading("web").String(), stale.String(), fresh.String()), "replace", "-f-")).Error().NotTo(HaveOccurred())
			nextSecond()
			a.set("two")
		})
		a.expect(Equal(rollouts{"web": 1}))
		Expect(append(a.modes("web"), a.modes("db")...)).To(ConsistOf("two", "two"))
		Expect(a.PodUIDs("app=other")).To(Equal(before))
	})

	It("delivers the last value of a source that flaps", func() {
		a := governed("", readingAs("Deployment", "web", "replicas: 0"))
		template := func() corev1.PodTemplateSpec { return a.Deployment("web").Spec.Template }
		for i := range 10 {
			before := template()
			a.set(fmt.Sprint("v", i))
			Eventually(template).ShouldNot(Equal(before))
		}
		a.set("v10")
		a.await("Reconciling", "Flapping")
		a.set("last")
		Expect(a.Rollouts()["web"]).To(BeNumerically("<=", 10))
		held := a.Deployment("web").Spec.Template
		harness.AwaitReady(a.policy)
		Expect(a.Deployment("web").Spec.Template).NotTo(Equal(held))
	})

	It("restarts for a rotation by the Secrets Store CSI driver, and not for the new pods' own mounts", func() {
		status := func(pod, version string) string {
			return fmt.Sprintf("{apiVersion: secrets-store.csi.x-k8s.io/v1, kind: SecretProviderClassPodStatus, metadata: {name: %s-vault}, "+
				"status: {mounted: true, podName: %[1]s, secretProviderClassName: vault, objects: [{id: password, version: %s}]}}", pod, version)
		}
		a := newApp()
		a.Run(documents(status("first", "v1"), status("second", "v1")),
			mounting("web", "csi: {driver: secrets-store.csi.k8s.io, volumeAttributes: {secretProviderClass: vault}}", ""))
		a.declare("")
		Eventually(func() string { return a.Deployment("web").Annotations["upkeep.dev/reload-record"] }).
			Should(MatchRegexp(`"SecretProviderClass/vault/\*":"[^"]{2,}"`))

		a.Apply(status("first", "v2"))
		a.expect(Equal(rollouts{"web": 1}))
		a.Apply(documents(status("second", "v2"), status("new", "leased-to-this-pod")))
		a.MustKubectl("delete", "secretproviderclasspodstatus", "first-vault", "second-vault")
		a.expect(Equal(rollouts{"web": 1}))

		whileDown(func() { a.Apply(status("new", "v3")) })
		a.expect(Equal(rollouts{"web": 2}))

		By("taking a status that has passed to a StatefulSet pod's successor for no rotation")
		a.Apply(status("db-0", "v3"))
		nextSecond()
		whileDown(func() {
			a.Run("", workload{Kind: "StatefulSet", Name: "db"})
			a.Apply(status("db-0", "leased-to-the-successor"))
		})
		a.expect(Equal(rollouts{"web": 2}))
	})
})
