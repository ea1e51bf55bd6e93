package delivery

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Pod is a pod that names the source, and whose containers run or may start at any moment.
type Pod struct {
	Name, Node string
	Uses       []Use
	// Created is by the API server's clock. So is Started, which is no later than the start of its first container. It is
	// zero unless all have started.
	Created, Started time.Time
	// Version is the resource version, or zero.
	Version     uint64
	Terminating bool
	Unready     bool
	// Reload is nil unless the pod has been reloaded in place.
	Reload *workload.ReloadProgress

	// Outdated means that it may not have its workload's present template. Leaving means that it will go with nobody's
	// help: a rollout is replacing it, or it is a Job's.
	Outdated, Leaving bool
	// Replace is the command that replaces it, for messages.
	Replace string

	// Report is what the policy that governs its workload says.
	Report Report
	// KnownImmutable means that its workload's record has the source as immutable, so the manager notices a re-creation.
	KnownImmutable bool
}

// Use is one way in which a pod reads the source.
type Use struct {
	// Key is empty for all keys.
	Key string
	Via refs.Via
	// By is how a policy delivers a change of it.
	By Method
	// Copy is set if the pod reads a pinned copy of the source.
	Copy Copy
}

// Copy is how a pinned copy stands to its source, in what a use reads.
type Copy uint8

// The answers.
const (
	NoCopy Copy = iota
	SameCopy
	OtherCopy
	// UnknownCopy means that one of the two cannot be read.
	UnknownCopy
)

// Method is a way to deliver a change.
type Method uint8

// The methods.
const (
	// Nobody means that no policy follows the use.
	Nobody Method = iota
	// Restart replaces the pod.
	Restart
	// Hook refreshes the files, and calls the pod twice.
	Hook
	// Refresh refreshes the files, and tells the application nothing.
	Refresh
)

// Report is a policy's word on a workload. It has to rest on reads made after the source's last change, and be read
// before the pods are.
type Report struct {
	Standing Standing
	// Message says it for people, such as "ReloadPolicy/web reports Baking".
	Message string
}

// Standing is how far a policy is with a workload.
type Standing uint8

// The standings. From Current on, each is further from delivered than the one before.
const (
	// Unreported means that no policy has answered.
	Unreported Standing = iota
	// Current means that the pods that are to stay have the present value of each use that the policy follows.
	Current
	// Due means that a change waits for its turn.
	Due
	// Held means that the policy does no more until a person acts.
	Held
	// RollingOut means that a rollout has yet to complete, and so may still fail and be rolled back.
	RollingOut
	// Failed means that a value has failed, and may be rolled back or has been.
	Failed
)

// PodOf takes from a pod what its own object tells. ok is false for one that no kubelet has.
func PodOf(pod *corev1.Pod) (p Pod, ok bool) {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	// A pod on a lost node is marked as failed while its containers may run.
	runs := slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool { return status.State.Running != nil })
	if !workload.OnKubelet(pod) && !runs {
		return Pod{}, false
	}
	p = Pod{
		Name: pod.Name, Node: pod.Spec.NodeName, Created: pod.CreationTimestamp.Time, Terminating: pod.DeletionTimestamp != nil,
		Unready: !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}),
	}
	p.Version, _ = strconv.ParseUint(pod.ResourceVersion, 10, 64)
	if owned := workload.PodOf(pod); owned != nil {
		p.Reload = owned.Reload
	}
	// A node's clock may be off by any amount, so only a difference of two of its times is used. The kubelet took the pod
	// on, at startTime, after it was created.
	if first := firstStart(slices.Concat(statuses, pod.Status.EphemeralContainerStatuses)); !first.IsZero() && pod.Status.StartTime != nil {
		p.Started = p.Created.Add(max(0, first.Sub(pod.Status.StartTime.Time)))
	}
	return p, true
}

// firstStart counts containers that have ended too, since an init container may have passed the value on. It is zero if one
// waits: status lags, so that one may have started at any time.
func firstStart(statuses []corev1.ContainerStatus) (first time.Time) {
	for _, status := range statuses {
		var started time.Time
		if running := status.State.Running; running != nil {
			started = running.StartedAt.Time
		} else if ended := status.State.Terminated; ended != nil {
			started = ended.StartedAt.Time
		}
		if started.IsZero() {
			return started
		}
		if first.IsZero() || started.Before(first) {
			first = started
		}
	}
	return first
}

// followed reports whether a policy delivers some of what the pod reads.
func (p Pod) followed() bool {
	return slices.ContainsFunc(p.Uses, func(use Use) bool { return use.By != Nobody })
}

// vouchedFor reports whether a policy's report is about this pod. One that is on its way out has what it started with.
func (p Pod) vouchedFor() bool {
	return p.followed() && p.Report.Standing == Current && !p.Terminating && !p.Outdated
}
