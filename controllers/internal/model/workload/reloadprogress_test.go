package workload_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

func ownedPod(g Gomega, spec string, annotations map[string]string) *workload.Pod {
	var pod corev1.Pod
	g.Expect(yaml.UnmarshalStrict([]byte("{metadata: {ownerReferences: [{controller: true}]}, spec: {"+spec+"}}"), &pod)).To(Succeed())
	pod.Annotations = annotations
	return workload.PodOf(&pod)
}

func TestReloadProgressIsAsReleased(t *testing.T) {
	const golden = `{"v":1,"id":1,"repeat":true,"refreshed":2,"called":3,"serving":true,"restarts":4,"unsettled":true,"failures":5,"failed":6,"error":"exit code 1","unreached":true}`
	g := NewWithT(t)
	read := func(text string) *workload.ReloadProgress {
		return ownedPod(g, "", map[string]string{v1alpha1.ReloadProgressAnnotation: text}).Reload
	}
	progress := &workload.ReloadProgress{
		Version: 1, ID: 1, Repeat: true, Refreshed: 2, Called: 3, Serving: true, Restarts: 4, Failures: 5, Failed: 6, Error: "exit code 1",
		Unsettled: true, Unreached: true,
	}
	g.Expect(read(golden)).To(Equal(progress))
	g.Expect(progress.String()).To(Equal(golden))
	for _, unreadable := range []string{"", "{", `{"v":2,"id":1}`, `{"v":1,"error":"` + strings.Repeat("x", 600) + `"}`} {
		g.Expect(read(unreadable)).To(BeNil())
	}
}

func TestAPodNamesWhatAHookCanReach(t *testing.T) {
	g := NewWithT(t)
	pod := ownedPod(g, `
  initContainers: [{name: setup, ports: [{name: gone, containerPort: 1}]}, {name: proxy, restartPolicy: Always, ports: [{name: admin, containerPort: 2}]}],
  containers: [{name: logs, ports: [{containerPort: 3}, {name: dns, containerPort: 4, protocol: UDP}]}, {name: app}]`,
		map[string]string{"kubectl.kubernetes.io/default-container": "app"})
	g.Expect(pod.Containers).To(Equal([]string{"app", "logs", "proxy"}))
	g.Expect(pod.Ports).To(Equal([]workload.Port{{Name: "admin", Number: 2}}))
}
