// Package upgrade_test holds this checkout to what earlier releases promised: all that they offered is still there,
// and all that they stored is carried on, with no restart.
package upgrade_test

import (
	"context"
	"os/exec"
	"path/filepath"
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

// released is the commit of 0.1.0.
const released = "6c047fd"

// release is a source tree and the programs built from it.
type release struct{ root, manager, plugin string }

func earlier() release {
	GinkgoHelper()
	command := exec.CommandContext(context.Background(), cluster.Path("hack/release"), released)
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
