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

const safePolicy = `{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, metadata: {name: safe},
  spec: {targets: [{selector: {}}], rollout: {canary: 1, bake: 30s, onFailure: Rollback}}}`

func rollBackALateCrash(ctx context.Context, namespace string) {
	in := "--namespace=" + namespace
	kubectl("create", "configmap", "shared", in, "--from-literal=LIFE=infinity")
	for name := range strings.FieldsSeq("a b c d e f") {
		pipe(fmt.Sprintf(mortalApp, name, "shared"), "apply", in, "-f-")
	}
	kubectl("rollout", "status", "deployments", in, waiting)
	pipe(safePolicy, "apply", in, "-f-")
	kubectl("wait", "--for=condition=Ready", "reloadpolicy/safe", in, waiting)
	get := func(objects, path string) string { return kubectl("get", objects, in, "-o=jsonpath={"+path+"}") }

	kubectl("patch", "configmap/shared", in, "-p", `{"data":{"LIFE":"20"}}`)
	edited := time.Now()
	Eventually(get, 2*time.Minute).WithArguments("configmap/shared", ".data.LIFE").Should(Equal("infinity"))
	AddReportEntry("the good value was back after", time.Since(edited).Round(time.Second))
	kubectl("wait", "--for=jsonpath={.metadata.annotations.deployment\\.kubernetes\\.io/revision}=3", "deployment/a", in, waiting)
	kubectl("rollout", "status", "deployments", in, waiting)
	AddReportEntry("all six served after", time.Since(edited).Round(time.Second))

	Expect(get("deployments", `.items[*].metadata.annotations.deployment\.kubernetes\.io/revision`)).To(Equal("3 1 1 1 1 1"))
	Eventually(func() (string, error) {
		return admin.Kubectl(ctx, "", "exec", "deployment/a", in, "--", "sh", "-c", "echo $LIFE")
	}).Should(HavePrefix("infinity"))
	Eventually(get).WithArguments("reloadpolicy/safe", `.status.conditions[?(@.type=="Stalled")].reason`).Should(Equal("RolledBack"))
}
