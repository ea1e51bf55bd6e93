//go:build interop

package interop_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/harness"
)

// flux is a Kustomization. It stands in for source-controller, by serving each commit and announcing it in a GitRepository.
type flux struct {
	ns       harness.Namespace
	served   string
	url      string
	revision string
}

func newFlux(ns harness.Namespace) *flux {
	GinkgoHelper()
	f := &flux{ns: ns, served: GinkgoT().TempDir()}
	server := httptest.NewServer(http.FileServer(http.Dir(f.served)))
	DeferCleanup(server.Close)
	f.url = server.URL
	ns.Apply(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: shop}, spec: {url: "https://git.example.com/shop", interval: 1h}}`)
	// A failed health check would otherwise hold up the next commit for the whole timeout.
	ns.Apply(manual("deploy-tools.md", ns, "timeout: 10m", "timeout: 30s")["flux/shop.yaml"])
	DeferCleanup(func() { ns.MustKubectl("delete", "kustomizations", "--all") })
	return f
}

func (f *flux) push(files harness.Files) {
	GinkgoHelper()
	var artifact bytes.Buffer
	compressed := gzip.NewWriter(&artifact)
	archive := tar.NewWriter(compressed)
	Expect(archive.AddFS(os.DirFS(files.WriteTo(GinkgoT().TempDir())))).To(Succeed())
	Expect(archive.Close()).To(Succeed())
	Expect(compressed.Close()).To(Succeed())
	digest := fmt.Sprintf("%x", sha256.Sum256(artifact.Bytes()))
	Expect(os.WriteFile(filepath.Join(f.served, digest), artifact.Bytes(), 0o600)).To(Succeed())

	f.revision = "main@sha1:" + digest[:40]
	f.ns.MustKubectl("patch", "gitrepository/shop", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
		`{"status": {"artifact": {"url": "%s/%s", "path": "%[2]s", "digest": "sha256:%[2]s", "revision": %q, "lastUpdateTime": %q}}}`,
		f.url, digest, f.revision, time.Now().Format(time.RFC3339)))
}

func (f *flux) status(path string) string {
	return f.ns.MustKubectl("get", "kustomization/shop", "-o=jsonpath={.status."+path+"}")
}

func (f *flux) commit(config string, others ...string) {
	GinkgoHelper()
	settings := manual("deploy-tools.md", f.ns)
	f.push(harness.Files{
		"app/kustomization.yaml": settings["flux/app/kustomization.yaml"], "app/request.yaml": settings["flux/app/request.yaml"],
		"app/config.yaml": "---\n" + config, "app/app.yaml": "---\n" + harness.Documents(others...),
	})
	Eventually(f.status).WithArguments("conditions").Should(ContainSubstring(f.revision))
	Eventually(f.status).WithArguments("conditions").Should(MatchRegexp("(?i)health check|Applied revision: " + f.revision))
}

func (f *flux) correctDrift() {
	GinkgoHelper()
	now := time.Now().Format(time.RFC3339Nano)
	f.ns.MustKubectl("annotate", "--overwrite", "kustomization/shop", "reconcile.fluxcd.io/requestedAt="+now)
	Eventually(f.status).WithArguments("lastHandledReconcileAt").Should(Equal(now))
}

func (f *flux) release(recipe harness.Files, refused bool) {
	GinkgoHelper()
	f.ns.Apply(recipe["shop-prune.yaml"])
	kustomization := recipe["kustomization.yaml"]
	objects, _, _ := strings.Cut(strings.Replace(kustomization, ", pruneset.yaml", "", 1), "replacements:")
	before, rest, _ := strings.Cut(strings.Replace(kustomization, "web.yaml, ", "", 1), "configMapGenerator:")
	_, replacements, _ := strings.Cut(rest, "replacements:")
	f.push(harness.Files{
		"app/kustomization.yaml": objects, "app/web.yaml": recipe["web.yaml"],
		"prune/kustomization.yaml": before + "replacements:" + replacements, "prune/pruneset.yaml": recipe["pruneset.yaml"],
	})
	if refused {
		Eventually(f.status).WithArguments("conditions").Should(ContainSubstring("is invalid"))
	} else {
		Eventually(f.ns.MustKubectl).WithArguments("get", "kustomization/shop-prune", "-o=jsonpath={.status.lastAppliedRevision}").Should(Equal(f.revision))
	}
}

var _ = Describe("Flux", Ordered, ContinueOnFailure, func() {
	BeforeAll(func() {
		fluxPeer.require()
		fluxPeer.start("kustomize-controller", []string{"RUNTIME_NAMESPACE=default"},
			"--metrics-addr=0", "--health-addr="+harness.FreeAddress(), "--requeue-dependency=1s")
	})

	Context("as any GitOps tool", func() { scenarios(func(ns harness.Namespace) deployer { return newFlux(ns) }) })

	It("does not take the Ready from before a commit of config alone", func() {
		f := newFlux(harness.NewNamespace())
		app := []string{owning("Deployment", "app").String(), reloading("")}
		f.commit(mode("one"), app...)
		Eventually(f.status).WithArguments("lastAppliedRevision").Should(Equal(f.revision))

		By("stopping the manager, so that the old Ready stays")
		Expect(harness.Manager.Stop()).To(Succeed())
		f.commit(mode("two"), app...)
		Consistently(f.status, quiet).WithArguments("lastAppliedRevision").ShouldNot(Equal(f.revision))
		Expect(harness.Manager.Start()).To(Succeed())
		Eventually(f.status).WithArguments("lastAppliedRevision").Should(Equal(f.revision))
		Expect(f.ns.Env("app=web", "MODE")).To(ConsistOf("two"))
		Expect(f.ns.MustKubectl("get", "configmaps", "-o=name")).NotTo(ContainSubstring("config-hash"))
	})
})
