package state

import (
	"cmp"
	"maps"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	byNamespace  = "namespace"
	byController = "controller"
	byHistory    = "history"
)

var indexers = cache.Indexers{
	byNamespace: func(item any) ([]string, error) { return []string{objectOf(item).Namespace}, nil },
	byHistory: func(item any) ([]string, error) {
		if o := objectOf(item); o.History != nil {
			return []string{o.Namespace + "/" + o.History.Source().String()}, nil
		}
		return nil, nil
	},
	byController: func(item any) ([]string, error) {
		if o := objectOf(item); o.Pod != nil || o.ReplicaSet != nil {
			return []string{string(o.controller.UID)}, nil
		}
		return nil, nil
	},
}

func objectOf(item any) *Object {
	if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	object, _ := item.(*Object)
	return object
}

// objectStore is an informer's store, together with the versions that have yet to reach it. The reply to a write is such a
// version, so that no planner sees a state older than its own last write.
type objectStore struct {
	indexer cache.Indexer

	mu    sync.RWMutex
	newer map[string]*Object
	// earlier is the store that this one is being filled to replace.
	earlier *objectStore
}

func newStore(earlier *objectStore) *objectStore {
	return &objectStore{newer: map[string]*Object{}, earlier: earlier}
}

func emptyStore() *objectStore {
	s := newStore(nil)
	s.indexer = cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers)
	return s
}

// listed drops what was kept for the list, once that is in the informer's store.
func (s *objectStore) listed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// No event tells of an object that was deleted while the list was streamed, or between two tries at that.
	maps.DeleteFunc(s.newer, func(key string, _ *Object) bool { return s.published(key) == nil })
	// A map keeps the size that it once had, and the whole list has passed through this one.
	s.earlier, s.newer = nil, maps.Collect(maps.All(s.newer))
}

func (s *objectStore) get(key string) *Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.getLocked(key)
}

func (s *objectStore) getLocked(key string) *Object {
	if newer := s.newer[key]; newer != nil {
		return newer
	}
	return s.published(key)
}

// published returns the version that subscribers were last told of. They are not told of the reply to a write.
func (s *objectStore) published(key string) *Object {
	item, _, _ := s.indexer.GetByKey(key)
	return objectOf(item)
}

// list returns the objects in a namespace, or with "" in all, in no order.
func (s *objectStore) list(namespace string) []*Object {
	if namespace == "" {
		return s.latest(s.indexer.List)
	}
	return s.index(byNamespace, namespace)
}

func (s *objectStore) index(name, value string) []*Object {
	return s.latest(func() []any {
		items, _ := s.indexer.ByIndex(name, value) // It fails only for an unknown index.
		return items
	})
}

func (s *objectStore) latest(read func() []any) []*Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	items := read()
	objects := make([]*Object, len(items))
	for i, item := range items {
		if objects[i] = objectOf(item); len(s.newer) > 0 {
			objects[i] = cmp.Or(s.newer[objects[i].key()], objects[i])
		}
	}
	return objects
}

// admit returns the projection of an object that has come from the API server, or of a later version if one is known.
func (s *objectStore) admit(object client.Object, c *Cluster, resource schema.GroupResource) *Object {
	key, version := cache.MetaObjectToName(object).String(), versionOf(object.GetResourceVersion())
	if known := s.get(key); known.is(object) && versionOf(known.ResourceVersion) >= version {
		return known
	}
	next := c.Project(resource, object) // Not under the lock, since it hashes all of a Secret.
	if next.ReplicaSet != nil {
		next.Workload = nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	previous := s.getLocked(key)
	if previous.is(object) && versionOf(previous.ResourceVersion) >= version {
		return previous
	}
	if previous == nil && s.earlier != nil {
		previous = s.earlier.get(key)
	}
	switch {
	case !previous.is(object) || versionOf(previous.ResourceVersion) > version: // It is new, or etcd was restored.
		next.inherit(nil, c.clock.Now())
	case previous.ResourceVersion == next.ResourceVersion && previous.Generation == next.Generation:
		next = previous
	default:
		next.inherit(previous, c.clock.Now())
	}
	s.newer[key] = next
	return next
}

// stored notes that the informer's store has gone from one version to the next, either of which may be nil.
func (s *objectStore) stored(previous, next *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := cmp.Or(next, previous).key()
	if newer := s.newer[key]; newer != nil && (newer == next || next == nil && newer.UID == previous.UID) {
		delete(s.newer, key)
	}
}

// versionOf orders the states of one kind. The API server guarantees a decimal number.
func versionOf(resourceVersion string) uint64 {
	parsed, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return parsed
}
