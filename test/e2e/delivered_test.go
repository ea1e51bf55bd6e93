//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
)

// databaseClient reads the password of the Secret db as it starts. On SIGTERM it runs a command, and then exits.
const databaseClient = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 170
      containers:
      - name: main
        image: nginx:1.27
        command: [sh, -c, 'trap "%s; exit" TERM; sleep infinity & wait']
        env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}]
`

const (
	leaked, rotated = "leaked-hunter2", "rotated-hunter3"
	defaultPolicy   = `{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, metadata: {name: web}, spec: {targets: [{name: web}]}}`
)

func createSecret(in, password string, immutable bool) {
	GinkgoHelper()
	pipe(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: db}, immutable: %t, stringData: {password: %s}}`, immutable, password),
		"create", in, "-f-")
}

func runDatabaseClient(in, onTerm string) {
	GinkgoHelper()
	pipe(fmt.Sprintf(databaseClient, onTerm), "apply", in, "-f-")
	kubectl("rollout", "status", "deployment/web", in, waiting)
}

func rotate(in string) {
	GinkgoHelper()
	kubectl("patch", "secret/db", in, "-p", `{"stringData":{"password":"`+rotated+`"}}`)
}

// passwords asks every container that runs, terminating or not.
func passwords(ctx context.Context, in string) (all []string) {
	for pod := range strings.FieldsSeq(kubectl("get", "pods", in, "-o=name")) {
		if password, err := admin.Kubectl(ctx, "", "exec", pod, in, "--", "sh", "-c", "echo $PASSWORD"); err == nil {
			all = append(all, strings.TrimSpace(password))
		}
	}
	return all
}

func waitForADrain(ctx context.Context, namespace string) {
	in := "--namespace=" + namespace
	createSecret(in, leaked, false)
	runDatabaseClient(in, "while test $PASSWORD = "+leaked+" -a ! -e /dev/shm/drained; do sleep 1; done")
	old := kubectl("get", "pods", in, "-o=name")
	pipe(defaultPolicy, "apply", in, "-f-")
	upkeep(ctx, 0, "wait", "reloadpolicy/web", in)

	rotate(in)
	waits := []*gexec.Session{
		startUpkeep(ctx, "wait", "secret/db", "--delivered", in), startUpkeep(ctx, "wait", "reloadpolicy/web", "--delivered", in),
	}
	upkeep(ctx, 0, "wait", "reloadpolicy/web", in)
	for _, wait := range waits {
		Eventually(wait).Should(gbytes.Say(strings.TrimPrefix(old, "pod/") + `.*it is terminating`))
		Consistently(wait, "4s").ShouldNot(gexec.Exit())
	}
	Expect(passwords(ctx, in)).To(ConsistOf(leaked, rotated), "the policy is Ready, and the old container still runs")

	_, _ = admin.Kubectl(ctx, "", "exec", old, in, "--", "touch", "/dev/shm/drained") // The container may end under the command.
	for _, wait := range waits {
		Eventually(wait).Should(gexec.Exit(0))
		Expect(passwords(ctx, in)).To(ConsistOf(rotated))
		Expect(string(wait.Out.Contents()) + string(wait.Err.Contents())).NotTo(ContainSubstring("hunter"))
	}
}

// recreateImmutable has no policy, so it shows what the kubelet does by itself.
func recreateImmutable(ctx context.Context, namespace string) {
	in := "--namespace=" + namespace
	createSecret(in, leaked, true)
	runDatabaseClient(in, "true")
	old := kubectl("get", "pods", in, "-o=name")

	kubectl("delete", "secret/db", in)
	createSecret(in, rotated, true)
	kubectl("rollout", "restart", "deployment/web", in)
	kubectl("wait", "--for=delete", old, in, waiting)
	Expect(passwords(ctx, in)).To(ConsistOf(leaked), "the kubelet gives the new pod the value that it has cached")
	Expect(upkeep(ctx, 1, "wait", "secret/db", "--delivered", in)).To(MatchRegexp(`Pod/web-\S+ +Cached .*stop all pods that use it`))

	stopAndStart(ctx, in)
}

func recreateGovernedImmutable(ctx context.Context, namespace string) {
	in := "--namespace=" + namespace
	createSecret(in, leaked, true)
	runDatabaseClient(in, "true")
	pipe(defaultPolicy, "apply", in, "-f-")
	upkeep(ctx, 0, "wait", "reloadpolicy/web", in)
	upkeep(ctx, 0, "wait", "secret/db", "--delivered", in)

	kubectl("delete", "secret/db", in)
	createSecret(in, rotated, true)
	Expect(upkeep(ctx, 1, "wait", "secret/db", "--delivered", in)).To(MatchRegexp(`Pod/web-\S+ +Cached .*NotRestarted`))
	upkeep(ctx, 1, "wait", "reloadpolicy/web", "--delivered", in)
	Expect(passwords(ctx, in)).To(ContainElement(leaked))

	stopAndStart(ctx, in)
	upkeep(ctx, 0, "wait", "secret/db", "--delivered", in)
	upkeep(ctx, 0, "wait", "reloadpolicy/web", "--delivered", in)
}

// stopAndStart is the way out of a kubelet's cache.
func stopAndStart(ctx context.Context, in string) {
	GinkgoHelper()
	kubectl("scale", "deployment/web", "--replicas=0", in)
	upkeep(ctx, 0, "wait", "secret/db", "--delivered", in)
	Expect(passwords(ctx, in)).To(BeEmpty())
	kubectl("scale", "deployment/web", "--replicas=1", in)
	kubectl("rollout", "status", "deployment/web", in, waiting)
	Expect(passwords(ctx, in)).To(ConsistOf(rotated))
}
