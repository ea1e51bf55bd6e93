package prune_test

import (
	"context"
	"fmt"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

// installWidgets adds a custom kind in a group of the spec's own, and returns the group.
func (a app) installWidgets() string {
	GinkgoHelper()
	group := a.Name + ".example.com"
	a.Apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group))
	Eventually(a.Kubectl).WithArguments("get", "widgets."+group).Should(ContainSubstring("No resources"))
	return group
}

// runManagerAs restarts the manager as a new user, whom the given command grants rights.
func (a app) runManagerAs(grant []string, flags ...string) {
	GinkgoHelper()
	user, err := harness.Cluster.AddUser(a.Name)
	Expect(err).NotTo(HaveOccurred())
	for _, role := range []string{"upkeep-manager", "upkeep-prune"} {
		a.MustKubectl(append(grant, a.Name+"-"+role, "--clusterrole="+role, "--user="+user.Name)...)
	}
	Expect(harness.Cluster.Kubectl(context.Background(), "", "-n", cluster.SystemNamespace,
		"create", "rolebinding", a.Name, "--clusterrole=cluster-admin", "--user="+user.Name)).Error().NotTo(HaveOccurred())
	harness.RestartManager(append(flags, "--kubeconfig="+user.Kubeconfig)...)
}

var _ = Describe("Kinds", func() {
	var a app
	BeforeEach(func() {
		a = newApp()
		a.apply(configMap("old", "1"), configMap("new", "2"))
	})

	DescribeTable("that cannot be pruned hold the set, and say why", func(kind, reason, hint string) {
		a.declare("2", "cm, "+kind)
		Expect(a.await("Stalled", reason)).To(ContainSubstring(hint))
		Expect(a.configMaps()).To(HaveLen(2))
	},
		Entry(nil, "Servcie", "UnknownKind", `did you mean "Service"`),
		Entry(nil, "volumepatch.upkeep.dev", "UnknownKind", `did you mean "volumepatches.upkeep.dev"`),
		Entry(nil, "deployments/scale.apps", "UnknownKind", "plural.group"),
		Entry(nil, "Namespace", "ClusterScoped", "remove it from spec.kinds"),
		Entry(nil, "clusterreloadpolicies.upkeep.dev", "ClusterScoped", "remove it from spec.kinds"),
		Entry(nil, "localsubjectaccessreviews.authorization.k8s.io", "InvalidSpec", "cannot be listed"),
	)

	It("are followed as their CRD comes and goes", func() {
		widgets := "widgets." + a.Name + ".example.com"
		a.declare("2", "cm, "+widgets)
		a.await("Stalled", "UnknownKind")

		version := a.installWidgets() + "/v1"
		a.await("Ready", "Pruned")
		a.apply(object(version, "Widget", "new", "2", "status: {conditions: [{type: Ready, status: 'False'}]}"), object(version, "Widget", "old", "1", ""))
		a.await("Reconciling", "WaitingForHealth")
		a.apply(object(version, "Widget", "new", "2", "status: {conditions: [{type: Ready, status: 'True'}]}"))
		Eventually(a.names).WithArguments(widgets).Should(ConsistOf("new"))

		a.MustKubectl("delete", "crd", widgets)
		Expect(a.await("Stalled", "UnknownKind")).To(ContainSubstring("CRD"))
	})

	It("that are declared as workloads keep what their templates name", func() {
		group := a.installWidgets()
		a.apply(object(group+"/v1", "Widget", "user", "", "spec: {pods: {spec: {"+podSpec("old")+"}}}"))
		harness.RestartManager("--workload-kind=widgets."+group+"=spec.pods", "--workload-kind=absent.example.com=spec.template")
		a.declare("2", "cm")
		a.expect(Equal(map[string]string{"ConfigMap/old": "InUse"}))
		a.MustKubectl("delete", "widgets."+group, "user")
		Eventually(a.configMaps).Should(ConsistOf("new"))
	})

	Context("under the shipped roles", func() {
		BeforeEach(func() {
			a.MustKubectl("apply", "--server-side", "-f", cluster.Path("config/rbac/role.yaml"), "-f", cluster.Path("config/rbac/prune_roles.yaml"))
		})

		It("that are forbidden name the ClusterRole that helps, and stall no other set", func() {
			group := a.installWidgets()
			a.apply(object(group+"/v1", "Widget", "old", "1", ""))
			a.runManagerAs([]string{"create", "clusterrolebinding"})
			a.declare("2", "cm, widgets."+group)
			message := a.await("Stalled", "Forbidden")

			other := newApp()
			other.apply(configMap("old", "1"), configMap("new", "2"))
			other.declare("2", "cm")
			Eventually(other.configMaps).Should(ConsistOf("new"))
			Expect(a.configMaps()).To(HaveLen(2))

			a.Apply(regexp.MustCompile(`\{.*\}`).FindString(message))
			a.await("Ready", "Pruned")
			Expect(a.names("cm,widgets." + group)).To(ConsistOf("new"))
		})

		It("are pruned with --namespaces and no cluster-wide right", func() {
			a.runManagerAs([]string{"create", "rolebinding"}, "--namespaces="+a.Name)
			a.declare("2", "cm", "backupTTL: 2s")
			Eventually(a.configMaps).Should(ConsistOf("new"))
			Eventually(a.backups).Should(BeEmpty())
		})
	})
})
