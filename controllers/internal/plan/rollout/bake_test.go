package rollout_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// baking is a rollout whose one pod has just become available, and has to stay so for a minute.
func baking(t *testing.T) *followed {
	f := begin(t, 1, 1)
	f.limits.Bake = time.Minute
	f.pods = []workload.Pod{{Name: "web-1", Created: f.now, Ready: true, Available: true, ReadySince: f.now}}
	f.Expect(f.after(5*time.Second, 1, 1, 1)).To(And(HaveField("Reason", "Baking"), HaveField("HoldsSlot", true)))
	return f
}

func TestABakeOutlastsTheGenerationThatItsOwnRecordMakes(t *testing.T) {
	f := baking(t)
	f.Observed = false
	f.Expect(f.after(time.Second, 1, 1, 1).Reason).To(Equal("Baking"))
	f.Expect(f.after(time.Minute, 1, 1, 1).Reason).To(Equal("Rolling"), "its status may be about another template")
	f.Observed = true
	f.Expect(f.after(0, 1, 1, 1).Reason).To(BeEmpty())
}

func TestWhatSpoilsABake(t *testing.T) {
	f := baking(t)
	f.now = f.now.Add(59 * time.Second)
	f.crash(1, true)
	f.Expect(f.after(0, 1, 1, 1).Message).To(ContainSubstring("in its bake, container main of pod web-1 exited with code 3"))
	f.Expect(f.progress.HasFailed()).To(BeTrue())

	f = baking(t)
	f.pods[0].Ready, f.pods[0].Available = false, false
	f.Expect(f.after(time.Second, 1, 1, 0).Message).To(ContainSubstring("pod web-1 stopped being ready"))
}

func TestADrainedPodOnlyMakesTheBakeBeginAgain(t *testing.T) {
	f := baking(t)
	f.pods = []workload.Pod{{Name: "web-2", Created: f.now.Add(50 * time.Second)}}
	f.Expect(f.after(50*time.Second, 1, 1, 0).Reason).To(Equal("Rolling"))
	f.pods[0].Ready, f.pods[0].Available = true, true
	f.Expect(f.after(20*time.Second, 1, 1, 1).Reason).To(Equal("Baking"))
	f.Expect(f.after(time.Minute, 1, 1, 1).Reason).To(BeEmpty())
}

func TestAFailedRolloutDoesNotBeginABakeThatWouldFailAtOnce(t *testing.T) {
	f := baking(t)
	well := f.pods[0]
	well.ReadySince = f.now.Add(-time.Hour)
	f.crash(1, false)
	f.pods = append(f.pods, well, well) // Enough of them serve.
	for range 3 {
		f.after(0, 3, 3, 2)
		f.Expect(f.progress.Phase).To(Equal(rollout.Failed), "each change of phase is a write")
	}
}
