package main

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// watcher notes when pod templates change, which is all that a restart is from outside.
type watcher struct {
	mu sync.Mutex
	// restarted has the first change of each Deployment since reset, by name.
	restarted map[string]time.Time
	// unobserved has the Deployments whose status is behind their generation.
	unobserved map[string]*appsv1.Deployment
}

func watchDeployments(ctx context.Context, config *rest.Config) (*watcher, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	w := &watcher{restarted: map[string]time.Time{}, unobserved: map[string]*appsv1.Deployment{}}
	informer := informers.NewSharedInformerFactory(clientset, 0).Apps().V1().Deployments().Informer()
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: w.updated}); err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	return w, poll(ctx, 20*time.Millisecond, "the watch", func(context.Context) (bool, error) { return informer.HasSynced(), nil })
}

func (w *watcher) updated(before, after any) {
	now := time.Now()
	was, _ := before.(*appsv1.Deployment)
	is, _ := after.(*appsv1.Deployment)
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.restarted[is.Name]; !known && !reflect.DeepEqual(was.Spec.Template, is.Spec.Template) {
		w.restarted[is.Name] = now
	}
	if is.Generation != was.Generation {
		w.unobserved[is.Name] = is
	}
}

func (w *watcher) takeUnobserved() []*appsv1.Deployment {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer clear(w.unobserved)
	return slices.Collect(maps.Values(w.unobserved))
}

func (w *watcher) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.restarted)
}

// count returns how many Deployments have restarted since reset.
func (w *watcher) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.restarted)
}

// among returns how many of the named Deployments have restarted since reset, and when the last did.
func (w *watcher) among(names []string) (count int, last time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range names {
		if at, found := w.restarted[name]; found {
			if count++; at.After(last) {
				last = at
			}
		}
	}
	return count, last
}

// await returns when the last of the named Deployments restarted.
func (w *watcher) await(ctx context.Context, names ...string) (last time.Time, err error) {
	err = poll(ctx, 50*time.Millisecond, fmt.Sprintf("%d restarts", len(names)), func(context.Context) (bool, error) {
		var count int
		count, last = w.among(names)
		return count == len(names), nil
	})
	return last, err
}

// time returns how long it takes from the start of do until the named Deployments have all restarted.
func (w *watcher) time(ctx context.Context, names []string, do func() error) (time.Duration, error) {
	w.reset()
	start := time.Now()
	if err := do(); err != nil {
		return 0, err
	}
	last, err := w.await(ctx, names...)
	return last.Sub(start), err
}
