// Package checks_test covers rollout.checks, with a real Prometheus that scrapes what the simulated pods would export.
package checks_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

func TestChecks(t *testing.T) { harness.Run(t, harness.Options{}) }

// exporter gives each ready pod one request between two scrapes. How that goes depends on the pod's variable MODE: errors, slow,
// hungry, idle, or anything else for well. Series are by the pod's name, and go on when another pod takes that.
type exporter struct {
	mu       sync.Mutex
	counters map[string]int
}

func (e *exporter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var pods corev1.PodList
	if err := harness.Client.List(r.Context(), &pods); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, pod := range pods.Items {
		started, _ := nodesim.StartedWith(&pod)
		mode, labels := started.Env["MODE"], fmt.Sprintf("namespace=%q,pod=%q", pod.Namespace, pod.Name)
		if config := new(corev1.ConfigMap); pod.Annotations[v1alpha1.ReloadProgressAnnotation] != "" &&
			harness.Client.Get(r.Context(), client.ObjectKey{Namespace: pod.Namespace, Name: "config"}, config) == nil {
			mode = config.Data["MODE"] // It reloads in place.
		}
		count := func(metric, label string, happens bool) {
			series := fmt.Sprintf("%s{%s,%s}", metric, labels, label)
			if happens && mode != "idle" {
				e.counters[series]++
			}
			fmt.Fprintln(w, series, e.counters[series])
		}
		if !nodesim.IsReady(&pod) {
			continue
		}
		count("http_requests_total", `code="200"`, mode != "errors")
		count("http_requests_total", `code="500"`, mode == "errors")
		count("http_request_duration_seconds_bucket", `le="0.1"`, mode != "slow")
		count("http_request_duration_seconds_bucket", `le="5"`, true)
		count("http_request_duration_seconds_bucket", `le="+Inf"`, true)
		count("http_request_duration_seconds_count", "", true)
		fmt.Fprintf(w, "container_memory_working_set_bytes{%s,container=\"main\"} %d\n", labels, map[bool]int{true: 1 << 30, false: 1 << 20}[mode == "hungry"])
	}
}

// startPrometheus also has the manager use it, and returns the address of the manager's metrics.
func startPrometheus() (server *cluster.Process, metrics string) {
	GinkgoHelper()
	target := httptest.NewServer(&exporter{counters: map[string]int{}})
	DeferCleanup(target.Close)
	address, metrics := harness.FreeAddress(), harness.FreeAddress()
	command, err := cluster.PrometheusCommand(context.Background(), GinkgoT().TempDir(), address,
		fmt.Sprintf("[{job_name: pods, honor_labels: true, static_configs: [{targets: [%q]}]}]", strings.TrimPrefix(target.URL, "http://")))
	Expect(err).NotTo(HaveOccurred())
	server = harness.Cluster.NewProcess(command.Path, command.Args[1:]...)
	Expect(server.Start()).To(Succeed())
	DeferCleanup(server.Kill)
	harness.RestartManager("--prometheus-url=http://"+address, "--metrics-secure=false", "--metrics-bind-address="+metrics)
	return server, metrics
}
