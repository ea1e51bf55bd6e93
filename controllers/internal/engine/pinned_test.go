package engine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/plan/delivery"
)

// TestEverythingPinned is TestEverythingTogether under the strategy Pinned, where a few more things can happen.
func TestEverythingPinned(t *testing.T) { tellMany(t, tellPinned, (*seeds+1)/2) }

func tellPinned(g *WithT, seed uint64, log *strings.Builder) *story {
	random := rand.New(rand.NewPCG(seed, 1))
	spec := fmt.Sprintf("strategy: Pinned, debounce: %s, rollout: {canary: %d, maxConcurrent: %d, bake: 30s, timeout: 40s, onFailure: %s}",
		pick(random, "0s", "2s"), pick(random, 0, 1, 1, 1, 2), pick(random, 1, 2, 5), pick(random, "Halt", "Rollback"))
	s := newStory(g, log, spec, randomApps(random)...)
	if random.IntN(4) > 0 {
		s.pinAll()
	}
	for steps := 2 + random.IntN(8); steps > 0 && len(s.violations) == 0; steps-- {
		if d := pick(random, s.apps...); random.IntN(6) > 0 || d.deleted || s.down {
			s.anything(random)
		} else {
			pick(random, s.undo, s.strip, s.loseCopy, s.drainUnseen)(d)
		}
		s.pass(pick(random, 0, 0, tick, 2*tick, 3*tick, 5*tick, 10*tick))
	}
	if len(s.violations) == 0 {
		s.endFaults()
	}
	if len(s.violations) == 0 {
		s.checkCopies()
	}
	return s
}

// A pinned canary asks to go back in the very plan in which it fails, and that may be made while its record is being written.
func TestNoOtherWorkloadStartsWhileAFailingCanarysRecordIsBeingWritten(t *testing.T) {
	for _, kind := range []string{crashes, late} {
		for lag := range 6 {
			s := newStory(NewWithT(t), &strings.Builder{}, "strategy: Pinned, "+halting, three...)
			s.pinAll()
			before := s.apps[1].live().TemplateID
			s.edit("git", "a", kind)
			for ticks := range 30 {
				s.clock.SetTime(s.clock.Now().Add(tick))
				s.rollAll()
				s.deliver()
				if s.reconcile(); ticks%(lag+1) == lag {
					s.act(len(s.jobs))
				}
				s.Expect(s.apps[1].live().TemplateID).To(Equal(before), "%s, with writes that take %d ticks", kind, lag)
			}
		}
	}
}

// pinAll restarts every Deployment, so that its pods are pinned.
func (s *story) pinAll() {
	log := s.log
	s.log = nil
	s.steer(v1alpha1.NowAnnotation, nil)
	for !s.isSettled() {
		s.pass(tick)
	}
	s.log, s.began = log, s.clock.Now()
	s.tell("all", "are pinned")
}

// undo is kubectl rollout undo.
func (s *story) undo(d *deployment) {
	if len(d.revisions) < 2 || d.object.Spec.Paused {
		return
	}
	to := d.revisions[len(d.revisions)-2]
	s.disturbed(d)
	s.ownerWrites(d, func(o *appsv1.Deployment) { o.Spec.Template, o.Annotations = *to.template.DeepCopy(), to.annotations })
	s.give(d)
	s.did("owner", "undoes the last rollout of %s", d.object.Name)
}

// strip is a deploy tool that replaces a Deployment with its manifest.
func (s *story) strip(d *deployment) {
	before := d.live().TemplateID
	s.ownerWrites(d, func(o *appsv1.Deployment) { o.Spec.Template.Annotations, o.Annotations = nil, nil })
	if d.live().TemplateID != before {
		s.violated("%s rolls, since its pins were stripped", d.object.Name)
	}
	s.did("git", "replaces %s", d.object.Name)
}

func (s *story) loseCopy(d *deployment) {
	for _, p := range pin.Parse(d.live().Pins()).All() {
		if s.Copy(namespace, p.Copy) != nil {
			s.deleteCopy(p.Copy.Name)
			s.lost[p.Copy.Name] = true
			s.did("kubectl", "deletes the copy of %s that %s has", p.Source.Name, d.object.Name)
			return
		}
	}
}

// drainUnseen takes a pod away, and the webhook is too slow for its successor.
func (s *story) drainUnseen(d *deployment) {
	if len(d.pods) > 0 {
		name := d.pods[0].name
		s.webhookIsDown = true
		s.drain(d, name)
		s.webhookIsDown = false
		s.did("node", "is drained of %s, and the webhook misses the next pod", name)
	}
}

// give notes the values that a Deployment's template has just been given, by a restart or by its owner.
func (o *oracle) give(d *deployment) {
	for _, value := range o.s.sees(d, o.s.templateData(d)) {
		o.given[d][value] = true
	}
}

// wentBack checks that a Deployment goes back only from a value that is bad, or that came with one.
func (o *oracle) wentBack(d *deployment) {
	o.seen.rollbacks++
	pinned, guilty := o.s.sees(d, o.s.templateData(d)), false
	for key, value := range o.s.wouldSee(d) {
		if pinned[key] != value {
			guilty, o.undone[value] = guilty || o.together[value], true
		}
	}
	if !guilty {
		o.violated("%s goes back from values that no workload got together with a bad one", d.object.Name)
	}
	o.give(d)
}

// checkTurn checks that a pod which the webhook has seen reads no value before its workload was given that.
func (o *oracle) checkTurn(d *deployment, p *pod) {
	for _, each := range pin.Parse(p.pins).All() {
		source := each.Source.Name
		if p.unseen || o.lost[each.Copy.Name] || p.copies[source] == nil && o.lapsed[d] {
			continue
		}
		for key, value := range p.sees {
			if homes[key] == source && !o.given[d][value] {
				o.violated("%s reads %s before the turn of %s", p.name, value, d.object.Name)
			}
		}
	}
}

// checkCopies checks that, some time after all has settled, no copy is left over, and none is missing that could be there.
func (s *story) checkCopies() {
	for range 3 {
		s.clock.SetTime(s.clock.Now().Add(6 * time.Minute))
		s.pass(tick)
	}
	named := s.namedCopies()
	for _, name := range slices.Sorted(maps.Keys(s.copies)) {
		if !named.Has(refs.Object{Kind: refs.ConfigMap, Name: name}) {
			s.violated("the copy %s is left over", name)
		}
	}
	for _, d := range s.apps {
		for _, p := range pin.Parse(d.live().Pins()).All() {
			if !d.deleted && s.Copy(namespace, p.Copy) == nil {
				s.violated("%s is pinned to %s, which is missing", d.object.Name, p.Copy.Name)
			}
		}
		for _, p := range d.pods {
			for _, each := range pin.Parse(p.pins).All() {
				if p.copies[each.Source.Name] != nil && s.Copy(namespace, each.Copy) == nil {
					s.violated("%s reads %s, which is missing", p.name, each.Copy.Name)
				}
			}
		}
	}
}

// withCopies says of each use of a ConfigMap how the copy that a pod has, if any, stands to it.
func (*oracle) withCopies(uses []delivery.Use, copied, present map[string]string) []delivery.Use {
	uses = slices.Clone(uses)
	for i, use := range uses {
		switch {
		case copied == nil:
		case use.Key == "" && maps.Equal(copied, present), use.Key != "" && copied[use.Key] == present[use.Key]:
			uses[i].Copy = delivery.SameCopy
		default:
			uses[i].Copy = delivery.OtherCopy
		}
	}
	return uses
}
