package prune_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("deletes nothing in a freeze, until it ends or the PruneSet is to go now", func() {
	a := newApp()
	version := func(v string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: v" + v + ", labels: {app: shop, version: '" + v + "'}}}"
	}
	left := func() string {
		return a.MustKubectl("get", "configmaps", "-l=app=shop", "-o=jsonpath={.items[*].metadata.name}")
	}
	a.Freeze("soon")
	a.apply(version("1"), version("2"))
	a.declare("2", "ConfigMap", "versionLabel: version")
	Expect(a.await("Stalled", "Frozen")).To(ContainSubstring("which is not a time"))
	a.Freeze(time.Now().Add(time.Hour).Format(time.RFC3339))
	a.await("Ready", "Frozen")
	Expect(left()).To(Equal("v1 v2"))
	a.MustKubectl("annotate", "pruneset/shop", "upkeep.dev/now="+time.Now().Format(time.RFC3339Nano))
	Eventually(left).Should(Equal("v2"))

	time.Sleep(time.Second) // The ledger counts whole seconds.
	a.apply(version("3"))
	a.declare("3", "ConfigMap", "versionLabel: version")
	a.expect(Equal(map[string]string{"ConfigMap/v2": "Frozen"}))
	a.Freeze(time.Now().Add(2 * time.Second).Format(time.RFC3339))
	Eventually(left).Should(Equal("v3"))
})
