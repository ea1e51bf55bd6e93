package mirror

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// projected carries a projection through client-go's reflector.
type projected[T any] struct {
	metav1.PartialObjectMetadata
	value *T
}

func (p *projected[T]) DeepCopyObject() runtime.Object {
	return &projected[T]{PartialObjectMetadata: *p.DeepCopy(), value: p.value}
}

func (m *Mirror[T]) project(object client.Object) *projected[T] {
	return carry(object, m.Project(object))
}

// projectOnce is project, unless this very version is stored. The result of a write arrives twice, as the
// reply and by the watch, and a second list mostly repeats the first.
func (m *Mirror[T]) projectOnce(object client.Object) *projected[T] {
	m.mu.RLock()
	stored, exists := m.items[object.GetNamespace()][object.GetName()]
	m.mu.RUnlock()
	if exists && stored.uid == object.GetUID() && stored.version == version(object.GetResourceVersion()) {
		return carry(object, stored.value)
	}
	return m.project(object)
}

func carry[T any](object client.Object, value *T) *projected[T] {
	p := &projected[T]{value: value}
	p.Namespace, p.Name = object.GetNamespace(), object.GetName()
	p.UID, p.ResourceVersion = object.GetUID(), object.GetResourceVersion()
	return p
}

// retryCap keeps retries frequent, so that a CRD or a role that arrives late is soon noticed.
const retryCap = 5 * time.Second

// Run keeps the mirror current until ctx ends.
func (m *Mirror[T]) Run(ctx context.Context) {
	backoff := wait.Backoff{Duration: 250 * time.Millisecond, Cap: retryCap, Steps: 6, Factor: 2, Jitter: 0.5}
	var running sync.WaitGroup
	for _, namespace := range m.Namespaces {
		f := &feed[T]{mirror: m, namespace: namespace}
		source := &cache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}
		reflector := cache.NewReflectorWithOptions(source, nil, f, cache.ReflectorOptions{
			Name: m.Resource.String(), TypeDescription: m.Resource.String(), Backoff: &backoff,
		})
		running.Go(func() { reflector.RunWithContext(ctx) })
	}
	running.Wait()
}

// Load fills the mirror once, for a program that does not stay to watch.
func (m *Mirror[T]) Load(ctx context.Context) error {
	for _, namespace := range m.Namespaces {
		_, err := m.pages(ctx, namespace, false, func(object client.Object) { m.store(m.project(object), true) })
		m.setErr(namespace, err)
	}
	return m.Err()
}

// feed connects one namespace of a mirror to a reflector, as its source and its store.
type feed[T any] struct {
	mirror    *Mirror[T]
	namespace string
}

// list ignores the reflector's options: it would take the whole list from the
// server's cache in one reply, where pages can be projected as they come.
func (f *feed[T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	for {
		list := &metav1.List{}
		var err error
		list.ResourceVersion, err = f.mirror.pages(ctx, f.namespace, false, func(object client.Object) {
			list.Items = append(list.Items, runtime.RawExtension{Object: f.mirror.projectOnce(object)})
		})
		if err == nil {
			return list, nil
		}
		f.failed(err)
		if !Absent(err) {
			return nil, err
		}
		// A kind that is not installed is no fault, and the reflector would log it as one.
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(retryCap):
		}
	}
}

// failed passes on what will not go away by itself. Through an outage, the last known state stands.
func (f *feed[T]) failed(err error) {
	switch {
	case Absent(err):
		f.keepOnly(nil)
		f.mirror.setErr(f.namespace, err)
	case apierrors.IsForbidden(err) || f.mirror.Err() != nil:
		f.mirror.setErr(f.namespace, err)
	}
}

// Absent reports whether an error means that the cluster does not serve the kind.
func Absent(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }

func (f *feed[T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	list, err := f.mirror.newList(false)
	if err != nil {
		return nil, err
	}
	events, err := f.mirror.Client.Watch(ctx, list, &client.ListOptions{Namespace: f.namespace, Raw: &options})
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", f.mirror.Resource, err)
	}
	// watch.Filter would leave its goroutine blocked on an event that nobody reads.
	out := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(out)
	go func() {
		defer close(out)
		defer events.Stop()
		for {
			select {
			case event, open := <-events.ResultChan():
				if !open {
					return
				}
				select {
				case out <- f.projectEvent(event):
				case <-proxy.StopChan():
					return
				}
			case <-proxy.StopChan():
				return
			}
		}
	}()
	return proxy, nil
}

func (f *feed[T]) projectEvent(event watch.Event) watch.Event {
	if object, ok := event.Object.(client.Object); ok && event.Type != watch.Bookmark && event.Type != watch.Error {
		event.Object = f.mirror.projectOnce(object)
	}
	return event
}

var errNotProjected = errors.New("the reflector passed an object that the feed did not project")

func (f *feed[T]) Add(object any) error {
	next, ok := object.(*projected[T])
	if !ok {
		return errNotProjected
	}
	f.mirror.store(next, true)
	return nil
}

func (f *feed[T]) Update(object any) error { return f.Add(object) }

func (f *feed[T]) Delete(object any) error {
	gone, ok := object.(*projected[T])
	if !ok {
		return errNotProjected
	}
	f.mirror.remove(client.ObjectKeyFromObject(gone))
	return nil
}

func (f *feed[T]) Replace(objects []any, _ string) error {
	present := make(map[types.NamespacedName]bool, len(objects))
	for _, object := range objects {
		next, ok := object.(*projected[T])
		if !ok {
			return errNotProjected
		}
		present[client.ObjectKeyFromObject(next)] = true
		f.mirror.store(next, true)
	}
	f.keepOnly(present)
	f.mirror.setErr(f.namespace, nil)
	return nil
}

func (f *feed[T]) Resync() error { return nil }

func (f *feed[T]) keepOnly(present map[types.NamespacedName]bool) {
	var gone []types.NamespacedName
	f.mirror.each(f.namespace, func(name types.NamespacedName, _ item[T]) {
		if !present[name] {
			gone = append(gone, name)
		}
	})
	for _, name := range gone {
		f.mirror.remove(name)
	}
}
