package engine_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

const (
	namespace = "shop"
	// broken keeps a pod from becoming ready, as a value that it reads or as the name of a volume.
	broken = "broken"
	// crashes does too, and has its container restart at each step of the kubelet.
	crashes = "crashes"
	// late lets a pod become ready, and has its container restart at each step of the kubelet once it is lateAfter old.
	late      = "late"
	lateAfter = 20 * time.Second
)

// cluster is a model of one namespace, with ConfigMaps and Deployments. It is the API server, the Deployment
// controller and the kubelet, and also the manager's view of them, which lags until deliver is called.
type cluster struct {
	mu      sync.Mutex
	clock   *clocktesting.FakePassiveClock
	version int
	data    map[string]map[string]string
	// configMaps are as the API server has them.
	configMaps map[string]*corev1.ConfigMap
	apps       []*deployment
	// requests counts those of the manager.
	requests int
	// onEdit sees each write of the manager's that is about to land. fault, if set, fails the next one.
	onEdit func(*deployment, *workload.Edit)
	fault  *fault
	kubelet

	// The view, and the watch events that are on their way to it.
	sources     map[string]*config.Source
	watchedData map[string]map[string]string
	events      []func() engine.Change
	unreadable  error
	freeze      *gate.Freeze
}

type fault struct {
	err   error
	lands bool
}

type deployment struct {
	object appsv1.Deployment
	// config and key are what it reads. An empty key is all of them.
	config, key string
	pods        []pod
	// room is how many of one template's pods can run, or zero for any number.
	room    int
	deleted bool

	// snapshot and watchedPods are the view's.
	snapshot    *workload.Workload
	watchedPods []pod
}

type pod struct {
	template string
	created  time.Time
	sees     map[string]string
	volumes  []string
	ready    bool
	crash    *workload.Crash
	mounted
}

func newCluster() *cluster {
	return &cluster{
		clock: clocktesting.NewFakePassiveClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)),
		data:  map[string]map[string]string{}, configMaps: map[string]*corev1.ConfigMap{},
		sources: map[string]*config.Source{}, watchedData: map[string]map[string]string{}, onEdit: func(*deployment, *workload.Edit) {},
	}
}

func (c *cluster) nextVersion() string {
	c.version++
	return strconv.Itoa(c.version)
}

func (c *cluster) app(name string) *deployment {
	return c.apps[slices.IndexFunc(c.apps, func(d *deployment) bool { return d.object.Name == name })]
}

// set writes a key of a ConfigMap.
func (c *cluster) set(name, key, value string) {
	c.replace(name, labels.Merge(c.data[name], labels.Set{key: value}))
}

func (c *cluster) replace(name string, data map[string]string) {
	c.data[name] = data
	written := metav1.NewTime(c.clock.Now().Truncate(time.Second))
	object := &corev1.ConfigMap{Data: c.data[name], ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, ResourceVersion: c.nextVersion(), ManagedFields: []metav1.ManagedFieldsEntry{{Time: &written}},
	}}
	c.configMaps[name] = object
	c.events = append(c.events, func() engine.Change {
		next := config.Of(object, c.clock.Now())
		config.Inherit(c.sources[name], next)
		c.sources[name], c.watchedData[name] = next, data
		return engine.Change{Namespace: namespace, Sources: []*config.Source{next}}
	})
}

// add creates a Deployment, and rolls it out.
func (c *cluster) add(name, configMap, key string) {
	ref := corev1.LocalObjectReference{Name: configMap}
	container := corev1.Container{Name: "main", EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref}}}}
	if key != "" {
		container = corev1.Container{Name: "main", Env: []corev1.EnvVar{{ValueFrom: &corev1.EnvVarSource{
			ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: ref, Key: key},
		}}}}
	}
	c.create(name, &deployment{config: configMap, key: key}, 1, corev1.PodSpec{Containers: []corev1.Container{container}})
}

func (c *cluster) create(name string, d *deployment, replicas int32, spec corev1.PodSpec) {
	d.object.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Generation: 1}
	d.object.Spec.Replicas, d.object.Spec.Template.Spec = &replicas, spec
	c.apps = append(c.apps, d)
	c.store(d)
	c.roll(d)
	c.roll(d)
}

func (d *deployment) live() *workload.Workload {
	return workload.Of(workload.Builtin()[0], d.object.DeepCopy())
}

// store ends any write to a Deployment or its pods.
func (c *cluster) store(d *deployment) {
	d.object.ResourceVersion = c.nextVersion()
	next, pods, gone := d.live(), slices.Clone(d.pods), d.deleted
	c.events = append(c.events, func() engine.Change {
		added := d.snapshot == nil
		if c.see(d, next); gone {
			d.snapshot = nil
		}
		d.watchedPods = pods
		return engine.Change{Namespace: namespace, Workloads: []*workload.Workload{next}, Relabelled: added || gone}
	})
}

func (c *cluster) see(d *deployment, next *workload.Workload) {
	if d.snapshot == nil || !d.snapshot.Follows(next) {
		workload.Inherit(d.snapshot, next, c.clock.Now())
		d.snapshot = next
	}
}

func (c *cluster) wouldSee(d *deployment) map[string]string {
	if d.key == "" {
		return maps.Clone(c.data[d.config])
	}
	return map[string]string{d.key: c.data[d.config][d.key]}
}

func (d *deployment) volumes() (names []string) {
	for _, volume := range d.object.Spec.Template.Spec.Volumes {
		names = append(names, volume.Name)
	}
	return names
}

// spoiledBy reports whether the pod reads a value, or has a volume of that name.
func (p *pod) spoiledBy(value string) bool {
	return slices.Contains(p.volumes, value) || slices.ContainsFunc(slices.Collect(maps.Values(p.sees)), func(v string) bool { return strings.HasPrefix(v, value) })
}

// roll is one step of the kubelet and the Deployment controller. Unless the strategy is Recreate, the old pods stay
// until the new ones are ready.
func (c *cluster) roll(d *deployment) {
	template, replicas, status, before := d.live().Template, int(*d.object.Spec.Replicas), d.object.Status, d.pods
	room := min(cmp.Or(d.room, replicas), replicas)
	var old, current []pod
	ready := 0
	for _, p := range d.pods {
		switch {
		case p.template != template:
			if p.ready && len(old) < replicas && d.object.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType {
				old = append(old, p)
			}
			continue
		case len(current) == replicas:
			continue
		case len(current) >= room || p.spoiledBy(broken):
			p.ready = false
		case p.spoiledBy(crashes), p.spoiledBy(late) && c.clock.Since(p.created) >= lateAfter:
			p.ready = false
			p.crash = &workload.Crash{Container: "main", ExitCode: 1, Restarts: ptr.Deref(p.crash, workload.Crash{}).Restarts + 1}
		default:
			p.ready = true
			ready++
		}
		current = append(current, p)
	}
	for len(current) < replicas {
		current = append(current, pod{template: template, created: c.clock.Now().Truncate(time.Second), sees: c.wouldSee(d), volumes: d.volumes(), mounted: c.mount(d)})
	}
	if ready == room {
		old = nil
	}
	d.pods = slices.Concat(old, current)
	d.object.Status = appsv1.DeploymentStatus{
		ObservedGeneration: d.object.Generation, Replicas: int32(len(d.pods)), UpdatedReplicas: int32(replicas), AvailableReplicas: int32(len(old) + ready),
	}
	if !d.deleted && (!reflect.DeepEqual(status, d.object.Status) || !reflect.DeepEqual(before, d.pods)) {
		c.store(d)
	}
}

func (c *cluster) scale(d *deployment, replicas int32) {
	d.object.Generation++
	d.object.Spec.Replicas = &replicas
	c.store(d)
}

func (c *cluster) delete(d *deployment) {
	d.deleted = true
	c.store(d)
}

func (c *cluster) rollAll() {
	for _, d := range c.apps {
		c.roll(d)
	}
}

// deploy is the owner's release of a new image.
func (c *cluster) deploy(d *deployment) {
	d.object.Generation++
	d.object.Spec.Template.Spec.Containers[0].Image = c.nextVersion()
	c.store(d)
}

// The rest is what the engine and the planners see.

func (c *cluster) lock() func() {
	c.mu.Lock()
	return c.mu.Unlock
}

func (c *cluster) request() func() {
	c.mu.Lock()
	c.requests++
	return c.mu.Unlock
}

func (c *cluster) Readable(string) (bool, error)            { return c.unreadable == nil, c.unreadable }
func (*cluster) Err(schema.GroupResource, string) error     { return nil }
func (*cluster) Sources(string, refs.Kind) []*config.Source { return nil }

func (*cluster) RefreshFreezes(context.Context, string) error { return nil }
func (c *cluster) Freezes(string) []*gate.Freeze              { return []*gate.Freeze{c.freeze} }

func (c *cluster) Source(_ string, object refs.Object) *config.Source {
	defer c.lock()()
	if object.Kind == refs.Claim {
		return &config.Source{Object: object, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}}
	}
	return c.sources[object.Name]
}

func (c *cluster) Workload(key workload.Key) *workload.Workload {
	defer c.lock()()
	return c.app(key.Name).snapshot
}

func (*cluster) NamespaceLabels(string) (labels.Set, bool) { return nil, true }

func (*cluster) ReplicaSetsNamed(_, _ string) []*workload.Workload { return nil }

func (c *cluster) Workloads(string) (all []*workload.Workload) {
	defer c.lock()()
	for _, d := range c.apps {
		if d.snapshot != nil {
			all = append(all, d.snapshot)
		}
	}
	return all
}

func podsOf(w *workload.Workload, pods []pod) *workload.Pods {
	result := &workload.Pods{}
	for _, p := range pods {
		result.Items = append(result.Items, workload.Pod{
			Name: cmp.Or(p.name, w.Name+"-1"), UID: types.UID(p.name), Reload: p.progress, FirstStart: p.started, Containers: []string{"main"},
			Created: p.created, ReadySince: p.created, Ready: p.ready,
			Available: p.ready, Crash: p.crash, Outdated: w.Observed && p.template != w.Template,
		})
	}
	return result
}

func (c *cluster) WatchedPods(w *workload.Workload) *workload.Pods {
	defer c.lock()()
	return podsOf(w, c.app(w.Name).watchedPods)
}

func (c *cluster) LivePods(_ context.Context, w *workload.Workload) (*workload.Pods, error) {
	defer c.request()()
	return podsOf(w, c.app(w.Name).pods), nil
}

func (c *cluster) Refresh(_ context.Context, _ schema.GroupResource, _, name string) error {
	defer c.request()()
	if d := c.app(name); !d.deleted {
		c.see(d, d.live())
	}
	return nil
}

func (c *cluster) CaughtUp(context.Context, string) (bool, error) {
	defer c.request()()
	return len(c.events) == 0, nil
}

func (c *cluster) patched(w *workload.Workload, edit *workload.Edit) (*deployment, error) {
	d := c.app(w.Name)
	if d.object.ResourceVersion != w.ResourceVersion {
		return nil, apierrors.NewConflict(w.Resource, w.Name, nil)
	}
	object, err := json.Marshal(d.object)
	patchType, body, patchErr := w.Patch(edit)
	if err = errors.Join(err, patchErr); err == nil && patchType == types.MergePatchType {
		object, err = jsonpatch.MergePatch(object, body)
	} else if operations, decodeErr := jsonpatch.DecodePatch(body); err == nil && decodeErr == nil {
		object, err = operations.Apply(object)
	}
	result := &deployment{}
	err = errors.Join(err, json.Unmarshal(object, &result.object))
	result.object.Generation++
	return result, err
}

func (c *cluster) Edit(_ context.Context, w *workload.Workload, edit *workload.Edit) error {
	defer c.request()()
	result, err := c.patched(w, edit)
	failure, d := c.fault, c.app(w.Name)
	if c.fault = nil; err != nil || failure != nil && !failure.lands {
		return cmp.Or(err, ptr.Deref(failure, fault{}).err)
	}
	c.onEdit(d, edit)
	d.object = result.object
	if c.store(d); failure != nil {
		return failure.err
	}
	c.see(d, d.live())
	return nil
}

func (c *cluster) DryRun(_ context.Context, w *workload.Workload, edit *workload.Edit) (rollout.DryRun, error) {
	defer c.request()()
	result, err := c.patched(w, edit)
	if err != nil {
		return rollout.DryRun{}, err
	}
	return rollout.DryRun{Stored: result.live()}, nil
}

func (*cluster) RemovePod(context.Context, string, *rollout.Removal) error {
	return errors.New("the Deployments of this model replace their own pods")
}
