package prune_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

func TestPrune(t *testing.T) {
	harness.Run(t, harness.Options{Cluster: cluster.Options{KeepNamespaces: true}})
}

// app is a namespace with one PruneSet, which selects app=shop.
type app struct {
	harness.Namespace
	set *v1alpha1.PruneSet
}

func newApp() app {
	GinkgoHelper()
	ns := harness.NewNamespace()
	return app{ns, &v1alpha1.PruneSet{ObjectMeta: ns.Meta("shop")}}
}

func (a app) apply(manifests ...string) {
	GinkgoHelper()
	a.Apply(strings.Join(manifests, "\n---\n"))
}

// declare applies the PruneSet. It has no grace period and asks for no successors, unless more says so.
func (a app) declare(version, kinds string, more ...string) {
	GinkgoHelper()
	spec := strings.Join(append([]string{"selector: {matchLabels: {app: shop}}"}, more...), ", ")
	if !strings.Contains(spec, "gracePeriod") {
		spec += ", gracePeriod: 0s"
	}
	if !strings.Contains(spec, "requireReplacement") {
		spec += ", requireReplacement: false"
	}
	a.Apply(pruneSet("shop", fmt.Sprintf("version: %q, kinds: [%s], %s", version, kinds, spec)))
}

func (a app) await(conditionType, reason string) string {
	GinkgoHelper()
	return harness.AwaitCondition(a.set, conditionType, metav1.ConditionTrue, reason).Message
}

// rest waits for Ready, after an edit of the PruneSet or while it is not Ready.
func (a app) rest() {
	GinkgoHelper()
	harness.AwaitReady(a.set)
}

// expect waits until the PruneSet is Ready with the wanted reason for each object that it keeps, and shows that it stays so.
func (a app) expect(want OmegaMatcher) {
	GinkgoHelper()
	harness.AwaitOutcome(a.set, a.reasons, want)
}

// reasons reads the PruneSet without waking it.
func (a app) reasons() map[string]string {
	GinkgoHelper()
	Expect(harness.Refresh(a.set)).To(Succeed())
	reasons := map[string]string{}
	for _, o := range a.set.Status.Objects {
		reasons[o.Kind+"/"+o.Name] = o.Reason
	}
	return reasons
}

// names lists the selected objects of a kind.
func (a app) names(kind string) []string {
	GinkgoHelper()
	return strings.Fields(a.MustKubectl("get", kind, "-l=app=shop", "-o=jsonpath={.items[*].metadata.name}"))
}

// configMaps is names without starting kubectl, for polling.
func (a app) configMaps() (names []string) {
	GinkgoHelper()
	var list corev1.ConfigMapList
	Expect(harness.Client.List(context.Background(), &list, client.InNamespace(a.Name), client.MatchingLabels{"app": "shop"})).To(Succeed())
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

func (a app) backups() []corev1.Secret {
	GinkgoHelper()
	var list corev1.SecretList
	Expect(harness.Client.List(context.Background(), &list, client.InNamespace(a.Name), client.HasLabels{v1alpha1.BackupLabel})).To(Succeed())
	return list.Items
}

func pruneSet(name, spec string) string {
	return fmt.Sprintf("{apiVersion: upkeep.dev/v1alpha1, kind: PruneSet, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// object is selected and has the version, unless that is empty: then it has no labels at all.
func object(apiVersion, kind, name, version, body string, metadata ...string) string {
	if version != "" {
		metadata = append(metadata, fmt.Sprintf("labels: {app: shop, version: %q}", version))
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", apiVersion, kind, name, strings.Join(metadata, ", "), body)
}

func configMap(name, version string, metadata ...string) string {
	return object("v1", "ConfigMap", name, version, "data: {key: value of "+name+"}", metadata...)
}

func podSpec(config string) string {
	return fmt.Sprintf("containers: [{name: main, image: main, envFrom: [{configMapRef: {name: %s, optional: true}}]}]", config)
}

func workloadSpec(name, config string) string {
	return fmt.Sprintf("selector: {matchLabels: {run: %s}}, template: {metadata: {labels: {run: %[1]s, tier: web}}, spec: {%s}}", name, podSpec(config))
}

func deployment(name, version, config string) string {
	return object("apps/v1", "Deployment", name, version, "spec: {"+workloadSpec(name, config)+"}")
}
