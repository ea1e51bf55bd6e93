//go:build e2e

// Package e2e_test installs Upkeep's image on a cluster whose pods really run, uses it, and removes it again.
package e2e_test

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/test/internal/cluster"
)

var (
	kubeconfig = flag.String("cluster", "", "the kubeconfig file of a disposable cluster")
	image      = flag.String("image", "", "the manager's image, which the cluster has or can pull")
	plugin     = flag.String("plugin", cluster.Path("bin/kubectl-upkeep"), "the plugin's program")

	admin cluster.User
)

func TestEndToEnd(t *testing.T) {
	if *kubeconfig == "" || *image == "" {
		t.Fatal("Name a disposable cluster: make test-e2e KIND_CLUSTER=name, or E2E_KUBECONFIG=file. The current one is never assumed.")
	}
	admin = cluster.User{Kubeconfig: *kubeconfig, CacheDir: t.TempDir()}
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(3 * time.Minute)
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	RunSpecs(t, "End to end")
}

var _ = BeforeSuite(func() {
	Expect(kubectl("api-resources", "--api-group=upkeep.dev", "-o=name")).To(BeEmpty(),
		"This cluster has Upkeep already, and the suite would remove it with all its policies.")
})

func kubectl(args ...string) string {
	GinkgoHelper()
	return pipe("", args...)
}

func pipe(stdin string, args ...string) string {
	GinkgoHelper()
	output, err := admin.Kubectl(context.Background(), stdin, args...)
	Expect(err).NotTo(HaveOccurred())
	return strings.TrimSpace(output)
}

// startUpkeep starts the plugin, which ends with the context at the latest.
func startUpkeep(ctx context.Context, args ...string) *gexec.Session {
	GinkgoHelper()
	session, err := gexec.Start(admin.Command(ctx, *plugin, args...), nil, nil)
	Expect(err).NotTo(HaveOccurred())
	return session
}

// upkeep runs the plugin, which has to exit with the code, and returns all that it printed.
func upkeep(ctx context.Context, code int, args ...string) string {
	GinkgoHelper()
	session := startUpkeep(ctx, args...)
	output := func() string { return string(session.Out.Contents()) + string(session.Err.Contents()) }
	Eventually(session).Should(gexec.Exit(code), output)
	return output()
}

func helm(args ...string) {
	GinkgoHelper()
	Expect(admin.Helm(context.Background(), args...)).Error().NotTo(HaveOccurred())
}

// together runs parts of a spec at once, each in a namespace of its own. They mostly wait for the kubelet.
func together(ctx context.Context, parts map[string]func(ctx context.Context, namespace string)) {
	GinkgoHelper()
	var all sync.WaitGroup
	for name, part := range parts {
		namespace := "upkeep-e2e-" + name
		Expect(admin.CreateNamespace(ctx, namespace)).To(Succeed())
		all.Go(func() {
			defer GinkgoRecover()
			defer kubectl("delete", "namespace", namespace, "--wait=false")
			defer kubectl("delete", "reloadpolicies,deployments,daemonsets,statefulsets,pods", "--all", "--namespace", namespace, waiting)
			part(ctx, namespace)
		})
	}
	all.Wait()
}

// stalled returns the message of a ReloadPolicy that is Stalled, or else "".
func stalled(in, policy string) string {
	GinkgoHelper()
	return kubectl("get", "reloadpolicy", policy, in, `-o=jsonpath={.status.conditions[?(@.type=="Stalled")].message}`)
}

// writeFile writes below dir, making directories as needed.
func writeFile(dir, name, content string) {
	GinkgoHelper()
	path := filepath.Join(dir, name)
	Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
}

// byExec asks the pod itself.
type byExec struct{}

func (byExec) run(ctx context.Context, pod *corev1.Pod, command ...string) (string, error) {
	output, err := admin.Kubectl(ctx, "", append([]string{"exec", "--namespace", pod.Namespace, pod.Name, "--"}, command...)...)
	return strings.TrimSpace(output), err
}

func (e byExec) Env(ctx context.Context, pod *corev1.Pod, name string) (string, error) {
	return e.run(ctx, pod, "sh", "-c", "echo $"+name)
}

func (e byExec) File(ctx context.Context, pod *corev1.Pod, path string) (string, error) {
	return e.run(ctx, pod, "cat", path)
}

func (e byExec) Mounts(ctx context.Context, pod *corev1.Pod) ([]string, error) {
	mounts, err := e.run(ctx, pod, "cut", "-d", " ", "-f2", "/proc/mounts")
	return strings.Fields(mounts), err
}
