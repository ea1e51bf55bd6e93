package reload_test

import (
	"encoding/json"
	"maps"
	"strconv"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

const broken = "broken"

// world is a model of one namespace: ConfigMaps, and Deployments of one replica that surge.
type world struct {
	*WithT
	now     time.Time
	version int
	planner *reload.Planner
	data    map[string]map[string]string
	sources map[string]*config.Source
	apps    []*deployment
}

type deployment struct {
	object appsv1.Deployment
	// config and key are what it reads. An empty key is all of them.
	config, key string
	pods        []pod

	// The rest is the manager's, and is lost in a crash.
	snapshot *workload.Workload
	memo     reload.Memo
}

type pod struct {
	template string
	created  time.Time
	sees     map[string]string
	ready    bool
}

func newWorld(g *WithT, spec v1alpha1.ReloadPolicySpec) *world {
	w := &world{WithT: g, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), data: map[string]map[string]string{}, sources: map[string]*config.Source{}}
	rules, err := reload.Compile("ReloadPolicy", &metav1.ObjectMeta{Name: "app"}, &spec)
	g.Expect(err).NotTo(HaveOccurred())
	w.planner = &reload.Planner{Rules: rules, Key: drift.DigestKey("0123456789abcdef0123456789abcdef"), Catalog: w}
	return w
}

func (w *world) Source(_ string, object refs.Object) *config.Source { return w.sources[object.Name] }
func (w *world) Sources(string, refs.Kind) []*config.Source         { return nil }

func (w *world) nextVersion() string {
	w.version++
	return strconv.Itoa(w.version)
}

func (w *world) set(key, value string) {
	const name = "config"
	if w.data[name] == nil {
		w.data[name] = map[string]string{}
	}
	w.data[name][key] = value
	next := config.Of(&corev1.ConfigMap{Data: w.data[name], ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: name, ResourceVersion: w.nextVersion(),
		ManagedFields: []metav1.ManagedFieldsEntry{
			{Time: &metav1.Time{Time: w.now.Truncate(time.Second)}, FieldsV1: metav1.NewFieldsV1(`{"f:data":{"f:` + key + `":{}}}`)},
		},
	}}, w.now)
	config.Inherit(w.sources[name], next)
	w.sources[name] = next
}

func (w *world) add(key string) *deployment {
	const name, config = "web", "config"
	ref := corev1.LocalObjectReference{Name: config}
	container := corev1.Container{Name: "main", EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref}}}}
	if key != "" {
		container = corev1.Container{Name: "main", Env: []corev1.EnvVar{{ValueFrom: &corev1.EnvVarSource{
			ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: ref, Key: key},
		}}}}
	}
	d := &deployment{config: config, key: key}
	d.object.ObjectMeta = metav1.ObjectMeta{Namespace: "shop", Name: name, Generation: 1}
	d.object.Spec.Template.Spec.Containers = []corev1.Container{container}
	w.apps = append(w.apps, d)
	w.stored(d)
	for !d.snapshot.RolledOut() {
		w.roll(d)
	}
	return d
}

// stored is the API server and the watch, after any write.
func (w *world) stored(d *deployment) {
	d.object.ResourceVersion = w.nextVersion()
	next := workload.Of(workload.Builtin()[0], d.object.DeepCopy())
	workload.Inherit(d.snapshot, next, w.now)
	d.snapshot = next
}

func (w *world) wouldSee(d *deployment) map[string]string {
	if d.key == "" {
		return maps.Clone(w.data[d.config])
	}
	return map[string]string{d.key: w.data[d.config][d.key]}
}

// roll is one step of the Deployment controller and the kubelet.
func (w *world) roll(d *deployment) {
	var current *pod
	var serving []pod
	for i, p := range d.pods {
		if p.template == d.snapshot.TemplateID {
			current = &d.pods[i]
		} else if p.ready {
			serving = append(serving, p)
		}
	}
	switch {
	case current == nil:
		current = &pod{template: d.snapshot.TemplateID, created: w.now.Truncate(time.Second), sees: w.wouldSee(d)}
	case current.sees["a"] != broken && current.sees["b"] != broken:
		current.ready, serving = true, nil
	}
	serving = append(serving, *current)
	d.pods = serving
	d.object.Status = appsv1.DeploymentStatus{ObservedGeneration: d.object.Generation, Replicas: int32(len(d.pods)), UpdatedReplicas: 1}
	if d.pods[0].ready {
		d.object.Status.AvailableReplicas = 1
	}
	w.stored(d)
}

func (w *world) crash() {
	for _, d := range w.apps {
		d.snapshot, d.memo = nil, reload.Memo{}
		w.stored(d)
	}
}

func (w *world) plan(d *deployment) rollout.Step {
	pods := func() *workload.Pods {
		pods := &workload.Pods{}
		for _, p := range d.pods {
			outdated := d.snapshot.Observed && p.template != d.snapshot.TemplateID
			pods.Items = append(pods.Items, workload.Pod{
				Name: "web-1", ResourceVersion: d.object.ResourceVersion, Created: p.created, FirstStart: p.created, Ready: p.ready, Available: p.ready, Outdated: outdated,
			})
		}
		return pods
	}
	return w.planner.Plan(rollout.View{Workload: d.snapshot, Now: w.now, Pods: pods, WatchedPods: pods}, &d.memo)
}

func (w *world) write(d *deployment, write *rollout.Write) {
	_, patch, err := d.snapshot.Patch(&write.Edit)
	w.Expect(err).NotTo(HaveOccurred())
	object, err := json.Marshal(d.object)
	w.Expect(err).NotTo(HaveOccurred())
	object, err = jsonpatch.MergePatch(object, patch)
	w.Expect(err).NotTo(HaveOccurred())
	d.object = appsv1.Deployment{}
	w.Expect(json.Unmarshal(object, &d.object)).To(Succeed())
	d.object.Generation++
	w.stored(d)
}
