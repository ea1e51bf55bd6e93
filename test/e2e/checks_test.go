//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/cluster"
)

// The server stays ready, and answers 500 on the value "errors". Each scrape makes one request of it, and counts the answers so far.
const measuredApp = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s-%[2]s, labels: {group: %[1]s}}
spec:
  selector: {matchLabels: {app: %[1]s-%[2]s}}
  template:
    metadata: {labels: {app: %[1]s-%[2]s, group: %[1]s}}
    spec:
      containers:
      - name: main
        image: busybox:latest
        imagePullPolicy: IfNotPresent
        command:
        - sh
        - -c
        - |
          mkdir -p /tmp/cgi-bin && cd /tmp && touch 200 500
          printf '#!/bin/sh\nprintf "HTTP/1.0 %%s Answer\\r\\n\\r\\n"' $(test "$MODE" = errors && echo 500 || echo 200) >cgi-bin/work
          cat >cgi-bin/metrics <<'END'
          #!/bin/sh
          if wget -q -O /dev/null http://127.0.0.1:8080/cgi-bin/work 2>/dev/null; then echo >>/tmp/200; else echo >>/tmp/500; fi
          printf 'Content-Type: text/plain\r\n\r\n'
          for code in 200 500; do echo "http_requests_total{code=\"$code\"} $(wc -l </tmp/$code)"; done
          END
          chmod +x cgi-bin/* && httpd -p 8080
          trap exit TERM; sleep infinity & wait
        envFrom: [{configMapRef: {name: %[1]s}}]
        ports: [{containerPort: 8080}]
`

const checkedPolicy = `---
apiVersion: upkeep.dev/v1alpha1
kind: ReloadPolicy
metadata: {name: %[1]s}
spec:
  targets: [{selector: {matchLabels: {group: %[1]s}}}]
  strategy: %[2]s
  rollout:
    onFailure: %[3]s
    checks:
    - name: errors
      query: sum(rate(http_requests_total{pod=~"$pods", code=~"5.."}[1m])) / sum(rate(http_requests_total{pod=~"$pods"}[1m])) > 0.05
      requires: sum(rate(http_requests_total{pod=~"$pods"}[1m])) > 0
`

const scrapePods = `[{job_name: pods, scrape_interval: 3s, metrics_path: /cgi-bin/metrics, http_sd_configs: [{url: %q, refresh_interval: 3s}]}]`

// discoverPods lists a namespace's pods as targets. Debian's Prometheus is built without its discovery for Kubernetes.
func discoverPods(namespace string) http.HandlerFunc {
	const targets = `{{range .items}}{{if .status.podIP}},{"targets": ["{{.status.podIP}}:8080"],
	  "labels": {"namespace": "{{.metadata.namespace}}", "pod": "{{.metadata.name}}"}}{{end}}{{end}}`
	return func(w http.ResponseWriter, r *http.Request) {
		if found, err := admin.Kubectl(r.Context(), "", "get", "pods", "--namespace", namespace, "-o=go-template="+targets); err == nil {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, "[%s]", strings.TrimPrefix(found, ","))
		}
	}
}

// prometheusAddress is on this machine, which has to share a network with the pods.
func prometheusAddress() string {
	GinkgoHelper()
	node := kubectl("get", "nodes", `-o=jsonpath={.items[0].status.addresses[?(@.type=="InternalIP")].address}`)
	route, err := new(net.Dialer).DialContext(context.Background(), "udp", net.JoinHostPort(strings.Fields(node)[0], "9")) // Nothing is sent.
	Expect(err).NotTo(HaveOccurred())
	defer route.Close()
	host, _, _ := net.SplitHostPort(route.LocalAddr().String())
	return net.JoinHostPort(host, "19090")
}

// checkTwelveServices has six under Template with Rollback, and six under Pinned.
func checkTwelveServices(ctx context.Context, namespace string) {
	in, groups := "--namespace="+namespace, []string{"template", "pinned"}
	discovery := httptest.NewServer(discoverPods(namespace))
	defer discovery.Close()
	running, stopPrometheus := context.WithCancel(ctx)
	server, err := cluster.PrometheusCommand(running, GinkgoT().TempDir(), prometheusAddress(), fmt.Sprintf(scrapePods, discovery.URL))
	Expect(err).NotTo(HaveOccurred())
	Expect(server.Start()).To(Succeed())
	defer func() { stopPrometheus(); _ = server.Wait() }()
	set := func(mode string) {
		for _, group := range groups {
			pipe("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: "+group+"}, data: {MODE: "+mode+"}}", "apply", in, "-f-")
		}
	}
	revisions := func(group string) string {
		return kubectl("get", "deployments", "-l=group="+group, in, "-o=jsonpath={"+revisionsPath+"}")
	}
	await := func(reason, wantRevisions string) {
		GinkgoHelper()
		for _, group := range groups {
			Eventually(func() string {
				return kubectl("get", "reloadpolicy", group, in, `-o=jsonpath={.status.conditions[?(@.type=="Ready")].reason}`) + " " + revisions(group)
			}).WithPolling(time.Second).Should(Equal(reason+" "+wantRevisions), group)
		}
	}

	set("first")
	pipe(fmt.Sprintf(checkedPolicy, "template", "Template", "Rollback")+fmt.Sprintf(checkedPolicy, "pinned", "Pinned", "Halt"), "apply", in, "-f-")
	kubectl("wait", "--for=condition=Ready", "reloadpolicies", "--all", in, waiting)
	for name := range strings.FieldsSeq("a b c d e f") {
		pipe(fmt.Sprintf(measuredApp, "template", name)+fmt.Sprintf(measuredApp, "pinned", name), "apply", in, "-f-")
	}
	kubectl("rollout", "status", "deployments", in, waiting)
	await("UpToDate", "1 1 1 1 1 1")

	set("errors")
	edited := time.Now()
	await("RolledBack", "3 1 1 1 1 1")
	AddReportEntry("a config that served errors was taken back, under Template and Pinned, after", time.Since(edited).Round(time.Second))
	for _, group := range groups {
		Expect(stalled(in, group)).To(ContainSubstring("check errors failed with the value 1"))
		kubectl("patch", "reloadpolicy", group, in, "--type=merge", "-p", "spec: {rollout: {bake: 15s}}")
	}

	set("second")
	await("UpToDate", "4 2 2 2 2 2")

	stopPrometheus()
	set("third")
	await("Inconclusive", "5 2 2 2 2 2")
	Consistently(func() []string { return []string{revisions("template"), revisions("pinned")} }, 15*time.Second, 3*time.Second).
		Should(HaveEach("5 2 2 2 2 2"))
}
