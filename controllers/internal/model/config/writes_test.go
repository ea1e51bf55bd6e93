package config_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/controllers/internal/model/config"
)

func at(second int64) time.Time { return time.Unix(second, 0) }

func owning(manager string, second int64, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{Manager: manager, Time: &metav1.Time{Time: at(second)}, FieldsV1: metav1.NewFieldsV1(fields)}
}

func TestWritesAreKnownByKey(t *testing.T) {
	g := NewWithT(t)
	object := &corev1.ConfigMap{Data: map[string]string{"a": "1", "b": "1"}, ObjectMeta: metav1.ObjectMeta{
		CreationTimestamp: metav1.NewTime(at(10)),
		ManagedFields: []metav1.ManagedFieldsEntry{
			owning("helm", 10, `{"f:data":{".":{},"f:a":{}}}`), owning("editor", 20, `{"f:data":{"f:b":{}}}`),
			owning("labeller", 30, `{"f:metadata":{"f:labels":{"f:a":{}}}}`),
		},
	}}
	first := config.Of(object, at(40))
	config.Inherit(nil, first)
	g.Expect([]time.Time{first.WrittenAt("a"), first.WrittenAt("b"), first.WrittenAt("")}).To(Equal([]time.Time{at(10), at(20), at(20)}))

	object.Data = map[string]string{"b": "1", "c": "1"}
	object.ManagedFields = []metav1.ManagedFieldsEntry{owning("editor", 50, `{"f:data":{"f:b":{},"f:c":{}}}`)}
	second := config.Of(object, at(51))
	config.Inherit(first, second)
	g.Expect(second.Writes).To(Equal([]config.Write{
		{Key: "a", At: at(51), Seen: at(51)}, {Key: "b", Manager: "editor", At: at(20)}, {Key: "c", Manager: "editor", At: at(50), Seen: at(51)},
	}))
}

func TestAStatusThatPassesToTheNextPodIsNoRotation(t *testing.T) {
	g := NewWithT(t)
	mounted := func(owner, version string) *config.Mounted {
		var status unstructured.Unstructured
		g.Expect(yaml.Unmarshal([]byte("{apiVersion: v1, kind: Status, metadata: {generation: 2, ownerReferences: [{uid: "+owner+"}]}, "+
			"status: {objects: [{id: password, version: "+version+"}]}}"), &status)).To(Succeed())
		status.SetCreationTimestamp(metav1.NewTime(at(10)))
		status.SetManagedFields([]metav1.ManagedFieldsEntry{owning("driver", 100, "{}")})
		return config.MountedOf(&status, at(200))
	}
	found := mounted("first", "v1")
	g.Expect(found.FirstMountOf(at(98), at(101))).To(BeTrue())
	g.Expect(found.FirstMountOf(at(50), at(52))).To(BeFalse(), "it was written long after that pod started")
	g.Expect(found.FirstMountOf(at(9), at(99))).To(BeFalse(), "it is the first pod's own")

	for owner, rotated := range map[string]bool{"first": true, "next": false} {
		next := mounted(owner, "v2")
		config.InheritMounted(found, next)
		g.Expect(next.Rotated && !next.FirstMountOf(at(98), at(101))).To(Equal(rotated))
	}
}
