package engine_test

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/pinning"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
)

// This file adds pinned config to the model: the copies, the webhook, and the controller that sweeps.

var simulatedKey = drift.DigestKey("key")

// shelf has the copies, by name. The view has each as soon as it is made.
type shelf struct {
	copies map[string]storedCopy
	expiry pinning.Expiry
	// webhookIsDown has the webhook miss every write.
	webhookIsDown bool
}

type storedCopy struct {
	data      map[string]string
	described *config.Source
}

// revision is a pod template that a Deployment has had, with the annotations that its ReplicaSet keeps.
type revision struct {
	id          string
	template    corev1.PodTemplateSpec
	annotations map[string]string
}

// unlocked is the catalog for code that has the cluster's lock, or needs none.
type unlocked struct{ *cluster }

func (u unlocked) Source(_ string, object refs.Object) *config.Source { return u.sources[object.Name] }

func (u unlocked) Sources(_ string, kind refs.Kind) []*config.Source {
	if kind != refs.ConfigMap {
		return nil
	}
	return slices.Collect(maps.Values(u.sources))
}

func (c *cluster) Copy(_ string, named refs.Object) *config.Source {
	return c.copies[named.Name].described
}
func (*cluster) Webhook(string, time.Time) (string, bool) { return "", true }
func (*cluster) Copying(string) (string, bool)            { return "", true }

func (c *cluster) pinned() pinning.Copies {
	return pinning.Copies{Key: simulatedKey, Catalog: unlocked{c}, Namespace: namespace}
}

// ensure returns a pin's copy, which it makes if it can, or nil.
func (c *cluster) ensure(p pin.Pin) *config.Source {
	source := c.configMaps[p.Source.Name]
	if c.copies[p.Copy.Name].described == nil && c.pinned().CanBeMadeFrom(p, config.Of(source, time.Time{})) {
		object := pin.NewCopy(source, p.Copy.Name)
		object.SetCreationTimestamp(metav1.NewTime(c.second()))
		c.copies[p.Copy.Name] = storedCopy{source.Data, pin.CopyOf(object, time.Time{})}
		c.copyChanged(p.Copy.Name)
	}
	return c.copies[p.Copy.Name].described
}

func (c *cluster) copyChanged(name string) {
	described := c.copies[name].described
	c.events = append(c.events, func() engine.Change { return engine.Change{Namespace: namespace, Sources: []*config.Source{described}} })
}

func (c *cluster) deleteCopy(name string) {
	c.copyChanged(name)
	delete(c.copies, name)
}

// admitPod is the webhook's call for a new pod. It returns the copy that the pod reads in place of each ConfigMap.
func (c *cluster) admitPod(d *deployment, pins string) (copies map[string]string) {
	if pins == "" || c.webhookIsDown || reload.PinsLapsed(d.live(), pins) {
		return nil
	}
	spec, copies := d.object.Spec.Template.Spec.DeepCopy(), map[string]string{}
	pinning.Rewrite(spec, pin.Parse(pins), func(refs.Object) bool { return true }, c.ensure)
	for _, p := range pin.Parse(pins).All() {
		if slices.Contains(refs.Consumed(refs.Of(spec)), p.Copy) {
			copies[p.Source.Name] = p.Copy.Name
		}
	}
	return copies
}

// ownerWrites changes a pod template through the webhook.
func (m *manager) ownerWrites(d *deployment, edit func(*appsv1.Deployment)) {
	write := reload.Admission{Stored: d.live(), StoredSpec: workload.Hash(d.object.Spec.Template.Spec)}
	m.update(d, func(o *appsv1.Deployment) {
		o.Spec.Template, d.projected = *o.Spec.Template.DeepCopy(), nil
		o.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "owner", Time: new(metav1.NewTime(m.second()))}}
		if edit(o); !m.webhookIsDown {
			write.Workload, write.Spec = d.live(), workload.Hash(o.Spec.Template.Spec)
			pins, _ := write.Pins(m.reloadPlanner("it"))
			setPins(&o.Spec.Template, pins)
		}
		d.projected = nil
	})
}

func setPins(template *corev1.PodTemplateSpec, pins string) {
	template.Annotations = labels.Merge(template.Annotations, labels.Set{v1alpha1.PinsAnnotation: pins})
	maps.DeleteFunc(template.Annotations, func(_, value string) bool { return value == "" })
}

// noteRevision keeps the present template and the two before it.
func (d *deployment) noteRevision(id string) {
	d.revisions = slices.DeleteFunc(d.revisions, func(r revision) bool { return r.id == id })
	d.revisions = append(d.revisions[max(0, len(d.revisions)-2):], revision{id, d.object.Spec.Template, d.object.Annotations})
}

// namedCopies returns those that pods, templates, revisions and records name.
func (c *cluster) namedCopies() sets.Set[refs.Object] {
	named := sets.New[refs.Object]()
	for _, d := range slices.DeleteFunc(slices.Clone(c.apps), func(d *deployment) bool { return d.deleted }) {
		all := []pin.Pins{pin.Parse(d.live().Pins()), reload.EarlierPinsOn(d.live())}
		for _, r := range d.revisions {
			all = append(all, pin.Parse(r.template.Annotations[v1alpha1.PinsAnnotation]))
		}
		for _, p := range slices.Concat(d.pods, d.leaving) {
			all = append(all, pin.Parse(p.pins))
		}
		for _, pins := range all {
			for _, p := range pins.All() {
				named.Insert(p.Copy)
			}
		}
	}
	return named
}

func (c *cluster) sweep() {
	stored := map[refs.Object]*config.Source{}
	for name, each := range c.copies {
		stored[refs.Object{Kind: refs.ConfigMap, Name: name}] = each.described
	}
	sweep := c.pinned().Sweep(stored, c.namedCopies(), c.expiry, c.clock.Now())
	for _, p := range sweep.Missing {
		c.ensure(p)
	}
	for _, name := range sweep.Unused {
		c.deleteCopy(name.Name)
	}
	c.expiry = sweep.Expiry
}

// templateData returns the copies that a new pod of a Deployment's template would be given.
func (c *cluster) templateData(d *deployment) map[string]map[string]string {
	data := map[string]map[string]string{}
	for _, p := range pin.Parse(d.live().Pins()).All() {
		data[p.Source.Name] = c.copies[p.Copy.Name].data // With none, it is the source's.
	}
	return data
}
