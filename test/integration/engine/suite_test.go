// Package engine_test checks the manager under faults of the cluster around it. There is no controller manager, so a
// restart is a change of the pod template, and pods are made by hand.
package engine_test

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

func TestEngine(t *testing.T) {
	harness.Run(t, harness.Options{Cluster: cluster.Options{APIOnly: true}})
}

// app is a namespace whose Deployments read the Secret "config" under the ReloadPolicy "app".
type app struct {
	harness.Namespace
	policy *v1alpha1.ReloadPolicy
}

func newApp() app {
	GinkgoHelper()
	ns := harness.NewNamespace()
	DeferCleanup(func() { ns.MustKubectl("delete", "reloadpolicies,prunesets", "--all", "--wait=false") })
	return app{ns, &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("app")}}
}

func idle(name string) harness.Workload {
	return harness.Workload{Name: name, Spec: "replicas: 0", Container: "envFrom: [{secretRef: {name: config}}]"}
}

func (a app) govern(workloads ...harness.Workload) app {
	GinkgoHelper()
	manifests := []string{harness.Secret("config", "MODE: one")}
	for _, w := range workloads {
		manifests = append(manifests, w.String())
	}
	a.Apply(harness.Documents(append(manifests, a.spec("debounce: 0s"))...))
	harness.AwaitOutcome(a.policy, func() int64 { return a.policy.Status.Counts.Ready }, BeEquivalentTo(len(workloads)))
	return a
}

func (a app) spec(fields string) string {
	return harness.Policy("ReloadPolicy", "app", "targets: [{selector: {}}]", fields)
}

func (a app) set(mode string) {
	GinkgoHelper()
	a.Apply(harness.Secret("config", "MODE: "+mode))
}

// restarts counts those of a Deployment in the last five minutes, by its record.
func (a app) restarts(name string) int {
	GinkgoHelper()
	var record struct{ Restarts struct{ Times []int64 } }
	Expect(json.Unmarshal([]byte(a.Deployment(name).Annotations[v1alpha1.ReloadRecordAnnotation]), &record)).To(Succeed())
	return len(record.Restarts.Times)
}

func (a app) expectRestarts(name string, want int) {
	GinkgoHelper()
	harness.AwaitOutcome(a.policy, func() int { return a.restarts(name) }, Equal(want))
}

func passAll(harness.Call) int { return 0 }
