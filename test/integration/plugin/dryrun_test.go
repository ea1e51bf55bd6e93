package plugin_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

// predicted makes a dry run and then the release, and expects the same writes, deletions and reasons to keep of both.
// It returns the dry run's plans, and the warnings of the release.
func (u user) predicted(version string, manifests ...string) ([]planned, string) {
	GinkgoHelper()
	files, line := join(append(manifests, noGrace)...), "apply --name shop -f - -o json --version "+version
	inventory := func() []string {
		return strings.Fields(u.MustKubectl("get", "deployments,services,configmaps,serviceaccounts,pods", "-l=upkeep.dev/set", "-o=jsonpath={.items[*].metadata.name}"))
	}
	var foreseen struct {
		Items   []planned
		Objects []v1alpha1.ObjectStatus
	}
	before := inventory()
	Expect(json.Unmarshal([]byte(u.pipe(files, line+" --dry-run").must(0)), &foreseen)).To(Succeed())

	r := u.pipe(files, line+" --wait")
	Expect(items[v1alpha1.ObjectStatus](r.must(0))).To(Equal(foreseen.Objects))
	deleted, kept := foreseen.Items[0].split()
	set := &v1alpha1.PruneSet{ObjectMeta: u.Meta("shop")}
	harness.AwaitOutcome(set, func() []v1alpha1.ObjectStatus { return set.Status.Objects }, HaveLen(len(kept)))
	for _, o := range kept {
		Expect(set.Status.Objects).To(ContainElement(And(HaveField("Name", o.Name), HaveField("Reason", o.Reason))))
	}
	after := inventory()
	Expect(slices.DeleteFunc(before, func(name string) bool { return slices.Contains(after, name) })).To(ConsistOf(deleted))
	return foreseen.Items, r.Err
}

var _ = Describe("A dry run", func() {
	var u user
	BeforeEach(func() { u = newUser() })

	It("predicts a first install that brings its Namespace and a CRD, and a change of that", func() {
		u.Name += "-new"
		DeferCleanup(func() { u.MustKubectl("delete", "namespace", u.Name, "--wait=false") })
		group := u.Name + ".example.com"
		files := func(field, widget string, more ...string) []string {
			return append(more, object("v1", "Namespace", u.Name, ""), object(group+"/v1", "Widget", "w", widget),
				object("v1", "ServiceAccount", field, ""), object("v1", "Pod", field+"-pod", "spec: {serviceAccountName: "+field+", containers: [{name: main, image: main}]}"),
				object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets."+group, fmt.Sprintf(`spec: {group: %s, scope: Namespaced,
  names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {%s: {type: integer}}}}}]}`, group, field)))
		}
		for cause, bad := range map[string][]string{
			"(Widget/w): size: Invalid value": files("size", "size: large"),
			"must be between 1 and 65535":     files("size", "size: 1", object("v1", "Service", "web", "spec: {ports: [{port: 99999}]}")),
		} {
			Expect(u.pipe(join(bad...), "apply --name shop --version 1 -f -").Err).To(ContainSubstring(cause))
		}
		Expect(u.MustKubectl("get", "namespace", u.Name, "--ignore-not-found")).To(BeEmpty())

		u.predicted("1", files("size", "size: 1", service("old"))...)
		u.predicted("2", files("colour", "colour: 2")...)
	})

	It("predicts a rename behind a Service, and what leaves the rollback history", func() {
		web := func(name, config string) string {
			manifest := spec(workload("Deployment", "web", "readinessProbe: {exec: {command: [ok]}}, envFrom: [{configMapRef: {name: "+config+"}}]", ""), "revisionHistoryLimit: 1")
			return join(strings.ReplaceAll(strings.Replace(manifest, "name: web", "name: "+name, 1), "app: web", "app: web, of: "+name),
				service("front"), object("v1", "ConfigMap", config, ""))
		}
		for i, step := range []struct {
			name, config string
			deleted      []string
		}{{"web", "one", nil}, {"web", "two", nil}, {"web", "three", []string{"one"}}, {"web", "two", nil}, {"web2", "two", []string{"web", "three"}}} {
			plans, _ := u.predicted(fmt.Sprint(i), web(step.name, step.config))
			deleted, _ := plans[0].split()
			Expect(deleted).To(ConsistOf(step.deleted))
		}
	})

	It("predicts a restart by a live ReloadPolicy", func() {
		web := workload("Deployment", "web", readsSecret+", readinessProbe: {exec: {command: [ok]}}", "")
		u.predicted("1", web, secret("first"))
		u.Apply(policy("ReloadPolicy", "all", "targets: [{selector: {}}]"))
		u.run("wait reloadpolicy/all").must(0)
		plans, _ := u.predicted("2", web, secret(password))
		restarted, _ := plans[1].split()
		Expect(restarted).To(ConsistOf("web"))
		Eventually(u.Env).WithArguments("app=web", "PASSWORD").Should(ConsistOf(password))
	})

	It("predicts that a dropped webhook keeps its Service, and the release names the command that ends that", func() {
		stays := object("v1", "ConfigMap", "stays", "")
		u.predicted("1", stays, service("hook"), object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", u.Name,
			"webhooks: [{name: hook.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: hook, namespace: "+u.Name+"}}}]"))
		var command string
		for _, version := range []string{"2", "3"} {
			plans, warnings := u.predicted(version, stays)
			Expect(plans[0].Items).To(ConsistOf(HaveField("Reason", "InUse")))
			_, command, _ = strings.Cut(warnings, "To delete it: ")
			command, _, _ = strings.Cut(command, "\n")
		}
		Expect(u.Shell("", command, "")).To(ContainSubstring("deleted"))
		Eventually(u.get).WithArguments("services", ".items").Should(Equal("[]"))
		Expect(u.pipe(stays, "apply --name shop --version 4 -f -").Err).To(BeEmpty())
	})
})
