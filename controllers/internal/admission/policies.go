// Package admission holds the ValidatingAdmissionPolicies which ensure that a policy grants no more than its author
// has, and watches over their presence in the cluster.
package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
)

const (
	policyKind  = "ValidatingAdmissionPolicy"
	bindingKind = "ValidatingAdmissionPolicyBinding"

	// The limits of spec.targets and spec.kinds.
	maxTargets, maxPruneKinds = 16, 24
)

// guard describes the right that the author of some kinds of policy needs.
type guard struct {
	name      string
	resources []string
	verb      string
	field     string
	// spellings is a CEL expression for the kinds that a policy acts on, of which there are at most limit.
	spellings string
	limit     int
}

func guards() []guard {
	workloads := []string{"deployments", "statefulsets", "daemonsets", "replicasets"}
	return []guard{
		targetGuard("upkeep-reloadpolicies", workloads, "reloadpolicies", "clusterreloadpolicies"),
		targetGuard("upkeep-volumepatches", append(workloads, "cronjobs"), "volumepatches"),
		{
			name: "upkeep-prunesets", resources: []string{"prunesets"},
			verb: "delete", field: "spec.kinds", spellings: "object.spec.kinds", limit: maxPruneKinds,
		},
	}
}

// targetGuard guards policies in which a target without a kind stands for all the implied kinds.
func targetGuard(name string, implied []string, resources ...string) guard {
	return guard{
		name: name, resources: resources, verb: "patch", field: "spec.targets", limit: maxTargets + len(implied),
		spellings: fmt.Sprintf("object.spec.targets.filter(t, has(t.kind)).map(t, t.kind) +\n"+
			"(object.spec.targets.all(t, has(t.kind)) ? [] : ['%s'])", strings.Join(implied, "', '")),
	}
}

// Objects returns the policies and their bindings, ready to apply.
func Objects() ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for _, g := range guards() {
		for _, typed := range []runtime.Object{g.policy(), g.binding()} {
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
			if err != nil {
				return nil, err
			}
			delete(fields, "status")
			objects = append(objects, &unstructured.Unstructured{Object: fields})
		}
	}
	return objects, nil
}

func (g guard) meta(kind string) (metav1.TypeMeta, metav1.ObjectMeta) {
	return typeOf(kind),
		metav1.ObjectMeta{Name: g.name, Labels: map[string]string{"app.kubernetes.io/name": "upkeep"}}
}

func (g guard) binding() *admissionv1.ValidatingAdmissionPolicyBinding {
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName:        g.name,
		ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	binding.TypeMeta, binding.ObjectMeta = g.meta(bindingKind)
	return binding
}

func (g guard) policy() *admissionv1.ValidatingAdmissionPolicy {
	policy := &admissionv1.ValidatingAdmissionPolicy{Spec: admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy:    new(admissionv1.Fail),
		MatchConstraints: g.constraints(),
		MatchConditions:  []admissionv1.MatchCondition{{Name: "asks-for-work", Expression: asksForWork}},
		Variables: []admissionv1.Variable{
			{Name: "builtin", Expression: spellingTable()},
			{Name: "spellings", Expression: g.spellings},
			{Name: "resources", Expression: resolveSpellings},
			{Name: "scope", Expression: "has(request.namespace) ? request.namespace : ''"},
			{Name: "refusals", Expression: fmt.Sprintf(refusals, g.field, g.verb)},
		},
		Validations: g.validations(),
	}}
	policy.TypeMeta, policy.ObjectMeta = g.meta(policyKind)
	return policy
}

// constraints spells out the defaults, because the field is atomic and deploy tools would for ever see a difference.
func (g guard) constraints() *admissionv1.MatchResources {
	return &admissionv1.MatchResources{
		MatchPolicy:       new(admissionv1.Equivalent),
		NamespaceSelector: &metav1.LabelSelector{},
		ObjectSelector:    &metav1.LabelSelector{},
		ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule: admissionv1.Rule{
				APIGroups:   []string{v1alpha1.GroupVersion.Group},
				APIVersions: []string{v1alpha1.GroupVersion.Version},
				Resources:   g.resources,
				Scope:       new(admissionv1.AllScopes),
			},
		}}},
	}
}

// asksForWork lets through the updates that make the manager do nothing new, such as the removal of a finalizer,
// which must never be blocked.
const asksForWork = `oldObject == null || object.spec != oldObject.spec ||
object.metadata.?annotations[?'upkeep.dev/approve'] != oldObject.metadata.?annotations[?'upkeep.dev/approve']`

// resolveSpellings mirrors kinds.Parse, and gives [resource, group] pairs. What it cannot resolve needs the right on
// everything, since the manager might resolve it: a later version may know more spellings, and Go folds more letters.
const resolveSpellings = `variables.spellings.map(s, s.lowerAscii()).map(s,
  s in variables.builtin ? variables.builtin[s] :
  s.matches('^[a-z0-9-]+[.][a-z0-9.-]+$') ? s : '*.*'
).map(s, (s.contains('.') ? s : s + '.').split('.', 2))`

const refusals = `[
  '%[1]s: you may not %[2]s ',
  (variables.scope == '' ? ' in every namespace' : ' in namespace ' + variables.scope) +
    ', so you may not have Upkeep do it'
]`

// validations has one expression per kind, because the cost limit of an expression allows only two authorizer checks.
func (g guard) validations() []admissionv1.Validation {
	validations := []admissionv1.Validation{{
		Expression: fmt.Sprintf("size(variables.resources) <= %d", g.limit),
		Message:    g.field + ": too many kinds to check",
	}}
	for i := range g.limit {
		resource := fmt.Sprintf("variables.resources[%d]", i)
		validations = append(validations, admissionv1.Validation{
			Expression: fmt.Sprintf("size(variables.resources) <= %[1]d ||\n"+
				"authorizer.group(%[2]s[1]).resource(%[2]s[0]).namespace(variables.scope).check('%[3]s').allowed()",
				i, resource, g.verb),
			MessageExpression: fmt.Sprintf("variables.refusals[0] + variables.spellings[%d] +\n"+
				"(%s[0] == '*' ? ' (neither a built-in kind nor plural.group)' : '') + variables.refusals[1]", i, resource),
			Reason: new(metav1.StatusReasonForbidden),
		})
	}
	return validations
}

// spellingTable is a CEL map from each spelling of a built-in kind to its plural.group.
func spellingTable() string {
	table := map[string]string{}
	for _, kind := range kinds.Builtin() {
		for _, spelling := range kind.Spellings() {
			table[spelling] = kind.Resource().String()
		}
	}
	var entries []string
	for _, spelling := range slices.Sorted(maps.Keys(table)) {
		entries = append(entries, fmt.Sprintf("  '%s': '%s'", spelling, table[spelling]))
	}
	return "{\n" + strings.Join(entries, ",\n") + "\n}"
}
