package preview

import (
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"upkeep.dev/upkeep/controllers/internal/cluster"
	"upkeep.dev/upkeep/controllers/internal/model/bounded"
)

// maxDraftValues is more than the keys of the largest ConfigMap.
const maxDraftValues = 150_000

var scheme = sync.OnceValue(cluster.NewScheme)

// CheckLimits refuses an object from a file that would be too costly to decode, here or on the API server.
func CheckLimits(object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	text, err := object.MarshalJSON()
	if err != nil || !scheme().Recognizes(kind) {
		return err
	}
	_, err = bounded.UnmarshalObject(maxDraftValues, text, func() runtime.Object {
		typed, _ := scheme().New(kind)
		return typed
	})
	if errors.Is(err, bounded.ErrLimit) {
		return err
	}
	return nil
}
