//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// mortalApp runs for as long as LIFE in a ConfigMap says, and has no probe.
const mortalApp = `---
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
        envFrom: [{configMapRef: {name: %[2]s}}]
`

// The policy has the default settings.
const crashingApp = mortalApp + `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}, data: {LIFE: infinity}}
---
{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, metadata: {name: %[1]s}, spec: {targets: [{name: %[1]s}]}}
`

func stallOnCrashes(_ context.Context, namespace string) {
	in := "--namespace=" + namespace
	pipe(fmt.Sprintf(crashingApp, "at-once", "at-once")+fmt.Sprintf(crashingApp, "later", "later"), "apply", in, "-f-")
	kubectl("rollout", "status", "deployments", in, waiting)
	kubectl("wait", "--for=condition=Ready", "reloadpolicies", "--all", in, waiting)

	kubectl("patch", "configmap/later", in, "-p", `{"data":{"LIFE":"10"}}`)
	kubectl("patch", "configmap/at-once", in, "-p", `{"data":{"LIFE":"0"}}`)
	edited := time.Now()
	for _, name := range []string{"at-once", "later"} {
		Eventually(stalled, 3*time.Minute).WithArguments(in, name).Should(MatchRegexp(`container main of pod %s-\S+ exited with code 78`, name))
		AddReportEntry(name+" stalled after", time.Since(edited).Round(time.Second))
	}
	Expect(stalled(in, "at-once")).NotTo(BeEmpty(), "each restart of the container ended the failure")
}
