package pruneset

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/store"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/prune"
)

// save backs up as many of the objects as fit in a batch, and returns those as it read them.
func (p *pass) save(ctx context.Context, batch []*prune.Member) map[types.UID]*prune.Object {
	read, manifests := map[types.UID]*prune.Object{}, map[types.UID]json.RawMessage{}
	var size atomic.Int64
	p.each(ctx, batch, func(o *prune.Member) error {
		if size.Load() >= batchBytes {
			return nil
		}
		whole, err := p.State.Whole(ctx, o.Resource, p.set.Namespace, o.Ref.Name)
		if err != nil {
			return err
		}
		manifest, err := store.Manifest(whole)
		if size.Add(int64(len(manifest))); err == nil {
			p.mutex.Lock()
			defer p.mutex.Unlock()
			read[o.UID], manifests[o.UID] = prune.NewObject(o.Kind(), whole), manifest
		}
		return err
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
	if err := store.WriteBackup(ctx, p.Core.Secrets(p.set.Namespace), b); err != nil {
		p.unsaved = backupFailure(err, b)
		return nil
	}
	return read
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
