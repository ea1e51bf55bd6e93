package volume_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

var _ = Describe("Canaries and freezes", func() {
	mounting := func(configMap string) string {
		return "volumes: [{name: v, configMap: {name: " + configMap + "}}], mounts: [{name: v, mountPath: /v}]"
	}

	It("lets a volume that crashes pods late reach one workload, and a good one all", func() {
		a := running(workload{Name: "a"}, workload{Name: "b"}, workload{Name: "c"})
		a.Apply(harness.ConfigMap("bad", "file: "+nodesim.CrashesLate))
		a.declare(mounting("bad"), "rollout: {canary: 1, bake: 4s, maxConcurrent: 3}")
		Eventually(a.reasons).Should(Equal(reasons{"a": "Baking", "b": "WaitingForCanary", "c": "WaitingForCanary"}))
		Eventually(a.reasons).Should(Equal(reasons{"a": "RolledBack", "b": "Halted", "c": "Halted"}))
		Expect(a.Rollouts()).To(HaveKey("a"))
		Expect(a.Rollouts()).To(HaveLen(1))

		a.declare(mounting("ca"), "rollout: {canary: 1, bake: 1s, maxConcurrent: 3}")
		a.rest()
		Expect(a.reasons()).To(HaveEach("Applied"))
	})

	It("holds a patch through a freeze, except where it is to go now", func() {
		a := running(workload{Name: "a"}, workload{Name: "b"})
		a.Freeze(time.Now().Add(time.Hour).Format(time.RFC3339))
		a.declare(mounting("ca"))
		a.await("Ready", "Frozen")
		Expect(a.Rollouts()).To(BeEmpty())
		a.MustKubectl("annotate", "deployment/a", "upkeep.dev/now="+time.Now().Format(time.RFC3339Nano))
		Eventually(a.reasons).Should(Equal(reasons{"a": "Applied", "b": "Frozen"}))
		a.Freeze("2001-01-01T00:00:00Z")
		a.expect(Equal(rollouts{"a": 1, "b": 1}))
	})

	It("keeps a now through a restart of the manager, but not for a later edit", func() {
		a := running(workload{Name: "a"})
		a.Freeze(time.Now().Add(time.Hour).Format(time.RFC3339))
		a.declare(mounting("ca"))
		a.await("Ready", "Frozen")
		harness.Manager.Kill()
		a.MustKubectl("annotate", "volumepatches", "--all", "upkeep.dev/now="+time.Now().Format(time.RFC3339Nano))
		time.Sleep(2 * time.Second) // Longer than one watch is allowed to be ahead of another.
		Expect(harness.Manager.Start()).To(Succeed())
		a.expect(Equal(rollouts{"a": 1}))

		a.declare("volumes: [{name: w, emptyDir: {}}], mounts: [{name: w, mountPath: /w}]")
		a.await("Ready", "Frozen")
		harness.RestartManager()
		harness.Reevaluate(a.patch)
		Expect(a.reasons()).To(Equal(reasons{"a": "Frozen"}))
	})
})
