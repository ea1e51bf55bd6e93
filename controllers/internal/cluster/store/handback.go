package store

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// An apply removes a key only if the same tool has applied it before. A key that a bad commit removed, and that Overwrite
// has restored, would therefore stay for ever. So it is handed back to the tool that removed it:
//
//   - For a server-side apply, it moves to the tool's entry in managedFields. That takes a second request, since a write
//     always gives what it changes to its own field manager.
//   - For a client-side apply, it is named in the last-applied annotation, in the same request as the data.
//
// Keys whose value was only changed stay with Overwrite's manager, which is how others can tell who wrote them.

var lastAppliedPath = fieldpath.MakePathOrDie("metadata", "annotations", corev1.LastAppliedConfigAnnotation)

func (o owner) appliesClientSide() bool {
	return !o.appliesServerSide() && o.fields.Has(lastAppliedPath)
}

func (o owner) applies() bool { return o.appliesServerSide() || o.appliesClientSide() }

// remover returns the entry that is taken to have removed the keys that a source has lost. Kubernetes does not record a
// removal, so that is the last to have written the data. An apply moves its entry's time even if it only removes.
func (all owners) remover() owner {
	writers := slices.DeleteFunc(slices.Clone(all), func(o owner) bool { return !o.ownsKeys() && !o.appliesClientSide() })
	if len(writers) == 0 {
		writers = all // No key is left.
	}
	last := owner{fields: fieldpath.NewSet()}
	for _, o := range writers {
		// Times are in whole seconds.
		if o.Time != nil && (last.Time == nil || last.Time.Before(o.Time) || last.Time.Equal(o.Time) && !last.applies()) {
			last = o
		}
	}
	return last
}

// handBack moves keys from Overwrite's own manager, as far as that has them, to one that applies server-side.
func (h History) handBack(ctx context.Context, keys []keyPath, to owner) error {
	return retry.OnError(retry.DefaultBackoff, func(error) bool { return ctx.Err() == nil }, func() error {
		live, _, err := h.get(ctx)
		if err != nil {
			return err
		}
		all := ownersOf(live)
		restored := setOf(keys)
		at := slices.IndexFunc(all, func(o owner) bool { return o.Manager == h.Manager && !o.fields.Intersection(restored).Empty() })
		if at < 0 {
			return nil
		}
		to.fields, to.Time = all[at].fields.Intersection(restored), all[at].Time
		all[at].fields = all[at].fields.Difference(restored)
		_, err = h.setOwners(ctx, live, all.give(to))
		return err
	})
}

// lastAppliedWith returns the source's last-applied annotation with more keys, or nil if it cannot take them.
//
// Those keys are given no value. An apply reads only which keys it had, and no value of a Secret is copied to a new place.
func lastAppliedWith(live metav1.Object, keys []keyPath) map[string]string {
	manifest, err := withEmptyKeys(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation], keys)
	if err != nil {
		return nil // No apply can read it either.
	}
	changed := map[string]string{corev1.LastAppliedConfigAnnotation: manifest}
	result := maps.Clone(live.GetAnnotations())
	maps.Copy(result, changed)
	if validation.ValidateAnnotationsSize(result) != nil {
		return nil // The API server would refuse the data with it.
	}
	return changed
}

// withEmptyKeys adds keys to a manifest in JSON, unless it has them.
func withEmptyKeys(manifest string, paths []keyPath) (string, error) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal([]byte(manifest), &object); err != nil || object == nil {
		return "", errors.Join(errors.New("not a manifest"), err)
	}
	for _, field := range []string{dataField, binaryDataField} {
		keys := map[string]json.RawMessage{}
		for _, path := range paths {
			if path.field == field {
				keys[path.key] = json.RawMessage(`""`)
			}
		}
		if len(keys) == 0 {
			continue
		}
		var stated map[string]json.RawMessage
		_ = json.Unmarshal(object[field], &stated) // The field may be absent.
		maps.Copy(keys, stated)
		object[field], _ = json.Marshal(keys) //nolint:errchkjson // It was JSON before.
	}
	text, err := json.Marshal(object)
	return string(text) + "\n", err
}
