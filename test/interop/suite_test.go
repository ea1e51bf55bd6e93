//go:build interop

// Package interop_test runs Upkeep beside the real Argo CD, Flux, Argo Rollouts and OpenTofu, with the settings in the manual.
package interop_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/harness"
)

// peer is a folder with a tool's programs, and with its CRDs in crds.
type peer struct {
	name string
	dir  *string
}

func newPeer(name, flagName, holds string) peer {
	return peer{name, flag.String(flagName, "", "a folder with "+holds)}
}

var (
	argoCDPeer   = newPeer("Argo CD", "argo-cd", "argocd, git-verify-wrapper.sh, redis-server and crds")
	fluxPeer     = newPeer("Flux", "flux", "kustomize-controller, and crds with source-controller's too")
	rolloutsPeer = newPeer("Argo Rollouts", "argo-rollouts", "rollouts-controller and crds")
	tofuPeer     = newPeer("OpenTofu", "opentofu", "tofu, and plugins, a filesystem mirror with the Kubernetes provider")
)

func TestInterop(t *testing.T) {
	var absent []string
	for _, p := range []peer{argoCDPeer, fluxPeer, rolloutsPeer, tofuPeer} {
		if *p.dir == "" {
			absent = append(absent, p.name)
		}
	}
	if len(absent) == 4 {
		t.Fatal("No tool was given, so nothing can be tested. See docs/development.md.")
	}
	defer func() {
		for _, name := range absent {
			fmt.Printf("*** NOT TESTED: %s was not given ***\n", name)
		}
	}()
	harness.Run(t, harness.Options{ManagerArgs: []string{"--workload-kind=rollouts.argoproj.io=spec.template"}})
}

func (p peer) path(name string) string { return filepath.Join(*p.dir, name) }

// require skips what needs a tool that is absent, and otherwise installs the tool's CRDs.
func (p peer) require() {
	GinkgoHelper()
	if *p.dir == "" {
		Skip(p.name + " was not given")
	}
	if _, err := os.Stat(p.path("crds")); err == nil {
		kubectl("", "apply", "--server-side", "--force-conflicts", "-f", p.path("crds"))
		harness.AwaitCRDs()
	}
}

// start runs one of the tool's programs until the spec, or its Ordered container, ends.
func (p peer) start(program string, env []string, args ...string) {
	GinkgoHelper()
	process := harness.Cluster.NewProcess(p.path(program), args...)
	process.Env = append([]string{
		"KUBECONFIG=" + harness.Cluster.Kubeconfig, "PATH=" + *p.dir + ":" + os.Getenv("PATH"), "TMPDIR=" + GinkgoT().TempDir(),
	}, env...)
	Expect(process.Start()).To(Succeed())
	DeferCleanup(func() {
		log := process.Log()
		GinkgoWriter.Printf("The log of %s:\n%s", program, log[max(0, len(log)-4<<10):])
		process.Kill()
	})
}

func kubectl(stdin string, args ...string) string {
	GinkgoHelper()
	output, err := harness.Cluster.Kubectl(context.Background(), stdin, args...)
	Expect(err).NotTo(HaveOccurred())
	return output
}

// inject turns injection on until the spec ends.
func inject() {
	GinkgoHelper()
	webhook, err := harness.Cluster.InstallWebhook(context.Background())
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(webhook.Remove)
	harness.RestartManager(webhook.ManagerArgs...)
	Expect(webhook.Await(context.Background())).To(Succeed())
}

// manual returns the files of a page, for one namespace.
func manual(page string, ns harness.Namespace, oldNew ...string) harness.Files {
	GinkgoHelper()
	return harness.FilesOf(page, append(oldNew, "amespace: shop", "amespace: "+ns.Name, "gracePeriod: 30s", "gracePeriod: 0s")...)
}
