package rollout

import (
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Cause is why a rollout has failed.
type Cause string

// The causes that are evidence against a change: something that a pod did while it had it.
const (
	Crashed     Cause = "Crashed"
	Unready     Cause = "Unready"
	HookFailed  Cause = "HookFailed"
	CheckFailed Cause = "CheckFailed"
)

// The causes that say nothing about a change.
const (
	// NoProgress is a timeout with no pod to show for it: none was scheduled, pulled or mounted, or its node was lost.
	NoProgress Cause = "NoProgress"
	// Refused is a quota, or admission.
	Refused       Cause = "Refused"
	GaveUp        Cause = "GaveUp"
	HookUnreached Cause = "HookUnreached"
	// RolledBack is kubectl rollout undo.
	RolledBack Cause = "RolledBack"
	// Interrupted means that pods were failing, and were taken away before a verdict.
	Interrupted Cause = "Interrupted"
)

// IsEvidence reports whether pods that had the change showed the failure.
func (c Cause) IsEvidence() bool {
	return c == Crashed || c == Unready || c == HookFailed || c == CheckFailed
}

// Failure is how a rollout has failed. It has not if there is no Cause.
type Failure struct {
	Cause Cause `json:"cause,omitempty"`
	// Text is for people.
	Text string `json:"failure,omitempty"`
	// StableSeconds is how long pods must have been ready to count as a recovery. Each new pod of a change that crashes
	// after a while is ready at first.
	StableSeconds int32 `json:"stableSeconds,omitempty"`
}

// Case is all that bears on whether a failure is a source's fault.
type Case struct {
	Failure
	// Late means that the rollout had completed. Edited means that the workload's config has been edited again since.
	Late, Edited bool
	// HealthyFor is as in Rollout. KnowsOldValue means that it is on record which value the pods had then.
	HealthyFor                     int32
	KnowsOldValue, TemplateChanged bool
	// Renewed means that the source was rolled back, and that the writer of the value that failed then has written this one too.
	Renewed bool
}

// Blame is the one function that decides whether a source is rolled back, for every method, and again as evidence arrives.
// It returns what is missing, to follow "since", or "" if the source is to blame. Any other failure only halts.
func Blame(c Case) string {
	switch {
	// 1. Pods that have the new value have failed on it.
	case c.Cause == HookUnreached:
		return "the hook could not be reached, so the config may not be to blame"
	case !c.Cause.IsEvidence():
		return "no pod has been seen to fail on it, so the config may not be to blame"

	// 2. The same pod template was healthy on the old value.
	case c.Late:
		return "its rollout had completed; rollout.bake sets how long one is watched"
	case c.TemplateChanged:
		return "the pod template changed too, so the config may not be to blame"
	case c.HealthyFor <= c.secondsToShow():
		return "this pod template had not been seen to run well on the old value, so the config may not be to blame"
	case !c.KnowsOldValue:
		return "it is not known on which value its pods last ran well"

	// 3. Nobody is at work on it.
	case c.Renewed:
		return "its writer's value before this one was rolled back too, and an issuer would go on for ever"
	case c.Edited:
		return "its config has been edited since, which may be the fix"
	}
	return ""
}

// worse returns the first failure that is evidence, or else the first that there is.
func worse(f Failure, others ...Failure) Failure {
	for _, other := range others {
		if other.Cause != "" && (f.Cause == "" || other.Cause.IsEvidence() && !f.Cause.IsEvidence()) {
			other.StableSeconds = max(other.StableSeconds, f.StableSeconds)
			f = other
		}
	}
	return f
}

func (f Failure) after(words string) Failure {
	f.Text = words + f.Text
	return f
}

// secondsToShow is for how long pods ran before they failed. It undoes workload.StableAfter, which has a floor.
func (f Failure) secondsToShow() int32 {
	if f.stableFor() <= workload.StableAfter(0) {
		return 0
	}
	return f.StableSeconds / 2
}

func (f Failure) stableFor() time.Duration { return time.Duration(f.StableSeconds) * time.Second }

func crashOf(pod *workload.Pod) Failure {
	return Failure{Cause: Crashed, Text: pod.DescribeCrash(), StableSeconds: int32(workload.StableAfter(pod.Crash.Lasted) / time.Second)}
}

// failureOf is for a pod that is in a crash loop or fails its readiness probe.
func failureOf(pod *workload.Pod, now time.Time) Failure {
	if pod.CrashLooping(now) {
		return crashOf(pod)
	}
	return Failure{Cause: Unready, Text: "pod " + pod.Name + " runs, but has not passed its readiness probe"}
}

// causeOfUnready tells a failed probe from a lost node.
func causeOfUnready(pod *workload.Pod) Cause {
	if pod.UnreadySince.IsZero() {
		return NoProgress
	}
	return Unready
}

// CrashBeforeItsTurn finds a container that started after a change was made, and so has it, and that crashes. The failure is
// evidence only once it would fail a rollout.
func CrashBeforeItsTurn(pod *workload.Pod, changed, now time.Time, limits Limits) Failure {
	if limits.MaxRestarts == 0 || !pod.CrashLooping(now) || !pod.Crash.Started.After(changed) {
		return Failure{}
	}
	failure := crashOf(pod)
	if pod.Crash.Restarts < limits.MaxRestarts {
		failure.Cause = Interrupted
	}
	return failure
}
