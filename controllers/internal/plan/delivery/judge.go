// Package delivery judges which pods may still have an old value of a ConfigMap or Secret. It backs
// `kubectl upkeep wait --delivered`, after which people revoke the old value, so a pod passes only on evidence:
//
//   - it was created, or its containers started, after the value was written; or
//   - the policy that follows its use of the source reports its workload as current.
//
// The second covers what times cannot: a restart in the second of the write, an edit of metadata alone, a rollback, and a
// reload in place. Neither is enough where a kubelet may have cached an immutable source. A pod that reads a pinned copy passes
// if that has the present value, whenever it started.
package delivery

import (
	"slices"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

const (
	// KubeletSync bounds how long a kubelet takes to refresh a mounted file: its sync period of a minute, with jitter, and
	// the lag of its cache.
	KubeletSync = 2 * time.Minute
	// startLag bounds the time from the kubelet's reading of a container's variables to the container's start.
	startLag = 10 * time.Second
)

// Cause is why a pod may have an old value.
type Cause string

// The causes.
const (
	// StartedBefore means that it reads the source only as it starts, and may have started before the write.
	StartedBefore Cause = "StartedBefore"
	// Undated means that the time of the last change is not known.
	Undated Cause = "Undated"
	// FilesUnread means that it gets the new files, but that nothing shows that the application reads them.
	FilesUnread Cause = "FilesUnread"
	// FilesDue means that the kubelet may have yet to bring the files.
	FilesDue Cause = "FilesDue"
	// SecondCallDue means that a reload in place has yet to make the call that covers a slow kubelet.
	SecondCallDue Cause = "SecondCallDue"
	// Cached means that its kubelet may have given it the value of an earlier, immutable source of the same name.
	Cached Cause = "Cached"
	// Pinned means that it reads a copy of the source that has another value, whenever it started.
	Pinned Cause = "Pinned"
	// Unsettled means that it has the value, but that its rollout has failed or still can, and a rollback may follow.
	Unsettled Cause = "Unsettled"
)

// Left is a pod that may have an old value.
type Left struct {
	Pod   string
	Cause Cause
	// Stuck means that waiting will not change that.
	Stuck bool
	// Message says why, and what is waited for or what to do.
	Message string
}

// Question is one source, and the pods of its namespace that name it.
type Question struct {
	Source Source
	Pods   []Pod
	// Now is by the API server's clock.
	Now time.Time
	// AssumeReread takes it on trust that applications read mounted files again when they change.
	AssumeReread bool
}

// Judge returns the pods that are left, in the order given. The source is delivered if there are none.
func Judge(q Question) (left []Left) {
	holders := q.holders()
	for _, pod := range q.Pods {
		if cause, use := q.causeOf(pod, holders[pod.Node]); cause != "" {
			stuck := !resolves(pod, cause, use)
			left = append(left, Left{Pod: pod.Name, Cause: cause, Stuck: stuck, Message: q.describe(pod, cause, use, stuck)})
		}
	}
	return left
}

// holders returns the nodes on which a pod from before the source's creation may keep its predecessor in the kubelet's cache.
func (q Question) holders() map[string]bool {
	nodes := map[string]bool{}
	for _, pod := range q.Pods {
		if pod.OlderThan(q.Source) && !pod.vouchedFor() {
			nodes[pod.Node] = true
		}
	}
	return nodes
}

// causeOf returns "" for a pod that has the present value. Otherwise it also returns the use that is in doubt.
func (q Question) causeOf(pod Pod, besideHolder bool) (cause Cause, doubted Use) {
	for _, use := range pod.Uses {
		if use.Via == refs.Named {
			continue
		}
		next := q.causeOfUse(pod, use)
		if use.Copy == NoCopy && q.mayBeCached(pod, besideHolder) {
			next = Cached
		}
		// Of several causes, one that waiting does not end matters most.
		if next != "" && (cause == "" || resolves(pod, cause, doubted) && !resolves(pod, next, use)) {
			cause, doubted = next, use
		}
	}
	if cause == "" && pod.followed() && pod.Report.Standing >= RollingOut {
		return Unsettled, Use{}
	}
	return cause, doubted
}

// mayBeCached is about a kubelet's habit: it stops watching an immutable source, and gives the value that it has to new pods
// too, for as long as any pod on its node names the source. The API does not show whether a source had a predecessor, nor
// which pods have come and gone, so only a manager that watched can rule that out.
func (q Question) mayBeCached(pod Pod, besideHolder bool) bool {
	switch s := q.Source; {
	case slices.Contains(s.CachedOn, pod.Node), slices.Contains(s.CachedOn, AnyNode):
		return true
	case s.Immutable:
		return besideHolder || !pod.KnownImmutable || !pod.vouchedFor()
	default:
		return (s.Recreated || pod.KnownImmutable) && !pod.vouchedFor()
	}
}

func (q Question) causeOfUse(pod Pod, use Use) Cause {
	written := q.Source.writtenFor(pod, use.Key)
	vouched := use.By != Nobody && pod.vouchedFor()
	// A pod that its policy calls current, and has never reloaded, started on the present files.
	reloaded := use.Via == refs.Volume && pod.Reload != nil
	switch {
	case use.Copy == SameCopy, use.Copy == UnknownCopy && vouched:
		return ""
	case use.Copy != NoCopy:
		return Pinned
	case !written.IsZero() && startedAfter(pod, use.Via, written):
		return ""
	case vouched && (!reloaded || pod.Reload.Repeat && pod.Reload.Called != 0):
		return ""
	case vouched && use.By == Hook:
		return SecondCallDue
	case written.IsZero():
		return Undated
	case use.Via != refs.Volume:
		return StartedBefore
	case !q.AssumeReread:
		return FilesUnread
	case pod.Unready || !q.Now.After(written.Add(KubeletSync)): // The kubelet of an unready pod may be cut off.
		return FilesDue
	}
	return ""
}

// startedAfter reports whether a pod's containers are known to have started on what was written at some time. Times have
// whole seconds, so the same second shows nothing.
func startedAfter(pod Pod, via refs.Via, written time.Time) bool {
	switch {
	case pod.Created.After(written):
		return true
	case via == refs.Env, via == refs.EnvFrom:
		return pod.Started.After(written.Add(startLag))
	case via == refs.Volume, via == refs.InitVolume:
		// A volume is filled before any image is pulled, and from then on only as the kubelet syncs.
		return pod.Started.After(written.Add(KubeletSync))
	}
	return false // A subPath may keep the file that it was first given.
}

// resolves reports whether a cause will end with nobody's help.
func resolves(pod Pod, cause Cause, use Use) bool {
	standing := pod.Report.Standing
	switch {
	case pod.Terminating:
		return true
	case pod.followed() && standing == Failed:
		return false
	case pod.Leaving, cause == SecondCallDue, cause == FilesDue, cause == Unsettled:
		return true
	case use.By != Nobody:
		return standing == Unreported || standing == Due || standing == RollingOut
	}
	// A restart for another of its uses replaces it all the same.
	return pod.followed() && (standing == Due || standing == RollingOut)
}
