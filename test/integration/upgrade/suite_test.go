// Package upgrade_test holds this checkout to what earlier releases promised: all that they offered is still there,
// and all that they stored is carried on, with no restart.
package upgrade_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

func TestUpgrade(t *testing.T) {
	harness.Run(t, harness.Options{Cluster: cluster.Options{NoCRDs: true}, NoManager: true})
}

// The commit of each release.
const (
	v010 = "6c047fd"
	v020 = "7fb8293"
)

type reasons = map[string]string

// release is a source tree and the programs built from it.
type release struct{ root, manager, plugin string }

func releaseAt(commit string) release {
	GinkgoHelper()
	command := exec.CommandContext(context.Background(), cluster.Path("hack/release"), commit)
	command.Stderr = GinkgoWriter
	output, err := command.Output()
	Expect(err).NotTo(HaveOccurred())
	root := strings.TrimSpace(string(output))
	return release{root, filepath.Join(root, "bin/manager"), filepath.Join(root, "bin/kubectl-upkeep")}
}

func checkout() release {
	GinkgoHelper()
	manager, err := harness.Cluster.Binary(context.Background(), "manager", "UPKEEP_MANAGER")
	Expect(err).NotTo(HaveOccurred())
	plugin, err := harness.Cluster.Binary(context.Background(), "kubectl-upkeep", "UPKEEP_PLUGIN")
	Expect(err).NotTo(HaveOccurred())
	return release{cluster.Path("."), manager, plugin}
}

func run(program string, args ...string) string {
	GinkgoHelper()
	output, err := harness.Cluster.Command(context.Background(), program, args...).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
	return string(output)
}

// install applies a release's CRDs and starts its manager, with any extra flags. It returns that, and the address of its metrics.
func install(r release, extraArgs ...string) (*cluster.Process, string) {
	GinkgoHelper()
	admin := harness.Namespace{User: harness.Cluster.User}
	admin.MustKubectl("apply", "--server-side", "-k", filepath.Join(r.root, "config/crd"))
	harness.AwaitCRDs()
	address := harness.FreeAddress()
	manager := harness.Cluster.NewProcess(r.manager, append([]string{
		"--kubeconfig=" + harness.Cluster.Kubeconfig, "--reloader-compat",
		"--health-probe-bind-address=0", "--metrics-secure=false", "--metrics-bind-address=" + address,
	}, extraArgs...)...)
	Expect(manager.Start()).To(Succeed())
	DeferCleanup(func() {
		manager.Kill()
		GinkgoWriter.Println(manager.Log())
	})
	return manager, address
}

// installFirst is install on a cluster without a digest key, so that the key too is one that this release made.
func installFirst(r release, extraArgs ...string) (*cluster.Process, string) {
	GinkgoHelper()
	system := harness.Namespace{Name: cluster.SystemNamespace, User: harness.Cluster.User}
	system.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + system.Name + "}}")
	system.MustKubectl("delete", "secrets", "--all")
	return install(r, extraArgs...)
}

// recordWrites returns a function that lists the manager's writes from now on, in a spec's namespace and its own. Status and
// Events are left out.
func recordWrites(ns harness.Namespace) func() []cluster.Request {
	GinkgoHelper()
	requests := harness.RecordRequests()
	return func() []cluster.Request {
		return slices.DeleteFunc(requests(), func(r cluster.Request) bool {
			elsewhere := r.Namespace != ns.Name && r.Namespace != cluster.SystemNamespace
			return !r.IsWrite() || elsewhere || r.Subresource == "status" || r.Resource == "events"
		})
	}
}

func reading(name, config string) harness.Workload {
	return harness.Workload{Name: name, Container: "envFrom: [{configMapRef: {name: " + config + "}}]"}
}
