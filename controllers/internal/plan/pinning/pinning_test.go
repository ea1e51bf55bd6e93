package pinning_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/pinning"
)

// The name for the value "one", as released: a template that an earlier release pinned names it.
const goldenName = "shop-pin-ad821f72298cff050769"

var (
	now    = time.Unix(1_900_000_000, 0)
	shop   = refs.Object{Kind: refs.ConfigMap, Name: "shop"}
	copied = refs.Object{Kind: refs.ConfigMap, Name: goldenName}
)

type catalog struct {
	sources, copies map[refs.Object]*config.Source
}

func (c catalog) Source(_ string, object refs.Object) *config.Source { return c.sources[object] }
func (c catalog) Copy(_ string, object refs.Object) *config.Source   { return c.copies[object] }
func (c catalog) Sources(_ string, kind refs.Kind) []*config.Source {
	return slices.DeleteFunc(slices.Collect(maps.Values(c.sources)), func(src *config.Source) bool { return src.Kind != kind })
}

func holding(value string, age time.Duration) *config.Source {
	return config.Of(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: shop.Name, CreationTimestamp: metav1.NewTime(now.Add(-age))},
		Data:       map[string]string{"a": value},
	}, time.Time{})
}

// namespace has the source shop with a value, and under goldenName a copy, if that is not nil.
func namespace(value string, stored *config.Source) (pinning.Copies, catalog) {
	c := catalog{map[refs.Object]*config.Source{shop: holding(value, time.Hour)}, map[refs.Object]*config.Source{}}
	if stored != nil {
		c.copies[copied] = stored
	}
	return pinning.Copies{Key: drift.DigestKey("key"), Catalog: c, Namespace: "team"}, c
}

func TestTheNameOfACopy(t *testing.T) {
	g, one := NewWithT(t), holding("one", 0)
	copies, c := namespace("one", nil)
	g.Expect(copies.NameFor(one)).To(Equal(goldenName))
	c.copies[copied] = one
	g.Expect(copies.NameFor(one)).To(Equal(goldenName))
	c.copies[copied] = holding("forged", 0)
	g.Expect(copies.NameFor(one)).To(Equal(goldenName + "-2"))
	g.Expect(copies.Value(pin.Pin{Source: shop, Copy: copied})).To(BeNil())

	copies.Key = drift.DigestKey("another")
	g.Expect(copies.Stored(pin.Pin{Source: shop, Copy: copied})).NotTo(BeNil(), "what a lost key named is taken on trust")
}

func TestSweep(t *testing.T) {
	old, expiring := holding("one", time.Hour), func(in time.Duration) pinning.Expiry { return pinning.Expiry{copied: now.Add(in)} }
	for name, test := range map[string]struct {
		source string
		stored *config.Source
		named  bool
		before pinning.Expiry
		// next is how soon the next sweep is due, if at all.
		next            time.Duration
		unused, missing bool
	}{
		"in use":                      {stored: old, named: true},
		"in use again, just in time":  {stored: old, named: true, before: expiring(-time.Second)},
		"just out of use":             {stored: holding("one", 0), before: pinning.Expiry{copied: {}}, next: 30 * time.Second},
		"unused when first seen":      {stored: old, next: 30 * time.Second},
		"restored before its user":    {stored: holding("one", time.Minute), next: 9 * time.Minute},
		"nearly expired":              {stored: old, before: expiring(time.Second), next: time.Second},
		"expired":                     {stored: old, before: expiring(0), unused: true},
		"someone else's":              {stored: holding("forged", time.Hour), before: expiring(0)},
		"deleted while in use":        {source: "one", named: true, missing: true},
		"deleted, and its value gone": {source: "two", named: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, named := NewWithT(t), sets.New[refs.Object]()
			if test.named {
				named.Insert(copied)
			}
			copies, c := namespace(test.source, test.stored)
			sweep := copies.Sweep(c.copies, named, test.before, now)
			g.Expect(max(0, sweep.Next.Sub(now))).To(Equal(test.next))
			g.Expect(slices.Contains(sweep.Unused, copied)).To(Equal(test.unused))
			g.Expect(slices.Contains(sweep.Missing, pin.Pin{Source: shop, Copy: copied})).To(Equal(test.missing))
		})
	}
}

func TestRewrite(t *testing.T) {
	for name, test := range map[string]struct {
		names, key string
		lapsed     bool
		stored     *config.Source
		want       string
	}{
		"a new pod":                          {"shop", "a", false, holding("one", 0), goldenName},
		"no copy":                            {"shop", "a", false, nil, "shop"},
		"a key that only the source has":     {"shop", "b", false, holding("one", 0), "shop"},
		"pins that are not in force":         {"shop", "a", true, holding("one", 0), "shop"},
		"a restored pod":                     {goldenName, "a", true, holding("one", 0), goldenName},
		"a restored pod, whose copy is lost": {goldenName, "a", false, nil, "shop"},
	} {
		ref := &corev1.ConfigMapKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: test.names}, Key: test.key}
		spec := &corev1.PodSpec{Containers: []corev1.Container{{Env: []corev1.EnvVar{{Name: "A", ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: ref}}}}}}
		pinning.Rewrite(spec, pin.Pins{}.With(shop, goldenName),
			func(refs.Object) bool { return !test.lapsed }, func(pin.Pin) *config.Source { return test.stored })
		NewWithT(t).Expect(ref.Name).To(Equal(test.want), name)
	}
}
