package pruneset

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/cluster/store"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/prune"
)

// scanPage is how many whole objects one list may bring into memory. More of a kind than that are cheaper to list than to get.
const scanPage = 25

// backup is one that was stored.
type backup struct {
	id         string
	secrets    []string
	objects    []types.UID
	signingKey string
}

// save backs up as many of the objects as fit in a batch, and returns those as it read them.
func (p *pass) save(ctx context.Context, batch []*prune.Member) map[types.UID]*prune.Object {
	read, manifests, size := map[types.UID]*prune.Object{}, map[types.UID]json.RawMessage{}, 0
	unread, counts := map[types.UID]*prune.Member{}, map[schema.GroupResource]int{}
	for _, o := range batch {
		unread[o.UID], counts[o.Resource] = o, counts[o.Resource]+1
	}
	// add takes in an object, if it is given one, and reports whether the backup has room for more.
	add := func(object client.Object) bool {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		if whole, ok := object.(*unstructured.Unstructured); ok && unread[whole.GetUID()] != nil && size < batchBytes {
			o, manifest := unread[whole.GetUID()], store.Manifest(whole)
			read[o.UID], manifests[o.UID], size = prune.NewObject(o.Kind(), whole), manifest, size+len(manifest)
			delete(unread, o.UID)
		}
		return len(unread) > 0 && size < batchBytes
	}
	for resource, count := range counts {
		if count > scanPage {
			query := state.Query{Resource: resource, Namespace: p.set.Namespace, Selector: p.rules.Stale, Whole: true, PageSize: scanPage}
			_ = p.State.Each(ctx, query, add) // Whatever it misses is read one by one, which also reports the errors.
		}
	}
	p.each(ctx, slices.Collect(maps.Values(unread)), func(o *prune.Member) error {
		if !add(nil) {
			return nil
		}
		return p.State.Each(ctx, state.Query{Resource: o.Resource, Namespace: p.set.Namespace, Name: o.Ref.Name, Whole: true}, add)
	}, "get")
	if len(read) == 0 {
		return nil
	}

	b := store.NewBackup(p.set.Name, p.Clock.Now(), p.rules.BackupTTL())
	for _, o := range batch {
		if manifest := manifests[o.UID]; manifest != nil {
			b.Objects = append(b.Objects, manifest)
		}
	}
	signer := p.DigestKey.Signer(ctx)
	secrets, err := store.Backups{Core: p.Core, Namespace: p.set.Namespace}.Write(ctx, b, signer)
	if err != nil {
		p.unsaved = backupFailure(err, b)
		return nil
	}
	p.backup = &backup{id: b.ID, secrets: secrets, objects: slices.Collect(maps.Keys(read)), signingKey: signer.PublicKey()}
	return read
}

// discardUnused deletes the backup of an earlier try, once there is a newer one and a live read has found all of its
// objects still there. So a deletion that keeps failing, for whatever reason, does not fill the namespace with backups.
func (p *pass) discardUnused(ctx context.Context) {
	unused := p.last.unused
	if unused == nil || unused == p.backup {
		return
	}
	alive := sets.New[types.UID]()
	for _, v := range p.plan.Verdicts {
		if v.DeletedAt.IsZero() {
			alive.Insert(v.UID)
		}
	}
	if alive.HasAll(unused.objects...) {
		_ = store.Discard(ctx, p.Core.Secrets(p.set.Namespace), unused.secrets) // What stays expires like any other.
	}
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
