package delivery

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// at counts seconds. The source is created at 0, and its key "password" is written at 1000.
func at(second int) time.Time { return time.Unix(1_900_000_000+int64(second), 0) }

type edit func(*Question, *Pod)

func created(second int) edit {
	return func(_ *Question, p *Pod) { p.Created, p.Started = at(second), at(second) }
}
func restarted(second int) edit { return func(_ *Question, p *Pod) { p.Started = at(second) } }
func reads(key string, via refs.Via) edit {
	return func(_ *Question, p *Pod) { p.Uses[0].Key, p.Uses[0].Via = key, via }
}
func readsCopy(c Copy) edit { return func(_ *Question, p *Pod) { p.Uses[0].Copy = c } }
func governed(by Method, standing Standing) edit {
	return func(_ *Question, p *Pod) { p.Uses[0].By, p.Report = by, Report{standing, "the policy's word"} }
}
func reloaded(progress workload.ReloadProgress) edit {
	return func(_ *Question, p *Pod) { p.Uses[0].Via, p.Reload = refs.Volume, &progress }
}
func rereads(now int) edit {
	return func(q *Question, _ *Pod) { q.AssumeReread, q.Now = true, at(now) }
}
func cachedOn(node string) edit {
	return func(q *Question, _ *Pod) { q.Source.CachedOn = []string{node} }
}

// besideOlder adds a pod that only names the source, as a pull secret does, and has run since before it was created.
func besideOlder(node string) edit {
	return func(q *Question, _ *Pod) {
		q.Pods = append(q.Pods, Pod{Name: "holder", Node: node, Created: at(-9), Started: at(-9), Uses: []Use{{Via: refs.Named}}})
	}
}
func terminating(_ *Question, p *Pod)    { p.Terminating = true }
func outdated(_ *Question, p *Pod)       { p.Outdated = true }
func leaving(_ *Question, p *Pod)        { p.Leaving = true }
func unready(_ *Question, p *Pod)        { p.Unready = true }
func knownImmutable(_ *Question, p *Pod) { p.KnownImmutable = true }
func alsoMounts(_ *Question, p *Pod)     { p.Uses = append(p.Uses, Use{Via: refs.Volume}) }
func immutable(q *Question, _ *Pod)      { q.Source.Immutable = true }
func recreated(q *Question, _ *Pod)      { q.Source.Recreated = true }
func unreadable(q *Question, _ *Pod)     { q.Source = Source{Object: q.Source.Object} }
func unowned(q *Question, _ *Pod)        { q.Source.Written["password"] = time.Time{} }
func writtenLater(q *Question, p *Pod)   { q.Source.Version, p.Version = 9, 8 }
func keyRemoved(q *Question, _ *Pod)     { q.Source.Removed = at(2000) }
func labelled(q *Question, _ *Pod)       { q.Source.Modified = at(2000) }

func TestJudge(t *testing.T) {
	firstCall := workload.ReloadProgress{Refreshed: 1, Called: 2}
	secondRound, secondCall := workload.ReloadProgress{Repeat: true, Refreshed: 3}, workload.ReloadProgress{Repeat: true, Refreshed: 3, Called: 4}
	newer, current := created(1001), governed(Restart, Current)

	for _, test := range []struct {
		name  string
		edits []edit
		// want is the cause and whether the pod waits or is stuck, or empty if it passes. says is part of the message.
		want, says string
	}{
		{"an old pod", nil, "StartedBefore stuck", "run kubectl delete pod web"},
		{"a new pod", []edit{newer}, "", ""},
		{"a new pod with a copy of another value", []edit{newer, readsCopy(OtherCopy)}, "Pinned stuck", "reads a copy"},
		{"a new pod with a copy that cannot be read", []edit{newer, readsCopy(UnknownCopy)}, "Pinned stuck", "reads a copy"},
		{"an old pod with a copy of the value", []edit{readsCopy(SameCopy)}, "", ""},
		{"a pod from the second of the write", []edit{created(1000)}, "StartedBefore stuck", "only metadata"},
		{"another key", []edit{reads("user", refs.Env)}, "", ""},
		{"all keys", []edit{reads("", refs.EnvFrom)}, "StartedBefore stuck", "by envFrom"},
		{"no container sees it", []edit{reads("", refs.Named), immutable}, "", ""},
		{"a container that restarted", []edit{restarted(1011)}, "", ""},
		{"a container that was being created", []edit{restarted(1002)}, "StartedBefore stuck", ""},
		{"a subPath, however late it restarted", []edit{reads("password", refs.SubPath), restarted(9000)}, "StartedBefore stuck", ""},
		{"an init container after a short pull", []edit{reads("", refs.InitVolume), restarted(1060)}, "StartedBefore stuck", ""},
		{"an init container after the kubelet's sync", []edit{reads("", refs.InitVolume), restarted(1121)}, "", ""},
		{"a draining pod", []edit{terminating}, "StartedBefore waits", "terminating"},
		{"a new pod that drains", []edit{newer, terminating}, "", ""},
		{"a Job's pod", []edit{leaving}, "StartedBefore waits", "waiting for it to end"},

		{"a volume", []edit{reads("", refs.Volume)}, "FilesUnread stuck", "--assume-reread"},
		{"a volume, read at a restart before the sync", []edit{reads("", refs.Volume), restarted(1060)}, "FilesUnread stuck", ""},
		{"a volume that is read again, before the sync", []edit{reads("", refs.Volume), rereads(1120)}, "FilesDue waits", ""},
		{"a volume that is read again", []edit{reads("", refs.Volume), rereads(1121)}, "", ""},
		{"a volume on a node that may be lost", []edit{reads("", refs.Volume), rereads(9000), unready}, "FilesDue waits", ""},
		{"variables are never read again", []edit{rereads(9000)}, "StartedBefore stuck", ""},

		{"a key that no manager owns", []edit{newer, unowned}, "Undated stuck", "managedFields"},
		{"all keys, of which no manager owns one", []edit{newer, unowned, reads("", refs.EnvFrom)}, "Undated stuck", ""},
		{"a write that left no time", []edit{newer, reads("", refs.EnvFrom), writtenLater}, "Undated stuck", "removal of a key"},
		{"a write that left no time, and not of its key", []edit{newer, writtenLater}, "", ""},
		{"a draining pod may have a key that was removed", []edit{newer, reads("", refs.EnvFrom), terminating}, "Undated waits", ""},
		{"a key that was seen to go", []edit{newer, reads("", refs.EnvFrom), keyRemoved}, "StartedBefore stuck", ""},
		{"a label by another manager", []edit{newer, reads("", refs.EnvFrom), labelled, writtenLater}, "", ""},
		{"an optional key, which any write may have removed", []edit{newer, reads("gone", refs.Env), labelled}, "StartedBefore stuck", ""},
		{"an unreadable source", []edit{newer, unreadable}, "Undated stuck", "cannot be read"},

		{"a policy knows better than the times", []edit{current}, "", ""},
		{"and needs none", []edit{current, unreadable}, "", ""},
		{"but not of a pod that drains", []edit{current, terminating}, "StartedBefore waits", ""},
		{"nor of one with an older template", []edit{current, outdated}, "StartedBefore stuck", ""},
		{"nor of a use that it does not follow", []edit{current, alsoMounts}, "FilesUnread stuck", ""},
		{"a restart that is due", []edit{governed(Restart, Due), alsoMounts}, "StartedBefore waits", "the policy's word"},
		{"a policy that has not answered", []edit{governed(Restart, Unreported)}, "StartedBefore waits", "the policy's word"},
		{"a new pod needs no answer", []edit{governed(Restart, Unreported), newer}, "", ""},
		{"a restart that was skipped", []edit{governed(Restart, Held)}, "StartedBefore stuck", "the policy's word"},
		{"a new pod that bakes", []edit{governed(Restart, RollingOut), newer}, "Unsettled waits", "may yet be rolled back"},
		{"a new pod that failed", []edit{governed(Restart, Failed), newer}, "Unsettled stuck", "kubectl upkeep status"},
		{"an old pod beside one that failed", []edit{governed(Restart, Failed), outdated, leaving}, "StartedBefore stuck", ""},

		{"a reload after its first call", []edit{governed(Hook, Current), reloaded(firstCall)}, "SecondCallDue waits", ""},
		{"a reload before its second call", []edit{governed(Hook, Current), reloaded(secondRound)}, "SecondCallDue waits", ""},
		{"a reload after its second call", []edit{governed(Hook, Current), reloaded(secondCall)}, "", ""},
		{"the second call of an earlier reload", []edit{governed(Hook, Due), reloaded(secondCall)}, "FilesUnread waits", ""},
		{"a pod that needed no reload", []edit{governed(Hook, Current), reads("", refs.Volume)}, "", ""},
		{"a reload with no hook", []edit{governed(Refresh, Current), reloaded(workload.ReloadProgress{Refreshed: 1})}, "FilesUnread stuck", ""},

		{"an immutable source that no record vouches for", []edit{newer, immutable}, "Cached stuck", "stop all pods"},
		{"one that the record does not know as such", []edit{newer, immutable, current}, "Cached stuck", ""},
		{"one that the manager has watched", []edit{newer, immutable, current, knownImmutable}, "", ""},
		{"a record that may be out of date", []edit{newer, immutable, governed(Restart, Unreported), knownImmutable}, "Cached waits", ""},
		{"an older pod on the node", []edit{newer, immutable, current, knownImmutable, besideOlder("node1")}, "Cached stuck", ""},
		{"an older pod on another", []edit{newer, immutable, current, knownImmutable, besideOlder("node2")}, "", ""},
		{"a node on record", []edit{newer, current, cachedOn("node1")}, "Cached stuck", "kubelet of node1"},
		{"any node on record", []edit{newer, current, cachedOn(AnyNode)}, "Cached stuck", ""},
		{"another node on record", []edit{newer, current, cachedOn("node2")}, "", ""},
		{"a predecessor that may have been immutable", []edit{newer, recreated}, "Cached stuck", "if it was not"},
		{"one that was, by a record that may be out of date", []edit{newer, knownImmutable, governed(Restart, Unreported)}, "Cached waits", ""},
		{"one that the manager knew", []edit{newer, recreated, current}, "", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			q := Question{Now: at(1005), Source: Source{
				Object: refs.Object{Kind: refs.Secret, Name: "db"}, Created: at(0), Modified: at(1000),
				Written: map[string]time.Time{"user": at(0), "password": at(1000)},
			}}
			pod := Pod{
				Name: "web", Node: "node1", Created: at(10), Started: at(10), Replace: "kubectl delete pod web",
				Uses: []Use{{Key: "password", Via: refs.Env}},
			}
			for _, edit := range test.edits {
				edit(&q, &pod)
			}
			q.Pods = append(q.Pods, pod)
			got, message := "", ""
			for _, left := range Judge(q) {
				got += fmt.Sprint(left.Cause, map[bool]string{false: " waits", true: " stuck"}[left.Stuck])
				message += left.Message
			}
			if got != test.want || !strings.Contains(message, test.says) {
				t.Errorf("got %q: %s\nwant %q, saying %q", got, message, test.want, test.says)
			}
		})
	}
}
