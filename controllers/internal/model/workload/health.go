package workload

import (
	"fmt"
	"time"
)

// This file is the one judgement of a workload's health, for every policy and every kind.

// Status is how far the pods are with the template.
type Status struct {
	// Observed means that the rest describes the current generation.
	Observed                           bool
	Desired, Total, Updated, Available int32
	// Uncounted means that the kind's status does not say how many pods are updated.
	Uncounted bool
	// Unfinished means that the workload's own status says that it is not there yet.
	Unfinished bool
	// AtStep means that its controller has paused the rollout at a canary step.
	AtStep bool
	// ReplicaFailure is the message of that condition: pods cannot be created.
	ReplicaFailure string
	// GaveUp says why its controller has given up. GaveUpAt is zero if the time is unknown.
	GaveUp   string
	GaveUpAt time.Time
	// Partition is the number of pods that rollouts leave alone. Those of a StatefulSet count from FirstOrdinal.
	Partition, FirstOrdinal int32
	MinReady                time.Duration
	// Revision marks the pods that have the current template.
	Revision string

	// silent means that it asks for replicas, and has no status yet.
	silent bool
	// templateGeneration is the generation of the Deployment in TemplateFrom that the rest describes.
	templateGeneration int64
}

// Idle reports whether it is known to have no pods and to want none.
func (w *Workload) Idle() bool {
	// How many pods a DaemonSet wants is itself a matter of status.
	return w.Mode == NextRun || w.Desired == 0 && w.Total == 0 && (w.Observed || w.Resource != DaemonSets)
}

// Replaced reports whether no pod with an older template is left, but for those below a partition.
func (w *Workload) Replaced() bool {
	return w.Observed && !w.Unfinished && w.Total-w.Updated <= w.Partition
}

// FullyAvailable reports whether as many pods are available as it wants.
func (w *Workload) FullyAvailable() bool { return w.Available >= w.Desired }

// RolledOut reports whether every pod that it wants is available, and has the current template.
func (w *Workload) RolledOut() bool {
	return w.Replaced() && w.Total == w.Updated && w.FullyAvailable()
}

// Unhealthy says why the workload does not yet run as its spec asks, or is empty if it does. failed means that
// waiting is not expected to help. It quotes nothing from the workload's own status.
func (w *Workload) Unhealthy() (why string, failed bool) {
	switch {
	case w.Deleting:
		return "it is being deleted", false
	case !w.Observed || w.silent:
		return "waiting for its controller", false
	case w.GaveUp != "":
		return "its controller has given up", true
	case !w.FullyAvailable():
		return fmt.Sprintf("%d of %d pods available", w.Available, w.Desired), false
	case w.Unfinished || w.Mode != OnDelete && !w.Uncounted && !w.Replaced():
		return "its rollout is under way", false
	}
	return "", false
}

// Serving is how many of a workload's pods can be relied on.
type Serving struct {
	// Count is that of the available pods, less those that are in a crash loop or not yet stable.
	Count int32
	// RecheckAt is when Count may rise though no pod changes, or zero.
	RecheckAt time.Time
}

// Serving counts the pods that have been ready for stableFor. A pod with no readiness probe is available between its
// crashes, so the workload's own count would flatter it.
func (w *Workload) Serving(pods []Pod, stableFor time.Duration, now time.Time) Serving {
	serving := Serving{Count: w.Available}
	var stable, unstable int32
	for _, pod := range pods {
		switch at := pod.stableAt(stableFor); {
		case pod.Terminating:
		case !pod.Available:
			if pod.Crash != nil {
				unstable++
			}
		case at.After(now):
			if unstable++; serving.RecheckAt.IsZero() || at.Before(serving.RecheckAt) {
				serving.RecheckAt = at
			}
		default:
			stable++
		}
	}
	// The workload's status trails its pods', so once any pod is in doubt, the pods have the last word.
	if unstable > 0 || stableFor > 0 && len(pods) > 0 {
		serving.Count = min(serving.Count, stable)
	}
	return serving
}

// The bounds of StableAfter.
const minStable, maxStable = 5 * time.Second, 5 * time.Minute

// Crash is about the container of a pod that stopped most recently.
type Crash struct {
	Container          string
	Restarts, ExitCode int32
	// Started is when the run that ended began, and Lasted how long it took. RunningSince is zero unless it runs again.
	Started, RunningSince time.Time
	Lasted                time.Duration
}

// StableAfter is how long a container has to run before it counts as past a failure: twice as long as it had lasted.
// One that crashes after 20 seconds each time never gets there, and one that only failed to start soon does.
func StableAfter(lasted time.Duration) time.Duration { return min(max(2*lasted, minStable), maxStable) }

// StableAt is when the container will be past this crash, if it runs again and goes on running.
func (c *Crash) StableAt() time.Time { return c.RunningSince.Add(StableAfter(c.Lasted)) }

// CrashLooping reports whether a container of the pod has crashed, and is not yet past that.
func (p *Pod) CrashLooping(now time.Time) bool {
	return p.Crash != nil && !p.Terminating && (p.Crash.RunningSince.IsZero() || p.stableAt(0).After(now))
}

// Running reports whether the pod is staying, and has a container that has read its config.
func (p *Pod) Running() bool { return !p.Terminating && !p.FirstStart.IsZero() }

// FailingAt is when a pod that is still unready counts as failing rather than starting. It is zero if that is not its state.
func (p *Pod) FailingAt() time.Time {
	if p.UnreadySince.IsZero() || p.Terminating {
		return time.Time{}
	}
	return p.UnreadySince.Add(max(p.ProbeLag, minStable))
}

// Failing reports whether the pod is in a crash loop, or has been failing its readiness probe for a while.
func (p *Pod) Failing(now time.Time) bool {
	at := p.FailingAt()
	return p.CrashLooping(now) || !at.IsZero() && !at.After(now)
}

// DescribeCrash is for a pod that has a Crash.
func (p *Pod) DescribeCrash() string {
	c := p.Crash
	return fmt.Sprintf("container %s of pod %s exited with code %d (restarts: %d)", c.Container, p.Name, c.ExitCode, c.Restarts)
}

func (p *Pod) stableAt(stableFor time.Duration) (at time.Time) {
	if stableFor > 0 {
		at = p.ReadySince.Add(stableFor)
	}
	if p.Crash != nil {
		at = latest(at, p.Crash.StableAt())
	}
	return at
}
