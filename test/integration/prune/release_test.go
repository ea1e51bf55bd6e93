package prune_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = Describe("A PruneSet", func() {
	var a app
	BeforeEach(func() { a = newApp() })

	It("deletes a renamed Service, and nothing else", func() {
		service := `{apiVersion: v1, kind: Service, metadata: {name: %s, labels: {%s}}, spec: {type: ExternalName, externalName: example.com}}`
		a.apply(fmt.Sprintf(service, "my-api1", `version: "1"`), fmt.Sprintf(service, "my-api2", `version: "2"`),
			fmt.Sprintf(service, "my-api3", `version: "3"`), fmt.Sprintf(service, "other", ""))
		elsewhere := newApp()
		elsewhere.apply(fmt.Sprintf(service, "my-api1", `version: "1"`))
		a.Apply(pruneSet("shop", `selector: {}, kinds: [Service, svc, Secret], version: 2, gracePeriod: 1s`))

		a.MustKubectl("wait", "--for=condition=Ready", "pruneset/shop", "--timeout=2m")
		Expect(a.MustKubectl("get", "services", "-o=jsonpath={.items[*].metadata.name}")).To(Equal("my-api2 my-api3 other"))
		a.expect(Equal(map[string]string{"Service/my-api3": "Newer", "Service/other": "Unlabelled"}))
		Expect(a.backups()).To(HaveLen(1))
		elsewhere.MustKubectl("get", "service/my-api1")
		Eventually(harness.Events).WithArguments(a.set).Should(ContainElement(And(
			HaveField("Reason", "Deleted"), HaveField("Note", ContainSubstring("Service/my-api1")))))
	})

	It("goes on deleting what appears later, but not what comes back", func() {
		a.apply(configMap("new", "2"))
		a.declare("2", "cm")
		a.rest()
		a.apply(configMap("old", "1"))
		Eventually(a.configMaps).Should(ConsistOf("new"))

		harness.RestartManager()
		a.apply(configMap("old", "1"))
		a.expect(Equal(map[string]string{"ConfigMap/old": "Recreated"}))
	})

	It("deletes nothing for a typo, and names the versions seen", func() {
		a.apply(configMap("old", "1"), configMap("new", "2"))
		a.declare("22", "cm")
		Expect(a.await("Reconciling", "CurrentVersionMissing")).To(And(ContainSubstring(`"1"`), ContainSubstring(`"2"`)))
		Expect(a.configMaps()).To(ConsistOf("old", "new"))

		a.declare("2", "cm")
		Eventually(a.configMaps).Should(ConsistOf("new"))
	})

	It("holds while a rollback is half applied, and prunes once it is declared", func() {
		a.apply(configMap("app", "2"), configMap("extra", "2"))
		a.declare("2", "cm")
		a.rest()

		harness.Manager.Kill()
		a.apply(configMap("app", "1"), configMap("revived", "1"))
		Expect(harness.Manager.Start()).To(Succeed())
		Expect(a.await("Reconciling", "VersionMismatch")).To(ContainSubstring("ConfigMap/app"))
		Expect(a.configMaps()).To(HaveLen(3))

		a.declare("1", "cm")
		Eventually(a.configMaps).Should(ConsistOf("app", "revived"))
	})

	It("orders commit hashes by when they appeared, even unseen", func() {
		a.apply(configMap("first", "f00d"), configMap("second", "beef"))
		a.declare("beef", "cm")
		a.expect(BeEmpty())
		Expect(a.configMaps()).To(ConsistOf("second"))

		harness.Manager.Kill()
		a.apply(configMap("third", "cafe"))
		a.declare("cafe", "cm")
		a.apply(configMap("fourth", "abba"))
		a.declare("abba", "cm")
		a.apply(configMap("fifth", "dead"))
		Expect(harness.Manager.Start()).To(Succeed())
		a.expect(Equal(map[string]string{"ConfigMap/fifth": "Newer"}))
		Expect(a.configMaps()).To(ConsistOf("fourth", "fifth"))
	})

	It("obeys keep, unlabelled, deleteClaims, ignoreKeepMarkers and versionLabel", func() {
		a.apply(configMap("one", "1"), configMap("two", "2"), configMap("three", "3"),
			configMap("helm", "1", "annotations: {helm.sh/resource-policy: keep}"),
			configMap("ours", "1", `annotations: {upkeep.dev/keep: "true"}`),
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: bare, labels: {app: shop}}}`,
			object("v1", "PersistentVolumeClaim", "data", "1", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
		a.declare("3", "cm, pvc", "versionLabel: example.com/release")
		a.await("Reconciling", "CurrentVersionMissing")

		a.declare("3", "cm, pvc", "keep: 1")
		a.expect(Equal(map[string]string{
			"ConfigMap/two": "Retained", "ConfigMap/helm": "Protected", "ConfigMap/ours": "Protected",
			"ConfigMap/bare": "Unlabelled", "PersistentVolumeClaim/data": "HoldsData",
		}))

		a.declare("3", "cm, pvc", "unlabelled: Delete", "deleteClaims: true", "ignoreKeepMarkers: [helm.sh/resource-policy]")
		a.expect(Equal(map[string]string{"ConfigMap/ours": "Protected"}))
		Expect(a.names("cm,pvc")).To(ConsistOf("three", "ours"))
	})

	It("waits out the grace period, across a restart", func() {
		a.apply(configMap("old", "1"), configMap("new", "2"))
		a.declare("2", "cm", "gracePeriod: 1h")
		deadline := a.await("Reconciling", "GracePeriod")
		harness.RestartManager()
		harness.Reevaluate(a.set)
		Expect(a.await("Reconciling", "GracePeriod")).To(Equal(deadline))
		Expect(a.set.Status.Plan.Deletions).To(BeEquivalentTo(1))
		Expect(a.configMaps()).To(HaveLen(2))
	})

	It("waits for the current version's health, unless told not to", func() {
		a.Hold()
		a.apply(configMap("old", "1"), deployment("web", "2", "none"))
		a.declare("2", "cm, deploy", "requireHealthy: false")
		Eventually(a.configMaps).Should(BeEmpty())

		a.declare("2", "cm, deploy")
		a.apply(configMap("older", "0"))
		Expect(a.await("Reconciling", "WaitingForHealth")).To(ContainSubstring("Deployment/web"))
		a.Release()
		Eventually(a.configMaps).Should(BeEmpty())
	})

	DescribeTable("needs approval of the exact plan", func(setting string) {
		a.apply(configMap("a", "1"), configMap("b", "1"), configMap("new", "2"))
		a.declare("2", "cm", setting)
		a.await("Stalled", "ApprovalRequired")
		stale := a.set.Status.Plan.ID

		a.apply(configMap("c", "1"))
		a.MustKubectl("annotate", "pruneset/shop", "upkeep.dev/approve="+stale)
		harness.Reevaluate(a.set)
		Expect(a.await("Stalled", "ApprovalRequired")).To(ContainSubstring(a.set.Status.Plan.ID))
		Expect(a.configMaps()).To(HaveLen(4))

		a.MustKubectl("annotate", "--overwrite", "pruneset/shop", "upkeep.dev/approve="+a.set.Status.Plan.ID)
		Eventually(a.configMaps).Should(ConsistOf("new"))
	}, Entry(nil, "approval: Manual"), Entry(nil, "maxDeletions: 1"))

	DescribeTable("only reports", func(setting, reason string) {
		a.apply(configMap("old", "1"), configMap("new", "2"))
		a.declare("2", "cm", setting)
		a.expect(Equal(map[string]string{"ConfigMap/old": reason}))
		a.await("Ready", reason)
		Expect(a.configMaps()).To(HaveLen(2))
		Expect(a.backups()).To(BeEmpty())

		a.declare("2", "cm")
		Eventually(a.configMaps).Should(ConsistOf("new"))
	}, Entry(nil, "dryRun: true", "DryRun"), Entry(nil, "suspend: true", "Suspended"))

	It("reports a finalizer, and leaves it on", func() {
		a.apply(configMap("stuck", "1", "finalizers: [example.com/slow]"), configMap("old", "1"), configMap("new", "2"))
		a.declare("2", "cm")
		Expect(a.await("Reconciling", "Terminating")).To(ContainSubstring("example.com/slow"))
		Expect(a.configMaps()).To(ConsistOf("stuck", "new"))

		stuck := &corev1.ConfigMap{ObjectMeta: a.Meta("stuck")}
		harness.Update(stuck, func() { stuck.Finalizers = nil })
		a.await("Ready", "Pruned")
	})

	It("spares what is current in another PruneSet, unless that is a dry run", func() {
		a.apply(configMap("old", "1"), configMap("new", "2"))
		other := `selector: {matchLabels: {app: shop}}, kinds: [configmaps], version: 1`
		a.Apply(pruneSet("other", other))
		a.declare("2", "cm")
		a.expect(Equal(map[string]string{"ConfigMap/old": "Shared"}))

		a.Apply(pruneSet("other", other+", dryRun: true"))
		Eventually(a.configMaps).Should(ConsistOf("new"))
	})
})
