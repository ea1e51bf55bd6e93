package reload_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = Describe("No restart is needless", func() {
	It("ignores opting in and out, a restart of the manager, metadata, the same data and an unmounted volume", func() {
		a := governed("", reading("web"), workload{Name: "unmounted", Pod: "volumes: [{name: v, secret: {secretName: spare}}]"})
		harness.RestartManager()
		a.MustKubectl("label", "configmap", "config", "team=a")
		a.MustKubectl("annotate", "configmap", "config", "note=b")
		Expect(a.Pipe("---\n"+configMap("config", "MODE: one"), "replace", "--force", "-f-")).Error().NotTo(HaveOccurred())
		a.Apply(secret("spare", "a: b"))
		a.expect(BeEmpty())

		a.MustKubectl("delete", "reloadpolicy", "app")
		a.declare("")
		a.expect(BeEmpty())
	})

	It("ignores a new workload, whether its source comes before or after it", func() {
		a := governed("")
		a.Apply(documents(configMap("config", "MODE: two"), reading("after").String()))
		a.Apply(workload{Name: "before", Container: "envFrom: [{secretRef: {name: late}}]"}.String())
		a.await("Reconciling", "SourceMissing")
		a.Apply(secret("late", "a: b"))
		a.expect(BeEmpty())
	})

	It("ignores a change that is undone within the debounce, and rolls once for several", func() {
		a := newApp()
		both := func(value string) string {
			return documents(configMap("config", "a: "+value), secret("secret", "b: "+value))
		}
		a.Run(both("one"), workload{Name: "web", Container: "envFrom: [{configMapRef: {name: config}}, {secretRef: {name: secret}}]"})
		a.declare("debounce: 1h")
		a.rest()
		a.Apply(both("two"))
		a.await("Reconciling", "Debouncing")
		a.Apply(both("one"))
		a.expect(BeEmpty())

		a.declare("debounce: 3s")
		a.Apply(both("three"))
		a.expect(Equal(rollouts{"web": 1}))
	})

	DescribeTable("rolls once for a source and then the template in one apply", func(flags ...string) {
		a := newApp()
		web := reading("web")
		a.Apply(documents(configMap("config", "MODE: one"), web.String()), flags...)
		a.declare("debounce: 5s")
		a.rest()
		web.Image = "app:2"
		a.Hold()
		a.Apply(documents(configMap("config", "MODE: two"), web.String()), flags...)
		a.await("Reconciling", "Rolling")
		a.Release()
		a.expect(Equal(rollouts{"web": 1}))
		Expect(a.modes("web")).To(ConsistOf("two"))

		By("taking the same manifests again after a restart of ours")
		a.declare("")
		a.Apply(configMap("config", "MODE: three"), flags...)
		a.expect(Equal(rollouts{"web": 2}))
		a.Apply(web.String(), flags...)
		a.expect(Equal(rollouts{"web": 2}))
	}, Entry("client-side"), Entry("server-side", "--server-side"))

	It("rolls once for a helm upgrade of a ConfigMap and the image, and never conflicts", func() {
		a := newApp()
		upgrade := func(mode, image string) {
			web := reading("web")
			web.Image = image
			Expect(a.Helm("upgrade", "--install", "app", harness.Chart(configMap("config", "MODE: "+mode), web.String()))).Error().NotTo(HaveOccurred())
		}
		upgrade("one", "app")
		a.declare("debounce: 3s")
		a.rest()
		upgrade("two", "app")
		a.expect(Equal(rollouts{"web": 1}))
		upgrade("three", "app2")
		a.expect(Equal(rollouts{"web": 2}))
		upgrade("three", "app2")
		a.expect(Equal(rollouts{"web": 2}))
		Expect(a.modes("web")).To(ConsistOf("three"))
	})

	It("knows that pods restarted by hand have the change, though the manager was down", func() {
		a := governed("", reading("web"))
		whileDown(func() {
			a.set("two")
			nextSecond()
			a.MustKubectl("rollout", "restart", "deployment/web")
			a.MustKubectl("rollout", "status", "deployment/web")
		})
		a.expect(Equal(rollouts{"web": 1}))
	})

	DescribeTable("adds no rollout to one that takes our annotation off", func(strip func(app)) {
		a := governed("", reading("web"))
		a.set("two")
		a.expect(Equal(rollouts{"web": 1}))
		strip(a)
		a.expect(Equal(rollouts{"web": 2}))
		Expect(a.Deployment("web").Spec.Template.Annotations).To(BeEmpty())

		a.set("three")
		a.expect(Equal(rollouts{"web": 3}))
		Expect(a.modes("web")).To(ConsistOf("three"))
	},
		Entry("kubectl replace", func(a app) {
			Expect(a.Pipe("---\n"+reading("web").String(), "replace", "-f-")).Error().NotTo(HaveOccurred())
		}),
		Entry("annotations: null", func(a app) {
			web := reading("web")
			web.PodMeta = "annotations: null"
			a.Apply(web.String())
		}),
		Entry("kubectl rollout undo", func(a app) { a.MustKubectl("rollout", "undo", "deployment/web") }),
		Entry("kubectl rollout undo while the manager is down", func(a app) {
			whileDown(func() {
				nextSecond()
				a.MustKubectl("rollout", "undo", "deployment/web")
				a.MustKubectl("rollout", "status", "deployment/web")
			})
		}),
	)

	It("restarts nothing when the key is lost or the record is of another version, and says so", func() {
		a := governed("", reading("web"))
		whileDown(func() { a.MustKubectl("delete", "secret", "upkeep-digest-key", "--namespace", cluster.SystemNamespace) })
		a.expect(BeEmpty())
		Expect(a.await("Ready", "Rebaselined")).To(ContainSubstring("taken on trust"))
		Eventually(harness.Notes).WithArguments(a.policy).Should(ContainElement(HavePrefix("Rebaselined")))

		a.set("two")
		a.expect(Equal(rollouts{"web": 1}))
		a.await("Ready", "UpToDate")
		whileDown(func() {
			a.MustKubectl("annotate", "deployment", "web", "--overwrite", `upkeep.dev/reload-record={"v":99}`)
		})
		a.expect(Equal(rollouts{"web": 1}))
		a.await("Ready", "Rebaselined")
	})

	It("shows a Secret's value nowhere, not even as a plain hash", func() {
		const value = "correct-horse"
		a := newApp()
		a.Run(secret("db", "password: old"), workload{Name: "web", Container: "envFrom: [{secretRef: {name: db}}]"})
		a.declare("")
		a.rest()
		a.Apply(secret("db", "password: "+value))
		a.expect(Equal(rollouts{"web": 1}))
		sum := sha256.Sum256([]byte(value))
		shown := a.MustKubectl("get", "deployments,replicasets,reloadpolicies,events", "-o=yaml") + harness.Manager.Log()
		for _, form := range []string{value, base64.StdEncoding.EncodeToString([]byte(value)), hex.EncodeToString(sum[:6]), base64.RawURLEncoding.EncodeToString(sum[:6])} {
			Expect(shown).NotTo(ContainSubstring(form))
		}
	})

	It("makes no request for unrelated changes, nor while a target is missing", func() {
		a := governed("", reading("web"))
		a.Apply(harness.Policy("ReloadPolicy", "absent", "targets: [{name: absent}]"))
		a.MustKubectl("wait", "--for=condition=Reconciling", "reloadpolicy/absent")
		harness.Reevaluate(a.policy)
		time.Sleep(time.Second) // The audit log has a request a little after its effect shows.
		requests := harness.RecordRequests()
		a.Run(documents(configMap("unrelated", "a: b"), secret("unrelated", "a: b")))
		a.MustKubectl("annotate", "configmap", "config", "note=b")
		Consistently(func() []cluster.Request {
			return slices.DeleteFunc(requests(), func(r cluster.Request) bool { return r.Namespace != a.Name })
		}).Should(BeEmpty())
	})
})
