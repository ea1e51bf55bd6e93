// Package applier writes one object as kubectl apply does, or has the API server make a dry run of that.
package applier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"github.com/jonboulle/clockwork"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/resource"
	metav1apply "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kubectl/pkg/cmd/apply"
	"k8s.io/kubectl/pkg/util"
	runtimeclient "sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// maxAnnotated is the largest manifest that is copied to the last-applied annotation. It leaves room under the limit on
// annotations for Upkeep's records and for other tools.
const maxAnnotated = validation.TotalAnnotationSizeLimitB - 48<<10

// Applier applies objects under the field manager of kubectl upkeep apply.
type Applier struct {
	config    *rest.Config
	http      *http.Client
	client    dynamic.Interface
	discovery discovery.DiscoveryInterface
	openAPI   *parsedOnce
	extractor metav1apply.UnstructuredExtractor
}

// New makes no request.
func New(config *rest.Config, served discovery.DiscoveryInterface) (a *Applier, err error) {
	a = &Applier{config: config, discovery: served}
	a.openAPI = &parsedOnce{openapi3.NewRoot(served.OpenAPIV3()), map[schema.GroupVersion]*spec3.OpenAPI{}}
	if a.http, err = rest.HTTPClientFor(config); err == nil {
		a.client, err = dynamic.NewForConfigAndClient(config, a.http)
	}
	return a, err
}

// Request is one object to apply.
type Request struct {
	Mapping *meta.RESTMapping
	Object  *unstructured.Unstructured
	DryRun  bool
	// Partial means that Object holds some fields only, and that those which kubectl has applied have to stay.
	Partial bool
}

func (r Request) dryRun() []string {
	if r.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// Result is an object before and after. Before is nil if the object is new.
type Result struct{ Before, After *unstructured.Unstructured }

// Reason is Created, Configured or Unchanged.
func (r Result) Reason() string {
	manifest := func(object *unstructured.Unstructured) *unstructured.Unstructured {
		object = object.DeepCopy()
		delete(object.Object, "status")
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
		return object
	}
	switch {
	case r.Before == nil:
		return "Created"
	case r.After != nil && equality.Semantic.DeepEqual(manifest(r.Before), manifest(r.After)):
		return "Unchanged"
	}
	return "Configured"
}

// Apply is client-side, as kubectl's default is, unless the object is too large for that. After an error, the result
// still has the live object.
func (a *Applier) Apply(ctx context.Context, r Request) (result Result, err error) {
	r.Object = r.Object.DeepCopy()
	foldStringData(r.Object)
	client := a.client.Resource(r.Mapping.Resource).Namespace(r.Object.GetNamespace())
	if result.Before, err = client.Get(ctx, r.Object.GetName(), metav1.GetOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return result, err
	}
	stated, err := util.GetModifiedConfiguration(r.Object, false, unstructured.UnstructuredJSONScheme)
	switch {
	case err != nil:
	case result.Before != nil && result.Before.GetDeletionTimestamp() != nil:
		err = errors.New("it is being deleted; apply again once it is gone")
	case r.Partial:
		result.After, err = serverSide(ctx, client, r)
	case len(stated)+annotationBytes(r.Object) > maxAnnotated:
		if err = takeOverFromClientSide(ctx, client, r); err == nil {
			result.After, err = serverSide(ctx, client, r)
		}
	case result.Before == nil:
		if err = util.CreateApplyAnnotation(r.Object, unstructured.UnstructuredJSONScheme); err == nil {
			result.After, err = create(ctx, client, r)
		}
	default:
		result.After, err = a.patch(r, result.Before.DeepCopy())
	}
	return result, withoutEcho(err)
}

func annotationBytes(object *unstructured.Unstructured) (size int) {
	for key, value := range object.GetAnnotations() {
		if key != corev1.LastAppliedConfigAnnotation {
			size += len(key) + len(value)
		}
	}
	return size
}

// DryRunIn has the API server check an object as if it were created in another namespace.
func (a *Applier) DryRunIn(ctx context.Context, namespace string, r Request) error {
	r.Object, r.DryRun = r.Object.DeepCopy(), true
	r.Object.SetNamespace(namespace)
	_, err := create(ctx, a.client.Resource(r.Mapping.Resource).Namespace(namespace), r)
	return err
}

func create(ctx context.Context, client dynamic.ResourceInterface, r Request) (*unstructured.Unstructured, error) {
	DropNulls(r.Object.Object)
	return client.Create(ctx, r.Object, metav1.CreateOptions{
		FieldManager: v1alpha1.ApplyFieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: r.dryRun(),
	})
}

// patch is kubectl's three-way merge of the manifest, the one before it and the live object.
func (a *Applier) patch(r Request, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	config, version := rest.CopyConfig(a.config), r.Mapping.Resource.GroupVersion()
	config.ContentConfig = resource.UnstructuredPlusDefaultContentConfig()
	config.GroupVersion, config.APIPath = &version, "/apis"
	if version.Group == "" {
		config.APIPath = "/api"
	}
	client, clientErr := rest.RESTClientForConfigAndClient(config, a.http)
	modified, err := util.GetModifiedConfiguration(r.Object, true, unstructured.UnstructuredJSONScheme)
	if err = errors.Join(clientErr, err, a.recallLastApplied(live)); err != nil {
		return nil, err
	}
	patcher := apply.Patcher{Mapping: r.Mapping, Overwrite: true, BackOff: clockwork.NewRealClock(), OpenAPIV3Root: a.openAPI}
	patcher.Helper = resource.NewHelper(client, r.Mapping).DryRun(r.DryRun).
		WithFieldManager(v1alpha1.ApplyFieldManager).WithFieldValidation(metav1.FieldValidationStrict)
	_, patched, err := patcher.Patch(live, modified, "", live.GetNamespace(), live.GetName(), io.Discard)
	if typed, _ := clientgoscheme.Scheme.New(r.Mapping.GroupVersionKind); typed != nil && apierrors.IsInvalid(err) {
		// Of a patch with a value of the wrong type, the API server does not say which.
		if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(modified, typed)); ok {
			return nil, fmt.Errorf("%s must be of type %s", wrongType.Field, wrongType.Type)
		}
	}
	after, _ := patched.(*unstructured.Unstructured)
	return after, err
}

// serverSide lets the files win conflicts, as they do in a client-side apply.
func serverSide(ctx context.Context, client dynamic.ResourceInterface, r Request) (*unstructured.Unstructured, error) {
	DropNulls(r.Object.Object)
	body, err := r.Object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return client.Patch(ctx, r.Object.GetName(), types.ApplyPatchType, body, metav1.PatchOptions{
		FieldManager: v1alpha1.ApplyFieldManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict, DryRun: r.dryRun(),
	})
}

// takeOverFromClientSide claims what a client-side apply set. Otherwise a field that has since left the files would stay.
func takeOverFromClientSide(ctx context.Context, client dynamic.ResourceInterface, r Request) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := client.Get(ctx, r.Object.GetName(), metav1.GetOptions{})
		if err != nil {
			return runtimeclient.IgnoreNotFound(err)
		}
		managers := sets.New(apply.FieldManagerClientSideApply, v1alpha1.ApplyFieldManager)
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, managers, v1alpha1.ApplyFieldManager)
		if err == nil && patch != nil {
			_, err = client.Patch(ctx, live.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{DryRun: r.dryRun()})
		}
		return err
	})
}

// echoes are where kubectl and the API server repeat the whole object in an error, a Secret's values included.
var echoes = regexp.MustCompile(`(?s)^.*\nfor: |^error when patching "": |patch: Invalid value: "(\\.|[^"\\])*": `)

// withoutEcho shortens an error's message, and keeps its kind.
func withoutEcho(err error) error {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		short := status.ErrStatus
		short.Message = echoes.ReplaceAllString(short.Message, "")
		return &apierrors.StatusError{ErrStatus: short}
	} else if err != nil {
		return errors.New(echoes.ReplaceAllString(err.Error(), ""))
	}
	return nil
}

// parsedOnce spares kubectl's patcher from parsing a group's schemas twice for each object.
type parsedOnce struct {
	openapi3.Root
	specs map[schema.GroupVersion]*spec3.OpenAPI
}

func (p *parsedOnce) GVSpec(version schema.GroupVersion) (spec *spec3.OpenAPI, err error) {
	if p.specs[version] == nil {
		p.specs[version], err = p.Root.GVSpec(version)
	}
	return p.specs[version], err
}
