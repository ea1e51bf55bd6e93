package pruneset

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/cluster/store"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/prune"
)

// scanPage is how many whole objects one list may bring into memory. More of a kind than that are cheaper to list than to get.
const scanPage = 25

// saved is the manifests read so far for one backup.
type saved struct {
	mutex     sync.Mutex
	read      map[types.UID]*prune.Object
	manifests map[types.UID]json.RawMessage
	size      int
}

func (s *saved) full() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.size >= batchBytes
}

func (s *saved) add(o *prune.Member, object client.Object) error {
	whole, _ := object.(*unstructured.Unstructured)
	manifest, err := store.Manifest(whole)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.read[o.UID], s.manifests[o.UID] = prune.NewObject(o.Kind(), whole), manifest
	s.size += len(manifest)
	return nil
}

// save backs up as many of the objects as fit in a batch, and returns those as it read them.
func (p *pass) save(ctx context.Context, batch []*prune.Member) map[types.UID]*prune.Object {
	s := &saved{read: map[types.UID]*prune.Object{}, manifests: map[types.UID]json.RawMessage{}}
	byResource := map[schema.GroupResource][]*prune.Member{}
	for _, o := range batch {
		byResource[o.Resource] = append(byResource[o.Resource], o)
	}
	for resource, objects := range byResource {
		p.scan(ctx, s, resource, objects)
	}
	unread := slices.DeleteFunc(slices.Clone(batch), func(o *prune.Member) bool { return s.read[o.UID] != nil })
	p.each(ctx, unread, func(o *prune.Member) error {
		if s.full() {
			return nil
		}
		var addErr error = apierrors.NewNotFound(o.Resource, o.Ref.Name)
		query := state.Query{Resource: o.Resource, Namespace: p.set.Namespace, Name: o.Ref.Name, Form: state.Unstructured}
		err := p.State.Each(ctx, query, func(whole client.Object) bool {
			addErr = s.add(o, whole)
			return true
		})
		return cmp.Or(err, addErr)
	}, "get")
	if len(s.read) == 0 {
		return nil
	}

	b := store.NewBackup(p.set.Name, p.Clock.Now(), p.rules.BackupTTL())
	for _, o := range batch {
		if manifest := s.manifests[o.UID]; manifest != nil {
			b.Objects = append(b.Objects, manifest)
		}
	}
	if err := store.WriteBackup(ctx, p.Core.Secrets(p.set.Namespace), b); err != nil {
		p.unsaved = backupFailure(err, b)
		return nil
	}
	return s.read
}

// scan is only a short cut. Whatever it misses is read one by one, which also reports the errors.
func (p *pass) scan(ctx context.Context, s *saved, resource schema.GroupResource, objects []*prune.Member) {
	if len(objects) <= scanPage {
		return
	}
	wanted := map[types.UID]*prune.Member{}
	for _, o := range objects {
		wanted[o.UID] = o
	}
	query := state.Query{
		Resource: resource, Namespace: p.set.Namespace, Selector: withoutBackups(p.rules.Stale), Form: state.Unstructured, PageSize: scanPage,
	}
	_ = p.State.Each(ctx, query, func(whole client.Object) bool {
		if o := wanted[whole.GetUID()]; o != nil && !s.full() && s.add(o, whole) == nil {
			delete(wanted, o.UID)
		}
		return len(wanted) > 0 && !s.full()
	})
}

func backupFailure(err error, b *store.Backup) outcome.Outcome {
	// Each try has a new ID, which would otherwise rewrite status every time.
	cause := strings.ReplaceAll(err.Error(), b.ID, "*")
	if !refusal(err) {
		return outcome.Reconciling.Because(v1alpha1.ReasonRetrying, "not deleted, because its backup could not be stored: "+cause)
	}
	return outcome.Stalled.Becausef(v1alpha1.ReasonBackupFailed,
		"not deleted, because its backup was refused: %s. Make room for the Secret, or set spec.backupTTL to 0s to do without", cause)
}
