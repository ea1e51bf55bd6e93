package reload_test

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

// data reads the ConfigMap "config".
func (a app) data() map[string]string {
	GinkgoHelper()
	live := &corev1.ConfigMap{ObjectMeta: a.Meta("config")}
	Expect(harness.Refresh(live)).To(Succeed())
	return live.Data
}

// protect has a policy that rolls back adopt one workload, once "config" exists.
func (a app) protect(w workload) {
	GinkgoHelper()
	a.Run("", w)
	a.declare(rollsBack + ", history: {secrets: true}")
	Eventually(a.verdicts).Should(HaveExactElements(Equal("Healthy")))
}

// ownersOf names the field managers that have a key of the ConfigMap "config".
func (a app) ownersOf(key string) (managers []string) {
	GinkgoHelper()
	live := &corev1.ConfigMap{ObjectMeta: a.Meta("config")}
	Expect(harness.Refresh(live)).To(Succeed())
	for _, entry := range live.ManagedFields {
		if strings.Contains(entry.FieldsV1.String(), `"f:`+key+`"`) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

var serverSide = []string{"--server-side", "--force-conflicts", "--field-manager=git"}

var _ = Describe("What a rollback writes back", func() {
	var a app
	BeforeEach(func() { a = newApp() })

	DescribeTable("goes again when the tool that applies it has dropped it", func(kind string, flags []string) {
		source, w := configMapOf, reading("a")
		if kind == "Secret" {
			source, w.Container = secretOf, "envFrom: [{secretRef: {name: config}}]"
		}
		const value = "kept-until-now"
		apply := func(data ...string) { Expect(a.TryApply(source(data...), flags...)).Error().NotTo(HaveOccurred()) }
		live := func(path string) string { return a.MustKubectl("get", kind, "config", "-o=jsonpath={"+path+"}") }
		apply("MODE", "one", "DROPPED", value)
		a.protect(w)
		apply("MODE", nodesim.Crashes)
		a.await("Stalled", "RolledBack")
		Expect(live(".data.DROPPED")).NotTo(BeEmpty())
		Expect(live(".metadata")).NotTo(Or(ContainSubstring(value), ContainSubstring(base64.StdEncoding.EncodeToString([]byte(value)))))
		Eventually(a.Env).WithArguments("app=a", "DROPPED").Should(ConsistOf(value))

		By("applying the bad commit again")
		apply("MODE", nodesim.Crashes)
		Expect(live(".data.DROPPED")).To(BeEmpty())
		a.await("Stalled", "KnownBad")
		Expect(a.Rollouts()).To(Equal(rollouts{"a": 2}))

		apply("MODE", "fixed")
		a.expect(Equal(rollouts{"a": 3}))
		Expect(a.Env("app=a", "DROPPED")).To(ConsistOf(""))
	},
		Entry("a ConfigMap, server-side", "ConfigMap", serverSide), Entry("a ConfigMap, client-side", "ConfigMap", nil),
		Entry("a Secret, server-side", "Secret", serverSide), Entry("a Secret, client-side", "Secret", nil),
	)

	It("goes with a fix that follows at once, also if the answer to the write was lost", func() {
		a.Apply(configMap("config", "MODE: one, DROPPED: one"), serverSide...)
		a.protect(reading("a"))
		a.Once("PATCH configmaps/config", func(call harness.Call) int {
			call.Forward()
			return http.StatusGatewayTimeout
		})
		a.Apply(configMap("config", "MODE: crashes"), serverSide...)
		Eventually(a.ownersOf).WithArguments("DROPPED").Should(ConsistOf("git"))
		a.Apply(configMap("config", "MODE: fixed"), serverSide...)
		Expect(a.data()).To(Equal(map[string]string{"MODE": "fixed"}))
	})

	DescribeTable("is not handed to a tool that never had it", func(flags []string) {
		a.Apply(configMap("config", "OTHER: one"), flags...)
		a.MustKubectl("patch", "configmap/config", "-p", `{"data":{"MODE":"one","BY_HAND":"one"}}`)
		a.protect(reading("a"))
		nextSecond()
		a.MustKubectl("patch", "configmap/config", "-p", `{"data":{"MODE":"crashes","BY_HAND":null}}`)
		a.await("Stalled", "RolledBack")
		a.Apply(configMap("config", "OTHER: two"), flags...)
		Expect(a.data()).To(Equal(map[string]string{"MODE": "one", "BY_HAND": "one", "OTHER": "two"}))
	}, Entry("server-side", serverSide), Entry("client-side", nil))

	DescribeTable("may be a megabyte that JSON makes six of", func(ctx context.Context, character string) {
		// Only protobuf can create it.
		config := rest.CopyConfig(harness.Cluster.Config)
		config.ContentType = "application/vnd.kubernetes.protobuf"
		configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(a.Name)
		good := &corev1.ConfigMap{ObjectMeta: a.Meta("config"), BinaryData: map[string][]byte{"logo": {0, 255}}, Data: map[string]string{
			"MODE": "one", "SAME": "one", "on": "", "large": strings.Repeat(character, corev1.MaxSecretSize-100),
		}}
		good.Labels = map[string]string{"kept": "yes"}
		Expect(configMaps.Create(ctx, good, metav1.CreateOptions{FieldManager: "first"})).Error().NotTo(HaveOccurred())
		a.protect(workload{Name: "a", Container: "env: [{name: MODE, valueFrom: {configMapKeyRef: {name: config, key: MODE}}}]"})

		a.MustKubectl("patch", "configmap/config", "-p", `{"data":{"MODE":"crashes","large":"","on":null,"ADDED":"too"},"binaryData":null}`)
		a.await("Stalled", "RolledBack")
		live := &corev1.ConfigMap{ObjectMeta: a.Meta("config")}
		Expect(harness.Refresh(live)).To(Succeed())
		Expect(maps.Equal(live.Data, good.Data)).To(BeTrue(), "the keys are %v", slices.Collect(maps.Keys(live.Data)))
		Expect(live).To(And(HaveField("BinaryData", good.BinaryData), HaveField("Labels", good.Labels)))
		Expect(a.ownersOf("SAME")).To(ConsistOf("first"))
	}, Entry("XML", "<"), Entry("control characters", "\x01"))
})

// configMapOf is the ConfigMap "config", with keys and values in turn.
func configMapOf(data ...string) string {
	var entries []string
	for pair := range slices.Chunk(data, 2) {
		entries = append(entries, pair[0]+": "+pair[1])
	}
	return configMap("config", strings.Join(entries, ", "))
}

// secretOf is configMapOf for a Secret. It has data and not stringData, from which an apply removes nothing.
func secretOf(data ...string) string {
	encoded := slices.Clone(data)
	for i := 1; i < len(data); i += 2 {
		encoded[i] = base64.StdEncoding.EncodeToString([]byte(data[i]))
	}
	return strings.Replace(configMapOf(encoded...), "kind: ConfigMap", "kind: Secret", 1)
}
