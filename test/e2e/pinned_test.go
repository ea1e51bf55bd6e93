//go:build e2e

package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"upkeep.dev/upkeep/test/internal/nodesim"
)

// The server answers with its variable and its file, as that is now. On the value "bad" it exits before it serves.
const pinnedApp = `---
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
        image: busybox:latest
        imagePullPolicy: IfNotPresent
        command:
        - sh
        - -c
        - |
          test "$MODE" != bad || exit 78
          mkdir -p /tmp/cgi-bin && cd /tmp
          printf '#!/bin/sh\nprintf "Content-Type: text/plain\\r\\n\\r\\n%%s "; cat /config/MODE' "$MODE" >cgi-bin/mode
          chmod +x cgi-bin/mode && httpd -p 8080
          trap 'sleep 2; exit' TERM; sleep infinity & wait
        envFrom: [{configMapRef: {name: config}}]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
        volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: config}}]
`

// pinnedServices is a namespace with the ConfigMap "config", the policy "pins", and services that are pinned to the value "good".
type pinnedServices struct{ namespace, in string }

func pin(namespace, fields string, services ...string) pinnedServices {
	GinkgoHelper()
	p := pinnedServices{namespace, "--namespace=" + namespace}
	p.set("good")
	pipe("---\n{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, metadata: {name: pins}, spec: {targets: [{selector: {}}], strategy: Pinned, "+
		fields+"}}", "apply", p.in, "-f-")
	kubectl("wait", "--for=condition=Ready", "reloadpolicy/pins", p.in, waiting)
	for _, name := range services {
		pipe(fmt.Sprintf(pinnedApp, name), "apply", p.in, "-f-")
	}
	kubectl("rollout", "status", "deployments", p.in, waiting)
	p.awaitReason("UpToDate")
	return p
}

func (p pinnedServices) set(mode string) {
	GinkgoHelper()
	pipe("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {MODE: "+mode+"}}", "apply", p.in, "-f-")
}

func (p pinnedServices) awaitReason(reason string) {
	GinkgoHelper()
	Eventually(kubectl).WithArguments("get", "reloadpolicy/pins", p.in, `-o=jsonpath={.status.conditions[?(@.type=="Ready")].reason}`).
		Should(Equal(reason))
}

func (p pinnedServices) pods() []corev1.Pod {
	GinkgoHelper()
	var list corev1.PodList
	Expect(json.Unmarshal([]byte(kubectl("get", "pods", p.in, "-o=json")), &list)).To(Succeed())
	return list.Items
}

// answers asks each pod that a Service would send requests to, and returns the answers by service.
func (p pinnedServices) answers(ctx context.Context) (map[string][]string, error) {
	answers := map[string][]string{}
	for _, pod := range p.pods() {
		if !nodesim.IsReady(&pod) || pod.DeletionTimestamp != nil {
			continue
		}
		answer, err := admin.Kubectl(ctx, "", "get", "--raw", "/api/v1/namespaces/"+p.namespace+"/pods/"+pod.Name+":8080/proxy/cgi-bin/mode")
		if err != nil {
			return nil, err
		}
		answers[pod.Labels["app"]] = append(answers[pod.Labels["app"]], answer)
	}
	return answers, nil
}

// expect waits until a service's pods have these values, both as a variable and as a file.
func (p pinnedServices) expect(ctx context.Context, service string, modes ...string) {
	GinkgoHelper()
	for i, mode := range modes {
		modes[i] = mode + " " + mode
	}
	Eventually(p.answers).WithContext(ctx).WithPolling(2 * time.Second).WithTimeout(3 * time.Minute).Should(HaveKeyWithValue(service, modes))
}

// replace deletes a service's pods, and waits until its one new pod serves a value.
func (p pinnedServices) replace(ctx context.Context, service, mode string) {
	GinkgoHelper()
	kubectl("delete", "pods", "-l=app="+service, p.in, waiting)
	p.expect(ctx, service, mode)
}

func (p pinnedServices) copies() []string {
	GinkgoHelper()
	return strings.Fields(kubectl("get", "configmaps", "-l=upkeep.dev/pin", p.in, "-o=jsonpath={.items[*].metadata.name}"))
}

// pinSixServices has the default settings until the fix, whose canary bakes for a second.
func pinSixServices(ctx context.Context, namespace string) {
	services := strings.Fields("a b c d e f")
	p := pin(namespace, "", services...)
	var requests atomic.Int64
	serveGoodValues := func() {
		answers, err := p.answers(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(answers).To(And(HaveLen(len(services)), HaveEach(HaveEach("good good"))))
		requests.Add(int64(len(answers)))
	}
	// A kubelet takes up to a minute and a half to refresh a file.
	applying, stop := context.WithTimeout(ctx, 100*time.Second)
	defer stop()
	var background wait.Group
	defer background.Wait()
	crashed := map[string]bool{}
	background.Start(func() {
		defer GinkgoRecover()
		wait.UntilWithContext(applying, func(context.Context) { p.set("bad") }, 10*time.Second)
	})
	background.Start(func() {
		defer GinkgoRecover()
		wait.UntilWithContext(applying, func(context.Context) {
			serveGoodValues()
			for _, pod := range p.pods() {
				if len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].RestartCount > 0 {
					crashed[pod.Name] = true
				}
			}
		}, 2*time.Second)
	})
	edited := time.Now()
	p.awaitReason("RolledBack")
	AddReportEntry("the pinned canary went back after", time.Since(edited).Round(time.Second))
	background.Wait()
	Expect(crashed).To(HaveLen(1))
	AddReportEntry("requests to pinned services, all with the good value", requests.Load())

	kubectl("scale", "deployment/c", "--replicas=2", p.in)
	p.replace(ctx, "b", "good")
	p.expect(ctx, "c", "good", "good")
	Expect(kubectl("get", "configmap/config", p.in, "-o=jsonpath={.data.MODE}")).To(Equal("bad"))

	kubectl("patch", "reloadpolicy/pins", p.in, "--type=merge", "-p", `{"spec":{"rollout":{"bake":"1s"}}}`)
	p.set("fixed")
	p.awaitReason("UpToDate")
	p.expect(ctx, "f", "fixed")
	kubectl("rollout", "undo", "deployment/f", p.in)
	p.expect(ctx, "f", "good")
	p.awaitReason("Reverted")
}
