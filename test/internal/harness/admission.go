package harness

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const guard = `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE], resourceNames: [%[2]s]}]},
  validations: [{expression: "!object.metadata.?labels.probe.hasValue() && (%[3]s)", message: guarded}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
  spec: {policyName: %[1]s, validationActions: [Deny]}}`

// Guard has admission refuse, as "guarded", each update of a Deployment for which a CEL expression is false.
// That is in force on return, and until lift is called or the spec ends.
func (n Namespace) Guard(deployment, expression string) (lift func()) {
	GinkgoHelper()
	manifests := fmt.Sprintf(guard, n.Name, deployment, expression)
	n.Apply(manifests)
	lift = func() { Expect(n.Pipe(manifests, "delete", "--ignore-not-found", "-f-")).Error().NotTo(HaveOccurred()) }
	DeferCleanup(lift)
	Eventually(func() error {
		_, err := n.Kubectl("label", "deployment", deployment, "probe=true", "--dry-run=server")
		return err
	}).Should(MatchError(ContainSubstring("guarded")))
	return lift
}
