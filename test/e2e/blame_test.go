//go:build e2e

package e2e_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// impatientPolicy rolls back whatever it can blame, soon.
const impatientPolicy = `---
{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, metadata: {name: %[1]s},
  spec: {targets: [{kind: %[2]s, name: %[1]s}], history: {secrets: true}, rollout: {timeout: 30s, onFailure: Rollback}}}
`

// awaitHealthy returns once a source has a value that it could be rolled back to.
func awaitHealthy(ctx context.Context, in, source string) {
	GinkgoHelper()
	Eventually(upkeep).WithArguments(ctx, 0, "history", source, in).Should(ContainSubstring("Healthy, current"))
}

func rotateUnderAFullQuota(ctx context.Context, namespace string) {
	in := "--namespace=" + namespace
	createSecret(in, leaked, false)
	runDatabaseClient(in, "true")
	kubectl("create", "quota", "one-pod", "--hard=pods=1", in)
	kubectl("wait", "--for=jsonpath={.status.used.pods}=1", "quota/one-pod", in, waiting)
	pipe(fmt.Sprintf(impatientPolicy, "web", "Deployment"), "apply", in, "-f-")
	upkeep(ctx, 0, "wait", "reloadpolicy/web", in)
	awaitHealthy(ctx, in, "secret/db")

	rotate(in)
	Eventually(stalled).WithArguments(in, "web").Should(And(ContainSubstring("quota"), ContainSubstring("one-pod")))
	stored := func() string { return kubectl("get", "secret/db", in, "-o=jsonpath={.data.password}") }
	Consistently(stored, "10s", "1s").Should(Equal(base64.StdEncoding.EncodeToString([]byte(rotated))))
	upkeep(ctx, 1, "wait", "secret/db", "--delivered", in)
}

// pickyApp never becomes ready if its ConfigMap says MODE: bad.
const pickyApp = `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}, data: {MODE: good}}
---
apiVersion: apps/v1
kind: %[2]s
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
      - name: main
        image: nginx:1.27
        command: [sh, -c, 'test $MODE = bad || httpd -p 8080; trap exit TERM; sleep infinity & wait']
        envFrom: [{configMapRef: {name: %[1]s}}]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
`

func rollBackUnreadyPods(ctx context.Context, namespace string) {
	in := "--namespace=" + namespace
	kinds := map[string]string{"deploy": "Deployment", "daemon": "DaemonSet", "stateful": "StatefulSet"}
	for name, kind := range kinds {
		pipe(fmt.Sprintf(pickyApp, name, kind), "apply", in, "-f-")
	}
	for name, kind := range kinds {
		kubectl("rollout", "status", kind+"/"+name, in, waiting)
		pipe(fmt.Sprintf(impatientPolicy, name, kind), "apply", in, "-f-")
	}
	for name := range kinds {
		upkeep(ctx, 0, "wait", "reloadpolicy/"+name, in)
		awaitHealthy(ctx, in, "configmap/"+name)
		kubectl("patch", "configmap/"+name, in, "-p", `{"data":{"MODE":"bad"}}`)
	}

	for name, kind := range kinds {
		Eventually(stalled).WithArguments(in, name).Should(
			MatchRegexp(`ConfigMap/%[1]s was rolled back, since %[2]s/%[1]s failed .*pod %[1]s-\S+ .*readiness probe`, name, kind))
		Expect(kubectl("get", "configmap/"+name, in, "-o=jsonpath={.data.MODE}")).To(Equal("good"))
		kubectl("rollout", "status", kind+"/"+name, in, waiting)
		template := kubectl("get", kind+"/"+name, in, "-o=jsonpath={.spec.template}")

		upkeep(ctx, 0, "accept", "reloadpolicy/"+name, in)
		upkeep(ctx, 0, "wait", "reloadpolicy/"+name, "--delivered", in)
		Expect(kubectl("get", kind+"/"+name, in, "-o=jsonpath={.spec.template}")).To(Equal(template), "accept starts nothing")
		for pod := range strings.FieldsSeq(kubectl("get", "pods", in, "-l=app="+name, "-o=name")) {
			Expect(kubectl("exec", pod, in, "--", "sh", "-c", "echo $MODE")).To(Equal("good"))
		}
	}
}
