// Package mirror keeps a small projection of every object of a kind.
//
// It exists beside controller-runtime's cache for three reasons. Objects are
// projected one by one as they arrive, so memory never follows their size, not
// even during a list. The reply to a write is stored at once, so a planner never
// acts on state older than its own last write. And a kind may be absent, or
// forbidden, without stopping the manager.
package mirror

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrSyncing is a mirror's state until its first list has ended.
var ErrSyncing = errors.New("the first list is still under way")

// Config says what to mirror and whom to tell.
type Config[T any] struct {
	Client   client.WithWatch
	Resource schema.GroupResource
	// Namespaces limits the mirror. Empty is the whole cluster.
	Namespaces []string
	// Project reduces an object to what is kept. The result is never changed once stored.
	Project func(client.Object) *T
	// Inherit lets a projection learn from the one that it replaces, which is nil for a new object.
	Inherit func(previous, next *T)
	// Changed is called after each change, with nil for an object that was or is absent.
	Changed func(previous, next *T)
	// StateChanged is called when Err has a new answer.
	StateChanged func()
}

// Mirror holds the projections of one kind.
type Mirror[T any] struct {
	Config[T]
	lastKind atomic.Pointer[schema.GroupVersionKind]

	mu    sync.RWMutex
	items map[string]map[string]item[T] // by namespace, then name
	errs  map[string]error              // by watched namespace
}

type item[T any] struct {
	uid     types.UID
	version uint64
	value   *T
}

// New returns an empty mirror. Run or Load fills it.
func New[T any](config Config[T]) *Mirror[T] {
	if len(config.Namespaces) == 0 {
		config.Namespaces = []string{""}
	}
	m := &Mirror[T]{Config: config, items: map[string]map[string]item[T]{}, errs: map[string]error{}}
	for _, namespace := range config.Namespaces {
		m.errs[namespace] = ErrSyncing
	}
	return m
}

// Err says why the mirror cannot be relied on, or is nil.
func (m *Mirror[T]) Err() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, namespace := range m.Namespaces {
		if err := m.errs[namespace]; err != nil {
			return err
		}
	}
	return nil
}

// Get returns one projection, or nil.
func (m *Mirror[T]) Get(namespace, name string) *T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.items[namespace][name].value
}

// List returns the projections in a namespace, or with "" in all, in no order.
func (m *Mirror[T]) List(namespace string) []*T {
	return m.Select(namespace, func(*T) bool { return true })
}

// Select is List for those that pass a test, which must not use the mirror.
func (m *Mirror[T]) Select(namespace string, test func(*T) bool) []*T {
	var values []*T
	m.each(namespace, func(_ types.NamespacedName, stored item[T]) {
		if test(stored.value) {
			values = append(values, stored.value)
		}
	})
	return values
}

// Update stores the reply to a read or write. It never adds an object, since the
// watch may have reported it deleted in the meantime.
func (m *Mirror[T]) Update(object client.Object) { m.store(m.projectOnce(object), false) }

// Assume stores an object whatever its version, to ask what would follow from it.
func (m *Mirror[T]) Assume(object client.Object) {
	next := m.project(object)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.put(next, m.items[next.Namespace][next.Name].value)
}

func (m *Mirror[T]) each(namespace string, visit func(types.NamespacedName, item[T])) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	spaces := m.items
	if namespace != "" {
		spaces = map[string]map[string]item[T]{namespace: m.items[namespace]}
	}
	for space, items := range spaces {
		for name, stored := range items {
			visit(types.NamespacedName{Namespace: space, Name: name}, stored)
		}
	}
}

func (m *Mirror[T]) store(next *projected[T], mayAdd bool) {
	m.mu.Lock()
	stored, exists := m.items[next.Namespace][next.Name]
	same := exists && stored.uid == next.UID
	if same && version(next.ResourceVersion) <= stored.version || !same && !mayAdd {
		m.mu.Unlock()
		return
	}
	if same {
		m.put(next, stored.value)
	} else {
		m.put(next, nil)
	}
	m.mu.Unlock()
	m.changed(stored.value, next.value)
}

func (m *Mirror[T]) put(next *projected[T], previous *T) {
	if m.Inherit != nil {
		m.Inherit(previous, next.value)
	}
	if m.items[next.Namespace] == nil {
		m.items[next.Namespace] = map[string]item[T]{}
	}
	m.items[next.Namespace][next.Name] = item[T]{uid: next.UID, version: version(next.ResourceVersion), value: next.value}
}

func (m *Mirror[T]) remove(name types.NamespacedName) {
	m.mu.Lock()
	stored, exists := m.items[name.Namespace][name.Name]
	delete(m.items[name.Namespace], name.Name)
	if len(m.items[name.Namespace]) == 0 {
		delete(m.items, name.Namespace)
	}
	m.mu.Unlock()
	if exists {
		m.changed(stored.value, nil)
	}
}

func (m *Mirror[T]) changed(previous, next *T) {
	if m.Changed != nil {
		m.Changed(previous, next)
	}
}

func (m *Mirror[T]) setErr(namespace string, err error) {
	m.mu.Lock()
	was := m.errs[namespace]
	m.errs[namespace] = err
	m.mu.Unlock()
	same := was == nil && err == nil || was != nil && err != nil && was.Error() == err.Error()
	if !same && m.StateChanged != nil {
		m.StateChanged()
	}
}

// version orders the states of one object. The API server guarantees a decimal number.
func version(resourceVersion string) uint64 {
	parsed, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return parsed
}
