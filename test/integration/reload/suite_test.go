package reload_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

func TestReload(t *testing.T) {
	harness.Run(t, harness.Options{Cluster: cluster.Options{KeepNamespaces: true}, Manifests: []string{"test/testdata/secrets-store.yaml", "test/testdata/clonesets.yaml"}})
}

type (
	workload = harness.Workload
	rollouts = map[string]int
	reasons  = map[string]string
)

var (
	configMap = harness.ConfigMap
	secret    = harness.Secret
	documents = harness.Documents
)

const everything = "targets: [{selector: {}}]"

// reading has the ConfigMap "config" in its environment.
func reading(name string) workload {
	return workload{Name: name, Container: "envFrom: [{configMapRef: {name: config}}]"}
}

func readingAs(kind, name, spec string) workload {
	w := reading(name)
	w.Kind, w.Spec = kind, spec
	return w
}

// mounting has a volume of the given source, and the given fields in its mount.
func mounting(name, volume, mount string) workload {
	return workload{Name: name, Pod: "volumes: [{name: v, " + volume + "}]", Container: "volumeMounts: [{name: v, mountPath: /v, " + mount + "}]"}
}

// app is a namespace with one ReloadPolicy.
type app struct {
	harness.Namespace
	policy *v1alpha1.ReloadPolicy
}

func newApp() app {
	GinkgoHelper()
	ns := harness.NewNamespace()
	return app{ns, &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("app")}}
}

// governed is an app whose workloads run on the ConfigMap "config", with MODE: one, and have been adopted.
func governed(spec string, workloads ...workload) app {
	GinkgoHelper()
	a := newApp()
	a.Run(configMap("config", "MODE: one"), workloads...)
	a.declare(spec)
	harness.AwaitReady(a.policy)
	return a
}

// declare applies the policy. It targets everything and has no debounce, unless the spec says otherwise.
func (a app) declare(spec string) {
	GinkgoHelper()
	fields := []string{spec}
	if !strings.Contains(spec, "targets:") {
		fields = append(fields, everything)
	}
	if !strings.Contains(spec, "debounce:") {
		fields = append(fields, "debounce: 0s")
	}
	a.Apply(harness.Policy("ReloadPolicy", "app", fields...))
}

func (a app) set(mode string) {
	GinkgoHelper()
	a.Apply(configMap("config", "MODE: "+mode))
}

// rest waits for Ready, after an edit of the policy or while it is not Ready, and then for every rollout to end.
func (a app) rest() {
	GinkgoHelper()
	harness.AwaitReady(a.policy)
	a.AwaitRolledOut()
}

// expect waits until the Deployments have had the wanted rollouts so far, and shows that no more follow.
func (a app) expect(want OmegaMatcher) {
	GinkgoHelper()
	harness.AwaitOutcome(a.policy, a.SettledRollouts, want)
}

func (a app) reasons() reasons {
	GinkgoHelper()
	return harness.Reasons(a.policy)
}

func (a app) await(conditionType, reason string) string {
	GinkgoHelper()
	return harness.Await(a.policy, conditionType, reason)
}

func (a app) modes(name string) []string {
	GinkgoHelper()
	return a.Env("app="+name, "MODE")
}

func whileDown(do func()) {
	GinkgoHelper()
	harness.Manager.Kill()
	do()
	Expect(harness.Manager.Start()).To(Succeed())
}

// nextSecond lets the API server's clock, which counts whole seconds, tell what follows from what went before.
func nextSecond() {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(1010 * time.Millisecond)))
}
