package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
	strictjson "sigs.k8s.io/json"
)

// build has kubectl's builder decode a document, and flatten it if it is a List.
func build(d document, origin string) ([]Object, error) {
	text, checker := d.text, &checker{origin: origin}
	if strings.HasPrefix(strings.TrimSpace(text), "[") && json.Valid([]byte(text)) { // As jq prints .items.
		text = `{"apiVersion":"v1","kind":"List","items":` + text + "}"
	}
	infos, err := resource.NewLocalBuilder().Unstructured().Schema(checker).Stream(strings.NewReader(text), "it").Flatten().Do().Infos()
	if err != nil {
		return nil, cmp.Or(checker.fault, fmt.Errorf("%s: %w", origin, d.explain(err)))
	}
	objects := make([]Object, len(infos))
	for i, info := range infos {
		objects[i].Unstructured, _ = info.Object.(*unstructured.Unstructured)
		if objects[i].Origin = origin; len(infos) > 1 {
			objects[i].Origin = fmt.Sprintf("%s, item %d", origin, i+1)
		}
		if err := objects[i].check(); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// checker sees each value before the builder decodes it. The builder's own refusals quote the whole object, which may
// be a Secret, and do not name the label that needs quotes.
type checker struct {
	origin string
	fault  error
}

// ValidateBytes implements resource.ContentValidator.
func (c *checker) ValidateBytes(data []byte) error {
	o := Object{&unstructured.Unstructured{}, c.origin}
	switch repeats, err := strictjson.UnmarshalStrict(data, &o.Object, strictjson.DisallowDuplicateFields); {
	case err != nil:
		c.fault = fmt.Errorf("%s: it is not a Kubernetes object", c.origin)
	case len(repeats) > 0:
		c.fault = fmt.Errorf("%s: %w", c.origin, errors.Join(repeats...))
	case !strings.HasSuffix(o.GetKind(), "List") || !slices.Contains(slices.Collect(maps.Keys(o.Object)), "items"):
		c.fault = o.check()
	}
	return c.fault
}
