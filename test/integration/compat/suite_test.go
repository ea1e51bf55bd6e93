package compat_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

func TestCompat(t *testing.T) {
	harness.Run(t, harness.Options{Manifests: []string{"test/testdata/rollouts.yaml", "test/testdata/secrets-store.yaml"}})
}

type (
	workload = harness.Workload
	rollouts = map[string]int
)

var (
	configMap = harness.ConfigMap
	documents = harness.Documents
)

const (
	auto    = "reloader.stakater.com/auto: 'true'"
	envFrom = "envFrom: [{configMapRef: {name: config}}]"
)

// annotated has the ConfigMap "config" in its environment.
func annotated(name, annotations string) workload {
	return workload{Name: name, Meta: "annotations: {" + annotations + "}", Container: envFrom}
}

func running(workloads ...workload) harness.Namespace {
	GinkgoHelper()
	ns := harness.NewNamespace()
	ns.Run(configMap("config", "MODE: one"), workloads...)
	return ns
}

func awaitAdopted(ns harness.Namespace, objects ...string) {
	GinkgoHelper()
	for _, object := range objects {
		Eventually(ns.MustKubectl).WithArguments("get", object, "-o=jsonpath={.metadata.annotations}").
			Should(ContainSubstring(v1alpha1.ReloadRecordAnnotation), object)
	}
}

func notes(ns harness.Namespace, deployment string) []string {
	GinkgoHelper()
	return harness.Notes(ns.Deployment(deployment))
}

// withEnvironment restarts the manager with variables and flags that last until the spec ends.
func withEnvironment(environment []string, flags ...string) {
	GinkgoHelper()
	usual := harness.Manager.Env
	harness.Manager.Env = slices.Concat(usual, environment)
	DeferCleanup(func() error {
		harness.Manager.Env = usual
		return harness.Manager.Stop()
	})
	harness.RestartManager(flags...)
}

// startReloader runs the program that $RELOADER names in place of the manager, or skips the spec.
// That program listens on all interfaces.
func startReloader(ns harness.Namespace) *cluster.Process {
	GinkgoHelper()
	Expect(harness.Manager.Stop()).To(Succeed())
	peer := harness.Cluster.NewProcess(os.Getenv("RELOADER"))
	peer.Env = []string{"KUBECONFIG=" + harness.Cluster.Kubeconfig, "KUBERNETES_NAMESPACE=" + ns.Name}
	Expect(peer.Start()).To(Succeed())
	DeferCleanup(peer.Kill)

	By("waiting until Reloader acts")
	ns.Apply(workload{Name: "canary", Spec: "replicas: 0", Meta: "annotations: {configmap.reloader.stakater.com/reload: canary, secret.reloader.stakater.com/reload: canary}"}.String())
	awaitCanary(ns)
	return peer
}

// awaitCanary returns once Reloader has been through the changes so far, which it takes in order.
func awaitCanary(ns harness.Namespace) {
	GinkgoHelper()
	for _, source := range []func(string, string) string{func(name, data string) string { return configMap(name, data) }, harness.Secret} {
		before := ns.PodSpec("canary")
		Eventually(func() corev1.PodSpec {
			ns.Apply(source("canary", "a: x"+rand.String(8)))
			return ns.PodSpec("canary")
		}).WithPolling(2 * time.Second).ShouldNot(Equal(before))
	}
}

func needReloader() {
	if os.Getenv("RELOADER") == "" {
		Skip("set RELOADER to a Reloader binary to compare with it")
	}
}

// receiver is a webhook on loopback that answers with status, or with 0 never.
func receiver(status int) (url string, bodies func() []string) {
	var mu sync.Mutex
	var received []string
	done := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		received = append(received, string(body))
		mu.Unlock()
		if status == 0 {
			<-done
			return
		}
		w.WriteHeader(status)
	}))
	DeferCleanup(func() {
		close(done)
		server.Close()
	})
	return server.URL + "/hooks/hush-hush", func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(received)
	}
}
