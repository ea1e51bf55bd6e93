package engine_test

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// A pod goes wrong if a value that it reads, its image or the name of a volume begins with one of these.
const (
	// broken keeps it from becoming ready.
	broken = "broken"
	// crashes has its container exit at each step of the kubelet.
	crashes = "crashes"
	// late lets it become ready, and has its container exit once it has run for lateAfter.
	late      = "late"
	lateAfter = 20 * time.Second
)

func isBad(value string) bool {
	return strings.HasPrefix(value, broken) || strings.HasPrefix(value, crashes) || strings.HasPrefix(value, late)
}

// replicaSet is a Deployment's pods.
type replicaSet struct {
	// pods are staying, and leaving are terminating.
	pods, leaving []pod
	// spec is what new pods are made from. It follows the Deployment's template unless that is paused.
	spec podSpec
	// room is how many of one template's pods can be scheduled, or zero for any number. refusal says why no pod can be created.
	room    int
	refusal string
	serial  int
}

type podSpec struct {
	template, image, pins string
	volumes               []string
}

type pod struct {
	podSpec
	name string
	// version is its resource version when it was created.
	version uint64
	// started is when its container last did, and read sees. It is zero while none runs. changed is when ready last changed.
	created, started, changed time.Time
	sees                      map[string]string
	ready, unscheduled        bool
	crash                     *workload.Crash
	// goneAt is set for a pod that is terminating.
	goneAt time.Time
	mounted
	// copies has the data that it reads in place of some ConfigMaps. Its kubelet keeps that, even if the copy is deleted.
	// unseen means that the webhook has missed it.
	copies map[string]map[string]string
	unseen bool
}

func (c *cluster) wouldSee(d *deployment) map[string]string { return c.sees(d, nil) }

// sees returns what a container reads that starts now, given the data of its pod's copies.
func (c *cluster) sees(d *deployment, copies map[string]map[string]string) map[string]string {
	sees := map[string]string{}
	for _, r := range d.reads {
		data := copies[r.config]
		if data == nil {
			data = c.data[r.config]
		}
		if r.key == "" {
			maps.Copy(sees, data)
		} else {
			sees[r.key] = data[r.key]
		}
	}
	return sees
}

func (d *deployment) volumes() (names []string) {
	for _, volume := range d.object.Spec.Template.Spec.Volumes {
		names = append(names, volume.Name)
	}
	return names
}

// spoiledBy reports whether the pod has a value, an image or a volume that begins with some word.
func (p *pod) spoiledBy(word string) bool {
	for _, value := range p.sees {
		if strings.HasPrefix(value, word) {
			return true
		}
	}
	return strings.HasPrefix(p.image, word) || slices.Contains(p.volumes, word)
}

func (c *cluster) rollAll() {
	for _, d := range c.apps {
		c.roll(d)
	}
}

// roll is one step of the kubelet, and then of the Deployment controller. Unless the strategy is Recreate, the old pods stay
// until the new ones are ready.
func (c *cluster) roll(d *deployment) {
	if d.deleted {
		return
	}
	replicas, paused, template := int(*d.object.Spec.Replicas), d.object.Spec.Paused, d.live().TemplateID
	if !paused {
		d.spec = podSpec{template, d.object.Spec.Template.Spec.Containers[0].Image, d.projected.Pins(), d.volumes()}
		d.noteRevision(template)
	}
	room, leaving, status, refusal := min(cmp.Or(d.room, replicas), replicas), len(d.leaving), d.object.Status, d.refusal
	d.leaving = slices.DeleteFunc(slices.Clone(d.leaving), func(p pod) bool { return !p.goneAt.After(c.clock.Now()) })
	changed, ready := leaving != len(d.leaving), 0
	var old, current, removed []pod
	for _, p := range d.pods {
		isCurrent := p.template == d.spec.template
		changed = c.run(d, &p, isCurrent && len(current) >= room) || changed
		switch {
		case isCurrent && len(current) < replicas:
			current = append(current, p)
			if p.ready {
				ready++
			}
		case !isCurrent && len(old) < replicas && (paused || p.ready && d.object.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType):
			old = append(old, p)
		default:
			removed = append(removed, p)
		}
	}
	d.refusal = ""
	for len(current) < replicas && !c.quotaIsFull {
		current, changed = append(current, c.newPod(d, d.spec)), true
	}
	if len(current) < replicas {
		d.refusal = "exceeded quota: pods"
	}
	if ready == room && !paused {
		old, removed = nil, append(removed, old...)
	}
	d.pods = slices.Concat(old, current)
	c.terminate(d, removed...)
	d.object.Status = appsv1.DeploymentStatus{ObservedGeneration: d.object.Generation, Replicas: int32(len(d.pods))}
	for _, p := range d.pods {
		if p.template == template {
			d.object.Status.UpdatedReplicas++
		}
		if p.ready {
			d.object.Status.AvailableReplicas++
		}
	}
	is := d.object.Status
	if changed || len(removed) > 0 || refusal != d.refusal || is.ObservedGeneration != status.ObservedGeneration ||
		is.Replicas != status.Replicas || is.UpdatedReplicas != status.UpdatedReplicas || is.AvailableReplicas != status.AvailableReplicas {
		c.store(d)
	}
}

func (c *cluster) newPod(d *deployment, spec podSpec) pod {
	d.serial++
	p := pod{podSpec: spec, name: d.object.Name + "-" + strconv.Itoa(d.serial), created: c.second(), version: uint64(c.version) + 1}
	p.copies, p.unseen = map[string]map[string]string{}, c.webhookIsDown
	for source, name := range c.admitPod(d, spec.pins) {
		p.copies[source] = c.copies[name].data
	}
	c.start(d, &p)
	return p
}

// start starts a pod's container, which reads the config as it is now.
func (c *cluster) start(d *deployment, p *pod) {
	p.started, p.changed, p.sees = c.second(), c.second(), c.sees(d, p.copies)
	p.files = p.sees
	c.onStart(d, p)
}

// run is one step of a pod's kubelet. It reports whether the pod's status has changed.
func (c *cluster) run(d *deployment, p *pod, noRoom bool) (changed bool) {
	changed, p.unscheduled = p.unscheduled != noRoom, noRoom
	if p.crash != nil && p.started.IsZero() {
		c.start(d, p)
		restarted := *p.crash
		restarted.RunningSince = p.started
		p.crash, changed = &restarted, true
	}
	ready := !noRoom && !p.spoiledBy(broken)
	if lasted := c.second().Sub(p.started); !noRoom && (p.spoiledBy(crashes) || p.spoiledBy(late) && lasted >= lateAfter) {
		crash := &workload.Crash{Container: "main", ExitCode: 1, Restarts: 1, Started: p.started}
		if p.spoiledBy(late) && !p.spoiledBy(crashes) {
			crash.Lasted = lasted
		}
		if p.crash != nil {
			crash.Restarts += p.crash.Restarts
		}
		p.crash, p.started, ready, changed = crash, time.Time{}, false, true
	}
	if ready != p.ready {
		p.ready, p.changed, changed = ready, c.second(), true
	}
	return changed
}

func (c *cluster) terminate(d *deployment, pods ...pod) {
	for _, p := range pods {
		p.goneAt = c.clock.Now().Add(c.gracePeriod)
		if c.gracePeriod > 0 {
			d.leaving = append(d.leaving, p)
		}
	}
}

// drain takes a pod away. Its ReplicaSet makes another at once, if it may.
func (c *cluster) drain(d *deployment, name string) {
	at := slices.IndexFunc(d.pods, func(p pod) bool { return p.name == name })
	drained := d.pods[at]
	d.pods = slices.Delete(slices.Clone(d.pods), at, at+1)
	c.terminate(d, drained)
	if drained.ready {
		d.object.Status.AvailableReplicas--
	}
	if !c.quotaIsFull {
		d.pods = append(d.pods, c.newPod(d, drained.podSpec))
	}
	c.store(d)
}

func podsOf(w *workload.Workload, pods []pod) *workload.Pods {
	result := &workload.Pods{Items: make([]workload.Pod, len(pods))}
	for i, p := range pods {
		item := &result.Items[i]
		*item = workload.Pod{
			Name: p.name, UID: types.UID(p.name), ResourceVersion: strconv.FormatUint(p.version, 10),
			Reload: p.progress, Containers: mainOnly, Created: p.created, Terminating: !p.goneAt.IsZero(),
			Ready: p.ready, Available: p.ready, Crash: p.crash, Unschedulable: p.unscheduled, Outdated: w.Observed && p.template != w.TemplateID,
		}
		item.Pins = p.pins
		for _, each := range pin.Parse(p.pins).All() {
			if p.copies[each.Source.Name] == nil {
				item.Unpinned = append(item.Unpinned, each.Source)
			}
		}
		if p.crash != nil {
			item.Restarts = p.crash.Restarts
		}
		if !p.unscheduled {
			item.FirstStart, item.LastStart = p.started, p.started
		}
		if p.ready {
			item.ReadySince = p.changed
		} else if !item.FirstStart.IsZero() {
			item.UnreadySince = p.changed
		}
	}
	return result
}

var mainOnly = []string{"main"}
