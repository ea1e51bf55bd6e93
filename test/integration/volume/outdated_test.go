package volume_test

import (
	"net/http"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = Describe("A patch that may be outdated", func() {
	const reading = "GET volumepatches/patch"

	It("is not applied if it has been edited since it was planned", func() {
		a := running(workload{Name: "web"})
		edited := a.Once(reading, func(harness.Call) int {
			a.declare(bundle)
			return 0
		})
		a.declare(scratch)
		Eventually(edited).Should(BeClosed())
		a.expect(Equal(rollouts{"web": 1}))
		Expect(a.volumes("web")).To(ConsistOf("ca"))
	})

	It("waits while it cannot be read", func() {
		a := running(workload{Name: "web"})
		var refusals atomic.Int64
		var readable atomic.Bool
		a.Intercept(func(c harness.Call) int {
			if c.Is != reading || readable.Load() {
				return 0
			}
			refusals.Add(1)
			return http.StatusInternalServerError
		})
		a.declare(scratch)
		Eventually(refusals.Load).Should(BeNumerically(">", 1))
		Expect(a.volumes("web")).To(BeEmpty())
		readable.Store(true)
		a.expect(Equal(rollouts{"web": 1}))
	})
})
