package refs_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

func TestWhatContainersConsume(t *testing.T) {
	const whole = "volumes: [{name: v, configMap: {name: c}}]\n"
	const items = "volumes: [{name: v, secret: {secretName: s, items: [{key: a, path: dir/a}, {key: b, path: dirty}]}}]\n"
	for name, test := range map[string]struct {
		spec string
		want []string
	}{
		"env": {
			"containers: [{env: [{valueFrom: {secretKeyRef: {name: s, key: k}}}, {value: x}]}]",
			[]string{"Secret/s k env required"},
		},
		"optional envFrom in an init container": {
			"initContainers: [{envFrom: [{configMapRef: {name: c, optional: true}}]}]",
			[]string{"ConfigMap/c  envFrom optional"},
		},
		"whole volume":          {whole + "containers: [{volumeMounts: [{name: v}]}]", []string{"ConfigMap/c  volume required"}},
		"volume nobody mounts":  {whole + "containers: [{}]", nil},
		"subPath picks one key": {whole + "containers: [{volumeMounts: [{name: v, subPath: ./k}]}]", []string{"ConfigMap/c k subPath optional"}},
		"subPathExpr may be any": {
			whole + "containers: [{volumeMounts: [{name: v, subPathExpr: $(X)}]}]",
			[]string{"ConfigMap/c  subPath required"},
		},
		"init container": {
			whole + "initContainers: [{volumeMounts: [{name: v}]}]",
			[]string{"ConfigMap/c  volume of an init container required"},
		},
		"sidecar": {
			whole + "initContainers: [{restartPolicy: Always, volumeMounts: [{name: v}]}]",
			[]string{"ConfigMap/c  volume required"},
		},
		"items": {
			items + "containers: [{volumeMounts: [{name: v}]}]",
			[]string{"Secret/s a volume required", "Secret/s b volume required"},
		},
		"subPath to a folder of items": {items + "containers: [{volumeMounts: [{name: v, subPath: dir}]}]", []string{"Secret/s a subPath required"}},
		"projected": {
			"volumes: [{name: v, projected: {sources: [{configMap: {name: c}}, {secret: {name: s, items: [{key: k, path: p}]}}]}}]\n" +
				"containers: [{volumeMounts: [{name: v}]}]",
			[]string{"ConfigMap/c  volume required", "Secret/s k volume required"},
		},
		"secrets store": {
			"volumes: [{name: v, csi: {driver: secrets-store.csi.k8s.io, volumeAttributes: {secretProviderClass: vault}}}]\n" +
				"containers: [{volumeMounts: [{name: v}]}]",
			[]string{"SecretProviderClass/vault  volume optional"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var spec corev1.PodSpec
			g.Expect(yaml.UnmarshalStrict([]byte(test.spec), &spec)).To(Succeed())
			var got []string
			for _, use := range refs.Of(&spec) {
				if use.Via != refs.Named {
					need := map[bool]string{true: "required", false: "optional"}[use.Required]
					got = append(got, fmt.Sprintf("%s %s %s %s", use.Object, use.Key, use.Via, need))
				}
			}
			g.Expect(got).To(Equal(test.want))
		})
	}
}
