package pin_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// These are version 1. Every later release must take them as they are.
const (
	goldenName = "shop-pin-0a1b00112233445566ff"
	goldenPins = `{"v":1,"copies":{"ConfigMap/shop":"` + goldenName + `"},"spec":"hash","restartedAt":"2030-01-01T00:00:00Z"}`
	goldenCopy = `{"metadata": {"name": "` + goldenName + `", "namespace": "team", "labels": {"upkeep.dev/pin": "1"},
	  "annotations": {"upkeep.dev/pin-of": "shop"}}, "immutable": true, "data": {"a": "one"}, "binaryData": {"b": "AAE="}}`
)

var (
	shop = refs.Object{Kind: refs.ConfigMap, Name: "shop"}
	id   = pin.ID{Key: "0a1b", Data: "00112233445566ff"}
)

func TestPinsAreAsReleased(t *testing.T) {
	g, pins := NewWithT(t), pin.Pins{Spec: "hash", RestartedAt: "2030-01-01T00:00:00Z"}.With(shop, id.Names("shop")[0])
	g.Expect(pins.String()).To(Equal(goldenPins))
	g.Expect(pin.Parse(goldenPins).All()).To(ConsistOf(pin.Pin{Source: shop, Copy: refs.Object{Kind: refs.ConfigMap, Name: goldenName}}))
}

func TestACopyIsAsReleased(t *testing.T) {
	g, tracked := NewWithT(t), map[string]string{"app.kubernetes.io/instance": "shop"}
	copied := pin.NewCopy(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "shop", Labels: tracked, Annotations: tracked, Finalizers: []string{"a"}},
		Data:       map[string]string{"a": "one"}, BinaryData: map[string][]byte{"b": {0, 1}},
	}, goldenName)
	g.Expect(json.Marshal(copied)).To(MatchJSON(goldenCopy))
	g.Expect(pin.CopyOf(copied, time.Time{}).Object).To(Equal(shop))
}

func TestWhatIsNoCopy(t *testing.T) {
	for name, spoil := range map[string]func(*corev1.ConfigMap){
		"mutable":         func(c *corev1.ConfigMap) { c.Immutable = nil },
		"no label":        func(c *corev1.ConfigMap) { c.Labels = nil },
		"a later version": func(c *corev1.ConfigMap) { c.Labels["upkeep.dev/pin"] = "2" },
		"no source":       func(c *corev1.ConfigMap) { c.Annotations = nil },
		"another name":    func(c *corev1.ConfigMap) { c.Name = "shop-pin-code" },
	} {
		g, object := NewWithT(t), &corev1.ConfigMap{}
		g.Expect(json.Unmarshal([]byte(goldenCopy), object)).To(Succeed())
		spoil(object)
		g.Expect(pin.CopyOf(object, time.Time{})).To(BeNil(), name)
	}
}

func TestEverySourceHasValidNamesForItsCopies(t *testing.T) {
	g := NewWithT(t)
	for _, source := range []string{"a", strings.Repeat("a", 253), strings.Repeat("a", 39) + ".b", strings.Repeat("a", 38) + "--b", goldenName} {
		for _, name := range id.Names(source) {
			g.Expect(validation.IsDNS1123Subdomain(name)).To(BeEmpty())
			g.Expect(pin.IDOf(name)).To(Equal(id))
		}
	}
}

func TestPinsThatCannotBeFollowed(t *testing.T) {
	var many pin.Pins
	for i := range 1000 {
		many = many.With(refs.Object{Kind: refs.ConfigMap, Name: fmt.Sprint(i)}, goldenName)
	}
	for name, text := range map[string]string{
		"no JSON":          "pins",
		"a later version":  strings.Replace(goldenPins, `"v":1`, `"v":2`, 1),
		"any other object": strings.Replace(goldenPins, goldenName, "admin-password", 1),
		"a claim":          strings.Replace(goldenPins, "ConfigMap", "PersistentVolumeClaim", 1),
		"too many":         many.String(),
	} {
		NewWithT(t).Expect(pin.Parse(text).All()).To(BeEmpty(), name)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(goldenPins)
	f.Add(`{"v":1,"copies":{"/":"","Secret/":"-pin-00000000000000000000-9"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		pins := pin.Parse(text)
		for _, p := range pins.All() {
			NewWithT(t).Expect(pin.IsCopyName(p.Copy.Name)).To(BeTrue())
		}
		NewWithT(t).Expect(pin.Parse(pins.String()).All()).To(Equal(pins.All()))
	})
}
