package prune

import (
	"fmt"
	"slices"
	"testing"

	"upkeep.dev/upkeep/controllers/internal/model/kinds"
)

func TestReferrers(t *testing.T) {
	const (
		service  = "service: {namespace: shop, name: used}"
		webhooks = "webhooks: [{clientConfig: {url: 'https://example.com'}}, {clientConfig: {" + service + "}}]"
		gateway  = "Gateway.gateway.networking.k8s.io/a"
		route    = "HTTPRoute.gateway.networking.k8s.io/a"
		away     = "metadata: {namespace: away}, "
	)
	for _, test := range []struct{ name, body, want string }{
		{"ValidatingWebhookConfiguration.admissionregistration.k8s.io/a", webhooks, "Service/used InUse"},
		{"MutatingWebhookConfiguration.admissionregistration.k8s.io/a", webhooks, "Service/used InUse"},
		{"APIService.apiregistration.k8s.io/a", "spec: {" + service + "}", "Service/used InUse"},
		{"APIService.apiregistration.k8s.io/a", "spec: {service: {namespace: away, name: used}}", "Service/used Deleting"},
		{"APIService.apiregistration.k8s.io/a", "spec: {}", "Service/used Deleting"},
		{"CustomResourceDefinition/a", "spec: {conversion: {webhook: {clientConfig: {" + service + "}}}}", "Service/used InUse"},
		{gateway, "spec: {listeners: [{}, {tls: {certificateRefs: [{name: used}]}}]}", "Secret/used InUse"},
		{gateway, away + "spec: {listeners: [{tls: {certificateRefs: [{name: used}]}}]}", "Secret/used Deleting"},
		{gateway, away + "spec: {listeners: [{tls: {certificateRefs: [{name: used, namespace: shop}]}}]}", "Secret/used InUse"},
		{gateway, "spec: {tls: {backend: {clientCertificateRef: {name: used}}}}", "Secret/used InUse"},
		{gateway, "spec: {tls: {frontend: {default: {validation: {caCertificateRefs: [{kind: ConfigMap, name: used}]}}}}}", "ConfigMap/used InUse"},
		{gateway, "spec: {tls: {frontend: {perPort: [{tls: {validation: {caCertificateRefs: [{kind: ConfigMap, name: used}]}}}]}}}", "ConfigMap/used InUse"},
		{route, "spec: {rules: [{backendRefs: [{name: used}]}]}", "Service/used InUse"},
		{route, "spec: {rules: [{backendRefs: [{name: used, group: example.com, kind: Bucket}]}]}", "Service/used Deleting"},
		{route, "spec: {rules: [{filters: [{requestMirror: {backendRef: {name: used}}}]}]}", "Service/used InUse"},
		{route, "spec: {rules: [{backendRefs: [{name: x, filters: [{externalAuth: {backendRef: {name: used}}}]}]}]}", "Service/used InUse"},
		{"GRPCRoute.gateway.networking.k8s.io/a", away + "spec: {rules: [{backendRefs: [{name: used, namespace: shop}]}]}", "Service/used InUse"},
	} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			n := midRelease(t)
			for _, kind := range []string{"Service", "Secret", "ConfigMap"} {
				n.put(kind+"/used", "1")
			}
			n.put(test.name, "", test.body)
			n.expect(test.want)
		})
	}
}

func TestWebhookKeepsItsBackendWhileThatIsDown(t *testing.T) {
	n := midRelease(t)
	n.put("APIService.apiregistration.k8s.io/a", "", "spec: {service: {namespace: shop, name: hook}}")
	n.put("Service/hook", "1", selectsWeb)
	n.serve("hook", "web", "1")
	n.expect("Deployment/hook InUse")
	delete(n.objects["Pod/hook"].Object, "status")
	n.expect("Deployment/hook InUse")
}

func TestReferrersAreReadOnlyForWhatTheyCouldKeep(t *testing.T) {
	n := midRelease(t)
	n.put("Deployment/old", "1")
	n.put("Service/kept", "3")
	if resources := n.replan().Referrers(); len(resources) > 0 {
		t.Errorf("got %v", resources)
	}
	n.put("Service/old", "1")
	if resources := n.replan().Referrers(); !slices.Contains(resources, kinds.CRDs) {
		t.Errorf("got %v", resources)
	}
}
