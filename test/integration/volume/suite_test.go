package volume_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

func TestVolume(t *testing.T) {
	harness.Run(t, harness.Options{
		Manifests:   []string{"test/testdata/rollouts.yaml"},
		ManagerArgs: []string{"--workload-kind=rollouts.argoproj.io=spec.template"},
	})
}

type (
	workload = harness.Workload
	rollouts = map[string]int
	reasons  = map[string]string
)

var documents = harness.Documents

const (
	everything = "targets: [{selector: {}}]"
	bundle     = "volumes: [{name: ca, configMap: {name: ca}}], mounts: [{name: ca, mountPath: /etc/ca}]"
	scratch    = "volumes: [{name: scratch, emptyDir: {}}], mounts: [{name: scratch, mountPath: /scratch}]"
	// unmountable passes every check, and keeps each pod that has it from becoming ready.
	unmountable = "volumes: [{name: nfs, nfs: {server: unreachable, path: /}}], mounts: [{name: nfs, mountPath: /nfs}]"
)

// owning has a volume of its own at /opt.
func owning(name string) workload {
	return workload{Name: name, Pod: "volumes: [{name: own, emptyDir: {}}]", Container: "volumeMounts: [{name: own, mountPath: /opt}]"}
}

func claim(name, mode string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {accessModes: [%s], resources: {requests: {storage: 1Gi}}}}", name, mode)
}

// app is a namespace with the ConfigMap "ca" and the VolumePatch "patch".
type app struct {
	harness.Namespace
	patch *v1alpha1.VolumePatch
}

func running(workloads ...workload) app {
	GinkgoHelper()
	ns := harness.NewNamespace()
	ns.Run(harness.ConfigMap("ca", "ca.crt: trusted"), workloads...)
	return app{ns, &v1alpha1.VolumePatch{ObjectMeta: ns.Meta("patch")}}
}

// named is the same namespace, with another patch.
func (a app) named(name string) app {
	return app{a.Namespace, &v1alpha1.VolumePatch{ObjectMeta: a.Meta(name)}}
}

// declare applies the patch. It targets everything unless the spec says otherwise.
func (a app) declare(spec ...string) {
	GinkgoHelper()
	if !strings.Contains(strings.Join(spec, ""), "targets:") {
		spec = append(spec, everything)
	}
	a.Apply(harness.Policy("VolumePatch", a.patch.Name, spec...))
}

// rest waits for Ready, after an edit of the patch or while it is not Ready, and then for every rollout to end.
func (a app) rest() {
	GinkgoHelper()
	harness.AwaitReady(a.patch)
	a.AwaitRolledOut()
}

// expect waits until the Deployments have had the wanted rollouts so far, and shows that no more follow.
func (a app) expect(want OmegaMatcher) {
	GinkgoHelper()
	harness.AwaitOutcome(a.patch, a.SettledRollouts, want)
}

func (a app) remove() {
	GinkgoHelper()
	a.MustKubectl("delete", "volumepatch", a.patch.Name, "--timeout=2m")
}

func (a app) reasons() reasons {
	GinkgoHelper()
	return harness.Reasons(a.patch)
}

func (a app) await(conditionType, reason string) string {
	GinkgoHelper()
	return harness.Await(a.patch, conditionType, reason)
}

// volumes names those of a Deployment's template.
func (a app) volumes(name string) (names []string) {
	GinkgoHelper()
	for _, volume := range a.PodSpec(name).Volumes {
		names = append(names, volume.Name)
	}
	return names
}

// mounted is the volume that each pod of a workload has at a path, or "".
func (a app) mounted(name, path string) (volumes []string) {
	GinkgoHelper()
	for _, pod := range a.Pods("app=" + name) {
		volumes = append(volumes, pod.Started.Mounts[path])
	}
	return volumes
}
