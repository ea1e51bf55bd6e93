//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const companyCA = `---
apiVersion: upkeep.dev/v1alpha1
kind: ClusterVolumePatch
metadata: {name: ca}
spec:
  namespaceSelector: {matchLabels: {upkeep-e2e: ca}}
  targets: [{selector: {}}, {kind: Job, selector: {}}]
  volumes: [{name: ca, configMap: {name: ca-bundle}}]
  mounts: [{name: ca, mountPath: /etc/ssl/company, containers: ["*"]}]
  env: [{name: SSL_CERT_FILE, value: /etc/ssl/company/ca.crt, containers: ["*"]}]
  rollout: {bake: 1s}
`

// The init container logs the bundle that it sees, if any.
const trustingApp = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      initContainers: [{name: init, image: "nginx:1.27", command: [sh, -c, 'cat "${SSL_CERT_FILE:-/dev/null}"']}]
      containers: [{name: main, image: "nginx:1.27"}]
`

func trustEverywhere(ctx context.Context) {
	const readBundle = `cat "$SSL_CERT_FILE"`
	var all []string
	specOf := func(in, workload string) string { return kubectl("get", workload, in, "-o=jsonpath={..template.spec}") }
	for _, name := range []string{"upkeep-e2e-ca-1", "upkeep-e2e-ca-2", "upkeep-e2e-ca-3"} {
		in := "--namespace=" + name
		all = append(all, in)
		Expect(admin.CreateNamespace(ctx, name)).To(Succeed())
		DeferCleanup(func() { kubectl("delete", "namespace", name, "--wait=false") })
		kubectl("label", "namespace", name, "upkeep-e2e=ca")
		kubectl("create", "configmap", "ca-bundle", in, "--from-literal=ca.crt=bundle"+in)
		pipe(fmt.Sprintf(trustingApp, "old"), "apply", in, "-f-")
		kubectl("create", "cronjob", "nightly", in, "--image=nginx:1.27", "--schedule=0 0 1 1 *", "--", "sh", "-c", readBundle)
	}
	deployment, cronJob := specOf(all[0], "deployment/old"), specOf(all[0], "cronjob/nightly")
	trusts := func(in, name string) {
		GinkgoHelper()
		Eventually(func() (string, error) {
			init, _ := admin.Kubectl(ctx, "", "logs", in, "-l=app="+name, "-c=init")
			main, err := admin.Kubectl(ctx, "", "exec", in, "deployment/"+name, "-c=main", "--", "sh", "-c", readBundle)
			return strings.TrimSpace(init) + " " + main, err
		}).Should(Equal("bundle" + in + " bundle" + in))
	}

	pipe(companyCA, "apply", "-f-")
	kubectl("wait", "--for=condition=Ready", "clustervolumepatch/ca", waiting)
	// The API server picks a replica for each connection, so each has to answer by itself.
	Expect(kubectl("get", "endpointslices", "--namespace", system, "-l=kubernetes.io/service-name=upkeep-injection",
		"-o=jsonpath={..conditions.ready}")).To(Equal("true true"))
	for _, in := range all {
		pipe(fmt.Sprintf(trustingApp, "new"), "apply", in, "-f-")
		kubectl("create", "job", "once", in, "--image=nginx:1.27", "--", "sh", "-c", readBundle)
		kubectl("create", "job", "nightly", in, "--from=cronjob/nightly")
	}
	for _, in := range all {
		trusts(in, "old")
		trusts(in, "new")
		kubectl("wait", "--for=condition=Complete", "jobs", "--all", in, waiting)
		Expect([]string{kubectl("logs", "job/once", in), kubectl("logs", "job/nightly", in)}).To(HaveEach("bundle" + in))
		pipe(fmt.Sprintf(trustingApp, "new"), "replace", in, "-f-")
		kubectl("rollout", "status", "deployment/new", in, waiting)
		Expect(strings.Fields(kubectl("get", "replicasets", in, "-l=app=new", "-o=name"))).To(HaveLen(1))
	}

	Expect(managerLogs()).NotTo(ContainSubstring("is forbidden"))

	By("writing while the manager is stopped")
	kubectl("scale", "deployment/upkeep-manager", "--namespace", system, "--replicas=0")
	kubectl("wait", "--for=delete", "pods", "--namespace", system, ours, waiting)
	pipe(fmt.Sprintf(trustingApp, "meanwhile"), "apply", all[0], "-f-")
	Expect(specOf(all[0], "deployment/meanwhile")).To(Equal(deployment))
	kubectl("scale", "deployment/upkeep-manager", "--namespace", system, "--replicas=2")
	trusts(all[0], "meanwhile")

	kubectl("delete", "clustervolumepatch/ca", waiting)
	for _, in := range all {
		Expect([]string{specOf(in, "deployment/old"), specOf(in, "deployment/new")}).To(HaveEach(deployment))
		Expect(specOf(in, "cronjob/nightly")).To(Equal(cronJob))
		kubectl("delete", "deployments,jobs,pods", "--all", in, "--wait=false")
	}
}
