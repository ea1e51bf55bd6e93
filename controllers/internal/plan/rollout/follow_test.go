package rollout_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// followed is one rollout under the default limits.
type followed struct {
	*WithT
	workload.Workload
	pods     []workload.Pod
	now      time.Time
	limits   rollout.Limits
	progress *rollout.Rollout
	timer    rollout.Timer
}

func begin(t *testing.T, desired, available int32) *followed {
	f := &followed{WithT: NewWithT(t), now: time.Unix(1e9, 0), limits: rollout.LimitsOf(v1alpha1.Pacing{}, "")}
	f.Status = workload.Status{Observed: true, Desired: desired, Total: desired, Updated: desired, Available: available}
	f.progress = f.delivery().Begin(rollout.Template, f.now, 0)
	return f
}

func (f *followed) delivery() *rollout.Delivery {
	pods := func() *workload.Pods { return &workload.Pods{Items: f.pods} }
	view := rollout.View{Workload: &f.Workload, Pods: pods, WatchedPods: pods, Now: f.now}
	return &rollout.Delivery{View: view, Limits: f.limits, Rollout: f.progress, What: "it", TemplateHash: f.TemplateHash}
}

// after gives the workload new counts. The reason of its result is empty once the rollout is complete.
func (f *followed) after(wait time.Duration, total, updated, available int32) rollout.Result {
	f.now, f.Total, f.Updated, f.Available = f.now.Add(wait), total, updated, available
	result := f.delivery().Follow(&f.timer)
	f.progress = result.Rollout
	return result
}

// crash makes its one pod a new one whose container has lasted 20 seconds, and is backing off or has just started again.
func (f *followed) crash(restarts int32, running bool) {
	f.pods = []workload.Pod{{Name: "web-1", Created: time.Unix(1e9, 0), Ready: running, Available: running, ReadySince: f.now}}
	if f.pods[0].Crash = (&workload.Crash{Container: "main", ExitCode: 3, Restarts: restarts, Lasted: 20 * time.Second}); running {
		f.pods[0].Crash.RunningSince = f.now
	}
}

func TestTimeoutRunsFromTheLastRealProgress(t *testing.T) {
	f := begin(t, 3, 3)
	f.Expect(f.after(0, 4, 1, 3).HoldsSlot).To(BeTrue())
	f.Expect(f.after(9*time.Minute, 4, 2, 3).Reason).To(Equal("Rolling"))
	f.Expect(f.after(4*time.Minute, 4, 2, 2).Reason).To(Equal("Rolling"))
	f.Expect(f.after(4*time.Minute, 4, 2, 3).Reason).To(Equal("Rolling"), "a pod that comes back is no progress")
	failed := f.after(2*time.Minute, 4, 2, 3)
	f.Expect(failed.Reason).To(Equal("RolloutFailed"))
	f.Expect(failed.HoldsSlot).To(BeFalse())
	f.Expect(f.after(time.Hour, 3, 3, 3).Reason).To(BeEmpty(), "it may still recover")
	f.Expect(f.progress.HasFailed()).To(BeFalse())
}

func TestAsManyPodsAsBeforeAreEnough(t *testing.T) {
	f := begin(t, 4, 3)
	f.Expect(f.after(0, 4, 4, 2).HoldsSlot).To(BeTrue())
	f.Expect(f.after(0, 4, 4, 3).Reason).To(BeEmpty())

	f = begin(t, 4, 0)
	f.Expect(f.after(0, 4, 4, 0)).To(And(HaveField("Reason", "Rolling"), HaveField("HoldsSlot", false)))
	f.Expect(f.after(time.Hour, 4, 4, 0).Reason).To(Equal("AlreadyUnhealthy"))
}

func TestScalingDownCausesNoFailure(t *testing.T) {
	f := begin(t, 30, 30)
	f.after(0, 31, 15, 30)
	f.Desired = 16
	for updated := int32(8); updated <= 16; updated++ {
		f.Expect(f.after(4*time.Minute, 17, updated, 16).Reason).To(Equal("Rolling"), "at %d", updated)
	}
	f.Expect(f.after(time.Minute, 16, 16, 16).Reason).To(BeEmpty())
}

func TestScalingHidesNoFailure(t *testing.T) {
	f := begin(t, 10, 10)
	f.after(0, 13, 5, 8)
	for _, desired := range []int32{20, 4, 40, 4} {
		f.Desired = desired
		f.Expect(f.after(2*time.Minute, desired*5/4, desired/2, desired*3/4).Reason).To(Equal("Rolling"))
	}
	f.Expect(f.after(2*time.Minute, 5, 2, 3).Reason).To(Equal("RolloutFailed"))
	f.Desired = 0
	f.Expect(f.after(time.Second, 2, 2, 0).Reason).To(Equal("RolloutFailed"), "its pods are still going")
	f.Expect(f.after(time.Minute, 0, 0, 0).Reason).To(Equal("RolloutFailed"))
}

func TestPodsThatAreRefusedFailAfterThirtySecondsWithNothingElseHappening(t *testing.T) {
	f := begin(t, 2, 2)
	f.ReplicaFailure = "exceeded quota"
	f.after(0, 2, 0, 2)
	f.pods = []workload.Pod{{Created: f.now}}
	f.Expect(f.after(20*time.Second, 2, 1, 1).Reason).To(Equal("Rolling"))
	f.Expect(f.after(time.Minute, 2, 1, 1).Reason).To(Equal("Rolling"), "a new pod is starting")
	f.pods = nil
	f.Expect(f.after(0, 2, 1, 2).RecheckAt).To(Equal(f.now.Add(30 * time.Second)))
	f.Expect(f.after(30*time.Second, 2, 1, 2).Message).To(ContainSubstring("its pods cannot be created: exceeded quota"))
}

func TestACrashLoopFailsAtMaxRestarts(t *testing.T) {
	for maxRestarts, want := range map[int32]string{3: "RolloutFailed", 4: "Rolling", 0: "Rolling"} {
		f := begin(t, 1, 1)
		f.limits.MaxRestarts = maxRestarts
		f.crash(3, true)
		result := f.after(time.Second, 1, 1, 1)
		f.Expect(result.Reason).To(Equal(want))
		f.Expect(result.Message).To(ContainSubstring("container main of pod web-1 exited with code 3 (restarts: 3)"))
	}
}

func TestOnlyTheRolloutsOwnPodsCanFailIt(t *testing.T) {
	for name, edit := range map[string]func(*workload.Pod){
		"outdated":    func(pod *workload.Pod) { pod.Outdated = true },
		"older":       func(pod *workload.Pod) { pod.Created = pod.Created.Add(-time.Hour) },
		"terminating": func(pod *workload.Pod) { pod.Terminating = true },
		"recovered":   func(pod *workload.Pod) { pod.Crash.RunningSince = pod.Crash.RunningSince.Add(-time.Minute) },
	} {
		f := begin(t, 2, 2)
		f.crash(50, true)
		edit(&f.pods[0])
		f.Expect(f.after(0, 3, 1, 2).Reason).To(Equal("Rolling"), name)
	}
}

func TestALateFailure(t *testing.T) {
	f := begin(t, 1, 1)
	f.Expect(f.after(time.Second, 1, 1, 1).Reason).To(BeEmpty())
	f.crash(1, true)
	f.Expect(f.after(20*time.Second, 1, 1, 1)).To(And(HaveField("Reason", "Rolling"), HaveField("HoldsSlot", true)))
	f.crash(3, true)
	f.Expect(f.after(time.Second, 1, 1, 1).Reason).To(Equal("RolloutFailed"))

	f.pods = []workload.Pod{{Created: f.now, Ready: true, Available: true, ReadySince: f.now}}
	f.Expect(f.after(19*time.Second, 1, 1, 1).Reason).To(Equal("RolloutFailed"), "a fresh pod has proved nothing yet")
	f.Expect(f.after(21*time.Second, 1, 1, 1).Reason).To(BeEmpty())
}

func TestWhatIsNoLateFailure(t *testing.T) {
	for name, edit := range map[string]func(*followed){
		"after five minutes":        func(f *followed) { f.now = f.now.Add(5 * time.Minute) },
		"of the owner's next image": func(f *followed) { f.TemplateID = "next" },
		"of the pod that was down before": func(f *followed) {
			f.pods, f.Available = append(f.pods, workload.Pod{Available: true}), 1
		},
	} {
		f := begin(t, 2, 1)
		f.after(time.Second, 2, 2, 1)
		f.crash(3, false)
		f.Available = 0
		edit(f)
		f.Expect(f.after(0, 2, 2, f.Available).Reason).To(BeEmpty(), name)
	}
}

func TestTheWorkloadsOwnControllerIsHeard(t *testing.T) {
	f := begin(t, 4, 4)
	f.GaveUp, f.GaveUpAt = "timed out", f.now.Add(-time.Hour)
	f.Expect(f.after(0, 5, 1, 4).Reason).To(Equal("Rolling"), "that was an earlier rollout")
	f.AtStep = true
	f.Expect(f.after(time.Hour, 5, 1, 5)).To(And(HaveField("Reason", "Paused"), HaveField("HoldsSlot", true)))
	f.AtStep = false
	f.Expect(f.after(time.Hour, 5, 1, 5).Reason).To(Equal("Rolling"), "the clock had stopped")
	f.GaveUpAt = f.now
	f.Expect(f.after(0, 5, 1, 5).Message).To(ContainSubstring("its controller has given up: timed out"))
}

func TestEvictionsGoOnBesideAPodThatIsDown(t *testing.T) {
	f := begin(t, 3, 2)
	old, fresh := f.now.Add(-time.Hour), f.now.Add(time.Second)
	f.pods = []workload.Pod{
		{UID: "a", Created: old, Ready: true, Available: true}, {UID: "b", Created: old, Ready: true, Available: true}, {UID: "down", Created: old},
	}
	f.progress = nil
	f.progress = f.delivery().Begin(rollout.Evict, f.now, 0)
	f.Expect(f.after(0, 3, 3, 2).Remove).To(BeNil(), "the pods are recorded first")
	f.Expect(f.after(0, 3, 3, 2).Remove).To(HaveField("Pod.UID", BeEquivalentTo("down")))
	f.pods[2] = workload.Pod{Created: fresh}
	f.Expect(f.after(0, 3, 3, 2).Remove).To(HaveField("Pod.UID", BeEquivalentTo("a")))
	f.pods[0] = workload.Pod{Created: fresh}
	f.Expect(f.after(0, 3, 3, 1).Remove).To(BeNil(), "fewer serve than before")
	f.pods[0].Available = true
	f.Expect(f.after(0, 3, 3, 2).Remove).To(HaveField("Pod.UID", BeEquivalentTo("b")))
	f.pods[1] = f.pods[0]
	f.Expect(f.after(0, 3, 3, 2).Reason).To(BeEmpty())
}
