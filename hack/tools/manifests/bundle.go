package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

const bundleDir = "bundle/manifests"

func writeBundle(install manifests, rules map[string][]rbacv1.PolicyRule, webhook admissionv1.MutatingWebhook) error {
	csv, err := clusterServiceVersion(install, rules)
	if err != nil {
		return err
	}
	addWebhook(csv, webhook)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(csv)
	if err != nil {
		return err
	}
	delete(fields, "status")
	errs := []error{os.RemoveAll(bundleDir), write(bundleDir+"/upkeep.clusterserviceversion.yaml", fields)}

	for _, m := range install {
		// OLM makes the other roles from the ClusterServiceVersion.
		if slices.Contains([]string{"CustomResourceDefinition", "PodDisruptionBudget", "Service"}, m.GetKind()) ||
			m.GetKind() == "ClusterRole" && (m.GetName() == "upkeep-metrics-reader" || m.GetName() == "upkeep-prune") {
			m.SetNamespace("")
			errs = append(errs, write(fmt.Sprintf("%s/%s.%s.yaml", bundleDir, m.GetName(), strings.ToLower(m.GetKind())), m))
		}
	}
	return errors.Join(errs...)
}

func clusterServiceVersion(install manifests, rules map[string][]rbacv1.PolicyRule) (*olm.ClusterServiceVersion, error) {
	base, baseErr := os.ReadFile("config/olm/clusterserviceversion.yaml")
	deployments, deploymentsErr := decodeAll[appsv1.Deployment](install, "Deployment")
	crds, crdsErr := decodeAll[apiextensionsv1.CustomResourceDefinition](install, "CustomResourceDefinition")
	samples, samplesErr := examples(crds)
	var csv olm.ClusterServiceVersion
	if err := errors.Join(baseErr, deploymentsErr, crdsErr, samplesErr, yaml.UnmarshalStrict(base, &csv)); err != nil {
		return nil, err
	}

	image := deployments[0].Spec.Template.Spec.Containers[0].Image
	version, err := semver.Parse(image[strings.LastIndex(image, ":")+1:])
	if err != nil {
		return nil, fmt.Errorf("the tag of %s: %w", image, err)
	}
	csv.Name, csv.Spec.Version.Version = "upkeep.v"+version.String(), version
	csv.Annotations["containerImage"], csv.Annotations["alm-examples"] = image, samples
	csv.Spec.InstallStrategy = installStrategy(deployments[0], rules, install)
	for _, crd := range crds {
		csv.Spec.CustomResourceDefinitions.Owned = append(csv.Spec.CustomResourceDefinitions.Owned, describe(crd))
	}
	return &csv, nil
}

// installStrategy runs the manager in the namespaces of its OperatorGroup. OLM grants "permissions" in those and in
// the manager's own, or everywhere for a group that targets all.
func installStrategy(deployment appsv1.Deployment, rules map[string][]rbacv1.PolicyRule, install manifests) olm.NamedInstallStrategy {
	pod := &deployment.Spec.Template.Spec
	manager := &pod.Containers[0]
	manager.Args = append(manager.Args, "--namespaces=$(TARGET_NAMESPACES)", "--install-admission-policies")
	manager.Env = append(manager.Env, corev1.EnvVar{Name: "TARGET_NAMESPACES", ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['olm.targetNamespaces']"},
	}})

	// Server-side apply, unlike a plain create, can be limited to names.
	installAdmission := rbacv1.PolicyRule{
		APIGroups: []string{"admissionregistration.k8s.io"},
		Resources: []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings"},
		Verbs:     []string{"create", "patch"},
	}
	for _, m := range install {
		if m.GetKind() == "ValidatingAdmissionPolicy" {
			installAdmission.ResourceNames = append(installAdmission.ResourceNames, m.GetName())
		}
	}
	grant := func(rules ...[]rbacv1.PolicyRule) []olm.StrategyDeploymentPermissions {
		return []olm.StrategyDeploymentPermissions{{ServiceAccountName: pod.ServiceAccountName, Rules: slices.Concat(rules...)}}
	}
	return olm.NamedInstallStrategy{StrategyName: olm.InstallStrategyNameDeployment, StrategySpec: olm.StrategyDetailsDeployment{
		DeploymentSpecs:    []olm.StrategyDeploymentSpec{{Name: deployment.Name, Label: deployment.Labels, Spec: deployment.Spec}},
		Permissions:        grant(rules["tenant"], rules["upkeep-system"]),
		ClusterPermissions: grant(inScope(rules["upkeep-manager"], true), []rbacv1.PolicyRule{installAdmission}),
	}}
}

// addWebhook has OLM register the injection webhook, and provide its certificate. OLM takes no match conditions, and
// sets the namespace selector itself.
func addWebhook(csv *olm.ClusterServiceVersion, webhook admissionv1.MutatingWebhook) {
	const port = 9443
	strategy := &csv.Spec.InstallStrategy.StrategySpec
	manager := &strategy.DeploymentSpecs[0].Spec.Template.Spec.Containers[0]
	// A Subscription can set variables, but no flags.
	manager.Args = append(manager.Args, fmt.Sprint("--injection-bind-address=:", port), "--injection=$(INJECTION)")
	manager.Env = append(manager.Env, corev1.EnvVar{Name: "INJECTION", Value: "false"})
	manager.Ports = append(manager.Ports, corev1.ContainerPort{Name: "injection", ContainerPort: port})
	strategy.Permissions[0].Rules = append(strategy.Permissions[0].Rules,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps", "podtemplates"}, Verbs: []string{"create"}})
	csv.Spec.WebhookDefinitions = []olm.WebhookDescription{{
		Type: olm.MutatingAdmissionWebhook, GenerateName: webhook.Name, DeploymentName: strategy.DeploymentSpecs[0].Name,
		ContainerPort: *webhook.ClientConfig.Service.Port, TargetPort: new(intstr.FromInt32(port)),
		WebhookPath: webhook.ClientConfig.Service.Path,
		Rules:       webhook.Rules, FailurePolicy: webhook.FailurePolicy,
		TimeoutSeconds: webhook.TimeoutSeconds, SideEffects: webhook.SideEffects,
		AdmissionReviewVersions: webhook.AdmissionReviewVersions, ReinvocationPolicy: webhook.ReinvocationPolicy,
	}}
}

func examples(crds []apiextensionsv1.CustomResourceDefinition) (string, error) {
	samples := make([]json.RawMessage, len(crds))
	for i, crd := range crds {
		text, err := os.ReadFile(filepath.Join("config/samples", crd.Spec.Names.Singular+".yaml"))
		if err != nil {
			return "", err
		}
		if samples[i], err = yaml.YAMLToJSON(text); err != nil {
			return "", err
		}
	}
	text, err := json.MarshalIndent(samples, "", "  ")
	return string(text), err
}

// describe tells a console about the kind and each top-level field, in the words of the CRD's schema.
func describe(crd apiextensionsv1.CustomResourceDefinition) olm.CRDDescription {
	version := crd.Spec.Versions[0]
	schema := version.Schema.OpenAPIV3Schema
	description := olm.CRDDescription{
		Name: crd.Name, Version: version.Name, Kind: crd.Spec.Names.Kind, DisplayName: crd.Spec.Names.Kind,
		Description: schema.Description, SpecDescriptors: fieldsOf(schema.Properties["spec"]),
	}
	for _, field := range fieldsOf(schema.Properties["status"]) {
		description.StatusDescriptors = append(description.StatusDescriptors, olm.StatusDescriptor(field))
	}
	return description
}

func fieldsOf(schema apiextensionsv1.JSONSchemaProps) []olm.SpecDescriptor {
	var fields []olm.SpecDescriptor
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property := schema.Properties[name]
		field := olm.SpecDescriptor{Path: name, DisplayName: name, Description: strings.Join(strings.Fields(property.Description), " ")}
		if property.Type == "boolean" {
			field.XDescriptors = []string{"urn:alm:descriptor:com.tectonic.ui:booleanSwitch"}
		} else if name == "conditions" {
			field.XDescriptors = []string{"urn:alm:descriptor:io.kubernetes.conditions"}
		}
		fields = append(fields, field)
	}
	return fields
}
