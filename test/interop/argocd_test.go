//go:build interop

package interop_test

import (
	"context"
	"net"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

// argoCD is an Application, and the git repository that it follows.
type argoCD struct {
	ns   harness.Namespace
	repo string
}

func newArgoCD(ns harness.Namespace) *argoCD {
	GinkgoHelper()
	a := &argoCD{ns: ns, repo: GinkgoT().TempDir()}
	a.git("init", "--initial-branch=main")
	a.git("commit", "--allow-empty", "--message=Begin")
	settings := manual("deploy-tools.md", ns, "https://git.example.com/shop.git", "file://"+a.repo, "name: shop", "name: "+ns.Name)
	kubectl(settings["argo-cd/application.yaml"], "apply", "-f-")
	DeferCleanup(func() { a.application("delete") })
	return a
}

func (a *argoCD) git(args ...string) string {
	GinkgoHelper()
	identity := []string{"-C", a.repo, "-c", "user.name=test", "-c", "user.email=test@example.com"}
	output, err := exec.CommandContext(context.Background(), "git", append(identity, args...)...).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
	return strings.TrimSpace(string(output))
}

func (a *argoCD) application(verb string, args ...string) string {
	GinkgoHelper()
	return kubectl("", append([]string{verb, "application/" + a.ns.Name, "--namespace=argocd"}, args...)...)
}

func (a *argoCD) status(path string) string {
	return a.application("get", "-o=jsonpath={.status."+path+"}")
}

func (a *argoCD) refresh() {
	GinkgoHelper()
	a.application("annotate", "--overwrite", "argocd.argoproj.io/refresh=normal")
	Eventually(a.application).WithArguments("get", "-o=jsonpath={.metadata.annotations}").ShouldNot(ContainSubstring("refresh"))
}

// push returns once a sync of the commit has begun.
func (a *argoCD) push(files harness.Files) {
	GinkgoHelper()
	a.git("-C", files.WriteTo(a.repo), "add", "--all")
	a.git("commit", "--message=Change")
	a.refresh()
	Eventually(a.status).WithArguments("operationState.syncResult.revision").Should(Equal(a.git("rev-parse", "HEAD")))
}

func (a *argoCD) commit(config string, others ...string) {
	GinkgoHelper()
	a.push(harness.Files{"app.yaml": "---\n" + harness.Documents(append(others, config)...)})
	Eventually(a.status).WithArguments("operationState.phase").Should(Equal("Succeeded"))
}

func (a *argoCD) correctDrift() {
	GinkgoHelper()
	a.refresh()
	Eventually(a.status).WithArguments("sync.status").Should(Equal("Synced"))
}

func (a *argoCD) release(recipe harness.Files, refused bool) {
	GinkgoHelper()
	wave := strings.Replace(recipe["pruneset.yaml"], "metadata:\n", recipe["wave.yaml"], 1)
	a.push(harness.Files{"kustomization.yaml": recipe["kustomization.yaml"], "web.yaml": recipe["web.yaml"], "pruneset.yaml": wave})
	if !refused {
		Eventually(a.status).WithArguments("operationState.phase").Should(Equal("Succeeded"))
		return
	}
	Eventually(a.status).WithArguments("operationState.message").Should(ContainSubstring("is invalid"))
	// It would go on retrying this commit for minutes.
	a.application("patch", "--type=merge", "-p", `{"status": {"operationState": {"phase": "Terminating"}}}`)
	Eventually(a.status).WithArguments("operationState.phase").Should(Equal("Failed"))
}

const argoCDSetup = `---
{apiVersion: v1, kind: Namespace, metadata: {name: argocd}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}},
  stringData: {server.secretkey: unused}}
---
{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default, namespace: argocd},
  spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}]}}`

func freePort() string {
	_, port, _ := net.SplitHostPort(harness.FreeAddress())
	return port
}

var _ = Describe("Argo CD", Ordered, ContinueOnFailure, func() {
	BeforeAll(func() {
		argoCDPeer.require()
		kubectl(argoCDSetup, "apply", "-f-")
		kubectl("", "patch", "configmap/argocd-cm", "--namespace=argocd", "-p", harness.FilesOf("deploy-tools.md")["argo-cd/argocd-cm.yaml"])
		redis, repoServer := freePort(), freePort()
		as := func(name string) []string {
			return []string{"ARGOCD_BINARY_NAME=" + name, "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false", "REDIS_SERVER=127.0.0.1:" + redis}
		}
		argoCDPeer.start("redis-server", nil, "--bind", "127.0.0.1", "--port", redis, "--save", "")
		argoCDPeer.start("argocd", as("argocd-repo-server"), "--disable-tls", "--client-ca-path=",
			"--address=127.0.0.1", "--port="+repoServer, "--metrics-address=127.0.0.1", "--metrics-port="+freePort())
		argoCDPeer.start("argocd", as("argocd-application-controller"), "--namespace=argocd", "--metrics-port="+freePort(),
			"--repo-server=127.0.0.1:"+repoServer, "--repo-server-plaintext", "--persist-resource-health", "--self-heal-timeout-seconds=1")
	})

	Context("as any GitOps tool", func() { scenarios(func(ns harness.Namespace) deployer { return newArgoCD(ns) }) })

	It("shows a policy's health", func() {
		a := newArgoCD(harness.NewNamespace())
		for target, health := range map[string]string{"selector: {}": "Healthy", "kind: Pod, name: bare": "Degraded"} {
			a.commit(mode("one"), harness.Policy("ReloadPolicy", "web", "targets: [{"+target+"}]"))
			Eventually(a.status).WithArguments(`resources[?(@.kind=="ReloadPolicy")].health.status`).Should(Equal(health))
		}
	})

	It("keeps a Rollout Synced beside an injected patch, and delivers a volume that is added in git", func() {
		startRollouts()
		inject()
		ns := harness.NewNamespace()
		a, patch := newArgoCD(ns), &v1alpha1.VolumePatch{ObjectMeta: ns.Meta("scratch")}
		a.application("patch", "--type=merge", "-p", manual("deploy-tools.md", ns)["argo-cd/rollouts.yaml"])
		ns.Apply(harness.Policy("VolumePatch", "scratch", "targets: [{kind: rollouts.argoproj.io, selector: {}}]", scratch))
		harness.AwaitReady(patch)
		a.commit(mode("one"), owning("Rollout", "app").String())
		a.correctDrift()
		a.commit(mode("one"), owning("Rollout", "app", "{name: more, emptyDir: {}}").String())
		a.correctDrift()
		Expect(strings.Fields(rolloutField(ns, "spec.template.spec.volumes[*].name"))).To(ConsistOf("own", "more", "scratch"))
		harness.AwaitOutcome(patch, func() []string { return replicaSets(ns) }, HaveLen(2))
		Consistently(a.status, quiet).WithArguments("sync.status").Should(Equal("Synced"))
		Expect(replicaSets(ns)).To(HaveLen(2))
	})
})
