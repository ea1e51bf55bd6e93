package engine_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

const (
	// tick is one step of the kubelets and the Deployment controller.
	tick = 5 * time.Second
	good = "good"
)

// homes has the ConfigMap of each key. The key "x" comes and goes.
var homes = map[string]string{"a": "one", "b": "one", "x": "one", "c": "two", "d": "two"}

// story is one ReloadPolicy over Deployments that share two ConfigMaps, and all that people and machines can do to them.
// Its oracle sees everything that happens. If it keeps a log, that reads as an account of the whole.
type story struct {
	*manager
	oracle
	policy *policy
	began  time.Time
	values int
	// down means that no manager runs.
	down bool
	// takenBack has the values that the last rollback overwrote, by key. An issuer, if there is one, renews "d" after each.
	takenBack map[string]string
	issuer    bool

	log    *strings.Builder
	said   map[string]string
	writes []string
}

// app describes a Deployment.
type app struct {
	name     string
	replicas int32
	reads    []read
}

func newStory(g *WithT, log *strings.Builder, spec string, apps ...app) *story {
	s := &story{manager: newManager(g), said: map[string]string{}}
	s.inTurn, s.gracePeriod = true, 2*tick
	s.replace("one", "git", map[string]string{"a": "good-a", "b": "good-b"})
	s.replace("two", "git", map[string]string{"c": "good-c", "d": "good-d"})
	s.clock.SetTime(s.clock.Now().Add(time.Minute))
	for _, a := range apps {
		s.addReading(a.name, a.replicas, a.reads...)
	}
	s.policy = s.declare("it", spec)
	s.oracle = newOracle(s)
	s.onStart = s.containerStarted
	s.onEvent = func(w *workload.Workload, event rollout.Event) {
		if event.Reason == v1alpha1.ReasonRestarted {
			s.restarted(s.app(w.Name))
		}
		if event.Reason == v1alpha1.ReasonRolledBack {
			s.wentBack(s.app(w.Name))
		}
		if s.log != nil {
			s.writes = append(s.writes, w.Name+": "+event.Note+event.Detail)
		}
	}
	for _, name := range []string{"one", "two"} {
		s.archiveOf(name).onOverwrite = func(with history.Data) { s.rolledBack(name, with.Text) }
	}
	s.proceed()
	s.clock.SetTime(s.second().Add(time.Minute))
	s.began, s.log = s.clock.Now(), log
	s.tell("policy", "%s", spec)
	for _, a := range apps {
		s.tell(a.name, "has %d pods, and reads %v", a.replicas, a.reads)
	}
	return s
}

func (r read) String() string { return strings.TrimSuffix(r.config+"/"+r.key, "/") }

func (s *story) tell(who, format string, args ...any) {
	if s.log != nil {
		fmt.Fprintf(s.log, "%4.0fs  %-8s %s\n", s.clock.Since(s.began).Seconds(), who, fmt.Sprintf(format, args...))
	}
}

// did logs what someone has just done, and lets the manager see it.
func (s *story) did(who, format string, args ...any) {
	s.tell(who, format, args...)
	s.proceed()
}

// proceed lets the manager do all that it can, and then lets a second pass, in which it writes its status.
func (s *story) proceed() {
	for range 2 {
		for busy := !s.down; busy; busy = len(s.events) > 0 {
			s.settle()
			if s.policy.rules.History.Limit > 0 {
				s.keepWokenHistory("it")
			}
			if s.policy.rules.Pin != nil {
				s.sweep()
			}
			s.tellWrites()
		}
		s.clock.SetTime(s.clock.Now().Add(time.Second / 2))
	}
	if !s.down {
		s.tellStatus()
	}
	s.check()
}

func (s *story) tellWrites() {
	slices.Sort(s.writes)
	for _, write := range s.writes {
		s.tell("upkeep", "%s", write)
	}
	s.writes = nil
}

func (s *story) tellStatus() {
	if s.log == nil {
		return
	}
	targets := slices.SortedFunc(slices.Values(s.policy.status.Targets), func(a, b v1alpha1.ObjectStatus) int { return strings.Compare(a.Name, b.Name) })
	for _, target := range targets {
		news := target.Reason
		if target.Reason == v1alpha1.ReasonRolloutFailed || target.Reason == v1alpha1.ReasonRolledBack || target.Reason == v1alpha1.ReasonKnownBad {
			news += ": " + target.Message
		}
		if withoutCounts(s.said[target.Name]) != withoutCounts(news) && (s.said[target.Name] != "" || news != v1alpha1.ReasonUpToDate) {
			s.tell("status", "%s is %s", target.Name, news)
		}
		s.said[target.Name] = news
	}
}

func withoutCounts(text string) string { return restartCount.ReplaceAllString(text, "") }

var restartCount = regexp.MustCompile(`\(restarts: \d+\)`)

// pass lets some time go by.
func (s *story) pass(d time.Duration) {
	for range d / tick {
		s.clock.SetTime(s.clock.Now().Add(tick - time.Second))
		s.rollAll()
		s.proceed()
		if _, renew := s.takenBack["d"]; renew && s.issuer {
			s.takenBack = nil
			s.edit("issuer", "d", crashes)
		}
	}
}

// edit writes new values of some kinds to some keys of one ConfigMap: a key, a kind, a key, a kind. The kind "" removes the key.
func (s *story) edit(writer string, keysAndKinds ...string) {
	values := map[string]string{}
	for pair := range slices.Chunk(keysAndKinds, 2) {
		s.values++
		values[pair[0]] = pair[1]
		if pair[1] != "" {
			values[pair[0]] += strconv.Itoa(s.values)
		}
	}
	s.write(writer, values)
}

func (s *story) write(writer string, values map[string]string) {
	keys := slices.Sorted(maps.Keys(values))
	name := homes[keys[0]]
	data := labels.Merge(s.data[name], values)
	maps.DeleteFunc(data, func(_, value string) bool { return value == "" })
	s.edited(name, writer, data)
	s.replace(name, writer, data)
	s.did(writer, "writes %v to %s", labels.Set(values), name)
}

func (s *story) rolledBack(name string, data map[string]string) {
	s.takenBack = map[string]string{}
	for key := range homes {
		if homes[key] == name && s.data[name][key] != data[key] {
			s.takenBack[key] = s.data[name][key]
		}
	}
	s.tellWrites()
	s.tell("upkeep", "takes back %v, so %s has %v", labels.Set(s.takenBack), name, labels.Set(data))
	s.overwritten(name, s.takenBack)
}

// putBack is a deploy tool that applies again what was rolled back.
func (s *story) putBack() {
	if values := s.takenBack; len(values) > 0 {
		s.takenBack = nil
		s.write("git", values)
	}
}

func (s *story) release(d *deployment, kind string) {
	s.values++
	s.disturbed(d)
	s.force(d)
	if image := kind + "-image" + strconv.Itoa(s.values); s.policy.rules.Pin == nil {
		s.deployImage(d, image)
	} else {
		s.ownerWrites(d, func(o *appsv1.Deployment) { o.Spec.Template.Spec.Containers[0].Image = image })
		s.lapsed[d] = s.lapsed[d] || s.down
		s.give(d)
	}
	s.did("owner", "deploys %s to %s", d.object.Spec.Template.Spec.Containers[0].Image, d.object.Name)
}

func (s *story) drainPod(d *deployment, index int) {
	if len(d.pods) > 0 {
		name := d.pods[index%len(d.pods)].name
		s.drain(d, name)
		s.did("node", "is drained of %s", name)
	}
}

func (s *story) setQuota(full bool) {
	s.quotaIsFull = full
	s.did("quota", "full: %t", full)
}

func (s *story) scaleTo(d *deployment, replicas int32) {
	if replicas == 0 {
		s.disturbed(d)
	}
	s.scale(d, replicas)
	s.did("owner", "scales %s to %d", d.object.Name, replicas)
}

func (s *story) setPaused(d *deployment, paused bool) {
	s.disturbed(d)
	s.update(d, func(o *appsv1.Deployment) { o.Spec.Paused = paused })
	s.did("owner", "sets paused: %t on %s", paused, d.object.Name)
}

func (s *story) remove(d *deployment) {
	s.disturbed(d)
	s.delete(d)
	s.did("owner", "deletes %s", d.object.Name)
}

func (s *story) setFrozen(frozen bool) {
	s.freeze = nil
	if frozen {
		s.freeze = &gate.Freeze{Namespace: namespace, Until: s.began.Add(48 * time.Hour)}
	}
	s.events = append(s.events, vague)
	s.did("on-call", "frozen: %t", frozen)
}

// steer sets now, skip or accept on a Deployment, or with nil on the policy.
func (s *story) steer(annotation string, d *deployment) {
	stamp, target := labels.Set{annotation: s.clock.Now().Format(time.RFC3339)}, "the policy"
	s.steered(annotation, d)
	if d != nil {
		target = d.object.Name
		s.update(d, func(o *appsv1.Deployment) { o.Annotations = labels.Merge(o.Annotations, stamp) })
	} else {
		s.policy.annotations = labels.Merge(s.policy.annotations, stamp)
		s.AddAfter(outcome.Ref{Name: "it"}, 0)
	}
	s.did("on-call", "sets %s on %s", annotation, target)
}

func (s *story) setDown(down bool) {
	if s.down && !down {
		s.restart()
		s.managerRestarted()
		s.events = append(s.events, vague)
	}
	s.down, s.webhookIsDown = down, down
	s.did("manager", "down: %t", down)
}
