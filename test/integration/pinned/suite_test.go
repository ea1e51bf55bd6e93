// Package pinned_test covers the strategy Pinned, with the shipped webhook in front of a real API server.
package pinned_test

import (
	"context"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

func TestPinned(t *testing.T) { harness.Run(t, harness.Options{Injection: true}) }

// Some specs stop the manager, or take its webhook away.
var _ = JustBeforeEach(func(ctx context.Context) { Expect(harness.Webhook.Await(ctx)).To(Succeed()) })

type (
	workload = harness.Workload
	rollouts = map[string]int
	reasons  = map[string]string
)

// reading has the ConfigMap "config" in its environment and as files.
func reading(name string) workload {
	return workload{
		Name: name, Pod: "volumes: [{name: v, configMap: {name: config}}]",
		Container: "envFrom: [{configMapRef: {name: config}}], volumeMounts: [{name: v, mountPath: /config}]",
	}
}

// app is a namespace with the ConfigMap "config", and one ReloadPolicy that pins.
type app struct {
	harness.Namespace
	policy *v1alpha1.ReloadPolicy
}

func newApp() app {
	GinkgoHelper()
	ns := harness.NewNamespace()
	a := app{ns, &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("app")}}
	a.set("one")
	return a
}

// pinned is an app whose workloads were created under the policy, and so are pinned from the start.
func pinned(spec string, workloads ...workload) app {
	GinkgoHelper()
	a := newApp()
	a.declare(spec)
	harness.AwaitReady(a.policy)
	a.Run("", workloads...)
	a.expectAll("UpToDate")
	return a
}

// declare applies the policy. It targets everything, has no debounce, and fails a rollout at the first crash.
func (a app) declare(spec string) {
	GinkgoHelper()
	if !strings.Contains(spec, "rollout: {") {
		spec = strings.TrimPrefix(spec+", rollout: {}", ", ")
	}
	spec = strings.Replace(spec, "rollout: {", "rollout: {maxRestarts: 1, ", 1)
	a.Apply(harness.Policy("ReloadPolicy", "app", "targets: [{selector: {}}], debounce: 0s, strategy: Pinned", spec))
}

func (a app) set(mode string) {
	GinkgoHelper()
	a.Apply(harness.ConfigMap("config", "MODE: "+mode))
}

func (a app) reasons() reasons {
	GinkgoHelper()
	return harness.Reasons(a.policy)
}

func (a app) expectAll(reason string) {
	GinkgoHelper()
	harness.AwaitOutcome(a.policy, a.reasons, HaveEach(reason))
}

// expectModes waits until a workload's pods are ready, and have these values both as a variable and as a file.
func (a app) expectModes(name string, modes ...string) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		g.Expect(a.Env("app="+name, "MODE")).To(ConsistOf(modes))
		g.Expect(a.File("app="+name, "/config/MODE")).To(ConsistOf(modes))
		g.Expect(a.Pods("app=" + name)).To(HaveEach(HaveField("Ready", true)))
	}).Should(Succeed())
}

// reads returns the ConfigMap that each of a workload's pods names.
func (a app) reads(name string) (configMaps []string) {
	GinkgoHelper()
	for _, pod := range a.Pods("app=" + name) {
		configMaps = append(configMaps, pod.Spec.Containers[0].EnvFrom[0].ConfigMapRef.Name)
	}
	return configMaps
}

func (a app) copies(kind string) []string {
	GinkgoHelper()
	return strings.Fields(a.MustKubectl("get", kind, "-l=upkeep.dev/pin", "-o=jsonpath={.items[*].metadata.name}"))
}

// replacePods deletes a workload's pods, and returns once their successors have been created.
func (a app) replacePods(name string) {
	GinkgoHelper()
	before := a.PodUIDs("app=" + name)
	a.MustKubectl("delete", "pods", "-l=app="+name)
	Eventually(a.PodUIDs).WithArguments("app=" + name).Should(And(HaveLen(len(before)), Not(ContainElement(BeElementOf(before)))))
}

// upkeep runs the plugin, and returns what it printed.
func (a app) upkeep(line string) (string, error) { return a.Shell("", "kubectl upkeep "+line, "") }

// failing is upkeep for a command that has to fail.
func (a app) failing(line string) string {
	GinkgoHelper()
	output, err := a.upkeep(line)
	Expect(err).To(HaveOccurred(), output)
	return output
}

// hold keeps a change from starting.
func (a app) hold() {
	GinkgoHelper()
	a.declare("windows: [{schedule: '0 3 29 2 *', duration: 1m}]")
	harness.AwaitReady(a.policy)
}
