// Package schema defaults and validates custom resources as the API server would, with the server's own code.
package schema

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/config/crd"
)

type definition struct {
	namespaced bool
	structure  *structural.Structural
	openAPI    validation.SchemaValidator
	rules      func() *cel.Validator
}

var definitions = sync.OnceValues(func() (map[string]*definition, error) {
	paths, err := fs.Glob(crd.Files, "bases/*.yaml")
	all := map[string]*definition{}
	for _, path := range paths {
		kind, d, err := load(path)
		if err != nil {
			return nil, fmt.Errorf("loading %s: %w", path, err)
		}
		all[kind] = d
	}
	return all, err
})

func load(path string) (kind string, d *definition, err error) {
	text, err := crd.Files.ReadFile(path)
	if err != nil {
		return "", nil, err
	}
	var stored apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &stored); err != nil {
		return "", nil, err
	}
	d, err = define(&stored, v1alpha1.GroupVersion.Version)
	return stored.Spec.Names.Kind, d, err
}

func define(stored *apiextensionsv1.CustomResourceDefinition, version string) (d *definition, err error) {
	at := slices.IndexFunc(stored.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return v.Name == version && v.Served && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil
	})
	if at < 0 {
		return nil, fmt.Errorf("CustomResourceDefinition/%s serves no version %s", stored.Name, version)
	}
	var props apiextensions.JSONSchemaProps
	root := stored.Spec.Versions[at].Schema.OpenAPIV3Schema
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(root, &props, nil); err != nil {
		return nil, err
	}
	d = &definition{namespaced: stored.Spec.Scope == apiextensionsv1.NamespaceScoped}
	if d.structure, err = structural.NewStructural(&props); err != nil {
		return nil, err
	}
	d.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(d.structure, true, celconfig.PerCallLimit) })
	d.openAPI, _, err = validation.NewSchemaValidator(&props)
	return d, err
}

// Check says why an object would be refused once a CRD was applied.
func Check(ctx context.Context, stored *apiextensionsv1.CustomResourceDefinition, object *unstructured.Unstructured) error {
	d, err := define(stored, object.GroupVersionKind().Version)
	if err != nil {
		return err
	}
	return d.admit(ctx, object.DeepCopy())
}

// IsPolicy reports whether an object is in Upkeep's API group.
func IsPolicy(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().Group == v1alpha1.GroupVersion.Group
}

// Admit gives a policy its defaults, or says why it would be refused. A namespaced policy must have its namespace.
func Admit(ctx context.Context, policy *unstructured.Unstructured) error {
	all, err := definitions()
	if err != nil {
		return err
	}
	d := all[policy.GetKind()]
	if d == nil || policy.GetAPIVersion() != v1alpha1.GroupVersion.String() {
		return fmt.Errorf("there is no kind %s in %s; %s has %s",
			policy.GetKind(), policy.GetAPIVersion(), v1alpha1.GroupVersion, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
	}
	return d.admit(ctx, policy)
}

func (d *definition) admit(ctx context.Context, object *unstructured.Unstructured) error {
	if !d.namespaced {
		object.SetNamespace("")
	}
	delete(object.Object, "status")
	if err := d.refuseUnknown(object); err != nil {
		return err
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, d.structure)
	defaulting.Default(object.Object, d.structure)

	faults := metavalidation.ValidateObjectMetaAccessor(object, d.namespaced, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	faults = append(faults, validation.ValidateCustomResource(nil, object.Object, d.openAPI)...)
	faults = append(faults, listtype.ValidateListSetsAndMaps(nil, d.structure, object.Object)...)
	if len(faults) == 0 {
		// The rules take the types for granted.
		faults, _ = d.rules().Validate(ctx, nil, d.structure, object.Object, nil, celconfig.RuntimeCELCostBudget)
	}
	if len(faults) > 0 {
		return faults.ToAggregate()
	}
	return nil
}

func (d *definition) refuseUnknown(object *unstructured.Unstructured) error {
	_, _, unknown, err := objectmeta.GetObjectMetaWithOptions(object.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return fmt.Errorf("metadata: %w", err)
	}
	unknown = append(unknown,
		pruning.PruneWithOptions(object.Object, d.structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	if len(unknown) > 0 {
		return errors.New(`unknown field "` + strings.Join(unknown, `", unknown field "`) + `"`)
	}
	return nil
}
