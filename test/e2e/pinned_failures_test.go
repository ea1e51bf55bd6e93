//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The window opens once in four years, so a change waits.
const held = "windows: [{schedule: '0 3 29 2 *', duration: 1m}]"

func loseACopy(ctx context.Context, namespace string) {
	p := pin(namespace, held, "web")
	copies := p.copies()
	kubectl("delete", "configmap", copies[0], p.in)
	Eventually(p.copies).Should(Equal(copies))
	p.replace(ctx, "web", "good")

	p.set("next")
	p.awaitReason("WaitingForWindow")
	kubectl("delete", "configmap", copies[0], p.in)
	p.replace(ctx, "web", "next")
}

func pinUnderAFullQuota(ctx context.Context, namespace string) {
	p := pin(namespace, "", "web")
	kubectl("create", "quota", "full", "--hard=configmaps=3", p.in)
	kubectl("wait", "quota/full", "--for=jsonpath={.status.used.configmaps}=3", p.in, waiting)
	p.set("next")
	Eventually(stalled).WithArguments(p.in, "pins").Should(ContainSubstring("exceeded quota"))
	p.replace(ctx, "web", "good")

	pipe(fmt.Sprintf(pinnedApp, "new"), "apply", p.in, "-f-")
	p.expect(ctx, "new", "next")
}

// restorePinned creates the objects of a backup again: first with the copies, and then without.
func restorePinned(ctx context.Context, namespace string) {
	p := pin(namespace, held, "web")
	p.set("next")
	p.awaitReason("WaitingForWindow")
	workloads, copies := backUp(p.in, "pods,replicasets,deployments"), backUp(p.in, "configmaps", "-l=upkeep.dev/pin")
	restore := func(backup, wantMode string) {
		kubectl("delete", "deployments,replicasets,pods", "--all", p.in, waiting)
		kubectl("delete", "configmaps", "-l=upkeep.dev/pin", p.in)
		pipe(backup, "create", "-f-")
		p.expect(ctx, "web", wantMode)
	}
	restore(copies+workloads, "good")
	restore(workloads, "next")
}

// backUp returns objects without what a backup tool takes off.
func backUp(what ...string) string {
	GinkgoHelper()
	var list unstructured.UnstructuredList
	Expect(list.UnmarshalJSON([]byte(kubectl(append([]string{"get", "-o=json"}, what...)...)))).To(Succeed())
	for _, object := range list.Items {
		object.SetResourceVersion("")
		object.SetUID("")
		object.SetOwnerReferences(nil)
	}
	text, err := list.MarshalJSON()
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

func deletePinningPolicy(ctx context.Context, namespace string) {
	p := pin(namespace, "", "web")
	kubectl("delete", "reloadpolicy/pins", p.in)
	p.set("next")
	Expect(upkeep(ctx, 1, "doctor", p.in)).To(ContainSubstring("StillPinned"))
	p.expect(ctx, "web", "good")
	p.replace(ctx, "web", "next")
}

// pinWithoutTheManager stops the manager, so it runs alone.
func pinWithoutTheManager(ctx context.Context) {
	together(ctx, map[string]func(context.Context, string){"no-manager": func(ctx context.Context, namespace string) {
		p := pin(namespace, "rollout: {bake: 1s}", "a", "b")
		name := p.copies()[0]
		withoutManager := func(meanwhile func()) {
			kubectl("scale", "deployment/upkeep-manager", "--namespace", system, "--replicas=0")
			kubectl("wait", "--for=delete", "pods", "--namespace", system, ours, waiting)
			meanwhile()
			kubectl("scale", "deployment/upkeep-manager", "--namespace", system, "--replicas=2")
			kubectl("rollout", "status", "deployment/upkeep-manager", "--namespace", system, waiting)
		}
		reads := func(service string) string {
			kubectl("delete", "pods", "-l=app="+service, p.in, waiting)
			return kubectl("get", "pods", "-l=app="+service, p.in, "-o=jsonpath={..configMapRef.name}")
		}

		By("taking a copy's name while the manager is down")
		withoutManager(func() {
			kubectl("delete", "configmap", name, p.in)
			kubectl("create", "configmap", name, "--from-literal=MODE=bad", p.in)
			p.replace(ctx, "a", "good")
		})
		Eventually(reads).WithArguments("b").Should(Equal(name + "-2"))
		p.expect(ctx, "b", "good")

		By("losing the digest key")
		p.awaitReason("UpToDate")
		kubectl("patch", "reloadpolicy/pins", p.in, "--type=merge", "-p", "spec: {"+held+"}")
		p.set("next")
		p.awaitReason("WaitingForWindow")
		withoutManager(func() { kubectl("delete", "secret/upkeep-digest-key", "--namespace", system) })
		Eventually(reads).WithArguments("b").Should(HavePrefix(name))
		p.expect(ctx, "b", "good")

		By("sending the webhook's calls to a server that never answers")
		pipe(silentServer, "apply", "--namespace", system, "-f-")
		defer kubectl("delete", "pod/silent", "--namespace", system, "--wait=false")
		kubectl("wait", "--for=condition=Ready", "pod/silent", "--namespace", system, waiting)
		selects := func(selector string) {
			kubectl("patch", "service/upkeep-injection", "--namespace", system, "--type=json",
				"-p", `[{"op": "replace", "path": "/spec/selector", "value": `+selector+`}]`)
		}
		defer selects(kubectl("get", "service/upkeep-injection", "--namespace", system, "-o=jsonpath={.spec.selector}"))
		withoutManager(func() { selects(`{"run": "silent"}`) }) // The API server keeps its connections for as long as they last.
		Eventually(func() time.Duration {
			began := time.Now()
			kubectl("create", "job", "slow", "--image=busybox", p.in, "--dry-run=server")
			return time.Since(began)
		}).Should(BeNumerically(">", 2*time.Second))
		p.replace(ctx, "b", "next")
	}})
}

// silentServer accepts connections on the webhook's port, and says nothing.
const silentServer = `---
apiVersion: v1
kind: Pod
metadata: {name: silent, labels: {run: silent}}
spec:
  terminationGracePeriodSeconds: 0
  securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: main
    image: busybox:latest
    imagePullPolicy: IfNotPresent
    command: [nc, -ll, -p, "9443", -e, sleep, "60"]
    ports: [{name: injection, containerPort: 9443}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`
