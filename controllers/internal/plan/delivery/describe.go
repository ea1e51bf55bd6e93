package delivery

import (
	"fmt"
	"time"
)

// describe says why a pod is left, and then what it waits for or what to do.
func (q Question) describe(pod Pod, cause Cause, use Use, stuck bool) string {
	text := q.why(pod, cause, use)
	if pod.Terminating {
		return text + "; it is terminating"
	}
	if pod.followed() && pod.Report.Standing != Current && pod.Report.Message != "" {
		text += "; " + pod.Report.Message
	}
	switch {
	case stuck:
		return text + q.wayOut(pod, cause)
	case pod.Leaving && cause != Unsettled:
		return text + "; waiting for it to end"
	}
	return text
}

func (q Question) why(pod Pod, cause Cause, use Use) string {
	source, written := q.Source.Object, q.Source.writtenFor(pod, use.Key)
	switch cause {
	case StartedBefore:
		return fmt.Sprintf("it reads %s by %s, and may have started before the write at %s, even if that changed only metadata",
			source, use.Via, clock(written))
	case FilesUnread:
		return fmt.Sprintf("it mounts %s, which was written at %s; the kubelet refreshes the files, "+
			"but nothing shows that the application reads them again", source, clock(written))
	case FilesDue:
		return fmt.Sprintf("its kubelet has the files of %s by %s, if the pod is ready", source, clock(written.Add(KubeletSync)))
	case SecondCallDue:
		return fmt.Sprintf("the first call of its reload may have come before the files of %s, "+
			"and the second, two minutes later, has not succeeded yet", source)
	case Pinned:
		return fmt.Sprintf("it reads a copy of %s that is not known to have the present value", source)
	case Unsettled:
		return fmt.Sprintf("it has the present value of %s, which may yet be rolled back", source)
	case Cached:
		return q.whyCached(pod)
	case Undated:
	}
	if q.Source.Created.IsZero() {
		return fmt.Sprintf("%s is missing or cannot be read, so the time of its last change is not known", source)
	}
	return fmt.Sprintf("%s may have changed since it started: the removal of a key leaves no time, nor does a write without managedFields",
		source)
}

func (q Question) whyCached(pod Pod) string {
	premise := "%s was immutable and has been created again, so"
	switch {
	case len(q.Source.CachedOn) > 0:
	case q.Source.Immutable:
		premise = "%s is immutable, and nothing shows that it is the first of its name; if it was created again,"
	default:
		premise = "%s has been created again; if the earlier one was immutable,"
	}
	return fmt.Sprintf(premise+" the kubelet of %s gives even new pods the old value for as long as any pod there uses it",
		q.Source.Object, pod.Node)
}

func (q Question) wayOut(pod Pod, cause Cause) string {
	replace := "replace the pod"
	if pod.Replace != "" {
		replace = "run " + pod.Replace
	}
	switch {
	case pod.followed() && pod.Report.Standing == Failed:
		return "; see kubectl upkeep status"
	case cause == Pinned && pod.followed():
		return "; run kubectl upkeep now"
	case cause == Cached && !q.Source.Immutable && len(q.Source.CachedOn) == 0:
		return "; if it was not, replace the older pods and run this again; if it was, " + stopAll
	case cause == Cached:
		return "; " + stopAll
	case cause == FilesUnread:
		return "; " + replace + ", or give --assume-reread if it does"
	}
	return "; " + replace
}

const stopAll = "stop all pods that use it, and start them again once this command has passed; or move them to a source with a new name"

func clock(at time.Time) string { return at.UTC().Format(time.RFC3339) }
