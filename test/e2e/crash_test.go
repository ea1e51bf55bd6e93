//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// The pods have no probe, and the policy has the default settings.
const crashingApp = `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}, data: {LIFE: infinity}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
      - name: main
        image: nginx:1.27
        command: [sh, -c, 'trap exit TERM; sleep "$LIFE" & wait; exit 78']
        envFrom: [{configMapRef: {name: %[1]s}}]
---
{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, metadata: {name: %[1]s}, spec: {targets: [{name: %[1]s}]}}
`

func stallOnCrashes(ctx context.Context) {
	const namespace = "upkeep-e2e-crashes"
	in := "--namespace=" + namespace
	Expect(admin.CreateNamespace(ctx, namespace)).To(Succeed())
	DeferCleanup(func() {
		kubectl("delete", "reloadpolicies,deployments,pods", "--all", in, waiting)
		kubectl("delete", "namespace", namespace, "--wait=false")
	})
	pipe(fmt.Sprintf(crashingApp, "at-once")+fmt.Sprintf(crashingApp, "later"), "apply", in, "-f-")
	kubectl("rollout", "status", "deployments", in, waiting)
	kubectl("wait", "--for=condition=Ready", "reloadpolicies", "--all", in, waiting)
	stalled := func(name string) string {
		return kubectl("get", "reloadpolicy", name, in, `-o=jsonpath={.status.conditions[?(@.type=="Stalled")].message}`)
	}

	kubectl("patch", "configmap/later", in, "-p", `{"data":{"LIFE":"10"}}`)
	kubectl("patch", "configmap/at-once", in, "-p", `{"data":{"LIFE":"0"}}`)
	edited := time.Now()
	for _, name := range []string{"at-once", "later"} {
		limit := map[string]time.Duration{"at-once": time.Minute, "later": 3 * time.Minute}[name]
		Eventually(stalled, limit).WithArguments(name).Should(MatchRegexp(`container main of pod %s-\S+ exited with code 78`, name))
		AddReportEntry(name+" stalled after", time.Since(edited).Round(time.Second))
	}
	Expect(stalled("at-once")).NotTo(BeEmpty(), "each restart of the container ended the failure")
}
