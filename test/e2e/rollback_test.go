//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const revisionsPath = `.items[*].metadata.annotations.deployment\.kubernetes\.io/revision`

// crashSixServices gives six services, under a policy with those fields beside its targets, a config that crashes them after 20 seconds.
func crashSixServices(in, fields string) (edited time.Time) {
	kubectl("create", "configmap", "shared", in, "--from-literal=LIFE=infinity")
	for name := range strings.FieldsSeq("a b c d e f") {
		pipe(fmt.Sprintf(mortalApp, name, "shared"), "apply", in, "-f-")
	}
	kubectl("rollout", "status", "deployments", in, waiting)
	pipe("---\n{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, metadata: {name: safe}, spec: {targets: [{selector: {}}], "+fields+"}}",
		"apply", in, "-f-")
	kubectl("wait", "--for=condition=Ready", "reloadpolicy/safe", in, waiting)
	kubectl("patch", "configmap/shared", in, "-p", `{"data":{"LIFE":"20"}}`)
	return time.Now()
}

func stopALateCrashByDefault(_ context.Context, namespace string) {
	in := "--namespace=" + namespace
	edited := crashSixServices(in, "")
	Eventually(stalled, 2*time.Minute).WithArguments(in, "safe").Should(MatchRegexp(`pod a-\S+ exited with code 78`))
	AddReportEntry("by default, the crash was reported after", time.Since(edited).Round(time.Second))
	Consistently(kubectl, 40*time.Second, 5*time.Second).WithArguments("get", "deployments", in, "-o=jsonpath={"+revisionsPath+"}").
		Should(Equal("2 1 1 1 1 1"))
}

func rollBackALateCrash(ctx context.Context, namespace string) {
	in := "--namespace=" + namespace
	get := func(objects, path string) string { return kubectl("get", objects, in, "-o=jsonpath={"+path+"}") }
	edited := crashSixServices(in, "rollout: {onFailure: Rollback}")
	Eventually(get, 2*time.Minute).WithArguments("configmap/shared", ".data.LIFE").Should(Equal("infinity"))
	AddReportEntry("the good value was back after", time.Since(edited).Round(time.Second))
	kubectl("wait", "--for=jsonpath={.metadata.annotations.deployment\\.kubernetes\\.io/revision}=3", "deployment/a", in, waiting)
	kubectl("rollout", "status", "deployments", in, waiting)
	AddReportEntry("all six served after", time.Since(edited).Round(time.Second))

	Expect(get("deployments", revisionsPath)).To(Equal("3 1 1 1 1 1"))
	Eventually(func() (string, error) {
		return admin.Kubectl(ctx, "", "exec", "deployment/a", in, "--", "sh", "-c", "echo $LIFE")
	}).Should(HavePrefix("infinity"))
	Eventually(get).WithArguments("reloadpolicy/safe", `.status.conditions[?(@.type=="Stalled")].reason`).Should(Equal("RolledBack"))
}
