package volume_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// Whether each container starts was seen on a real node, with containerd and an image in which /var/run is a link to /run.
func TestAMountThatKeepsItsContainerFromStartingIsRefused(t *testing.T) {
	const (
		secret, empty = "secret: {secretName: s, optional: true}", "emptyDir: {}"
		none          = "{name: own, mountPath: /own}"
	)
	for _, test := range []struct {
		ownVolume, ownMount, pod, volume, mount string
		starts                                  bool
	}{
		{empty, none, "", secret, "mountPath: /run/secrets", false},
		{empty, none, "", secret, "mountPath: /run/", false},
		{empty, none, "automountServiceAccountToken: false", secret, "mountPath: /run/secrets", true},
		{empty, none, "", secret, "mountPath: /run/secrets/app", true},
		{empty, none, "", secret, "mountPath: /var/run/secrets", true},
		{empty, none, "", empty, "mountPath: /run/secrets", true},
		{empty, none, "", empty, "mountPath: /var/run/secrets, readOnly: true", false},
		{empty, "{name: own, mountPath: /d, readOnly: true}", "", secret, "mountPath: /d/s", false},
		{empty, "{name: own, mountPath: /d, readOnly: true}", "", secret, "mountPath: /data", true},
		{empty, "{name: own, mountPath: /d}", "", secret, "mountPath: /d/s", true},
		{secret, "{name: own, mountPath: /d/s}", "", empty, "mountPath: /d, readOnly: true", false},
		{secret, "{name: own, mountPath: /d}", "", secret, "mountPath: /d/s", true},
		{secret, "{name: own, mountPath: /d}", "", secret, "mountPath: /d/f, subPath: k", false},
		// This one rests on the init container making the directory.
		{empty, "{name: own, mountPath: /d, readOnly: true}", "initContainers: [{name: init, volumeMounts: [{name: own, mountPath: /d}]}]", secret, "mountPath: /d/s", true},
	} {
		g := NewWithT(t)
		var pod corev1.PodSpec
		var patch v1alpha1.VolumePatch
		g.Expect(yaml.UnmarshalStrict(fmt.Appendf(nil, "{volumes: [{name: own, %s}], containers: [{name: main, volumeMounts: [%s]}], %s}",
			test.ownVolume, test.ownMount, test.pod), &pod)).To(Succeed())
		g.Expect(yaml.UnmarshalStrict(fmt.Appendf(nil, "{volumes: [{name: v, %s}], mounts: [{name: v, %s}]}", test.volume, test.mount), &patch.Spec)).To(Succeed())
		step, wrote := newCluster(g, pod, 1).step(&patch)
		g.Expect(wrote).To(Equal(test.starts), "%+v: %s", test, step.Message)
		refused, injected := step.Reason == v1alpha1.ReasonRefused, len(newCluster(g, pod, 1).admit(nil, nil, &patch)) == 0
		g.Expect(refused).To(Equal(!test.starts), "%+v: %s", test, step.Message)
		g.Expect(injected).To(Equal(test.starts), "%+v", test)
	}
}
