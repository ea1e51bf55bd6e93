//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"upkeep.dev/upkeep/test/internal/cluster"
)

// The server reads its file as it starts, and again when it is told to. It refuses one that says "broken", and keeps what it had.
const reloadingApp = `---
{apiVersion: v1, kind: Secret, metadata: {name: %[1]s}, stringData: {file: first}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 3
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
      - name: main
        image: busybox:latest
        imagePullPolicy: IfNotPresent
        command:
        - sh
        - -c
        - |
          mkdir -p /tmp/cgi-bin && cd /tmp
          echo '#!/bin/sh
          grep broken /files/file && exit 1
          cp /files/file /tmp/next && mv /tmp/next /tmp/served && printf "Content-Type: text/plain\r\n\r\n"' >cgi-bin/reload
          chmod +x cgi-bin/reload && cgi-bin/reload && httpd -p 8080
          trap exit TERM; sleep infinity & wait
        ports: [{name: http, containerPort: 8080}]
        readinessProbe: {httpGet: {port: http, path: /served}, periodSeconds: 1}
        volumeMounts: [{name: files, mountPath: /files}]
      volumes: [{name: files, secret: {secretName: %[1]s}}]
---
{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, metadata: {name: %[1]s}, spec: {targets: [{name: %[1]s}], strategy: InPlace, reload: {%[2]s}}}
`

func reloadInPlace(ctx context.Context, namespace string) {
	in := "--namespace=" + namespace
	pipe(fmt.Sprintf(reloadingApp, "rotated", "http: {port: http, path: /cgi-bin/reload}")+
		fmt.Sprintf(reloadingApp, "broken", "exec: {command: [/tmp/cgi-bin/reload]}"), "apply", in, "-f-")
	kubectl("rollout", "status", "deployments", in, waiting)
	Eventually(stalled).WithArguments(in, "rotated").Should(And(ContainSubstring("create pods/proxy"), ContainSubstring("config/in-place")))

	rights := cluster.Path("config/in-place/rbac.yaml")
	kubectl("apply", "-f", rights)
	defer kubectl("delete", "-f", rights)
	kubectl("wait", "--for=condition=Ready", "reloadpolicies", "--all", in, waiting)
	before := kubectl("get", "pods", in, "-o=jsonpath={.items[*].status.containerStatuses[*].containerID}")
	// A request that fails, fails the spec.
	served := func(app string) (values []string) {
		for pod := range strings.FieldsSeq(kubectl("get", "pods", in, "-l=app="+app, "-o=jsonpath={.items[*].metadata.name}")) {
			values = append(values, kubectl("get", "--raw", "/api/v1/namespaces/"+namespace+"/pods/"+pod+":8080/proxy/served"))
		}
		return values
	}
	set := func(app, value string) {
		kubectl("patch", "secret", app, in, "-p", `{"stringData":{"file":"`+value+`"}}`)
	}

	set("broken", "broken-hunter2")
	set("rotated", "second")
	edited := time.Now()
	delivered := startUpkeep(ctx, "wait", "secret/rotated", "--delivered", in)
	// A kubelet that is left alone takes a minute or more.
	Eventually(served, 50*time.Second).WithArguments("rotated").Should(HaveExactElements("second", "second", "second"))
	AddReportEntry("three pods served the new file after", time.Since(edited).Round(100*time.Millisecond))

	Eventually(stalled).WithArguments(in, "broken").Should(MatchRegexp(`failed in pod broken-\S+: exit code 1`))
	Expect(served("broken")).To(HaveExactElements("first", "first", "first"))
	Expect(strings.Count(kubectl("get", "pods", in, "-l=app=broken", "-o=yaml"), "upkeep.dev/reload-progress: ")).To(Equal(1))
	Expect(kubectl("get", "pods,reloadpolicies,events", in, "-o=yaml") + managerLogs()).NotTo(ContainSubstring("hunter2"))

	set("broken", "fixed")
	Eventually(served).WithArguments("broken").Should(HaveExactElements("fixed", "fixed", "fixed"))
	kubectl("wait", "--for=condition=Ready", "reloadpolicies", "--all", in, waiting)
	Expect(kubectl("get", "pods", in, "-o=jsonpath={.items[*].status.containerStatuses[*].containerID}")).To(Equal(before))

	Eventually(delivered).Should(gbytes.Say("SecondCallDue"))
	Eventually(delivered).Should(gexec.Exit(0))
	progress := kubectl("get", "pods", in, "-l=app=rotated", `-o=jsonpath={.items[*].metadata.annotations.upkeep\.dev/reload-progress}`)
	Expect(strings.Fields(progress)).To(And(HaveLen(3), HaveEach(MatchRegexp(`"repeat":true.*"called":`))))
}
